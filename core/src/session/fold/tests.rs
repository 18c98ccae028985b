use serde_json::{Value, json};

use super::*;

fn update(update: Value) -> String {
    json!({ "type": "session_update", "data": { "update": update }, "promptId": "p" }).to_string()
}

fn chunk(message: Option<&str>, text: &str) -> String {
    update(
        json!({ "sessionUpdate": "agent_message_chunk", "messageId": message, "content": { "type": "text", "text": text } }),
    )
}

fn call(kind: &str, title: Option<&str>, status: &str) -> String {
    update(json!({ "sessionUpdate": kind, "toolCallId": "a", "title": title, "status": status }))
}

fn folded(events: impl IntoIterator<Item = String>) -> Vec<ItemBody> {
    let (mut fold, mut items) = (Fold::default(), Vec::new());
    for event in events {
        fold.push(event.as_bytes());
        items.extend(fold.take_settled());
        assert!(fold.kept_bytes() <= KEPT_BYTES);
    }
    items.into_iter().chain(fold.take_rest()).map(|item| item.body).collect()
}

fn said(text: &str) -> ItemBody {
    ItemBody::Text { speaker: Speaker::Agent, text: text.to_owned(), continues_last: false }
}

#[test]
fn chunks_join_only_under_one_message_id() {
    let events =
        [chunk(Some("1"), "a"), chunk(Some("1"), "b"), chunk(Some("2"), "c"), chunk(None, "d"), chunk(None, "e")];
    assert_eq!(folded(events), ["ab", "c", "de"].map(said));
}

#[test]
fn a_character_that_is_cut_between_chunks_is_whole() {
    let halves = [r"a\ud83e", r"\udd80", r"\\ud83e"].map(|half| chunk(None, "HALF").replace("HALF", half));
    assert_eq!(folded(halves), [said("a🦀\\ud83e")]);
}

#[test]
fn the_id_of_a_finished_call_can_name_another() {
    let run = |title| [call("tool_call", Some(title), "pending"), call("tool_call_update", None, "completed")];
    let calls = folded(run("rm").into_iter().chain(run("ls")));
    let shown = |title: &str| {
        ItemBody::ToolCall(
            RawObject::default().with("status", "completed").with("title", title).with("toolCallId", "a"),
        )
    };
    assert_eq!(calls, [shown("rm"), shown("ls")]);
}

#[test]
fn a_request_and_its_decision_name_the_call() {
    let options = json!([{ "optionId": "y", "name": "Allow" }]);
    let request = json!({ "type": "permission_request", "data": { "requestId": "r", "toolCall": { "toolCallId": "a" }, "options": options } });
    let resolved = json!({ "type": "permission_resolved", "data": { "requestId": "r", "outcome": { "optionId": "y" }, "decidedBy": "rule", "rule": 2 } });
    let items = folded([call("tool_call", Some("Clean up"), "pending"), request.to_string(), resolved.to_string()]);
    let decision = ItemBody::Decision {
        title: "Clean up".to_owned(),
        choice: Some("Allow".to_owned()),
        choice_kind: Some(String::new()),
        decided_by: DecidedBy::Rule,
        rule: Some(2),
    };
    assert_eq!(items[2], decision);
}

#[test]
fn a_long_text_comes_in_parts_that_add_up() {
    let parts = folded((0..1000).map(|_| chunk(None, &"x".repeat(1000))));
    let shape = |body: &ItemBody| {
        if let ItemBody::Text { text, continues_last, .. } = body {
            (text.len(), *continues_last)
        } else {
            panic!("{body:?}")
        }
    };
    let (sizes, continues): (Vec<_>, Vec<_>) = parts.iter().map(shape).unzip();
    assert_eq!((sizes.iter().sum::<usize>(), continues), (1_000_000, vec![false, true, true, true]));
}

#[test]
fn files_and_images_are_named() {
    let named = |block: Value| block_text(&serde_json::from_str(&block.to_string()).unwrap());
    assert_eq!(
        named(json!({ "type": "resource_link", "name": "a.rs", "uri": "file:///w/a.rs" })),
        "[file: file:///w/a.rs]"
    );
    assert_eq!(
        named(json!({ "type": "resource", "resource": { "uri": "file:///w/b.rs", "text": "b" } })),
        "[file: file:///w/b.rs]"
    );
    assert_eq!(named(json!({ "type": "image", "mimeType": "image/png", "data": "AAAA" })), "[image: image/png]");
}

#[test]
fn a_removed_prompt_is_named_and_does_not_end_the_running_turn() {
    let of_queued = |kind, data| json!({ "type": kind, "data": data, "promptId": "q" }).to_string();
    let items = folded([
        chunk(None, "a"),
        of_queued("pending_prompt_added", json!({ "text": "later" })),
        of_queued("pending_prompt_completed", json!({ "state": "removed" })),
        of_queued("turn_complete", json!({ "stopReason": "cancelled" })),
        chunk(None, "b"),
    ]);
    assert_eq!(
        items,
        [said("ab"), ItemBody::Queued, ItemBody::PromptDropped { text: Some("later".into()), error: None }]
    );
}
