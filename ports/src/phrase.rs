//! Literal text to search for, in either case of any alphabet.

/// The most that a phrase has.
pub const MAX_PHRASE_CHARS: usize = 200;
const SNIPPET_CHARS: usize = 300;

#[derive(Clone, Debug)]
pub struct Phrase {
    folded: String,
}

impl Phrase {
    /// `None` unless it has 1 to [`MAX_PHRASE_CHARS`] characters once it is trimmed.
    pub fn new(text: &str) -> Option<Self> {
        let text = text.trim();
        (1..=MAX_PHRASE_CHARS).contains(&text.chars().count()).then(|| Self { folded: Self::fold(text) })
    }

    /// The form in which texts are compared. It has no NUL.
    pub fn fold(text: &str) -> String {
        if text.is_ascii() && !text.contains('\0') {
            return text.to_ascii_lowercase();
        }
        text.chars().flat_map(folded).collect()
    }

    pub fn folded(&self) -> &str {
        &self.folded
    }

    /// One line around the first match, if `text` has one.
    pub fn snippet_in(&self, text: &str) -> Option<String> {
        let found = memchr::memmem::find(Self::fold(text).as_bytes(), self.folded.as_bytes())?;
        let mut folded_bytes = 0;
        let is_before = |c: &char| {
            folded_bytes += folded(*c).map(char::len_utf8).sum::<usize>();
            folded_bytes <= found
        };
        let chars_before = text.chars().take_while(is_before).count();
        // Lists cut the line at its end, so the match comes early in it.
        let lead = SNIPPET_CHARS.saturating_sub(self.folded.chars().count()).min(160) / 4;
        let around = text.chars().skip(chars_before.saturating_sub(lead)).take(SNIPPET_CHARS);
        let is_break = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
        Some(around.map(|c| if is_break(c) { ' ' } else { c }).collect::<String>().trim().to_owned())
    }
}

/// The way through upper case makes `ß` meet `ss`, and both forms of sigma meet.
fn folded(c: char) -> impl Iterator<Item = char> {
    let c = if c == '\0' { char::REPLACEMENT_CHARACTER } else { c };
    c.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phrase_is_found_in_either_case_of_any_alphabet() {
        for (phrase, text) in
            [("STRASSE", "die Straße"), ("οδοσ", "Η ΟΔΟΣ"), ("привет", "ПРИВЕТ"), ("数据", "修复数据库")]
        {
            assert_eq!(Phrase::new(phrase).unwrap().snippet_in(text).as_deref(), Some(text));
        }
        assert_eq!(Phrase::new("a.c").unwrap().snippet_in("abc"), None);
    }

    #[test]
    fn a_snippet_is_one_short_line_with_the_whole_match() {
        let (phrase, filler) = ("x".repeat(MAX_PHRASE_CHARS), "ß\n".repeat(500));
        let snippet = Phrase::new(&phrase).unwrap().snippet_in(&format!("{filler}{phrase}{filler}")).unwrap();
        assert!(snippet.contains(&phrase) && !snippet.contains('\n') && snippet.chars().count() <= SNIPPET_CHARS);
    }
}
