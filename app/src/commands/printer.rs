//! Events for a person: the answer on stdout, and what the agent does on stderr.

use std::io::{self, Write};

use acpd_core::session::{Change, Fold, Item, ItemBody, PendingInteraction, Speaker};
use acpd_ports::{RawJson, RawObject};
use anstyle::Style;

use crate::{
    client::Event,
    terminal::{self, BOLD, DIM, GREEN, PLAIN, RED, YELLOW},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum View {
    /// One turn of the user's own, whose prompt needs no echo.
    Answer,
    Conversation,
    Json,
}

pub(super) struct Printer {
    fold: Fold,
    screen: Screen,
}

struct Screen {
    view: View,
    is_inside_line: bool,
}

impl Printer {
    pub(super) fn new(view: View) -> Self {
        Self { fold: Fold::default(), screen: Screen { view, is_inside_line: false } }
    }

    /// `open` are the requests that still wait, of which the daemon knows more than their events tell.
    pub(super) fn print(&mut self, event: &Event, open: &[PendingInteraction]) -> io::Result<()> {
        if self.screen.view == View::Json {
            return writeln!(io::stdout(), "{}", terminal::tame_json(&event.json));
        }
        self.fold.take_settled();
        match self.fold.push(event.json.as_bytes()) {
            Some(Change::Added(item)) => self.screen.show(item, open),
            Some(Change::Extended { item, text }) => self.screen.show_text(item, text),
            Some(Change::Revised {
                item: Item { body: ItemBody::ToolCall(call), .. },
                former_title,
                former_status,
            }) => {
                let has_just_failed = has_failed(call) && former_status.as_deref() != Some("failed");
                if has_just_failed || call.text("title") != former_title { self.screen.show_call(call) } else { Ok(()) }
            }
            _ => Ok(()),
        }
    }

    pub(super) fn end_line(&mut self) -> io::Result<()> {
        self.screen.end_line()
    }
}

impl Screen {
    fn show(&mut self, item: &Item, open: &[PendingInteraction]) -> io::Result<()> {
        let is_watching = self.view == View::Conversation;
        match &item.body {
            ItemBody::Text { speaker, text, continues_last } => {
                if *speaker == Speaker::Agent && !continues_last {
                    self.end_line()?;
                }
                self.show_text(item, text)
            }
            ItemBody::ToolCall(call) => self.show_call(call),
            ItemBody::Request { id, call } => {
                self.end_line()?;
                match open.iter().find(|request| request.request_id == *id && request.action.is_some()) {
                    Some(request) => show_request(request),
                    None => show_action(&text(call, "title"), call.get("rawInput"), call.get("content")),
                }
                Ok(())
            }
            ItemBody::Decision { choice, rule, .. } => {
                let by = rule.map_or_else(|| named_by(item), |rule| format!(" (rule {rule})"));
                self.note(DIM, &format!("→ {}{by}", choice.as_deref().unwrap_or("Withdrawn")))
            }
            ItemBody::Queued => self.note(DIM, "A prompt is queued behind the running turn."),
            ItemBody::ContextLost { reason } => {
                self.note(YELLOW, &format!("The agent starts without its memory of this session: {reason}"))
            }
            ItemBody::TurnFailed { error, .. } if is_watching => {
                self.note(RED, &format!("The turn failed: {}", error.message))
            }
            ItemBody::TurnEnded { stop_reason, .. } if is_watching && stop_reason != "end_turn" => {
                self.note(DIM, &format!("The turn ended: {stop_reason}"))
            }
            ItemBody::TurnEnded { .. } => self.end_line(),
            ItemBody::PromptDropped { text, error } if is_watching => {
                let fate = error.as_ref().map_or("it was removed", |error| &error.message);
                self.note(
                    DIM,
                    &format!("A queued prompt never ran, as {fate}: {}", text.as_deref().unwrap_or_default()),
                )
            }
            ItemBody::Note(text) => self.note(DIM, &format!("{text}{}", named_by(item))),
            _ => Ok(()),
        }
    }

    /// `text` is the part of the item's that is new.
    fn show_text(&mut self, item: &Item, text: &str) -> io::Result<()> {
        match item.body {
            ItemBody::Text { speaker: Speaker::Agent, .. } => self.say(text),
            ItemBody::Text { speaker: Speaker::User, .. } if self.view == View::Conversation => {
                self.end_line()?;
                let said = terminal::tame(&format!("{}{}", text.trim_start_matches('\n'), named_by(item)));
                writeln!(anstream::stdout(), "\n{BOLD}> {said}{BOLD:#}")
            }
            _ => Ok(()),
        }
    }

    fn show_call(&mut self, call: &RawObject) -> io::Result<()> {
        let title = call.text("title").unwrap_or_else(|| text(call, "toolCallId"));
        if has_failed(call) { self.note(RED, &format!("✗ {title}")) } else { self.note(DIM, &format!("• {title}")) }
    }

    fn end_line(&mut self) -> io::Result<()> {
        if self.is_inside_line { self.say("\n") } else { Ok(()) }
    }

    fn say(&mut self, text: &str) -> io::Result<()> {
        if !text.is_empty() {
            self.is_inside_line = !text.ends_with('\n');
        }
        io::stdout().write_all(terminal::tame(text).as_bytes()).and_then(|()| io::stdout().flush())
    }

    fn note(&mut self, style: Style, text: &str) -> io::Result<()> {
        self.end_line().map(|()| terminal::note(style, text))
    }
}

pub(super) fn show_request(request: &PendingInteraction) {
    let action = request.action.clone().unwrap_or_default();
    show_action(request.title.as_deref().unwrap_or_default(), action.get("input"), action.get("content"));
}

/// What the agent wants to do, with its command or diff.
fn show_action(title: &str, input: Option<RawJson>, content: Option<Vec<RawObject>>) {
    terminal::note(YELLOW, &format!("The agent asks: {title}"));
    let members: RawObject = input.as_ref().and_then(|input| input.parse().ok()).unwrap_or_default();
    let command = members.text("command").or_else(|| Some(members.get::<Vec<String>>("command")?.join(" ")));
    let content = content.unwrap_or_default();
    match (command, input) {
        (Some(command), _) => terminal::note(BOLD, &format!("$ {command}")),
        // Nothing else tells what the tool will be given.
        (None, Some(input)) if content.is_empty() && members.iter().next().is_some() => {
            terminal::note(PLAIN, input.as_str());
        }
        _ => {}
    }
    for part in content {
        if let Some(path) = part.text("path") {
            show_diff(&path, &part);
        } else if let Some(text) = part.get::<RawObject>("content").and_then(|content| content.text("text")) {
            terminal::note(PLAIN, &text);
        }
    }
}

fn show_diff(path: &str, diff: &RawObject) {
    terminal::note(BOLD, path);
    if diff.get("replacesFile") == Some(true) {
        terminal::note(RED, "This replaces a file whose text cannot be shown.");
    }
    for hunk in acpd_adapters::line_diff(&text(diff, "oldText"), &text(diff, "newText")) {
        let heading = format!("@@ -{},{} +{},{} @@", hunk.old_start, hunk.old_lines, hunk.new_start, hunk.new_lines);
        terminal::note(DIM, &heading);
        for line in &hunk.lines {
            let style = match line.chars().next() {
                Some('+') => GREEN,
                Some('-') => RED,
                _ => PLAIN,
            };
            terminal::note(style, line);
        }
    }
}

fn has_failed(call: &RawObject) -> bool {
    call.get("status") == Some("failed")
}

fn named_by(item: &Item) -> String {
    item.by.as_ref().map(|name| format!(" ({name})")).unwrap_or_default()
}

pub(super) fn text(holder: &RawObject, key: &str) -> String {
    holder.text(key).unwrap_or_default()
}
