//! Worktrees and undo, as a person in a shell uses them.

use std::{fs, path::Path, process::Command};

use acpd_tests::{Daemon, Setup, until};
use serde_json::{Value, json};

fn git(setup: &Setup, args: &str) -> String {
    let mut command = Command::new("git");
    let output = command.args(args.split(' ')).current_dir(&setup.workspace).env("HOME", &setup.home).output().unwrap();
    assert!(output.status.success(), "git {args}");
    String::from_utf8(output.stdout).unwrap()
}

fn repository() -> Setup {
    let setup = Setup::default().file("a.txt", "one\n").file(".gitignore", "*.log\n");
    for args in
        ["init -b main", "config user.name Test", "config user.email test@example.invalid", "add .", "commit -m start"]
    {
        git(&setup, args);
    }
    setup
}

fn shell(folder: &Path, command: &str) -> Value {
    json!([{ "shell": format!("cd '{}' && {command}", folder.display()) }])
}

async fn task(daemon: &Daemon, slug: &str, command: &str) -> String {
    let created = daemon.post("/session", json!({ "worktree": { "slug": slug } })).await;
    let folder = created.text_at("currentCwd");
    daemon.turn(&created.text_at("sessionId"), shell(Path::new(&folder), command)).await;
    folder
}

#[tokio::test]
#[ignore = "needs git; .ci/run includes it"]
async fn of_three_tasks_one_merges_one_merges_after_a_conflict_and_one_is_discarded() {
    let daemon = repository().start().await;
    let setup = &daemon.setup;
    task(&daemon, "first", "echo first > a.txt").await;
    let second = task(&daemon, "second", "echo second > a.txt").await;
    let third = task(&daemon, "third", "echo third > b.txt").await;
    assert_eq!(setup.read("a.txt").unwrap(), "one\n");
    assert!(setup.run(&["diff", "first"]).await.1.contains("-one\n+first\n"));
    assert_eq!(setup.run(&["merge", "first"]).await.0, 0);

    for (step, advice) in [("merge", "sync it"), ("sync", "edit them"), ("merge", "edit the markers")] {
        let (code, _, said) = setup.run(&[step, "second"]).await;
        assert!(code == 1 && said.contains("a.txt") && said.contains(advice), "{step}: {said}");
    }
    fs::write(Path::new(&second).join("a.txt"), "both\n").unwrap();
    assert_eq!(setup.run(&["merge", "second"]).await.0, 0);

    assert!(setup.run(&["discard", "third"]).await.2.contains("b.txt"));
    assert!(Path::new(&third).join("b.txt").exists());
    assert_eq!(setup.run(&["discard", "third", "--force"]).await.0, 0);
    assert!(!Path::new(&third).exists());
    assert!(setup.run(&["undo"]).await.2.contains("the worktree third was discarded"));
    assert_eq!(setup.read("a.txt").unwrap(), "both\n");
    assert_eq!(git(setup, "log --format=%s"), "second\nfirst\nstart\n");
    assert_eq!(git(setup, "status --porcelain"), "");
}

#[tokio::test]
#[ignore = "needs git; .ci/run includes it"]
async fn an_undo_spares_a_later_edit_and_a_redo_returns_it_after_a_forced_one() {
    let daemon = repository().start().await;
    let script = shell(daemon.workspace(), "rm a.txt; echo new > b.txt; echo kept > run.log");
    daemon.turn(&daemon.session().await, script).await;
    let daemon = daemon.kill().await.file("b.txt", "mine\n").start().await;
    let setup = &daemon.setup;

    let (code, _, said) = setup.run(&["undo"]).await;
    assert!(code == 1 && said.contains("b.txt"), "{said}");
    assert_eq!([setup.read("a.txt").unwrap(), setup.read("b.txt").unwrap()], ["one\n", "mine\n"]);
    assert_eq!(setup.run(&["undo", "--force"]).await.0, 0);
    assert_eq!((setup.read("b.txt"), setup.read("run.log").unwrap().as_str()), (None, "kept\n"));
    assert_eq!(setup.run(&["redo"]).await.0, 0);
    assert_eq!(setup.read("b.txt").unwrap(), "mine\n");
}

#[tokio::test]
#[ignore = "needs git; .ci/run includes it"]
async fn an_undo_or_redo_that_kill_9_cuts_short_leaves_whole_files_and_can_be_repeated() {
    let names: Vec<_> = (100..400).map(|number| format!("many/{number}")).collect();
    let mut daemon = names.iter().fold(repository(), |setup, name| setup.file(name, "old\n")).start().await;
    daemon.turn(&daemon.session().await, shell(daemon.workspace(), "for f in many/*; do echo new > $f; done")).await;

    for (command, wanted) in [("undo", "old\n"), ("redo", "new\n")] {
        let is_wanted = |setup: &Setup, name: &String| setup.read(name).unwrap() == wanted;
        let running = daemon.setup.command(&[command]).spawn().unwrap();
        until("a restored file", async || names.iter().find(|name| is_wanted(&daemon.setup, name))).await;
        let setup = daemon.kill().await;
        Setup::finish(running).await;
        assert!(names.iter().all(|name| ["old\n", "new\n"].contains(&setup.read(name).unwrap().as_str())));

        daemon = setup.start().await;
        if !names.iter().all(|name| is_wanted(&daemon.setup, name)) {
            assert_eq!(daemon.setup.run(&[command]).await.0, 0);
        }
        // A redo takes back one call, and the undo may have needed two.
        if command == "redo" {
            daemon.setup.run(&[command]).await;
        }
        assert!(names.iter().all(|name| is_wanted(&daemon.setup, name)), "{command}");
        assert_eq!(fs::read_dir(daemon.workspace().join("many")).unwrap().count(), names.len());
    }
}

