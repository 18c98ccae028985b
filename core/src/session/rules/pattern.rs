//! The globs of a rule.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Deserializer, de::Error};

use super::facts::NamedPath;

#[derive(Debug)]
pub(super) struct Pattern {
    start: Start,
    glob: GlobMatcher,
    /// The part before the first wildcard.
    literal: PathBuf,
}

/// Where a glob starts.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Start {
    Workspace,
    /// It begins with `**/`.
    Anywhere,
    Home,
}

impl Pattern {
    fn parse(text: &str) -> Result<Self, String> {
        let (start, glob) = match text.strip_prefix("~/") {
            Some(in_home) => (Start::Home, in_home),
            None if text.starts_with("**/") => (Start::Anywhere, text),
            None => (Start::Workspace, text.strip_prefix("./").unwrap_or(text)),
        };
        if glob.split('/').any(|part| part.is_empty() || part == "..") {
            return Err(format!(
                "the glob {text:?} could never match; write it from the workspace root, like \"src/**\""
            ));
        }
        let literal = glob.split('/').take_while(|part| !part.contains(['*', '?', '[', '{', '\\'])).collect();
        let glob = GlobBuilder::new(glob).literal_separator(true).build().map_err(|error| error.to_string())?;
        Ok(Self { start, glob: glob.compile_matcher(), literal })
    }

    pub(super) fn ignore_case(&mut self) {
        let glob = GlobBuilder::new(self.glob.glob().glob()).literal_separator(true).case_insensitive(true).build();
        self.glob = glob.expect("it was built before").compile_matcher();
    }

    /// For an `allow`: the path itself must match.
    pub(super) fn allows(&self, place: &NamedPath) -> bool {
        self.path_of(place).is_some_and(|path| self.glob.is_match(path))
    }

    /// For a `deny` or an `ask`: the path may also lie below a match, or be the folder whose content matches.
    pub(super) fn covers(&self, place: &NamedPath) -> bool {
        let Some(path) = self.path_of(place) else { return false };
        let is_content_matched = self.glob.glob().glob().ends_with("/**") && self.glob.is_match(path.join(""));
        is_content_matched || path.ancestors().any(|path| !path.as_os_str().is_empty() && self.glob.is_match(path))
    }

    /// Whether `place` is a folder that may hold a match, so that a search or a deletion of it may reach one.
    pub(super) fn lies_below(&self, place: &NamedPath) -> bool {
        self.start != Start::Anywhere
            && self
                .path_of(place)
                .is_some_and(|folder| self.literal.starts_with(folder) && self.literal != Path::new(""))
    }

    fn path_of<'a>(&self, place: &'a NamedPath) -> Option<&'a Path> {
        match self.start {
            Start::Workspace => place.in_workspace.as_deref(),
            Start::Anywhere => place.in_workspace.as_deref().or(place.absolute.strip_prefix("/").ok()),
            Start::Home => place.in_home.as_deref(),
        }
    }
}

pub(super) fn likely_mistake(glob: &str) -> Option<String> {
    if glob.trim() != glob {
        return Some(format!("the glob {glob:?} starts or ends with a space, which a path must then do too"));
    }
    let escapes_a_letter = glob.split('\\').skip(1).any(|rest| rest.starts_with(char::is_alphanumeric));
    escapes_a_letter.then(|| format!("the backslash in the glob {glob:?} does not part folders; write a slash"))
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl serde::de::Visitor<'_> for Visitor {
            type Value = Pattern;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a glob")
            }

            // An error from inside the visitor carries the line of this very string.
            fn visit_str<E: Error>(self, text: &str) -> Result<Pattern, E> {
                Pattern::parse(text).map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Visitor)
    }
}
