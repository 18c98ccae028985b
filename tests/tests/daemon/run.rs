//! `acpd run`.

use acpd_tests::{Setup, is_running};
use serde_json::{Value, json};

/// Gives the exit code and the object.
async fn run(setup: &Setup, flags: &[&str], script: Value) -> (i32, Value) {
    let script = script.to_string();
    let (code, stdout, stderr) =
        setup.run(&[&["run", "--json", &script], flags, &["--", &setup.agent[0]]].concat()).await;
    (code, serde_json::from_str(&stdout).unwrap_or_else(|_| panic!("{stdout}{stderr}")))
}

#[tokio::test]
async fn it_leaves_no_process_and_its_history_is_there_for_a_daemon() {
    let setup = Setup::default();
    let (code, report) = run(&setup, &["--name", "Nightly"], json!(["spawn"])).await;
    assert_eq!(
        json!([code, report["stopReason"], report["denied"], report["usage"]]),
        json!([0, "end_turn", [], null])
    );
    assert!(!report["text"].as_str().unwrap().split(' ').any(is_running));
    let sessions = setup.start().await.get("/sessions").await.body["sessions"].take();
    assert_eq!(json!([sessions[0]["displayName"], sessions[0]["isLive"]]), json!(["Nightly", false]));
}

#[tokio::test]
async fn the_exit_code_tells_a_denial_a_failure_and_a_time_out_apart() {
    let setup = Setup::default();
    let asking = json!([{ "permission": { "title": "make deploy" } }]);
    let (code, report) = run(&setup, &[], asking.clone()).await;
    assert_eq!(json!([code, report["denied"]]), json!([3, [{ "title": "make deploy" }]]));
    let (code, report) = run(&setup, &["--permissions", "allow"], asking).await;
    assert_eq!(json!([code, report["text"]]), json!([0, "allow_once"]));
    let (code, report) = run(&setup, &[], json!([{ "crash": "no cheese" }])).await;
    assert!(code == 1 && report["error"].as_str().unwrap().contains("no cheese"), "{report}");
    assert_eq!(run(&setup, &["--timeout", "1s"], json!(["hang"])).await.0, 124);
}

#[tokio::test]
async fn a_daemon_that_serves_the_folder_runs_it_under_its_own_rules() {
    let daemon = Setup::default().start().await;
    assert_eq!(daemon.setup.run(&["run", "hello"]).await, (0, "hello\n".to_owned(), String::new()));
    let (code, report) = run(&daemon.setup, &[], json!("never sent")).await;
    assert!(code == 2 && report["error"].as_str().unwrap().contains("--state-dir"), "{report}");
}

#[tokio::test]
async fn nothing_is_sent_if_a_file_or_a_mode_will_not_do() {
    let setup = Setup::default().file("core.bin", [1, 0, 2]).file("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    for (flags, cause) in [
        (["--attach", "core.bin"], "core.bin"),
        (["--attach", "a.png"], "takes no images"),
        (["--mode", "careful"], "default, plan"),
    ] {
        let (code, report) = run(&setup, &flags, json!([{ "shell": "touch ran" }])).await;
        assert!(code == 1 && report["error"].as_str().unwrap().contains(cause), "{report}");
    }
    assert_eq!(setup.read("ran"), None);
}
