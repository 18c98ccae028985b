use std::collections::HashMap;

use std::time::Duration;

use acpd_ports::{AgentError, AgentExit, RawObject, StorageError};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::session::SessionError;

/// Plays the driver, the journal and the clock.
struct Rig {
    session: Session,
    now: Moment,
    record: SessionRecord,
    details: SessionDetails,
    generation: Generation,
    events: Vec<Value>,
    effects: Vec<Effect>,
    counter: u32,
}

impl Rig {
    fn new(limits: SessionLimits) -> Self {
        let instant = Instant::now();
        let now = Moment { instant, wall: Timestamp(0), unwatched_since: Some(instant) };
        let session =
            Session::new("s".into(), "e".into(), "s".into(), SessionDetails::default(), Arc::new(limits), now);
        let mut rig = Self {
            record: session.record().clone(),
            details: session.details().clone(),
            generation: Generation(0),
            session,
            now,
            events: Vec::new(),
            effects: Vec::new(),
            counter: 0,
        };
        rig.attach(None);
        rig
    }

    /// A new process of the agent takes the session up, in its default mode.
    fn attach(&mut self, replay: Option<Replay>) {
        self.generation.0 += 1;
        let modes = ["default", "plan"].map(|id| json!({ "id": id, "name": id }));
        let result = RawJson::of(&json!({ "modes": { "currentModeId": "default", "availableModes": modes } }));
        let opening = Opening {
            generation: self.generation,
            agent_session: "s".into(),
            result,
            memory: Memory::Kept,
            replay,
            prompt_capabilities: RawObject::default(),
            takes_messages: true,
        };
        self.step(|session| session.opened(opening, Vec::new()));
    }

    fn step<T>(&mut self, input: impl FnOnce(&mut Session) -> T) -> T {
        self.session.set_time(self.now);
        let result = input(&mut self.session);
        if let Some(Step { commit, details, .. }) = self.session.take_step() {
            self.details = details.unwrap_or(self.details.clone());
            self.events.extend(
                commit
                    .events
                    .iter()
                    .flat_map(|batch| batch.events())
                    .map(|line| serde_json::from_slice(line.json).unwrap()),
            );
            self.record = commit.record.unwrap_or(self.record.clone());
        }
        self.effects.extend(self.session.take_effects());
        result
    }

    fn step_unstored(&mut self, input: impl FnOnce(&mut Session)) {
        let checkpoint = self.session.checkpoint();
        input(&mut self.session);
        self.session.take_step();
        self.session.roll_back(checkpoint, &StorageError::Unavailable("full".to_owned()));
        self.effects.extend(self.session.take_effects());
    }

    fn crash(&mut self) {
        let stored =
            StoredSession { record: self.record.clone(), agent_state: None, last_event_id: self.events.len() as u64 };
        self.session =
            Session::restore("s".into(), stored, Some(self.details.clone()), self.session.limits.clone(), self.now);
        self.step(|_| ());
    }

    fn advance(&mut self, seconds: u64) {
        self.now.instant += Duration::from_secs(seconds);
        self.step(Session::tick);
    }

    fn new_prompt(&mut self, deadline: Option<u64>) -> NewPrompt {
        self.counter += 1;
        let (id, blocks) =
            (format!("p{}", self.counter).into(), vec![RawJson::of(&json!({ "type": "text", "text": "hi" }))]);
        NewPrompt {
            id,
            by: Actor::default(),
            blocks,
            extra: RawObject::default(),
            deadline: deadline.map(Duration::from_secs),
            context_loss: ContextLoss::Refused,
            is_guarded: false,
            report: None,
        }
    }

    fn prompt(&mut self, deadline: Option<u64>) -> Result<PromptId, SessionError> {
        let prompt = self.new_prompt(deadline);
        self.step(|session| session.submit(prompt)).map(|accepted| accepted.prompt_id)
    }

    fn answer(&mut self, prompt: &PromptId) {
        self.step(|session| session.answered(prompt, Ok(RawJson::of(&json!({ "stopReason": "end_turn" })))));
    }

