//! The forms of values that clap does not know.

use std::{convert::Infallible, ffi::OsString, time::Duration};

/// No real argument can hold it.
const TEXT_MARK: &str = "\0";
const TAKE_TEXT: [&str; 4] = ["prompt", "run", "steer", "search"];

/// Marks the words of a prompt that start like a flag but cannot be one, such as `- fix the tests`.
pub(crate) fn with_marked_text(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = arguments.collect();
    if arguments.get(1).is_some_and(|command| TAKE_TEXT.iter().any(|name| command == name)) {
        let is_run = arguments[1] == "run";
        for argument in arguments.iter_mut().take_while(|argument| !is_run || *argument != "--") {
            let Some(text) = argument.to_str().filter(|text| text.starts_with('-')) else { continue };
            let name = text.split_once('=').map_or(text, |(name, _)| name);
            if name.contains(char::is_whitespace) {
                *argument = format!("{TEXT_MARK}{text}").into();
            }
        }
    }
    arguments
}

pub(super) fn unmarked(text: &str) -> Result<String, Infallible> {
    Ok(text.trim_start_matches(TEXT_MARK).to_owned())
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let in_unit = |(unit, seconds): (char, u64)| {
        let digits = text.strip_suffix(unit).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
        digits.parse::<u64>().ok()?.checked_mul(seconds)
    };
    let seconds = [('s', 1), ('m', 60), ('h', 60 * 60), ('d', 24 * 60 * 60)].into_iter().find_map(in_unit);
    seconds.map(Duration::from_secs).ok_or("expected a whole number with s, m, h or d")
}

pub(super) fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("expected some text") } else { Ok(text.to_owned()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_a_whole_number_with_a_unit() {
        assert_eq!(["90s", "2m", "1d"].map(|text| duration(text).unwrap().as_secs()), [90, 120, 86_400]);
        for text in ["90", "s", "+1s", "1.5h", "1w", "99999999999999999999d"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