#[tokio::test]
#[ignore = "needs git; .ci/run includes it"]
async fn the_demo_agent_writes_in_the_worktree_and_keeps_the_news_of_an_undo_out_of_the_file() {
    let mut setup = repository().flags(["--agent", "demo"]);
    setup.agent.clear();
    let daemon = setup.start().await;
    let created = daemon.post("/session", json!({ "worktree": {} })).await;
    let (session, file) = (created.text_at("sessionId"), Path::new(&created.text_at("currentCwd")).join("a.txt"));
    let mut events = daemon.events(&session, None).await;
    for text in ["two", "three"] {
        daemon.prompt(&session, json!(format!("/write a.txt {text}"))).await;
        daemon.vote(&events.next_of("permission_request").await, "allow").await;
        events.turn().await;
        assert_eq!(fs::read_to_string(&file).unwrap(), format!("{text}\n"));
        assert_eq!(daemon.setup.run(&["undo", &session]).await.0, 0);
    }
}

/// Runs `command` on a fresh task once for each call of git that it makes, with the daemon killed after that call.
/// `check` gets the next daemon, and the folder of the task.
async fn with_a_kill_at_each_step(command: &[&str], check: impl AsyncFn(&Setup, &Path)) {
    const KILLER: &str = r#"/usr/bin/git "$@"; code=$?
        left=$(cat "$HOME/calls" 2>/dev/null) || exit $code
        if [ "$left" = 0 ]; then rm "$HOME/calls"; kill -9 $PPID; else echo $((left - 1)) > "$HOME/calls"; fi
        exit $code"#;
    for calls in 0.. {
        let daemon = repository().flags(["--no-checkpoints"]).program("git", KILLER).0.start().await;
        let folder = task(&daemon, "task", "echo task > b.txt").await;
        fs::write(daemon.workspace().join("c.txt"), "base\n").unwrap();
        git(&daemon.setup, "add c.txt");
        git(&daemon.setup, "commit -m later");
        fs::write(daemon.workspace().join("a.txt"), "mine\n").unwrap();
        fs::write(daemon.setup.home.join("calls"), calls.to_string()).unwrap();
        daemon.setup.run(command).await;
        if fs::remove_file(daemon.setup.home.join("calls")).is_ok() {
            return assert!(calls > 1, "git was called {calls} times");
        }
        let daemon = daemon.kill().await.start().await;
        check(&daemon.setup, Path::new(&folder)).await;
        assert_eq!(git(&daemon.setup, "status --porcelain"), " M a.txt\n", "after {calls} calls");
    }
}

#[tokio::test]
#[ignore = "needs git; .ci/run includes it"]
async fn a_merge_that_kill_9_cuts_short_happens_once_when_it_is_repeated() {
    with_a_kill_at_each_step(&["merge", "task"], async |setup, folder| {
        setup.run(&["merge", "task"]).await;
        assert_eq!(git(setup, "log --format=%s"), "task\nlater\nstart\n");
        assert_eq!([setup.read("b.txt").unwrap(), fs::read_to_string(folder.join("b.txt")).unwrap()], ["task\n"; 2]);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs git; .ci/run includes it"]
async fn a_sync_that_kill_9_cuts_short_loses_no_work_and_can_be_repeated() {
    with_a_kill_at_each_step(&["sync", "task"], async |setup, folder| {
        assert_eq!(setup.run(&["sync", "task"]).await.0, 0);
        let read = |name| fs::read_to_string(folder.join(name)).unwrap();
        assert_eq!([read("b.txt"), read("c.txt")], ["task\n", "base\n"]);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs git; .ci/run includes it"]
async fn a_discard_that_kill_9_cuts_short_can_be_repeated() {
    with_a_kill_at_each_step(&["discard", "task", "--force"], async |setup, folder| {
        assert_eq!(setup.run(&["discard", "task", "--force"]).await.0, 0);
        assert!(!folder.exists() && git(setup, "branch --list worktree-task").is_empty());
    })
    .await;
}

#[tokio::test]
#[ignore = "needs git; .ci/run includes it"]
async fn kill_9_while_a_worktree_is_made_harms_no_other() {
    with_a_kill_at_each_step(&["prompt", "--worktree=other", "hello"], async |setup, folder| {
        assert_eq!(setup.run(&["prompt", "--worktree=third", "hello"]).await.0, 0);
        assert_eq!(fs::read_to_string(folder.join("b.txt")).unwrap(), "task\n");
    })
    .await;
}
