//! What a tool call will really do, however the agent spells it.

use std::{
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use acpd_ports::{
    FileSystemFactory, LastLink, LossyText, RawJson, RawObject, WorkspaceFileSystem, WorkspaceRequestContext,
};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

/// The members of `rawInput` in which agents name files, and those that name the folder of a command.
const PATH_KEYS: [&str; 11] = [
    "file_path",
    "filePath",
    "filepath",
    "path",
    "paths",
    "notebook_path",
    "absolute_path",
    "dir_path",
    "source",
    "destination",
    "move_path",
];
const FOLDER_KEYS: [&str; 3] = ["cwd", "workdir", "directory"];
/// Far above any one edit. Further paths count as unknown.
const MAX_PATHS: usize = 256;
const MAX_PATH_BYTES: usize = 4096;

/// A tool call as the rules see it.
#[derive(Debug, Default)]
pub(in crate::session) struct Facts {
    pub(super) kind: Option<ToolKind>,
    pub(super) command: Option<String>,
    pub(super) places: Vec<NamedPath>,
    /// It names a path, and there is no telling where that leads.
    pub(super) has_unknown_path: bool,
    pub(super) runs_outside: bool,
    /// One for each path: relative inside the workspace, and absolute outside.
    pub shown_paths: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ToolKind {
    Read,
    Edit,
    Delete,
    Move,
    Search,
    Execute,
    Think,
    Fetch,
    SwitchMode,
    Other,
}

#[derive(Debug)]
pub(super) struct NamedPath {
    pub absolute: PathBuf,
    pub in_workspace: Option<PathBuf>,
    pub in_home: Option<PathBuf>,
    /// False for a name on the way there, such as that of a link.
    pub is_target: bool,
}

/// Where the agent's paths start.
struct Ground {
    host: Arc<dyn WorkspaceFileSystem>,
    workspace: Arc<dyn WorkspaceFileSystem>,
    /// As the agent knows it, then its real path.
    homes: Vec<PathBuf>,
}

impl Facts {
    pub(in crate::session) async fn of(
        call: &RawObject,
        filesystems: &dyn FileSystemFactory,
        ctx: &WorkspaceRequestContext,
    ) -> Self {
        let input: RawObject = call.get("rawInput").unwrap_or_default();
        let mut facts = Self { kind: call.get("kind"), command: command_of(&input), ..Self::default() };
        let (paths, folders) = (facts.named_paths(call, &input), FOLDER_KEYS.map(|key| input.text(key)));
        if paths.is_empty() && folders.iter().all(Option::is_none) {
            return facts;
        }
        let ground = Ground::new(filesystems, ctx).await;
        for path in &paths {
            facts.add_path(&ground, path).await;
        }
        for folder in folders.iter().flatten() {
            let mut of_folder = Self::default();
            of_folder.add_path(&ground, folder).await;
            facts.runs_outside |= !of_folder.stays_inside();
        }
        facts
    }

    pub(super) fn targets(&self) -> impl Iterator<Item = &NamedPath> {
        self.places.iter().filter(|place| place.is_target)
    }

    pub(super) fn stays_inside(&self) -> bool {
        !self.has_unknown_path && !self.runs_outside && self.targets().all(|place| place.in_workspace.is_some())
    }

    /// Whether it may touch a file that is not among its places.
    pub(super) fn hides_paths(&self) -> bool {
        let is_about_files =
            matches!(self.kind, Some(ToolKind::Read | ToolKind::Edit | ToolKind::Delete | ToolKind::Move));
        self.has_unknown_path || (is_about_files && self.places.is_empty())
    }

    fn named_paths(&mut self, call: &RawObject, input: &RawObject) -> Vec<String> {
        let mut values = Vec::new();
        for key in ["locations", "content"] {
            match call.get::<Option<Vec<RawObject>>>(key) {
                Some(entries) => values.extend(entries.iter().flatten().filter_map(|entry| entry.get("path"))),
                None => self.has_unknown_path |= call.get::<RawJson>(key).is_some(),
            }
        }
        values.extend(PATH_KEYS.iter().filter_map(|key| input.get::<RawJson>(key)));
        // Codex keys its changes by their files.
        for (path, change) in input.get::<RawObject>("changes").unwrap_or_default().iter() {
            values.push(RawJson::of(path));
            values.extend(change.parse::<RawObject>().ok().and_then(|change| change.get("move_path")));
        }
        // A glob can lead out of the folder that is searched.
        let leads_out = |pattern: String| pattern.starts_with(['/', '~']) || pattern.contains("../");
        self.has_unknown_path |= self.kind == Some(ToolKind::Search) && input.text("pattern").is_some_and(leads_out);

        let mut paths = Vec::new();
        for value in values {
            match texts_in(&value) {
                Some(texts) => paths.extend(texts.into_iter().filter(|text| !text.is_empty())),
                None => self.has_unknown_path = true,
            }
        }
        let mut seen = std::collections::HashSet::new();
        paths.retain(|path| seen.insert(path.clone()));
        self.has_unknown_path |= paths.len() > MAX_PATHS;
        paths.truncate(MAX_PATHS);
        paths
    }

    async fn add_path(&mut self, ground: &Ground, written: &str) {
        let written = &written[..written.floor_char_boundary(MAX_PATH_BYTES + 1)];
        // Some agents trim a path, or take a backslash for an escape, and others do not.
        self.has_unknown_path |= written.trim() != written || written.contains('\\');
        let Some(absolute) = ground.absolute(written.trim()) else {
            self.has_unknown_path = true;
            return self.show(written.to_owned());
        };
        let aliases = [Some(folded(&absolute)), ground.real(&absolute, LastLink::Keep).await];
        for alias in aliases.into_iter().flatten() {
            self.places.push(ground.place(alias, false).await);
        }
        // Some agents fold `..` before they follow links, and the kernel does so after.
        for target in [ground.real(&absolute, LastLink::Follow).await, ground.as_the_kernel_walks(&absolute).await] {
            self.has_unknown_path |= target.is_none();
            let place = ground.place(target.unwrap_or_else(|| folded(&absolute)), true).await;
            let shown = place.in_workspace.as_ref().unwrap_or(&place.absolute).display().to_string();
            self.show(if shown.is_empty() { ".".to_owned() } else { shown });
            self.places.push(place);
        }
    }

    fn show(&mut self, path: String) {
        if !self.shown_paths.contains(&path) {
            self.shown_paths.push(path);
        }
    }
}

impl Ground {
    async fn new(filesystems: &dyn FileSystemFactory, ctx: &WorkspaceRequestContext) -> Self {
        let mut ground = Self { host: filesystems.host(), workspace: filesystems.for_request(ctx), homes: Vec::new() };
        if let Some(home) = filesystems.home() {
            let real = ground.real(&home, LastLink::Follow).await;
            ground.homes.extend([home].into_iter().chain(real));
        }
        ground
    }

    /// `None` for a spelling that only the agent can read, such as `~user` or `$HOME`.
    fn absolute(&self, written: &str) -> Option<PathBuf> {
        if written.get(.."file:".len()).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:")) {
            let rest = written["file:".len()..].split(['?', '#']).next()?;
            let path = rest.strip_prefix("//").map_or(rest, |rest| rest.strip_prefix("localhost").unwrap_or(rest));
            let path = percent_decode_str(path).decode_utf8().ok()?;
            return path.starts_with('/').then(|| PathBuf::from(&*path));
        }
        match written.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                Some(self.homes.first()?.join(rest.trim_start_matches('/')))
            }
            Some(_) => None,
            None if written.starts_with(['$', '%']) || written.contains("://") => None,
            None => Some(self.workspace.root().join(written)),
        }
    }

    async fn real(&self, absolute: &Path, last: LastLink) -> Option<PathBuf> {
        let resolved = self.host.resolve(absolute.to_str()?, last).await.ok()?;
        Some(folded(&self.host.root().join(resolved.as_str())))
    }

    async fn as_the_kernel_walks(&self, absolute: &Path) -> Option<PathBuf> {
        let mut walked = PathBuf::new();
        for component in absolute.components() {
            if component == Component::ParentDir {
                walked = self.real(&walked, LastLink::Follow).await?;
                walked.pop();
            } else {
                walked.push(component);
            }
        }
        self.real(&walked, LastLink::Follow).await
    }

    async fn place(&self, absolute: PathBuf, is_target: bool) -> NamedPath {
        let below = |root: &Path| absolute.strip_prefix(root).ok().map(Path::to_owned);
        // The state folder may lie in the workspace, and is no part of it.
        let is_private =
            is_target && self.workspace.resolve(&absolute.to_string_lossy(), LastLink::Keep).await.is_err();
        NamedPath {
            in_workspace: below(self.workspace.root()).filter(|_| !is_private),
            in_home: self.homes.iter().find_map(|home| below(home)),
            absolute,
            is_target,
        }
    }
}

