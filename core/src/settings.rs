//! Qwen Code's settings files: JSON with comments, edited so that the rest of the text stays as it is.

use std::{collections::BTreeSet, path::Path};

use acpd_ports::{AuditOperation, FileMode, LastLink, WorkspaceFileSystem, WorkspaceRequestContext};
use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstObject, CstRootNode},
};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    Gate, GateError,
    files::{TextFile, read_text},
    gate::{Root, Target},
};

pub(crate) const WORKSPACE_SETTINGS: &str = ".qwen/settings.json";
/// Far above any file that people keep by hand.
const MAX_BYTES: usize = 4 << 20;

/// Comments and trailing commas, but nothing else that the agent would refuse.
const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SettingsError {
    #[error("{file} cannot be used, and was left as it is: {cause}")]
    Invalid { file: String, cause: String },
    #[error(transparent)]
    Gate(#[from] GateError),
}

/// The settings that acpd reads.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    pub security: Security,
    pub context: Context,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Security {
    pub folder_trust: FolderTrust,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct FolderTrust {
    pub enabled: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Context {
    pub file_name: Option<FileNames>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "context.fileName must be a file name or a list of them")]
pub(crate) enum FileNames {
    One(String),
    Several(Vec<String>),
}

pub(crate) enum Change<'a> {
    ApprovalMode(&'a str),
    DisableTool(&'a str),
    EnableTool(&'a str),
}

impl Settings {
    pub(crate) fn context_file(self) -> Option<String> {
        let names = match self.context.file_name? {
            FileNames::One(name) => vec![name],
            FileNames::Several(names) => names,
        };
        names.iter().map(|name| name.trim()).find(|name| !name.is_empty()).map(str::to_owned)
    }
}

/// A missing or blank file gives the defaults.
pub(crate) async fn load<T: DeserializeOwned + Default>(
    fs: &dyn WorkspaceFileSystem,
    path: &Path,
) -> Result<T, SettingsError> {
    let name = path.display().to_string();
    let read = async { read_text(fs, &fs.resolve(&name, LastLink::Follow).await?, MAX_BYTES).await };
    let Some(file) = read.await.map_err(|error| invalid(&name, error))? else { return Ok(T::default()) };
    let parsed: Option<T> =
        jsonc_parser::parse_to_serde_value(&file.text, &SYNTAX).map_err(|error| invalid(&name, error))?;
    Ok(parsed.unwrap_or_default())
}

/// Changes the workspace's settings. A change that is already in effect leaves the file untouched.
pub(crate) async fn change(
    gate: &Gate,
    ctx: &WorkspaceRequestContext,
    change: Change<'_>,
) -> Result<(), SettingsError> {
    let permit = gate.admit(ctx, AuditOperation::Write, Target::new(Root::Workspace, WORKSPACE_SETTINGS)).await?;
    let file = read_text(&*permit.fs, &permit.path, MAX_BYTES).await;
    let file = file.map_err(|error| invalid(WORKSPACE_SETTINGS, error))?.unwrap_or_else(TextFile::empty);
    if let Some(text) = edited(&file.text, &change).map_err(|cause| invalid(WORKSPACE_SETTINGS, cause))? {
        let bytes = file.with_text(&text).map_err(|error| invalid(WORKSPACE_SETTINGS, error))?;
        permit.save(bytes, FileMode::IfNew(0o666)).await?;
    }
    Ok(())
}

fn edited(text: &str, change: &Change<'_>) -> Result<Option<String>, String> {
    let root = CstRootNode::parse(text, &SYNTAX).map_err(|error| error.to_string())?;
    let settings = root.object_value_or_create().ok_or("expected an object at line 1")?;
    let tools = settings.object_value_or_create("tools").ok_or("tools: expected an object")?;
    let changed = match *change {
        Change::ApprovalMode(mode) => {
            let value = CstInputValue::String(mode.to_owned());
            match tools.get("approvalMode") {
                Some(member) => member.set_value(value),
                None => {
                    tools.append("approvalMode", value);
                }
            }
            true
        }
        Change::DisableTool(name) => edit_disabled(&tools, |names| names.insert(name.to_owned()))?,
        Change::EnableTool(name) => edit_disabled(&tools, |names| names.remove(name))?,
    };
    Ok(changed.then(|| root.to_string()).filter(|edited| edited != text))
}

/// Brings `tools.disabled` into sorted order by single insertions and removals, which keeps the comments in it.
fn edit_disabled(tools: &CstObject, edit: impl FnOnce(&mut BTreeSet<String>) -> bool) -> Result<bool, String> {
    const EXPECTED: &str = "tools.disabled: expected a list of strings";
    let list = tools.array_value_or_create("disabled").ok_or(EXPECTED)?;
    let mut present = Vec::new();
    for element in list.elements() {
        let name = element.as_string_lit().and_then(|literal| literal.decoded_value().ok()).ok_or(EXPECTED)?;
        present.push((name, element));
    }
    let mut wanted: BTreeSet<String> = present.iter().map(|(name, _)| name.clone()).collect();
    if !edit(&mut wanted) {
        return Ok(false);
    }
    let mut kept: Vec<String> = Vec::new();
    for (name, element) in present {
        if wanted.contains(&name) && kept.last().is_none_or(|last| *last < name) {
            kept.push(name);
        } else {
            element.remove();
        }
    }
    for (index, name) in wanted.into_iter().enumerate().filter(|(_, name)| kept.binary_search(name).is_err()) {
        list.insert(index, CstInputValue::String(name));
    }
    Ok(true)
}

fn invalid(file: &str, cause: impl ToString) -> SettingsError {
    SettingsError::Invalid { file: file.to_owned(), cause: cause.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_switch_changes_only_its_own_entry() {
        let text = "{\r\n\t\"n\": 12345678901234567890,\r\n\t\"tools\": {\r\n\t\t\"disabled\": [\r\n\t\t\t\"web\", // slow\r\n\t\t],\r\n\t},\r\n}\r\n";
        let disabled = edited(text, &Change::DisableTool("glob")).unwrap().unwrap();
        assert_eq!(disabled, text.replace("\"web\"", "\"glob\",\r\n\t\t\t\"web\""));
        assert_eq!(edited(&disabled, &Change::EnableTool("glob")).unwrap().unwrap(), text);
        assert_eq!(edited(text, &Change::EnableTool("glob")), Ok(None));
    }

    #[test]
    fn a_file_that_does_not_parse_is_refused_with_its_line() {
        let cause = edited("{\n  \"a\": 1\n  \"b\": 2\n}", &Change::DisableTool("glob")).unwrap_err();
        assert!(cause.contains("line 2"), "{cause}");
    }
}
