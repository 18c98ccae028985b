//! What one agent sees of the machine's files. Whatever is not listed here does not exist for it.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use super::{
    links::{Followed, Suspects},
    settings::{OwnPaths, SandboxSettings},
};

const SYSTEM: [&str; 8] = ["/usr", "/bin", "/sbin", "/etc", "/opt", "/sys", "/nix", "/etc/resolv.conf"];
const PRIVATE: [&str; 3] = ["/tmp", "/proc", "/dev"];
/// From the home folder.
const TOOL_FILES: [&str; 4] = [".pyenv", ".gitconfig", ".config/git/config", ".config/git/ignore"];
const BESIDE_PROGRAMS: [&str; 4] = ["lib", "lib64", "libexec", "include"];

/// An agent in one workspace.
#[derive(Clone)]
pub(super) struct Tenant {
    pub workspace: PathBuf,
    pub worktrees: PathBuf,
    pub own: OwnPaths,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Write,
    Read,
    /// The agent's own, and empty at its start.
    Private,
}

pub(super) struct View<'a> {
    settings: &'a SandboxSettings,
    suspects: &'a Suspects,
    home: PathBuf,
    layout: Layout,
}

#[derive(Default)]
pub(super) struct Layout {
    /// By real path, so a folder comes before what is in it. The deepest one decides.
    pub places: BTreeMap<PathBuf, Access>,
    /// The user's links that lead to them.
    pub links: BTreeMap<PathBuf, PathBuf>,
}

impl Tenant {
    /// Only what exists can be shown, and a running agent is to see later worktrees too.
    pub(super) fn make_folders(&self, suspects: &Suspects) -> Result<(), String> {
        for folder in self.own.folders.iter().chain([&self.worktrees]) {
            let Some(Followed { real, .. }) = suspects.follow(folder).trusted() else { continue };
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&real);
            made.map_err(|error| format!("its folder {} cannot be made: {error}", real.display()))?;
        }
        Ok(())
    }
}

impl<'a> View<'a> {
    /// All but the agent's tools. On a tie, what is added later wins.
    pub(super) fn of(settings: &'a SandboxSettings, tenant: &Tenant, suspects: &'a Suspects) -> Result<Self, String> {
        let mut view = Self { settings, suspects, home: settings.real_home(), layout: Layout::default() };
        let libraries = fs::read_dir("/").into_iter().flatten().flatten().map(|entry| entry.path());
        let libraries = libraries.filter(|path| path.as_os_str().as_encoded_bytes().starts_with(b"/lib"));
        for path in SYSTEM.map(PathBuf::from).into_iter().chain(libraries) {
            if let Some(real) = view.reach(&path) {
                view.show_unless_shown(real);
            }
        }
        view.reach(&settings.home);
        let private = PRIVATE.map(PathBuf::from).into_iter().chain([view.home.clone()]);
        view.layout.places.extend(private.filter(|path| path.parent().is_some()).map(|path| (path, Access::Private)));

        let gone = || format!("the workspace {} is gone, or a link has taken its place", tenant.workspace.display());
        view.reach(&tenant.workspace).filter(|real| *real == tenant.workspace).ok_or_else(gone)?;
        for path in
            [&tenant.workspace, &tenant.worktrees].into_iter().chain(&tenant.own.folders).chain(&tenant.own.files)
        {
            view.let_write(path, "the agent's folder")?;
        }
        view.let_read(&tenant.workspace.join(".git"));
        let outside_state = |path: &&PathBuf| !suspects.follow(path).real.starts_with(&settings.state_root);
        for path in settings.writable.iter().filter(outside_state) {
            view.let_write(path, "--sandbox-write")?;
        }
        settings.readable.iter().filter(outside_state).for_each(|path| view.let_read(path));
        Ok(view)
    }

    pub(super) fn can_write(&self, real: &Path) -> bool {
        self.layout.access_to(real) == Some(Access::Write)
    }

