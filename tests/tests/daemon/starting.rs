use std::{fs, os::unix::fs::symlink};

use acpd_tests::{Setup, binary, until};
use serde_json::json;

#[tokio::test]
async fn a_start_that_cannot_work_ends_with_one_line() {
    let other = Setup::default().start().await;
    for (flags, cause) in [
        (["--port", other.url.rsplit(':').next().unwrap()], "already in use"),
        (["--max-sessions", "many"], "--max-sessions"),
        (["--workspace", "missing"], "No such file"),
        (["--hostname", "0.0.0.0"], "needs a token"),
        (["--allow-origin", "*"], "needs a token"),
    ] {
        let line = Setup::default().flags(flags).refusal().await;
        assert!(line.contains(cause), "{line}");
    }
    assert!(
        other
            .setup
            .refusal()
            .await
            .contains(&format!("already in use: another acpd serves {}", other.workspace().display()))
    );
}

#[tokio::test]
async fn an_agent_that_cannot_start_is_explained_and_the_daemon_stays_up() {
    let shell = |script: &str| {
        let mut setup = Setup::default().flags(["--initialize-timeout-ms", "1500"]);
        setup.agent = ["sh", "-c", script].map(str::to_owned).into();
        setup
    };
    for (setup, status, cause) in [
        (Setup::named_agent("gemini"), 500, "npm install -g @google/gemini-cli"),
        (shell("echo no key >&2; exit 4"), 500, "exited with code 4; its stderr ends with:\nno key"),
        (
            shell("echo loading >&2; exec sleep 600"),
            504,
            "did not answer initialize within 1500 ms; its stderr ends with:\nloading",
        ),
    ] {
        let daemon = setup.start().await;
        let reply = daemon.post("/session", json!({})).await;
        assert!(reply.status == status && reply.text_at("error").contains(cause), "{reply:?}");
        until("the cause in the log", async || daemon.setup.log().contains(cause).then_some(())).await;
        assert_eq!(daemon.get("/health").await.status, 200);
    }
}

#[tokio::test]
async fn the_known_agents_on_the_path_are_taken_in_their_order() {
    let setup = Setup::default();
    let log = setup.root.join("greeting");
    for name in ["opencode", "codex-acp"] {
        symlink(binary("scripted-agent"), setup.home.join(name)).unwrap();
    }
    let _daemon = setup
        .command(&["serve", "--port", "0"])
        .env("PATH", &setup.home)
        .stdout(fs::File::create(&log).unwrap())
        .spawn()
        .unwrap();
    let greeting = until("the greeting", async || fs::read_to_string(&log).ok().filter(|text| !text.is_empty())).await;
    assert!(greeting.contains("codex (codex-acp), found on PATH\n  agent      opencode"), "{greeting}");
}