    fn ask(&mut self) -> RequestId {
        self.counter += 1;
        let id = RequestId::from(format!("r{}", self.counter));
        let tool =
            ToolRequest::parse(RawJson::of(&json!({ "toolCall": {}, "options": [{ "optionId": "yes" }] }))).unwrap();
        self.step(|session| session.request_permission(id.clone(), RawJson::of(&id), tool, None));
        id
    }

    fn vote(&mut self, request: &RequestId, option: &str) -> Result<(), SessionError> {
        let vote = Vote { outcome: Outcome::Selected { option_id: option.to_owned() }, answers: None };
        self.step(|session| session.vote(request, vote, &Actor::default()))
    }

    fn cancel(&mut self) {
        self.step(|session| session.cancel(&Actor::default())).unwrap();
    }

    fn types(&self) -> String {
        Vec::from_iter(self.events.iter().filter_map(|event| event["type"].as_str())).join(" ")
    }

    fn sent(&self) -> Vec<PromptId> {
        self.effects
            .iter()
            .filter_map(|effect| {
                if let Effect::Send { message: ForAgent::Prompt { id, .. }, .. } = effect {
                    Some(id.clone())
                } else {
                    None
                }
            })
            .collect()
    }

    fn messages(&self) -> Vec<&ForAgent> {
        let messages = self.effects.iter().filter_map(|effect| match effect {
            Effect::Send { message, .. } => Some(message),
            _ => None,
        });
        messages.collect()
    }

    fn say(&mut self, text: &str) {
        let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } });
        let params = RawJson::of(&json!({ "sessionId": "s", "update": update }));
        self.step(|session| {
            session.agent_updates(vec![Update { kind: UpdateKind::named("agent_message_chunk"), params }])
        });
    }

    fn count(&self, types: &[&str], key: &str) -> HashMap<String, usize> {
        let mut counts = HashMap::new();
        for event in self.events.iter().filter(|event| types.iter().any(|wanted| event["type"] == *wanted)) {
            *counts.entry(event["data"][key].as_str().unwrap().to_owned()).or_default() += 1;
        }
        counts
    }
}

