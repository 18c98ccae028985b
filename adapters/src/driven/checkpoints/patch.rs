//! Two versions of a file, as `git diff` would print them.

use std::{
    os::unix::ffi::OsStrExt,
    path::Path,
    time::{Duration, Instant},
};

use acpd_ports::{FileState, ReportedFile, ReportedStatus};
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use similar::{Algorithm, ChangeTag, capture_diff_slices_deadline, group_diff_ops, udiff::UnifiedHunkHeader};

/// Git looks for a NUL in this much.
const SNIFFED_BYTES: usize = 8000;
/// After it the diff is still right, but may be longer than need be.
const TIME_LIMIT: Duration = Duration::from_secs(2);

pub(super) struct Version {
    pub state: FileState,
    pub content: Vec<u8>,
}

/// `path` starts at the top of the repository.
pub(super) fn describe(path: &Path, old: &Version, new: &Version) -> (ReportedFile, String) {
    let (patch, lines) = match (old.mode(), new.mode()) {
        // Git shows a file that has become a link, or the reverse, as one gone and another added.
        (Some(one), Some(other)) if one.starts_with("12") != other.starts_with("12") => {
            let nothing = Version { state: FileState::Absent, content: Vec::new() };
            let ((gone, removed), (come, added)) = (patch_of(path, old, &nothing), patch_of(path, &nothing, new));
            (gone + &come, added.zip(removed).map(|(added, removed)| (added.0, removed.1)))
        }
        _ => patch_of(path, old, new),
    };
    let status = match (old.state, new.state) {
        (FileState::Absent, _) => ReportedStatus::Added,
        (_, FileState::Absent) => ReportedStatus::Deleted,
        _ => ReportedStatus::Modified,
    };
    (ReportedFile::new(path.display().to_string(), status, lines), patch)
}

/// Also gives the lines that are added and removed, unless the file is binary.
fn patch_of(path: &Path, old: &Version, new: &Version) -> (String, Option<(u64, u64)>) {
    let (a, b) = (quoted("a/", path), quoted("b/", path));
    let (modes, kept_mode) = match (old.mode(), new.mode()) {
        (None, Some(mode)) => (format!("new file mode {mode}\n"), String::new()),
        (Some(mode), None) => (format!("deleted file mode {mode}\n"), String::new()),
        (Some(from), Some(to)) if from != to => (format!("old mode {from}\nnew mode {to}\n"), String::new()),
        (mode, _) => (String::new(), format!(" {}", mode.unwrap_or_default())),
    };
    let mut patch = format!("diff --git {a} {b}\n{modes}");
    if old.state.content() == new.state.content() {
        // Git has no way to say that other permission bits than these have changed.
        return (if modes.is_empty() { String::new() } else { patch }, Some((0, 0)));
    }
    patch += &format!("index {}..{}{kept_mode}\n", old.short_id(), new.short_id());
    let name = |version: &Version, name| if version.mode().is_some() { name } else { "/dev/null".to_owned() };
    let (a, b) = (name(old, a), name(new, b));
    if [old, new].iter().any(|version| version.content.iter().take(SNIFFED_BYTES).any(|byte| *byte == 0)) {
        return (patch + &format!("Binary files {a} and {b} differ\n"), None);
    }
    let [old_lines, new_lines] =
        [old, new].map(|version| Vec::from_iter(version.content.split_inclusive(|byte| *byte == b'\n')));
    let operations =
        capture_diff_slices_deadline(Algorithm::Myers, &old_lines, &new_lines, Some(Instant::now() + TIME_LIMIT));
    let (groups, mut counts) = (group_diff_ops(operations, 3), (0, 0));
    if !groups.is_empty() {
        let ended = |name: &str| if name.contains(' ') { format!("{name}\t") } else { name.to_owned() };
        patch += &format!("--- {}\n+++ {}\n", ended(&a), ended(&b));
    }
    for group in groups {
        patch += &format!("{}\n", UnifiedHunkHeader::new(&group));
        for change in group.iter().flat_map(|operation| operation.iter_changes(&old_lines, &new_lines)) {
            let line: &[u8] = change.value();
            counts.0 += u64::from(change.tag() == ChangeTag::Insert);
            counts.1 += u64::from(change.tag() == ChangeTag::Delete);
            let end = if line.ends_with(b"\n") { "" } else { "\n\\ No newline at end of file\n" };
            patch += &format!("{}{}{end}", change.tag(), String::from_utf8_lossy(line));
        }
    }
    (patch, Some(counts))
}

impl Version {
    fn mode(&self) -> Option<&'static str> {
        match self.state {
            FileState::File { mode, .. } => Some(if mode & 0o100 == 0 { "100644" } else { "100755" }),
            FileState::Link { .. } => Some("120000"),
            _ => None,
        }
    }

    fn short_id(&self) -> String {
        let mut hash = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
        hash.update(format!("blob {}\0", self.content.len()).as_bytes());
        hash.update(&self.content);
        let id: String = hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        if self.mode().is_some() { id[..7].to_owned() } else { "0".repeat(7) }
    }
}

/// In quotes and with escapes, if it has any byte that is not plain ASCII.
fn quoted(prefix: &str, path: &Path) -> String {
    let escape = |byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", *byte as char),
        b'\t' => "\\t".to_owned(),
        b'\n' => "\\n".to_owned(),
        b' '..=b'~' => (*byte as char).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let text: String = path.as_os_str().as_bytes().iter().map(escape).collect();
    if text.contains('\\') { format!("\"{prefix}{text}\"") } else { format!("{prefix}{text}") }
}