    /// `folders` are those of its PATH.
    pub(super) fn add_tools(&mut self, program: &Path, folders: &[PathBuf], rustup_home: Option<PathBuf>) {
        let home = &self.settings.home;
        let rustup = rustup_home.filter(|path| path.is_absolute()).unwrap_or_else(|| home.join(".rustup"));
        for path in TOOL_FILES.map(|name| home.join(name)).into_iter().chain([rustup]) {
            self.add_tool(&path);
        }
        if let Some(real) = self.tool_at(program) {
            self.add_package(&real);
            self.show_unless_shown(real);
        }
        for folder in folders.iter().filter(|folder| folder.is_absolute()) {
            let Some(real) = self.tool_at(folder) else { continue };
            if !self.add_package(&real) {
                for name in BESIDE_PROGRAMS {
                    self.add_tool(&folder.with_file_name(name));
                }
            }
            self.show_unless_shown(real);
        }
    }

    pub(super) fn finished(self) -> Layout {
        let (mut layout, state) = (self.layout, &self.settings.state_root);
        if matches!(layout.access_to(state), Some(Access::Read | Access::Write)) {
            layout.places.insert(state.clone(), Access::Private);
        }
        // A folder on the way to a guarded place could be renamed, and another put there. One that is mounted cannot.
        let guarded = layout.places.iter().filter(|(_, access)| **access != Access::Write);
        let ways = guarded.flat_map(|(place, _)| place.ancestors().skip(1));
        let pinned =
            Vec::from_iter(ways.filter(|way| layout.access_to(way) == Some(Access::Write)).map(Path::to_owned));
        layout.places.extend(pinned.into_iter().map(|way| (way, Access::Write)));

        let mut links = std::mem::take(&mut layout.links);
        links.retain(|link, _| matches!(layout.access_to(link), None | Some(Access::Private)));
        Layout { links, ..layout }
    }

    /// The real path, if it exists and only the user's links lead there. Those links are then shown too.
    fn reach(&mut self, path: &Path) -> Option<PathBuf> {
        let Followed { real, links, .. } = self.suspects.follow(path).trusted().filter(|found| found.real.exists())?;
        self.layout.links.extend(links);
        Some(real)
    }

    fn let_write(&mut self, path: &Path, what: &str) -> Result<(), String> {
        let Some(real) = self.reach(path) else { return Ok(()) };
        self.settings.check_writable(what, &real)?;
        self.layout.places.insert(real, Access::Write);
        Ok(())
    }

    /// Any link is followed to a place that could be written otherwise, as that only takes something away.
    fn let_read(&mut self, path: &Path) {
        let real = self.suspects.follow(path).real;
        if self.reach(path).is_some()
            || (real.exists() && self.can_write(&real) && !self.layout.places.contains_key(&real))
        {
            self.layout.places.insert(real, Access::Read);
        }
    }

    fn tool_at(&mut self, path: &Path) -> Option<PathBuf> {
        let real = self.reach(path)?;
        let is_left_out =
            self.home.starts_with(&real) || real.starts_with(&self.settings.state_root) || self.can_write(&real);
        (!is_left_out).then_some(real)
    }

    fn add_tool(&mut self, path: &Path) {
        if let Some(real) = self.tool_at(path) {
            self.show_unless_shown(real);
        }
    }

    /// Shows the outermost `node_modules` around `real`, and tells whether there is one.
    fn add_package(&mut self, real: &Path) -> bool {
        let packages = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
        packages.inspect(|packages| self.add_tool(packages)).is_some()
    }

    fn show_unless_shown(&mut self, real: PathBuf) {
        if self.layout.access_to(&real) != Some(Access::Read) {
            self.layout.places.entry(real).or_insert(Access::Read);
        }
    }
}

impl Layout {
    fn access_to(&self, real: &Path) -> Option<Access> {
        real.ancestors().find_map(|place| self.places.get(place).copied())
    }
}
