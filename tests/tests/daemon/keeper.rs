//! Turns that outlive the daemon.

use std::fs;

use acpd_tests::{Daemon, Events, Setup, is_running, said, until};
use serde_json::{Value, json};

/// The limit ends the keeper of a test that has failed.
fn keeping() -> Setup {
    Setup::default().flags(["--keep-agents", "--keep-timeout-ms", "60000"])
}

/// A turn that has begun, and goes on with `steps`. Also gives the processes of its agent: itself, a child and its keeper.
async fn begun(daemon: &Daemon, steps: Value) -> (String, Vec<String>) {
    let session = daemon.session().await;
    let mut events = daemon.events(&session, None).await;
    daemon
        .prompt(&session, Value::from_iter([json!("spawn")].into_iter().chain(steps.as_array().unwrap().clone())))
        .await;
    let mut first = String::new();
    while first.is_empty() {
        first = said(&[events.next_of("session_update").await]);
    }
    let keepers = fs::read_dir(daemon.setup.state_folder().join("keepers")).unwrap();
    let record = fs::read(keepers.flatten().next().unwrap().path().join("keeper.json")).unwrap();
    let keeper = serde_json::from_slice::<Value>(&record).unwrap()["pid"].to_string();
    (session, first.split(' ').map(str::to_owned).chain([keeper]).collect())
}

async fn whole_turn(daemon: &Daemon, session: &str) -> Vec<Value> {
    daemon.events(session, Some(0)).await.turn().await
}

async fn all_gone(processes: &[String]) {
    until("the end of the agent", async || processes.iter().all(|pid| !is_running(pid)).then_some(())).await;
}

/// One session under the kills, and all that its agent must have said by the end.
struct Talk {
    session: String,
    prompts: Vec<String>,
    expected: String,
    seen: Vec<Value>,
}

impl Talk {
    async fn prompt_if_there_is_room(&mut self, daemon: &Daemon, random: &mut fastrand::Rng) {
        if self.prompts.len() - self.ends().len() >= 3 {
            return;
        }
        let (name, counts) = (format!("<{}>", self.prompts.len()), [random.u64(1..600), random.u64(1..600)]);
        let write = json!({ "path": daemon.workspace().join(&self.session), "content": name });
        let script = json!([
            { "say": name }, { "flood": counts[0] }, { "permission": { "title": name } },
            { "write": write }, { "flood": counts[1] },
        ]);
        self.prompts.push(daemon.prompt(&self.session, script).await);
        let [before, after] = counts.map(|count| (0..count).map(|number| format!("{number} ")).collect::<String>());
        self.expected += &format!("{name}{before}allow_oncewritten{after}");
    }

    /// Reads up to `count` more events, and allows what is asked. It stops early if all prompts have ended.
    async fn follow(&mut self, daemon: &Daemon, count: usize) {
        let mut events: Events = daemon.events(&self.session, Some(self.seen.len() as u64)).await;
        let mut open = self.prompts.len() - self.ends().len();
        for _ in 0..count {
            if open == 0 {
                return;
            }
            let event = events.next().await.unwrap();
            if event["type"] == "permission_request" {
                assert_eq!(daemon.vote(&event, "allow_once").await.status, 200);
            }
            open -= usize::from(is_end(&event));
            self.seen.extend(event["id"].is_u64().then_some(event));
        }
    }

    fn ends(&self) -> Vec<&Value> {
        self.seen.iter().filter(|event| is_end(event)).collect()
    }
}

fn is_end(event: &Value) -> bool {
    event["type"] == "turn_complete" || event["type"] == "turn_error"
}

