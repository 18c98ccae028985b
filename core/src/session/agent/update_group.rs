//! Gathers neighbouring updates of one session, so that they travel as one input.

use std::borrow::Cow;

use acpd_ports::{AgentSessionId, RawJson};
use serde::Deserialize;

use crate::session::machine::{Update, UpdateKind};

pub(super) struct UpdateGroup {
    pub session: AgentSessionId,
    pub updates: Vec<Update>,
    /// Of the last update.
    pub position: u64,
    /// How many bytes of the last update it takes to spell its session and its kind.
    head_bytes: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head<'a> {
    #[serde(borrow)]
    session_id: Cow<'a, str>,
    #[serde(borrow)]
    update: Kind<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Kind<'a> {
    #[serde(borrow, default)]
    session_update: Cow<'a, str>,
}

impl UpdateGroup {
    /// Adds an update to `current`. One of another session starts a new group, and the finished one is returned.
    pub(super) fn extend(current: &mut Option<Self>, params: RawJson, position: u64) -> Option<Self> {
        if let Some(group) = current
            && let Some(kind) = group.repeated_kind(&params)
        {
            group.updates.push(Update { kind, params });
            group.position = position;
            return None;
        }
        let Ok(head) = params.parse::<Head<'_>>() else {
            tracing::debug!("an update that names no session was skipped");
            return None;
        };
        let finished = current.take_if(|group| group.session.as_str() != head.session_id);
        let group = current.get_or_insert_with(|| Self {
            session: head.session_id.as_ref().into(),
            updates: Vec::new(),
            position,
            head_bytes: None,
        });
        group.position = position;
        group.head_bytes = head.length_in(&params);
        group.updates.push(Update { kind: UpdateKind::named(&head.update.session_update), params });
        finished
    }

    /// The chunks of a stream all start alike, and comparing that start costs far less than parsing them.
    fn repeated_kind(&self, params: &RawJson) -> Option<UpdateKind> {
        let last = self.updates.last()?;
        params.as_str().starts_with(last.params.as_str().get(..self.head_bytes?)?).then_some(last.kind)
    }
}

impl Head<'_> {
    /// Up to the closing quote of the later name. `None` if one is missing, or was spelled with an escape.
    fn length_in(&self, params: &RawJson) -> Option<usize> {
        let end_of =
            |name: &str| Some(params.as_str().as_bytes().element_offset(name.as_bytes().first()?)? + name.len());
        Some(end_of(&self.session_id)?.max(end_of(&self.update.session_update)?) + 1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    const SESSIONS: [&str; 3] = ["a", "ab", r"\u0061"];
    const KINDS: [&str; 5] = ["tool_call", "tool_call_x", "plan", r"tool\u005fcall", ""];
    const LAYOUTS: [&str; 4] = [
        r#"{"sessionId":"S","update":{"sessionUpdate":"K"}}"#,
        r#"{"update":{"sessionUpdate":"K"},"sessionId":"S"}"#,
        r#"{"sessionId":"S","update":{"content":{"sessionUpdate":"plan"},"sessionUpdate":"K"}}"#,
        r#"{"sessionId":"S","update":{}}"#,
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_update_is_read_alike_whatever_came_before(
            spellings in prop::collection::vec((select(&LAYOUTS[..]), select(&SESSIONS[..]), select(&KINDS[..])), 1..60),
        ) {
            let texts = spellings.iter().map(|(layout, session, kind)| {
                layout.replace(r#""S""#, &format!("\"{session}\"")).replace(r#""K""#, &format!("\"{kind}\""))
            });
            let all: Vec<RawJson> = texts.map(|text| serde_json::from_str(&text).unwrap()).collect();
            let read = |all: &[RawJson]| {
                let mut current = None;
                let mut groups: Vec<_> = all.iter().filter_map(|params| UpdateGroup::extend(&mut current, params.clone(), 0)).collect();
                groups.extend(current);
                let updates = |group: UpdateGroup| group.updates.into_iter().map(move |update| (group.session.clone(), update.kind, update.params));
                groups.into_iter().flat_map(updates).collect::<Vec<_>>()
            };
            prop_assert_eq!(read(&all).len(), all.len());
            prop_assert_eq!(read(&all), all.chunks(1).flat_map(read).collect::<Vec<_>>());
        }
    }
}
