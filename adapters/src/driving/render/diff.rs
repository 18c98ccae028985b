//! The difference of two texts, by lines.

use std::time::Duration;

use acpd_ports::Hunk;
use similar::TextDiff;

/// Of both texts together, from their first difference to their last. Each costs over a hundred bytes.
pub(crate) const MAX_DIFF_LINES: usize = 100_000;
/// After this the diff is still right, but may be longer than it need be.
const PATIENCE: Duration = Duration::from_millis(500);
const CONTEXT_LINES: usize = 3;

/// The part of two texts in which they differ, with its context.
struct Span<'a> {
    old: &'a str,
    new: &'a str,
    lines_before: usize,
}

/// The changed lines, each with three lines around it.
pub fn line_diff(old: &str, new: &str) -> Vec<Hunk> {
    Span::of(old, new).hunks()
}

/// As [`line_diff`]; `None` if that would take too much memory.
pub(crate) fn bounded_diff(old: &str, new: &str) -> Option<Vec<Hunk>> {
    let span = Span::of(old, new);
    let breaks =
        |text: &str| memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).count() - text.matches("\r\n").count();
    (breaks(span.old) + breaks(span.new) <= MAX_DIFF_LINES).then(|| span.hunks())
}

impl<'a> Span<'a> {
    fn of(old: &'a str, new: &'a str) -> Self {
        let lines = |text: &'a str| text.split_inclusive('\n');
        let is_same = |(one, other): &(&str, &str)| one == other;
        let lines_before = lines(old).zip(lines(new)).take_while(is_same).count().saturating_sub(CONTEXT_LINES);
        let start: usize = lines(old).take(lines_before).map(str::len).sum();
        let (old, new) = (&old[start..], &new[start..]);
        // The context before the change is not counted again from the end.
        let lead: usize = lines(old).zip(lines(new)).take_while(is_same).map(|(line, _)| line.len()).sum();
        let lines_after = lines(&old[lead..]).rev().zip(lines(&new[lead..]).rev()).take_while(is_same).count();
        let end: usize = lines(old).rev().take(lines_after.saturating_sub(CONTEXT_LINES)).map(str::len).sum();
        Self { old: &old[..old.len() - end], new: &new[..new.len() - end], lines_before }
    }

    fn hunks(&self) -> Vec<Hunk> {
        let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(self.old, self.new);
        let hunk = |changes: Vec<similar::DiffOp>| {
            let lines = changes.iter().flat_map(|change| diff.iter_changes(change));
            Some(Hunk {
                old_start: self.lines_before + changes.first()?.old_range().start + usize::from(!self.old.is_empty()),
                old_lines: changes.iter().map(|change| change.old_range().len()).sum(),
                new_start: self.lines_before + changes.first()?.new_range().start + usize::from(!self.new.is_empty()),
                new_lines: changes.iter().map(|change| change.new_range().len()).sum(),
                lines: lines
                    .map(|line| format!("{}{}", line.tag(), line.value().trim_end_matches(['\r', '\n'])))
                    .collect(),
            })
        };
        diff.grouped_ops(CONTEXT_LINES).into_iter().filter_map(hunk).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_has_its_lines_and_their_places() {
        let lines = [" a", "-b", "+c"].map(str::to_owned).to_vec();
        assert_eq!(
            line_diff("a\nb\n", "a\nc\n"),
            [Hunk { old_start: 1, old_lines: 2, new_start: 1, new_lines: 2, lines }]
        );
    }

    #[test]
    fn only_the_changed_part_of_long_texts_counts() {
        let same = "x\n".repeat(MAX_DIFF_LINES);
        let lines = [" x", " x", " x", "+y", " x", " x", " x"].map(str::to_owned).to_vec();
        let (old_start, new_start) = (MAX_DIFF_LINES - 2, MAX_DIFF_LINES - 2);
        let expected = Hunk { old_start, old_lines: 6, new_start, new_lines: 7, lines };
        assert_eq!(bounded_diff(&same.repeat(2), &format!("{same}y\n{same}")), Some(vec![expected]));
        assert_eq!(bounded_diff("y\n", &same), None);
    }
}