/// `ACPD_KILLS` sets their number.
#[tokio::test]
async fn kills_at_random_points_lose_and_double_nothing() {
    let kills = std::env::var("ACPD_KILLS").map_or(20, |count| count.parse().unwrap());
    let (mut random, mut daemon) = (fastrand::Rng::with_seed(14), keeping().start().await);
    // It keeps the agent while the others happen to be idle.
    let (_, processes) = begun(&daemon, json!(["hang"])).await;
    let mut talks = Vec::new();
    for _ in 0..3 {
        talks.push(Talk {
            session: daemon.session().await,
            prompts: Vec::new(),
            expected: String::new(),
            seen: Vec::new(),
        });
    }
    for _ in 0..kills {
        random.shuffle(&mut talks);
        for talk in &mut talks {
            talk.follow(&daemon, random.usize(0..700)).await;
            talk.prompt_if_there_is_room(&daemon, &mut random).await;
        }
        talks[0].follow(&daemon, random.usize(0..3).pow(5)).await;
        daemon = if random.u8(..5) == 0 { daemon.stop().await } else { daemon.kill().await }.start().await;
    }

    for talk in &mut talks {
        talk.follow(&daemon, usize::MAX).await;
        assert!(said(&talk.seen) == talk.expected, "the agent's words differ");
        let ends = Vec::from_iter(talk.ends().iter().map(|end| (end["type"].clone(), end["promptId"].clone())));
        assert_eq!(ends, Vec::from_iter(talk.prompts.iter().map(|prompt| (json!("turn_complete"), json!(prompt)))));
        assert!(daemon.replay(&talk.session).await.starts_with(&talk.seen), "the journal differs from the stream");
    }
    let setup = daemon.interrupt().await;
    all_gone(&processes).await;
    assert_eq!(fs::read_dir(setup.state_folder().join("keepers")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_rule_still_sees_what_the_agent_said_of_a_call_before_the_restart() {
    let setup =
        keeping().file("../rules.toml", "[[rule]]\naction = 'deny'\ncommands = ['make']\n[[rule]]\naction = 'allow'");
    let daemon = setup.flags(["--permission-rules", "../rules.toml"]).start().await;
    let call =
        json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Make", "rawInput": { "command": "make" } });
    let steps = json!([{ "update": call }, { "await": "go" }, { "permission": { "toolCallId": "t" } }]);
    let (session, _) = begun(&daemon, steps).await;
    until("the call", async || daemon.replay(&session).await.pop().filter(|event| event["data"]["update"] == call))
        .await;

    let daemon = daemon.kill().await.file("go", "").start().await;
    assert!(said(&whole_turn(&daemon, &session).await).ends_with("reject_once"));
    daemon.interrupt().await;
}

#[tokio::test]
async fn an_agent_with_another_command_is_ended_and_what_it_said_meanwhile_is_kept() {
    let daemon = keeping().start().await;
    let (session, processes) =
        begun(&daemon, json!([{ "await": "go" }, { "say": "late" }, { "shell": "touch said" }, "hang"])).await;
    let mut setup = daemon.stop().await.file("go", "");
    until("the agent's words", async || setup.read("said")).await;
    setup.agent.push("--other".to_owned());

    let turn = whole_turn(&setup.start().await, &session).await;
    assert!(said(&turn).ends_with("late"));
    assert_eq!(turn.last().unwrap()["data"]["code"], "daemon_shutdown");
    all_gone(&processes).await;
}

#[tokio::test]
async fn an_agent_that_no_daemon_takes_up_in_time_is_ended() {
    let daemon = Setup::default().flags(["--keep-agents", "--keep-timeout-ms", "1"]).start().await;
    let (_, processes) = begun(&daemon, json!(["hang"])).await;
    let _setup = daemon.kill().await;
    all_gone(&processes).await;
}

#[tokio::test]
async fn a_crash_while_no_daemon_runs_is_reported_with_the_agents_last_words() {
    let daemon = keeping().start().await;
    let (session, processes) = begun(&daemon, json!([{ "await": "go" }, { "crash": "out of luck" }])).await;
    let setup = daemon.kill().await.file("go", "");
    all_gone(&processes).await;

    let end = whole_turn(&setup.start().await, &session).await.pop().unwrap();
    assert_eq!(end["data"]["code"], "agent_exited");
    assert_eq!(end["data"]["message"], "the agent exited with code 3; its stderr ends with:\nout of luck");
}
