//! Compiles an ignore file, and only when its bytes have changed.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

const MAX_CACHED_FILES: usize = 256;

/// By the bytes that they were made from.
#[derive(Default)]
pub(in crate::driven) struct Matchers(Mutex<HashMap<Vec<u8>, Arc<Gitignore>>>);

impl Matchers {
    pub(in crate::driven) fn of(&self, bytes: Vec<u8>) -> Arc<Gitignore> {
        let mut cached = crate::sync::lock(&self.0);
        if cached.len() >= MAX_CACHED_FILES {
            cached.clear();
        }
        cached.entry(bytes).or_insert_with_key(|bytes| Arc::new(compile(bytes))).clone()
    }
}

fn compile(bytes: &[u8]) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    for line in encoding_rs::UTF_8.decode(bytes).0.lines() {
        // As in git, a malformed pattern matches nothing and spoils no other.
        drop(builder.add_line(None, &with_literal_braces(line)));
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// The library takes braces for alternatives, and git does not.
fn with_literal_braces(rule: &str) -> String {
    let (mut escaped, mut is_escaped, mut is_in_class) = (String::with_capacity(rule.len()), false, false);
    for c in rule.chars() {
        match c {
            '{' | '}' if !is_escaped && !is_in_class => escaped.push('\\'),
            '[' | ']' if !is_escaped => is_in_class = c == '[',
            _ => {}
        }
        is_escaped = c == '\\' && !is_escaped;
        escaped.push(c);
    }
    escaped
}
