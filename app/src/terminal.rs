//! Writing to a terminal. Text from elsewhere passes [`tame`] first, and colour follows `NO_COLOR`.

use std::{
    io::{IsTerminal, Write},
    time::Duration,
};

use anstyle::{AnsiColor, Style};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default().bold();

/// Makes control characters visible. Dropping whole sequences could hide part of a command that is up for approval.
pub(crate) fn tame(text: &str) -> String {
    const CONTROL_PICTURES: u32 = 0x2400;
    let visible = |c: char| match c {
        '\n' | '\t' => c,
        '\0'..' ' => char::from_u32(CONTROL_PICTURES + c as u32).unwrap_or(char::REPLACEMENT_CHARACTER),
        // The second and third range reorder the text around them.
        '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.replace("\r\n", "\n").chars().map(visible).collect()
}

/// The same JSON, with the control characters escaped that JSON itself allows.
pub(crate) fn tame_json(json: &str) -> String {
    let mut tamed = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\x7f'..='\u{9f}' => tamed.push_str(&format!("\\u{:04x}", c as u32)),
            _ => tamed.push(c),
        }
    }
    tamed
}

/// A line on stderr.
pub(crate) fn note(style: Style, text: &str) {
    // There is nowhere left to report a failure to.
    drop(writeln!(anstream::stderr(), "{style}{}{style:#}", tame(text)));
}

pub(crate) fn fail(message: &str) {
    note(PLAIN, &format!("acpd: {message}"));
}

/// On a terminal, counts the seconds of `work` once it has taken one.
pub(crate) async fn with_progress<T>(label: &str, work: impl Future<Output = T>) -> T {
    let (mut work, mut stderr) = (std::pin::pin!(work), std::io::stderr());
    for seconds in (1..).take_while(|_| std::io::stderr().is_terminal()) {
        let outcome = tokio::time::timeout(Duration::from_secs(1), &mut work).await;
        let line = if outcome.is_ok() { String::new() } else { format!("{label}… {seconds} s") };
        if seconds > 1 || outcome.is_err() {
            drop(write!(stderr, "\r\x1b[K{line}"));
        }
        if let Ok(value) = outcome {
            return value;
        }
    }
    work.await
}

/// Rows with aligned columns on stdout, the first as their heading.
pub(crate) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> std::io::Result<()> {
    let cells = |row: [String; N]| row.map(|cell| tame(&cell).replace(['\n', '\t'], " "));
    let rows: Vec<[String; N]> = [heading.map(str::to_owned)].into_iter().chain(rows).map(cells).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let mut stdout = anstream::stdout().lock();
    for (index, row) in rows.iter().enumerate() {
        let line: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ", width = width.min(80))).collect();
        let style = if index == 0 { DIM } else { PLAIN };
        writeln!(stdout, "{style}{}{style:#}", line.trim_end())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_visible() {
        assert_eq!(tame("a\x1b]0;b\x07\u{9b}c\rd\r\n\te"), "a␛]0;b␇\u{fffd}c␍d\n\te");
        assert_eq!(tame_json("\"\u{9b}2J\""), r#""\u009b2J""#);
    }
}
