//! Which files a rewind or a redo writes, and which it leaves. These are pure functions.

use std::{collections::BTreeMap, path::PathBuf};

use acpd_ports::{FileState, FileTransition, Observation};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Plan {
    /// From each file as it is now to what is wanted.
    pub writes: Vec<FileTransition>,
    /// Somebody else has changed them.
    pub left: Vec<PathBuf>,
    /// The turns changed them, but they are or were too large to keep.
    pub skipped: Vec<PathBuf>,
}

/// What several turns did to one file.
#[derive(Debug)]
pub(super) struct Course {
    pub first: FileState,
    pub last: FileState,
    /// Somebody else changed it in between, or may have.
    is_mixed: bool,
    was_uncovered: bool,
    was_large: bool,
}

/// `turns` has the oldest first.
pub(super) fn courses(turns: Vec<Vec<FileTransition>>) -> BTreeMap<PathBuf, Course> {
    let mut courses = BTreeMap::new();
    for FileTransition { path, before, after, is_contested, .. } in turns.into_iter().flatten() {
        let unchanged = Course { first: before, last: before, is_mixed: false, was_uncovered: false, was_large: false };
        let course = courses.entry(path).or_insert(unchanged);
        course.is_mixed |= is_contested || course.last != before;
        course.was_uncovered |= !before.is_covered() || !after.is_covered();
        course.was_large |= is_large(before) || is_large(after);
        course.last = after;
    }
    courses
}

/// `now` has one for each of `courses`, in their order. Not even `force` replaces what is not stored.
pub(super) fn rewind(courses: BTreeMap<PathBuf, Course>, now: Vec<Observation>, force: bool) -> Plan {
    let mut plan = Plan::default();
    for ((path, course), Observation { state, was_uncovered, .. }) in courses.into_iter().zip(now) {
        if course.was_large || is_large(state) {
            plan.skipped.push(path);
        } else if course.was_uncovered || was_uncovered || !state.is_covered() || state == course.first {
            continue;
        } else if force || (state == course.last && !course.is_mixed) {
            plan.writes.push(FileTransition::new(path, state, course.first));
        } else {
            plan.left.push(path);
        }
    }
    plan
}

/// `rewound` is what the rewind did, and `now` has one for each of those.
pub(super) fn redo(rewound: Vec<FileTransition>, now: Vec<Observation>) -> Plan {
    let mut plan = Plan::default();
    for (FileTransition { path, before, after, .. }, Observation { state, .. }) in rewound.into_iter().zip(now) {
        if state == before {
            continue;
        } else if state == after || state == FileState::Absent {
            plan.writes.push(FileTransition::new(path, state, before));
        } else {
            plan.left.push(path);
        }
    }
    plan
}

fn is_large(state: FileState) -> bool {
    matches!(state, FileState::Large { .. })
}
