//! The first words of a command, as a rule names them.

use serde::Deserialize;

/// With one of these, a shell may run more than the words say.
const SHELL_MARKS: [char; 10] = [';', '&', '|', '<', '>', '(', ')', '$', '`', '\\'];
const QUOTES: [char; 3] = ['"', '\'', '\\'];

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Prefix(Vec<String>);

impl TryFrom<String> for Prefix {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let words = Vec::from_iter(words_of(&text).map(str::to_owned));
        if words.is_empty() || text.contains(is_special) {
            return Err("a command prefix is one or more words, without a line break or any of ; & | < > ( ) $ ` \\");
        }
        Ok(Self(words))
    }
}

impl Prefix {
    /// For an `allow`: the command starts with these words, and a shell would add nothing to it.
    pub(super) fn starts(&self, command: &str) -> bool {
        !command.contains(is_special) && words_of(command).take(self.0.len()).eq(&self.0)
    }

    /// For a `deny` or an `ask`: these words stand in a row anywhere, however they are quoted.
    pub(super) fn occurs_in(&self, command: &str) -> bool {
        let bare = command.replace("\\\n", "").replace(QUOTES, "");
        let words =
            Vec::from_iter(bare.split(|c: char| c.is_whitespace() || is_special(c)).filter(|word| !word.is_empty()));
        let own = self.0.join(" ").replace(QUOTES, "");
        let own = Vec::from_iter(own.split_whitespace());
        let Some((program, rest)) = own.split_first() else { return false };
        let is_program =
            |word: &str| word.strip_suffix(program).is_some_and(|folder| folder.is_empty() || folder.ends_with('/'));
        words.windows(own.len()).any(|row| is_program(row[0]) && row[1..] == *rest)
    }
}

fn words_of(command: &str) -> impl Iterator<Item = &str> {
    command.split([' ', '\t']).filter(|word| !word.is_empty())
}

fn is_special(c: char) -> bool {
    SHELL_MARKS.contains(&c) || (c.is_control() && c != '\t')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allow_covers_whole_words_at_the_start_and_nothing_that_a_shell_adds() {
        let prefix = Prefix::try_from("cargo test".to_owned()).unwrap();
        for command in ["cargo test", " cargo\ttest  -p core"] {
            assert!(prefix.starts(command), "{command}");
        }
        for command in
            ["cargo", "cargo testing", "X=1 cargo test", "cargo test; rm a", "cargo test '$(a)'", "cargo test\na"]
        {
            assert!(!prefix.starts(command), "{command}");
        }
    }

    #[test]
    fn a_deny_covers_the_words_wherever_they_stand() {
        let prefix = Prefix::try_from("git push".to_owned()).unwrap();
        for command in ["a&&/usr/bin/git \"push\"", "sh -c 'git push'", "git pu\\\nsh", "echo $(g'i't push)"] {
            assert!(prefix.occurs_in(command), "{command}");
        }
        for command in ["legit push", "git pushy", "git status && echo push"] {
            assert!(!prefix.occurs_in(command), "{command}");
        }
    }
}