#[tokio::test(start_paused = true)]
async fn a_queued_prompt_runs_after_the_one_before_it() {
    let mut rig = Rig::new(SessionLimits { max_pending_prompts: Some(2), ..Default::default() });
    let (first, second) = (rig.prompt(None).unwrap(), rig.prompt(None).unwrap());
    assert!(matches!(rig.prompt(None), Err(SessionError::QueueFull { limit: 2, .. })));
    assert_eq!(rig.sent(), std::slice::from_ref(&first));

    rig.answer(&first);
    rig.answer(&second);
    let expected = "session_update pending_prompt_added turn_complete pending_prompt_started session_update turn_complete pending_prompt_completed";
    assert_eq!((rig.types().as_str(), rig.sent()), (expected, vec![first, second]));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_is_ignored_for_30_seconds_ends_the_turn() {
    let mut rig = Rig::new(SessionLimits::default());
    rig.prompt(None).unwrap();
    rig.prompt(None).unwrap();
    rig.cancel();
    assert_eq!(rig.session.next_deadline(), Some(rig.now.instant + Duration::from_secs(30)));
    rig.advance(29);
    assert_eq!(rig.sent().len(), 1);
    rig.advance(1);
    assert_eq!((rig.sent().len(), rig.count(&["turn_complete"], "stopReason")["cancelled"]), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_deadline_ends_the_turn_and_drops_the_late_answer() {
    let mut rig = Rig::new(SessionLimits { prompt_deadline: Some(Duration::from_secs(60)), ..Default::default() });
    let prompt = rig.prompt(Some(5)).unwrap();
    rig.advance(5);
    rig.answer(&prompt);
    assert_eq!(rig.types(), "session_update turn_error prompt_cancelled");
}

#[tokio::test(start_paused = true)]
async fn the_first_valid_vote_wins() {
    let mut rig = Rig::new(SessionLimits::default());
    let request = rig.ask();
    assert!(matches!(rig.vote(&request, "maybe"), Err(SessionError::UnknownOption { .. })));
    assert_eq!(rig.vote(&request, "yes"), Ok(()));
    assert_eq!(rig.vote(&request, "yes"), Err(SessionError::NotPending(request)));
    assert_eq!(rig.types(), "permission_request permission_resolved permission_already_resolved");
}

#[tokio::test(start_paused = true)]
async fn the_agent_hears_of_a_cancel_before_its_request_is_withdrawn() {
    let mut rig = Rig::new(SessionLimits::default());
    rig.prompt(None).unwrap();
    rig.ask();
    rig.cancel();
    assert!(matches!(rig.messages()[..], [ForAgent::Prompt { .. }, ForAgent::Cancel, ForAgent::Answer { .. }]));
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_cannot_be_stored_never_reaches_the_agent() {
    let mut rig = Rig::new(SessionLimits::default());
    let request = rig.ask();
    let vote = Vote { outcome: Outcome::Selected { option_id: "yes".to_owned() }, answers: None };
    rig.step_unstored(|session| session.vote(&request, vote, &Actor::default()).unwrap());
    assert!(matches!(
        rig.messages()[..],
        [ForAgent::Answer { answer: Answer::Vote(Vote { outcome: Outcome::Cancelled, .. }), .. }]
    ));
}

#[tokio::test(start_paused = true)]
async fn only_a_session_with_no_turn_and_no_stream_goes_idle() {
    let mut rig = Rig::new(SessionLimits { idle_timeout: Some(Duration::from_secs(60)), ..Default::default() });
    let prompt = rig.prompt(None).unwrap();
    rig.advance(100);
    rig.answer(&prompt);
    rig.now.unwatched_since = None;
    rig.advance(100);
    rig.now.unwatched_since = Some(rig.now.instant);
    rig.advance(59);
    assert_eq!(rig.record.closed_at, None);
    rig.advance(1);
    assert!(rig.record.closed_at.is_some());
}

#[tokio::test(start_paused = true)]
async fn the_next_prompt_waits_until_the_agent_has_ended_an_abandoned_turn() {
    let mut rig = Rig::new(SessionLimits::default());
    let (abandoned, next) = (rig.prompt(Some(5)).unwrap(), rig.prompt(None).unwrap());
    rig.advance(5);
    rig.say("late");
    assert_eq!(rig.sent(), std::slice::from_ref(&abandoned));
    assert!(!rig.events.iter().any(|event| event["promptId"] == next.as_str() && event.to_string().contains("late")));
    rig.answer(&abandoned);
    assert_eq!(rig.sent(), [abandoned, next]);
}

#[tokio::test(start_paused = true)]
async fn a_replay_after_the_answer_to_a_reload_is_dropped_and_the_prompt_waits_for_its_end() {
    let mut rig = Rig::new(SessionLimits::default());
    rig.crash();
    rig.prompt(None).unwrap();
    rig.attach(Some(Replay::Drop));
    rig.say("replayed");
    assert_eq!(rig.sent(), []);
    rig.advance(1);
    assert_eq!(rig.sent().len(), 1);
    assert!(!rig.events.iter().any(|event| event.to_string().contains("replayed")));
}

/// A prompt waits while a new process of the agent is asked for the chosen mode.
fn restoring_plan_mode() -> (Rig, Setting) {
    let (mut rig, plan) = (Rig::new(SessionLimits::default()), Setting::Mode("plan".to_owned()));
    let generation = rig.generation;
    rig.step(|session| session.choose(generation, &plan, &RawObject::default()));
    rig.crash();
    rig.prompt(None).unwrap();
    rig.attach(None);
    assert!(matches!(rig.messages()[..], [ForAgent::Restore(settings)] if matches!(settings[..], [Setting::Mode(_)])));
    (rig, plan)
}

#[tokio::test(start_paused = true)]
async fn a_prompt_runs_once_this_very_process_has_taken_the_chosen_mode() {
    let (mut rig, plan) = restoring_plan_mode();
    for (generation, sent) in [(Generation(1), 0), (rig.generation, 1)] {
        rig.step(|session| session.restored(generation, vec![(plan.clone(), Ok(RawObject::default()))]));
        assert_eq!(rig.sent().len(), sent);
    }
}

#[tokio::test(start_paused = true)]
async fn a_prompt_fails_rather_than_run_in_another_mode() {
    let (mut rig, plan) = restoring_plan_mode();
    let (generation, refusal) = (rig.generation, AgentError::Exited(AgentExit::default().into()));
    rig.step(|session| session.restored(generation, vec![(plan, Err(refusal))]));
    assert_eq!((rig.sent().len(), rig.count(&["turn_error"], "code")["mode_not_restored"]), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_guarded_turn_waits_for_both_checkpoints_and_keeps_its_answer() {
    let mut rig = Rig::new(SessionLimits::default());
    let prompt = NewPrompt { is_guarded: true, ..rig.new_prompt(None) };
    let id = rig.step(|session| session.submit(prompt)).unwrap().prompt_id;
    assert_eq!(rig.sent(), []);
    assert!(rig.step(|session| session.guard_opened(&id, &Ok(true))));
    rig.answer(&id);
    assert_eq!((rig.sent().len(), rig.types().as_str()), (1, "session_update"));

    rig.step(|session| session.agent_exited(AgentExit::default()));
    assert_eq!((rig.types().as_str(), rig.session.take_unguarded_end()), ("session_update turn_complete", Some(id)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn whatever_happens_everything_ends_once_and_ids_have_no_gaps(inputs in prop::collection::vec((0..13u8, 0..40u64), 1..60)) {
        let mut rig = Rig::new(SessionLimits { permission_timeout: Some(Duration::from_secs(20)), idle_timeout: None, ..Default::default() });
        let (mut accepted, mut requests) = (Vec::new(), Vec::new());
        for (input, number) in inputs {
            let recent = |length: usize| length.saturating_sub(1 + number as usize % 3);
            match input {
                0 | 1 => accepted.extend(rig.prompt((input == 1).then_some(number + 1))),
                2 | 3 => rig.sent().last().iter().for_each(|prompt| rig.answer(prompt)),
                4 => rig.cancel(),
                5 => drop(accepted.get(recent(accepted.len())).map(|prompt| rig.step(|session| session.remove_prompt(prompt, &Actor::default())))),
                6 => requests.push(rig.ask()),
                7 => drop(requests.get(recent(requests.len())).map(|request| rig.vote(request, "yes"))),
                8 => rig.advance(number),
                9 => rig.step(|session| session.agent_exited(AgentExit::default())),
                10 if !rig.session.is_settled() => rig.attach(None),
                10 => rig.say("more"),
                11 => rig.crash(),
                _ => {
                    let prompt = rig.new_prompt(None);
                    rig.step_unstored(|session| drop(session.submit(prompt)));
                }
            }
        }
        rig.crash();

        let once = |ids: Vec<String>| ids.into_iter().map(|id| (id, 1)).collect::<HashMap<_, _>>();
        prop_assert_eq!(rig.count(&["turn_complete", "turn_error"], "promptId"), once(accepted.iter().map(PromptId::to_string).collect()));
        prop_assert_eq!(rig.count(&["pending_prompt_completed"], "promptId").into_values().max().unwrap_or(1), 1);
        prop_assert_eq!(rig.count(&["permission_resolved"], "requestId"), rig.count(&["permission_request"], "requestId"));
        prop_assert!(rig.sent().is_sorted_by(|earlier, later| accepted.iter().position(|id| id == earlier) < accepted.iter().position(|id| id == later)));
        prop_assert!(rig.events.iter().zip(1..).all(|(event, id): (_, u64)| event["id"] == id));
    }
}