/// A text or a list of texts. A null is none, and anything else is `None`.
fn texts_in(value: &RawJson) -> Option<Vec<String>> {
    let texts: Vec<LossyText> = match value.as_str().as_bytes().first()? {
        b'"' => vec![value.parse().ok()?],
        _ => value.parse::<Option<_>>().ok()?.unwrap_or_default(),
    };
    Some(texts.into_iter().map(|text| text.0).collect())
}

fn folded(absolute: &Path) -> PathBuf {
    let mut folded = PathBuf::new();
    for component in absolute.components() {
        if component == Component::ParentDir {
            folded.pop();
        } else {
            folded.push(component);
        }
    }
    folded
}

/// A command is a string or, from Codex, the arguments of a shell.
fn command_of(input: &RawObject) -> Option<String> {
    const SHELLS: [&str; 3] = ["sh", "bash", "zsh"];
    let Some(words) = input.get::<Vec<String>>("command") else { return input.text("command") };
    let is_shell = |program: &str| {
        let name = ["/usr/bin/", "/bin/"].iter().find_map(|folder| program.strip_prefix(folder));
        SHELLS.contains(&name.unwrap_or(program))
    };
    match &words[..] {
        [program, flag, script] if is_shell(program) && (flag == "-c" || flag == "-lc") => Some(script.clone()),
        _ => words.iter().all(|word| !word.contains(char::is_whitespace)).then(|| words.join(" ")),
    }
}
