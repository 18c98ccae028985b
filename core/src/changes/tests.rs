use std::path::{Path, PathBuf};

use acpd_ports::{ContentHash, FileState, FileTransition, Observation};
use proptest::{prelude::*, test_runner::RngSeed};

use super::plan::{self, Plan};

const FILES: usize = 5;

type Tree = [FileState; FILES];
/// A file, and what becomes of it.
type Edit = (usize, FileState);

fn file(content: u8) -> FileState {
    FileState::File { content: ContentHash([content; 32]), mode: 0o644 }
}

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let state = prop_oneof![
        3 => Just(FileState::Absent),
        12 => (0..6u8).prop_map(file),
        1 => Just(FileState::Uncovered),
        1 => (0..2u64).prop_map(|stamp| FileState::Large { stamp }),
    ];
    prop::collection::vec((0..FILES, state), 0..3)
}

fn index_of(path: &Path) -> usize {
    path.to_str().unwrap().parse().unwrap()
}

/// Gives what has changed.
fn edit(tree: &mut Tree, edits: &[Edit]) -> Vec<FileTransition> {
    let before = *tree;
    for (index, state) in edits {
        tree[*index] = *state;
    }
    let changed = (0..FILES).filter(|index| before[*index] != tree[*index]);
    changed.map(|index| FileTransition::new(index.to_string().into(), before[index], tree[index])).collect()
}

fn observe<'a>(tree: &Tree, paths: impl Iterator<Item = &'a PathBuf>) -> Vec<Observation> {
    paths.map(|path| Observation::new(tree[index_of(path)], false)).collect()
}

fn rewind(tree: &Tree, turns: &[Vec<FileTransition>], force: bool) -> Plan {
    let courses = plan::courses(turns.to_vec());
    let now = observe(tree, courses.keys());
    plan::rewind(courses, now, force)
}

fn redo(tree: &Tree, rewind: &Plan) -> Plan {
    plan::redo(rewind.writes.clone(), observe(tree, rewind.writes.iter().map(|write| &write.path)))
}

fn carry_out(tree: &mut Tree, plan: &Plan) {
    for write in &plan.writes {
        assert!(tree[index_of(&write.path)] == write.before && write.before.is_covered() && write.after.is_covered());
        tree[index_of(&write.path)] = write.after;
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..Default::default() })]

    /// Each round is the edits of a turn, and then those of the user.
    #[test]
    fn a_redo_gives_the_same_tree_back_and_only_force_replaces_a_users_edit(
        rounds in prop::collection::vec((edits(), edits()), 1..5),
        force: bool,
    ) {
        let (mut tree, mut turns) = ([file(0), file(0), file(1), FileState::Absent, FileState::Absent], Vec::new());
        let (mut is_touched, mut is_users) = ([false; FILES], [false; FILES]);
        for (by_turn, by_user) in &rounds {
            turns.push(edit(&mut tree, by_turn));
            turns.iter().flatten().for_each(|change| is_touched[index_of(&change.path)] = true);
            for change in edit(&mut tree, by_user) {
                is_users[index_of(&change.path)] |= is_touched[index_of(&change.path)];
            }
        }
        let (before, plan) = (tree, rewind(&tree, &turns, force));
        carry_out(&mut tree, &plan);
        for write in &plan.writes {
            let by_turns = Vec::from_iter(turns.iter().flatten().filter(|change| change.path == write.path));
            prop_assert_eq!(write.after, by_turns[0].before);
            let is_all_the_turns = by_turns.is_sorted_by(|one, next| one.after == next.before)
                && by_turns.last().unwrap().after == write.before;
            prop_assert!(force || is_all_the_turns);
        }
        prop_assert!(plan.left.iter().all(|path| !force && is_users[index_of(path)]));
        prop_assert_eq!(rewind(&tree, &turns, force).writes, []);

        let taken_back = redo(&tree, &plan);
        carry_out(&mut tree, &taken_back);
        prop_assert_eq!((tree, taken_back.left), (before, Vec::new()));
    }

    #[test]
    fn a_redo_replaces_only_what_its_rewind_has_stored(by_turn in edits(), by_user in edits()) {
        let mut tree = [file(0); FILES];
        let turns = [edit(&mut tree, &by_turn)];
        let plan = rewind(&tree, &turns, false);
        carry_out(&mut tree, &plan);
        edit(&mut tree, &by_user);
        for write in redo(&tree, &plan).writes {
            prop_assert!([FileState::Absent, file(0)].contains(&write.before));
        }
    }
}
