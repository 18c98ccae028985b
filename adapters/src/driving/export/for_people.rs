//! The formats `md` and `html`.

use acpd_core::session::{ConversationHeading, Item, ItemBody, Speaker, block_text};
use acpd_ports::{DecidedBy, LossyText, RawJson, RawObject, TokenName};

use super::Writer;
use crate::driving::render::{MAX_RENDERED_BYTES, bounded_diff, escaped, markdown};

const STYLE: &str = ":root{color-scheme:light dark}body{font:16px/1.55 system-ui;max-width:48rem;margin:2rem auto;padding:0 1rem}\
    pre{overflow:auto;padding:.75rem;background:#8882;border-radius:6px}.user{white-space:pre-wrap}h2{font-size:1rem;margin-top:2rem}";

pub(super) struct Document {
    heading: ConversationHeading,
    markup: Markup,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Markup {
    Markdown,
    Html,
}

impl Document {
    pub(super) fn new(heading: ConversationHeading, markup: Markup) -> Self {
        Self { heading, markup }
    }

    fn text(&self, speaker: Speaker, by: Option<&TokenName>, text: &str, is_continued: bool) -> String {
        let title = match (speaker, by) {
            (Speaker::User, Some(name)) => format!("User ({name})"),
            (Speaker::User, None) => "User".to_owned(),
            (Speaker::Thought, _) => "Thinking".to_owned(),
            _ => "Agent".to_owned(),
        };
        let is_plain = speaker == Speaker::User || is_continued || text.len() > MAX_RENDERED_BYTES;
        let body = match self.markup {
            Markup::Markdown => text.to_owned(),
            Markup::Html if is_plain => format!("<p class=\"user\">{}</p>", escaped(text)),
            Markup::Html => markdown(text),
        };
        if is_continued { body } else { self.title(&title) + &body }
    }

    /// One line, with details that stay as they are.
    fn block(&self, title: &str, summary: &str, details: &str) -> String {
        let mut block = self.title(title);
        match self.markup {
            // Indented, so that no text can end the block.
            Markup::Markdown => {
                let lines = summary.lines().chain(details.lines()).flat_map(|line| line.split('\r'));
                lines.for_each(|line| block.extend(["    ", line, "\n"]));
                block.pop();
            }
            Markup::Html if details.is_empty() => block.extend(["<p class=\"user\">", &escaped(summary), "</p>"]),
            Markup::Html => block.extend([
                "<details><summary>",
                &escaped(summary),
                "</summary><pre>",
                &escaped(details),
                "</pre></details>",
            ]),
        }
        block
    }

    fn title(&self, title: &str) -> String {
        match self.markup {
            Markup::Markdown => format!("\n\n## {title}\n\n"),
            Markup::Html => format!("\n<h2>{}</h2>\n", escaped(title)),
        }
    }
}

impl Writer for Document {
    fn begin(&mut self, out: &mut String) {
        let ConversationHeading { session_id, title, start_time, .. } = &self.heading;
        let title = title.clone().unwrap_or_else(|| format!("Session {session_id}"));
        *out += &match self.markup {
            Markup::Markdown => format!("# {title}\n\n{start_time}"),
            Markup::Html => format!(
                "<!doctype html>\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width\">\n\
                 <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
                 <title>{0}</title>\n<style>{STYLE}</style>\n<h1>{0}</h1>\n<p>{start_time}</p>",
                escaped(&title),
            ),
        };
    }

