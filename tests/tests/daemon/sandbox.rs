//! What an agent can reach with `--sandbox`.

use std::{fs, os::unix::fs::symlink};

use acpd_tests::{Daemon, Setup, said};
use serde_json::{Value, json};

fn confined() -> Setup {
    let setup = Setup::default().token("secret").flags(["--sandbox"]);
    setup.file("../home/.ssh/key", "private").file("../outside/data", "data").file(".git/config", "settings")
}

async fn says(daemon: &Daemon, step: Value) -> String {
    said(&daemon.turn(&daemon.session().await, json!([step])).await)
}

#[tokio::test]
#[ignore = "needs bubblewrap; .ci/run includes it"]
async fn a_shell_writes_only_in_the_workspace_and_sees_no_key_and_no_state() {
    let daemon = confined().start().await;
    let journal = daemon.setup.journal();
    let script = format!(
        "cat ~/.ssh/key ../outside/data {} .git/config; for f in own ~/.ssh/key ../outside/data .git/config; do echo new > $f; done",
        journal.display()
    );
    assert_eq!(says(&daemon, json!({ "output": script })).await, "settings");
    let files = ["own", "../home/.ssh/key", "../outside/data", ".git/config"];
    assert_eq!(files.map(|file| daemon.setup.read(file).unwrap()), ["new\n", "private", "data", "settings"]);
}

#[tokio::test]
#[ignore = "needs bubblewrap; .ci/run includes it"]
async fn a_request_to_write_has_the_limits_of_the_shell() {
    let daemon = confined().start().await;
    let approved = json!({ "qwen-code/tool-write-origin": { "version": 1, "source": "write_file" } });
    for (path, outcome) in
        [("own", "written"), (".git/config", "permission_denied"), ("../outside/data", "permission_denied")]
    {
        let write = json!({ "path": daemon.workspace().join(path), "content": "new", "_meta": approved });
        assert_eq!(says(&daemon, json!({ "write": write })).await, outcome, "{path}");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap; .ci/run includes it"]
async fn a_link_in_the_workspace_shows_nothing_and_one_of_the_users_does() {
    let setup = confined().file("../dotfiles/git", "mine").flags(["--sandbox-read", "docs"]);
    symlink(setup.home.join(".ssh"), setup.workspace.join("docs")).unwrap();
    symlink(setup.root.join("dotfiles/git"), setup.home.join(".gitconfig")).unwrap();
    assert_eq!(says(&setup.start().await, json!({ "output": "cat docs/key ~/.gitconfig" })).await, "mine");
}

#[tokio::test]
#[ignore = "needs bubblewrap; .ci/run includes it"]
async fn a_read_only_folder_cannot_be_moved_aside_with_its_parent() {
    let daemon = confined().file("third/party/a", "a").flags(["--sandbox-read", "third/party"]).start().await;
    says(&daemon, json!({ "output": "mv third moved" })).await;
    assert!(!daemon.workspace().join("moved/party").exists());
    assert_eq!(daemon.setup.read("third/party/a").unwrap(), "a");
}

#[tokio::test]
async fn the_start_fails_with_the_cause_if_nothing_could_be_confined() {
    assert!(confined().env("PATH", "/nowhere").refusal().await.contains("install the package bubblewrap"));
    let (broken, _) = confined().program("bwrap", "echo no namespaces >&2; exit 1");
    assert!(broken.refusal().await.ends_with("cannot run here: no namespaces\n"));
    assert!(confined().flags(["--sandbox-write", "../home"]).refusal().await.contains("holds the home folder"));

    let setup = confined().flags(["--workspace", "../home"]);
    assert!(setup.refusal().await.contains("holds the home folder"));
    assert!(!fs::exists(setup.home.join(".local")).unwrap());
}
