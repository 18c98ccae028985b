//! Subagents: Markdown files that define helpers for Qwen Code. Both folders are read on every request.

mod definition;
mod document;
mod fields;
mod values;

use std::{path::PathBuf, sync::Arc};

use acpd_ports::{AuditOperation, FileError, FileErrorKind, FileMode, Ignored, LastLink, WriteOptions};
pub use definition::{Definition, Subagent, SubagentDetail};
use document::Document;
pub use fields::{NewSubagent, SubagentFields};
use schemars::JsonSchema;
use serde::Serialize;
pub use values::{ApprovalMode, Color, PermissionMode, RunConfig};

use super::{
    Ctx, Result, Scope, WorkspaceError,
    shared::{Workspace, require},
};
use crate::{
    files::{TextFile, read_text},
    gate::{Permit, Target},
};

const BUILT_IN: [&str; 6] = ["general-purpose", "Explore", "statusline-setup", "review-agent", "claude-code", "codex"];
const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_FILES: usize = 2000;

pub struct AgentsService {
    workspace: Arc<Workspace>,
    /// A name is looked up across files, so changes take turns.
    changing: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Project,
    User,
}

#[derive(Debug, Default)]
pub struct Subagents {
    pub agents: Vec<Subagent>,
    /// For each file that does not load, its name and the cause.
    pub skipped: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SubagentSaved {
    pub agent: SubagentDetail,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum Event<'a> {
    AgentChanged { change: &'static str, name: &'a str, level: Level },
}

struct Found {
    scope: Scope,
    file_path: String,
    definition: Definition,
}

impl AgentsService {
    pub(super) fn new(workspace: Arc<Workspace>) -> Self {
        Self { workspace, changing: Default::default() }
    }

    pub(super) fn sibling(&self, workspace: Arc<Workspace>) -> Self {
        Self { workspace, changing: self.changing.clone() }
    }

    /// A project's subagent hides the user's of the same name.
    pub async fn list(&self, ctx: &Ctx) -> Result<Subagents> {
        self.workspace.gate.require_trust()?;
        let mut listed = Subagents::default();
        for scope in [Scope::Workspace, Scope::Global] {
            for found in self.scan(ctx, scope, &mut listed.skipped).await {
                if !listed.agents.iter().any(|agent| same_name(&agent.definition.name, &found.definition.name)) {
                    listed.agents.push(found.detail().summary);
                }
            }
        }
        Ok(listed)
    }

    pub async fn get(&self, ctx: &Ctx, name: &str, scope: Option<Scope>) -> Result<SubagentDetail> {
        self.workspace.gate.require_trust()?;
        Ok(self.find(ctx, name, scope).await?.remove(0).detail())
    }

    pub async fn create(&self, ctx: &Ctx, new: NewSubagent, fields: SubagentFields) -> Result<SubagentSaved> {
        let (scope, name) = (new.scope, new.name.trim());
        self.workspace.gate.admit_caller(ctx, AuditOperation::Write, None).await?;
        require(definition::is_valid_name(name) && !is_built_in(name), "name", definition::NAME_RULE)?;
        require(fields.description.is_some(), "description", "some text")?;
        require(fields.system_prompt.is_some(), "systemPrompt", "some text")?;
        let mut document = Document::named(name);
        fields.apply(&mut document)?;

        let _guard = self.changing.lock().await;
        let file_path = self.folder(ctx, scope).join(format!("{name}.md")).display().to_string();
        let permit =
            self.workspace.gate.admit(ctx, AuditOperation::Write, Target::entry(scope.root(), &file_path)).await?;
        if permit.fs.stat(&permit.path).await.is_ok() || self.find(ctx, name, Some(scope)).await.is_ok() {
            return Err(WorkspaceError::SubagentExists(name.to_owned()));
        }
        let found = Found { definition: save(&permit, &document, None).await?, scope, file_path };
        self.announce(ctx, "created", &found).await;
        Ok(SubagentSaved { agent: found.detail(), changed: None, warning: self.workspace.unread_warning() })
    }

    /// Rewrites only the entries that change. Equal values leave the file untouched.
    pub async fn update(
        &self,
        ctx: &Ctx,
        name: &str,
        scope: Option<Scope>,
        fields: SubagentFields,
    ) -> Result<SubagentSaved> {
        self.workspace.gate.admit_caller(ctx, AuditOperation::Write, None).await?;
        if fields == SubagentFields::default() {
            return Err(WorkspaceError::EmptyUpdate);
        }
        let _guard = self.changing.lock().await;
        let mut found = self.find_changeable(ctx, name, scope).await?.remove(0);
        let permit = self
            .workspace
            .gate
            .admit(ctx, AuditOperation::Write, Target::new(found.scope.root(), &found.file_path))
            .await?;
        let file = read_text(&*permit.fs, &permit.path, MAX_FILE_BYTES).await?;
        let parsed = file.and_then(|file| Some((Document::parse(&file.text).ok()?, file)));
        let (mut document, file) = parsed.ok_or_else(|| WorkspaceError::SubagentNotFound(name.to_owned()))?;
        fields.apply(&mut document)?;
        let changed = Definition::read(&document).as_ref() != Ok(&found.definition);
        if changed {
            found.definition = save(&permit, &document, Some(file)).await?;
            self.announce(ctx, "updated", &found).await;
        }
        Ok(SubagentSaved { agent: found.detail(), changed: Some(changed), warning: self.workspace.unread_warning() })
    }

