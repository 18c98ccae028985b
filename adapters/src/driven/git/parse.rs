//! Reads git's answers.

use std::collections::HashMap;

use acpd_ports::{ChangedFile, FileChange, GitStatus, Hunk, RawHunk};

/// A row of `git diff --raw --numstat`.
pub(super) struct Row {
    pub change: FileChange,
    /// The old blob, if git has listed the file for its time alone and has not compared the content.
    pub unless_still: Option<String>,
}

pub(super) fn status(text: &str) -> GitStatus {
    let (mut status, mut commit) = (GitStatus::default(), "");
    let count = |word: &str| word.trim_start_matches(['+', '-']).parse().unwrap_or(0);
    for line in text.lines() {
        match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            ["#", "branch.oid", hash] => commit = hash,
            ["#", "branch.head", "(detached)"] => {
                (status.detached, status.branch) = (true, commit.get(..7).map(str::to_owned))
            }
            ["#", "branch.head", name] => status.branch = Some(name.to_owned()),
            ["#", "branch.upstream", _] => status.has_upstream = true,
            ["#", "branch.ab", ahead, behind] => (status.ahead, status.behind) = (count(ahead), count(behind)),
            ["#", "stash", entries] => status.stash_count = count(entries),
            ["1" | "2", states, ..] => {
                status.staged += usize::from(!states.starts_with('.'));
                status.unstaged += usize::from(!states.ends_with('.'));
            }
            ["u", ..] => status.conflicted += 1,
            ["?", ..] => status.untracked += 1,
            _ => {}
        }
    }
    status
}

/// All raw records come first, then all counts. Each names one path, or for a rename two.
pub(super) fn rows(text: &str) -> Vec<Row> {
    let (mut fields, mut raw, mut rows) = (text.split_terminator('\0'), HashMap::new(), Vec::new());
    while let Some(record) = fields.next() {
        if let Some(record) = record.strip_prefix(':') {
            let is_rename = record.rsplit(' ').next().is_some_and(|status| status.starts_with(['R', 'C']));
            raw.extend(fields.nth(usize::from(is_rename)).map(|path| (path, record)));
        } else if let Some(file) = counted(record, &mut fields) {
            rows.extend(raw.remove(file.path.as_str()).and_then(|record| row(record, file)));
        }
    }
    rows
}

/// A record is `added TAB removed TAB path`. For a rename the path is empty, and the old and the new one follow.
fn counted<'a>(record: &'a str, fields: &mut impl Iterator<Item = &'a str>) -> Option<ChangedFile> {
    let [added, removed, path] = record.splitn(3, '\t').collect::<Vec<_>>()[..] else { return None };
    let (old_path, path) = if path.is_empty() { (fields.next(), fields.next()?) } else { (None, path) };
    Some(ChangedFile {
        path: path.to_owned(),
        old_path: old_path.map(str::to_owned),
        added: added.parse().unwrap_or(0),
        removed: removed.parse().unwrap_or(0),
        is_binary: added == "-",
        ..Default::default()
    })
}

fn row(record: &str, file: ChangedFile) -> Option<Row> {
    let [old_mode, new_mode, old_blob, new_blob, status] = record.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let is_absent = |field: &str| field.bytes().all(|digit| digit == b'0');
    let is_uncompared = status == "M" && file.is_binary && old_mode == new_mode && is_absent(new_blob);
    let mut change = FileChange::from(ChangedFile { is_deleted: status == "D", ..file });
    if old_mode != new_mode && !is_absent(old_mode) && !is_absent(new_mode) {
        (change.old_mode, change.new_mode) = (Some(old_mode.to_owned()), Some(new_mode.to_owned()));
    }
    Some(Row { change, unless_still: is_uncompared.then(|| old_blob.to_owned()) })
}

pub(super) fn hunks(patch: &[u8]) -> Vec<RawHunk> {
    let (mut hunks, mut is_inside) = (Vec::<RawHunk>::new(), false);
    for line in patch.split(|byte| *byte == b'\n') {
        match (line.first(), hunks.last_mut()) {
            (Some(b'@'), _) => {
                hunks.extend(hunk_header(&String::from_utf8_lossy(line)).map(RawHunk::from));
                is_inside = true;
            }
            (Some(b' ' | b'+' | b'-'), Some(hunk)) if is_inside => hunk.lines.push(line.to_owned()),
            // "No newline at end of file"
            (Some(b'\\'), _) => {}
            _ => is_inside = false,
        }
    }
    hunks
}

fn hunk_header(line: &str) -> Option<Hunk> {
    let range = |word: &str| {
        let (start, length) = word[1..].split_once(',').unwrap_or((&word[1..], "1"));
        Some((start.parse().ok()?, length.parse().ok()?))
    };
    let mut words = line.strip_prefix("@@ ")?.split_whitespace();
    let ((old_start, old_lines), (new_start, new_lines)) = (range(words.next()?)?, range(words.next()?)?);
    Some(Hunk { old_start, old_lines, new_start, new_lines, lines: Vec::new() })
}
