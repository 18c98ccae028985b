use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use acpd_core::{access::Principal, daemon::*, workspace::AgentFileLayout};
use acpd_ports::*;
use tokio::time::timeout;

use crate::{clock, ids};

/// What has been done to the workspaces, such as "open /b".
type Log = Arc<Mutex<Vec<String>>>;

fn claim(root: &Path, log: &Log) -> MockWorkspaceClaim {
    let note = |action: &'static str| {
        let (line, log) = (format!("{action} {}", root.display()), log.clone());
        move || log.lock().unwrap().push(line.clone())
    };
    let (mut claim, note_open, is_damaged) = (MockWorkspaceClaim::new(), note("open"), root == "/damaged");
    claim.expect_is_blank().return_const(false);
    claim.expect_check_folder().return_const(Ok(()));
    claim.expect_launcher().returning(|_| Arc::new(MockAgentLauncher::new()));
    claim.expect_close().returning(note("close"));
    claim.expect_release().returning(note("release"));
    claim.expect_open().returning(move || {
        note_open();
        let mut journal = MockEventJournal::new();
        journal.expect_sessions().returning(|_| Ok(Vec::new()));
        journal.expect_deleted().returning(|| Ok(Vec::new()));
        journal.expect_session().returning(|_| Ok(None));
        let (audit, filesystems) = (Arc::new(MockAuditLog::new()), Arc::new(MockFileSystemFactory::new()));
        let adapters =
            WorkspaceAdapters::new(Arc::new(journal), audit, filesystems, Arc::new(MockGitRepository::new()));
        if is_damaged { Err("it is damaged".to_owned()) } else { Ok(adapters) }
    });
    claim
}

/// On `/a`, with these registered workspaces, of which none can be taken from the registry.
async fn daemon(registered: &[&str]) -> (Workspaces, View, Log) {
    let (mut provider, log) = (MockWorkspaceProvider::new(), Log::default());
    provider.expect_host_files().returning(|| {
        let mut host = MockWorkspaceFileSystem::new();
        host.expect_resolve().returning(|path, _| Ok(WorkspacePath::new(path)));
        host.expect_read().returning(|_, _, _| Err(FileErrorKind::NotFound.because("there are no settings")));
        Arc::new(host)
    });
    provider.expect_host_of().returning(|_, _| Arc::new(MockHostInfo::new()));
    let claims_log = log.clone();
    provider.expect_claim().returning(move |root| Ok(Arc::new(claim(root, &claims_log))));
    let mut registry = MockWorkspaceRegistry::new();
    let registrations = Vec::from_iter(registered.iter().map(|root| Registration::new(root.into(), None)));
    registry.expect_registrations().return_const(Ok(registrations));
    registry.expect_unregister().return_const(Err(StorageError::Unavailable("full".to_owned())));

    let ports =
        DaemonPorts::new(Arc::new(provider), Arc::new(registry), clock(), ids(), Arc::new(MockTelemetry::new()));
    let layout = AgentFileLayout {
        user_folder: "/user".into(),
        context_file: None,
        global_context_folder: "/user".into(),
        ignores_qwen_folder: None,
    };
    let settings = WorkspaceSettings::new(AgentProfile::new("one".into(), layout));
    let workspaces = Workspaces::start(ports, settings, &[PathBuf::from("/a")]).await.unwrap();
    let view = workspaces.view(&Principal::anonymous(Role::Admin));
    (workspaces, view, log)
}

fn taken(log: &Log) -> Vec<String> {
    std::mem::take(&mut log.lock().unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_workspace_rests_unless_it_is_in_use_and_a_search_does_not_wake_it() {
    let (workspaces, view, log) = daemon(&["/b", "/c"]).await;
    assert_eq!(taken(&log), [""; 0]);
    let _in_use = view.only(&view.id_of("/c").await.unwrap()).site(Need::Folder).await.unwrap();
    assert!(timeout(Duration::from_secs(10), workspaces.keep_up(None)).await.is_err());
    assert_eq!(taken(&log), ["open /c", "open /a", "open /b", "close /b"]);

    assert_eq!(&*view.site_of(&"unknown".into(), None, Need::Journal).await.unwrap().root, Path::new("/a"));
    assert!(view.sessions(SessionFilter::default()).await.unwrap().sessions.is_empty());
    assert_eq!(taken(&log), [""; 0]);
}

#[tokio::test]
async fn one_that_cannot_be_opened_has_its_cause_and_fails_no_other() {
    let (_, view, _) = daemon(&["/damaged"]).await;
    let damaged = view.only(&view.id_of("/damaged").await.unwrap());
    assert_eq!(damaged.site(Need::Journal).await.err(), Some(DaemonError::Unavailable("it is damaged".to_owned())));
    assert_eq!(Vec::from_iter(view.workspaces().into_iter().map(|entry| entry.error.is_some())), [false, true]);
    assert!(view.sessions(SessionFilter::default()).await.is_ok());
    assert!(view.site_of(&"unknown".into(), None, Need::Folder).await.is_ok());
}

#[tokio::test]
async fn a_removal_that_cannot_be_stored_ends_nothing() {
    let (_, view, log) = daemon(&["/b"]).await;
    assert!(view.remove(&view.id_of("/b").await.unwrap(), true).await.is_err());
    assert_eq!((view.workspaces().len(), taken(&log)), (2, vec!["open /b".to_owned()]));
}
