//! A worktree's changes, as a list and a patch.

use acpd_ports::{ChangeReport, ReportedFile, ReportedStatus, Worktree};

use super::{
    merging::tip_of,
    work::{Purpose, Work},
};
use crate::driven::porcelain::{Git, Result, fields, shown};

const FILE_START: &[u8] = b"\ndiff --git ";

pub(super) fn changes(home: &Git, worktree: &Worktree, only: Option<&str>) -> Result<ChangeReport> {
    let work = Work::of(home, worktree, Purpose::Look)?;
    let shared = match tip_of(home, worktree)? {
        Some(tip) => work.git.ask(&["merge-base", &tip, &work.commit])?,
        None => None,
    };
    let (from, only) = (shared.as_ref().unwrap_or(&worktree.start), only.map(|path| format!(":(top,literal){path}")));
    let diff = |format: &[&str], max_bytes| {
        let mut args = vec!["diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv"];
        args.extend(format.iter().chain(&[from.as_str(), &work.commit, "--"]).copied().chain(only.as_deref()));
        let output = work.git.output(&args, b"", max_bytes)?;
        if output.code == Some(0) || output.bytes.len() as u64 == max_bytes {
            Ok(output.bytes)
        } else {
            Err(output.into_error())
        }
    };
    let (statuses, counts) = (diff(&["-z", "--name-status"], u64::MAX)?, diff(&["-z", "--numstat"], u64::MAX)?);
    let mut report = ChangeReport::default();
    report.files = fields(&statuses).step_by(2).zip(fields(&counts)).map(file_of).collect();

    let mut patch = diff(&["--patch", "--abbrev"], (ChangeReport::MAX_PATCH_BYTES + FILE_START.len()) as u64)?;
    report.truncated = patch.len() > ChangeReport::MAX_PATCH_BYTES;
    if report.truncated {
        patch.truncate(memchr::memmem::rfind(&patch, FILE_START).map_or(0, |at| at + 1));
    }
    report.patch = shown(&patch);
    Ok(report)
}

/// `counts` is `ADDED\tREMOVED\tPATH`, with `-` for the numbers of a binary file.
fn file_of((status, counts): (&[u8], &[u8])) -> ReportedFile {
    let status = match status {
        b"A" => ReportedStatus::Added,
        b"D" => ReportedStatus::Deleted,
        _ => ReportedStatus::Modified,
    };
    let counts = shown(counts);
    let mut parts = counts.splitn(3, '\t');
    let mut number = || parts.next()?.parse().ok();
    let lines = (number(), number());
    ReportedFile::new(parts.next().unwrap_or_default().to_owned(), status, lines.0.zip(lines.1))
}