    fn item(&mut self, Item { body, by, .. }: Item, out: &mut String) {
        *out += &match body {
            ItemBody::Text { speaker, text, continues_last } => self.text(speaker, by.as_ref(), &text, continues_last),
            ItemBody::ToolCall(call) => {
                let status = call.text("status").unwrap_or_else(|| "pending".to_owned());
                let title = call.text("title").or_else(|| call.text("toolCallId")).unwrap_or_default();
                self.block("Tool call", &format!("{title} ({status})"), &call_details(&call))
            }
            ItemBody::Plan(entries) => {
                self.block("Plan", &Vec::from_iter(entries.iter().map(plan_line)).join("\n"), "")
            }
            ItemBody::Decision { title, choice, decided_by, rule, .. } => {
                let choice = choice.unwrap_or_else(|| "Cancelled".to_owned());
                self.block("Permission", &format!("{title}: {choice}, {}", decider(decided_by, rule, by)), "")
            }
            ItemBody::ContextLost { reason } => self.block("The agent lost its memory", &reason, ""),
            ItemBody::TurnEnded { stop_reason, .. } if stop_reason != "end_turn" => {
                self.block("The turn ended", &stop_reason, "")
            }
            ItemBody::TurnFailed { error, .. } => self.block("The turn failed", &error.message, ""),
            ItemBody::PromptDropped { text, error } => {
                let fate = error.map_or_else(|| "It was removed from the queue".to_owned(), |error| error.message);
                self.block("A prompt never ran", &fate, &text.unwrap_or_default())
            }
            ItemBody::Note(text) => {
                self.block(&by.map_or_else(|| "Note".to_owned(), |name| format!("Note ({name})")), &text, "")
            }
            _ => return,
        };
    }

    fn end(&mut self, out: &mut String) {
        out.push('\n');
    }
}

fn plan_line(entry: &RawObject) -> String {
    let mark = if entry.get("status") == Some("completed") { 'x' } else { ' ' };
    format!("[{mark}] {}", entry.text("content").unwrap_or_default())
}

fn decider(decided_by: DecidedBy, rule: Option<usize>, token: Option<TokenName>) -> String {
    match (decided_by, rule, token) {
        (_, Some(rule), _) => format!("by rule {rule}"),
        (DecidedBy::Timeout, ..) => "as nobody answered in time".to_owned(),
        (DecidedBy::Withdrawal, ..) => "as its turn ended first".to_owned(),
        (_, _, Some(name)) => format!("by {name}"),
        _ => "by a person".to_owned(),
    }
}

/// A call's command, and its texts and diffs or else its raw output.
fn call_details(call: &RawObject) -> String {
    let mut shown: Vec<String> =
        call.get::<Vec<RawObject>>("content").unwrap_or_default().iter().filter_map(part_text).collect();
    if shown.is_empty() {
        shown.extend(call.get::<RawJson>("rawOutput").map(|output| raw_output(&output)));
    }
    let input: RawObject = call.get("rawInput").unwrap_or_default();
    if let Some(command) = input.text("command").or_else(|| Some(input.get::<Vec<String>>("command")?.join(" "))) {
        shown.insert(0, format!("$ {command}"));
    }
    shown.join("\n")
}

/// `None` for a part that shows nothing, such as the id of a terminal.
fn part_text(part: &RawObject) -> Option<String> {
    if let Some(block) = part.get::<RawObject>("content") {
        return Some(block_text(&block)).filter(|text| !text.is_empty());
    }
    let (mut text, old, new) =
        (part.text("path")?, part.text("oldText").unwrap_or_default(), part.text("newText").unwrap_or_default());
    match bounded_diff(&old, &new) {
        Some(hunks) => hunks.iter().flat_map(|hunk| &hunk.lines).for_each(|line| text.extend(["\n", line])),
        None => [("\n-", old), ("\n+", new)]
            .iter()
            .for_each(|(sign, all)| all.lines().for_each(|line| text.extend([*sign, line]))),
    }
    Some(text)
}

/// The text that a command printed, where one of the usual keys has it. Else the JSON.
fn raw_output(output: &RawJson) -> String {
    if output.as_str().starts_with('"') {
        return output.parse::<LossyText>().unwrap_or_default().0;
    }
    let members: RawObject = output.parse().unwrap_or_default();
    let printed = |keys: &[&str]| {
        Some(String::from_iter(keys.iter().filter_map(|key| members.text(key)))).filter(|text| !text.is_empty())
    };
    let text = printed(&["aggregated_output"])
        .or_else(|| printed(&["stdout", "stderr"]))
        .or_else(|| printed(&["output", "error"]));
    text.unwrap_or_else(|| output.as_str().to_owned())
}