    /// Without a scope, from both levels. Gives the warning that the agent will not notice, if so.
    pub async fn delete(&self, ctx: &Ctx, name: &str, scope: Option<Scope>) -> Result<Option<String>> {
        self.workspace.gate.admit_caller(ctx, AuditOperation::Delete, None).await?;
        let _guard = self.changing.lock().await;
        for found in self.find_changeable(ctx, name, scope).await? {
            let target = Target::entry(found.scope.root(), &found.file_path);
            self.workspace.gate.admit(ctx, AuditOperation::Delete, target).await?.remove().await?;
            self.announce(ctx, "deleted", &found).await;
        }
        Ok(self.workspace.unread_warning())
    }

    /// Only from the level at which [`Self::get`] finds it.
    pub async fn delete_visible(&self, ctx: &Ctx, name: &str) -> Result<Option<String>> {
        let found = self.find(ctx, name, None).await.ok();
        self.delete(ctx, name, found.map(|found| found[0].scope)).await
    }

    async fn find_changeable(&self, ctx: &Ctx, name: &str, scope: Option<Scope>) -> Result<Vec<Found>> {
        if is_built_in(name) {
            return Err(WorkspaceError::BuiltInSubagent(name.to_owned()));
        }
        self.find(ctx, name, scope).await
    }

    /// At least one, the project's first.
    async fn find(&self, ctx: &Ctx, name: &str, scope: Option<Scope>) -> Result<Vec<Found>> {
        let is_well_formed =
            (1..=64).contains(&name.chars().count()) && name.chars().all(definition::is_name_character);
        require(is_well_formed, "agentType", "1 to 64 letters, digits, - or _")?;
        let mut found = Vec::new();
        for level in
            [Scope::Workspace, Scope::Global].into_iter().filter(|level| scope.is_none_or(|scope| scope == *level))
        {
            found.extend(
                self.scan(ctx, level, &mut Vec::new())
                    .await
                    .into_iter()
                    .filter(|found| same_name(&found.definition.name, name)),
            );
        }
        if found.is_empty() { Err(WorkspaceError::SubagentNotFound(name.to_owned())) } else { Ok(found) }
    }

    async fn scan(&self, ctx: &Ctx, scope: Scope, skipped: &mut Vec<String>) -> Vec<Found> {
        let (fs, folder) = (self.workspace.gate.filesystem(ctx, scope.root()), self.folder(ctx, scope));
        let listing = async {
            fs.list(&fs.resolve(&folder.to_string_lossy(), LastLink::Follow).await?, Ignored::Include, MAX_FILES).await
        };
        let mut names: Vec<String> = match listing.await {
            Ok(entries) => entries
                .into_iter()
                .map(|entry| entry.name)
                .filter(|name| name.to_ascii_lowercase().ends_with(".md"))
                .collect(),
            Err(error) => {
                skipped
                    .extend((error.kind != FileErrorKind::NotFound).then(|| format!("{}: {error}", folder.display())));
                return Vec::new();
            }
        };
        names.sort();
        let mut found = Vec::new();
        for file_path in names.iter().map(|name| folder.join(name).display().to_string()) {
            let file =
                async { read_text(&*fs, &fs.resolve(&file_path, LastLink::Follow).await?, MAX_FILE_BYTES).await }.await;
            let file = file
                .map_err(|error: FileError| error.message)
                .and_then(|file| file.ok_or_else(|| "it is a link to nothing".to_owned()));
            match file.and_then(|file| Definition::read(&Document::parse(&file.text)?)) {
                Ok(definition) => found.push(Found { scope, file_path, definition }),
                Err(cause) => skipped.push(format!("{file_path}: {cause}")),
            }
        }
        found
    }

    fn folder(&self, ctx: &Ctx, scope: Scope) -> PathBuf {
        match scope {
            Scope::Workspace => ctx.workspace_root.join(".qwen/agents"),
            Scope::Global => self.workspace.layout.user_folder.join("agents"),
        }
    }

    async fn announce(&self, ctx: &Ctx, change: &'static str, found: &Found) {
        self.workspace
            .publish(Event::AgentChanged { change, name: &found.definition.name, level: found.level() }, &ctx.actor)
            .await;
    }
}

impl Found {
    fn level(&self) -> Level {
        if self.scope == Scope::Workspace { Level::Project } else { Level::User }
    }

    fn detail(self) -> SubagentDetail {
        SubagentDetail::new(self.level(), self.file_path, self.definition)
    }
}

/// Writes the document in the format of the file that it replaces, and gives it as it will read back.
async fn save(permit: &Permit<'_>, document: &Document, old: Option<TextFile>) -> Result<Definition> {
    let text = document.render();
    let definition = Document::parse(&text)
        .and_then(|written| Definition::read(&written))
        .ok()
        .filter(|_| text.len() <= MAX_FILE_BYTES);
    let definition = definition.ok_or(WorkspaceError::Invalid {
        field: "systemPrompt",
        expected: "a definition of at most 1 MiB that reads back",
    })?;
    let options = WriteOptions { overwrite: old.is_some(), make_folders: true, mode: FileMode::IfNew(0o666) };
    permit.write(old.unwrap_or_else(TextFile::empty).format.encode(&text)?, options).await?;
    Ok(definition)
}

fn is_built_in(name: &str) -> bool {
    BUILT_IN.iter().any(|built_in| same_name(built_in, name))
}

fn same_name(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}
