//! The guarantees of `WorkspaceFileSystem`, on the real adapter.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use acpd_adapters::ConfinedFileSystems;
use acpd_ports::{FileErrorKind::*, *};
use acpd_tests::Setup;
use rustix::fs::{CWD, FileType, Mode, RenameFlags, mknodat, renameat_with};

const REPLACE: WriteOptions = WriteOptions { overwrite: true, make_folders: false, mode: FileMode::IfNew(0o644) };

fn confined(setup: &Setup) -> Arc<dyn WorkspaceFileSystem> {
    let context = WorkspaceRequestContext {
        actor: Actor::default(),
        session: None,
        route: "test".into(),
        workspace_root: setup.workspace.as_path().into(),
    };
    ConfinedFileSystems::new(&setup.workspace, None).unwrap().for_request(&context)
}

#[tokio::test]
async fn a_path_resolves_only_inside_the_root() {
    let setup = Setup::default().file("src/a.rs", "");
    for (link, target) in [("in", setup.workspace.join("src")), ("out", setup.home.clone()), ("loop", "loop".into())] {
        symlink(target, setup.workspace.join(link)).unwrap();
    }
    let files = confined(&setup);
    for (path, expected) in [
        ("./in/../in/new.rs", Ok("src/new.rs")),
        ("../home", Err(OutsideWorkspace)),
        ("../workspace-twin", Err(OutsideWorkspace)),
        ("out/new", Err(SymlinkEscape)),
        ("loop", Err(SymlinkEscape)),
        ("src/a.rs/b", Err(Invalid)),
        ("a\0", Err(Invalid)),
    ] {
        assert_eq!(
            files.resolve(path, LastLink::Follow).await.map_err(|error| error.kind),
            expected.map(WorkspacePath::new),
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_write_keeps_the_mode_and_a_failed_one_leaves_nothing() {
    let setup = Setup::default().file("run.sh", "old");
    fs::set_permissions(setup.workspace.join("run.sh"), fs::Permissions::from_mode(0o750)).unwrap();
    let (files, path) = (confined(&setup), WorkspacePath::new("run.sh"));
    files.write(&path, b"new".into(), REPLACE).await.unwrap();
    let refusal = files.write(&path, b"newer".into(), WriteOptions { overwrite: false, ..REPLACE }).await.unwrap_err();

    assert_eq!((refusal.kind, setup.read("run.sh").unwrap().as_str()), (AlreadyExists, "new"));
    assert_eq!(fs::metadata(setup.workspace.join("run.sh")).unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(fs::read_dir(&setup.workspace).unwrap().count(), 1);
}

#[tokio::test]
async fn a_pipe_is_refused_without_blocking() {
    let setup = Setup::default();
    mknodat(CWD, setup.workspace.join("pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    assert_eq!(confined(&setup).read(&WorkspacePath::new("pipe"), 0, 10).await.unwrap_err().kind, Invalid);
}

#[tokio::test]
async fn a_glob_follows_the_ignore_files_as_they_are_now() {
    let setup =
        Setup::default().file("a.rs", "").file("src/b.rs", "").file("src/c.rs", "").file("node_modules/d.rs", "");
    let files = confined(&setup);
    let glob = async || files.glob(&WorkspacePath::new(""), "**/*.rs", Ignored::Hide, 10).await.unwrap();
    assert_eq!(glob().await, ["a.rs", "src/b.rs", "src/c.rs"]);
    let _setup = setup.file(".gitignore", "\u{feff}*.rs\r\n").file("src/.gitignore", "!c.rs");
    assert_eq!(glob().await, ["src/c.rs"]);
}

#[tokio::test]
async fn a_glob_finds_each_file_of_a_wide_tree_once() {
    let paths: Vec<String> = (1000..2500).map(|number| format!("{}/{number}/a.rs", number / 100)).collect();
    let setup = paths.iter().fold(Setup::default(), |setup, path| setup.file(path, ""));
    let setup = setup.file("24/.gitignore", "*.rs");
    let files = confined(&setup);
    let glob = async |max| files.glob(&WorkspacePath::new(""), "**/*.rs", Ignored::Hide, max).await.unwrap();
    assert_eq!(glob(5000).await, paths[..1400]);
    assert_eq!(glob(7).await.len(), 7);
}

#[tokio::test]
async fn a_folder_that_is_swapped_for_a_link_never_leads_out() {
    let setup = Setup::default().file("folder/file", "inside").file("../home/file", "outside");
    let (folder, link) = (setup.workspace.join("folder"), setup.workspace.join("link"));
    symlink("../home", &link).unwrap();
    let is_done = Arc::new(AtomicBool::new(false));
    let swapping = is_done.clone();
    let swapper = std::thread::spawn(move || {
        while !swapping.load(Ordering::Relaxed)
            && renameat_with(CWD, &folder, CWD, &link, RenameFlags::EXCHANGE).is_ok()
        {
            std::thread::yield_now();
        }
    });

    // The path is as a `resolve` just before the swap would have given it.
    let (files, path) = (confined(&setup), WorkspacePath::new("folder/file"));
    let (mut done, mut refused) = (0, 0);
    while done < 50 || refused < 50 {
        if let Ok(file) = files.read(&path, 0, 100).await {
            assert_eq!(file.bytes, b"inside");
        }
        match files.write(&path, b"inside".into(), REPLACE).await {
            Ok(()) => done += 1,
            Err(_) => refused += 1,
        }
    }
    is_done.store(true, Ordering::Relaxed);
    swapper.join().unwrap();
    assert_eq!(
        (setup.read("../home/file").unwrap().as_str(), fs::read_dir(&setup.home).unwrap().count()),
        ("outside", 1)
    );
}

#[tokio::test]
async fn an_upload_never_replaces_a_file() {
    let daemon = Setup::default().file("in/a.png", "mine").start().await;
    let upload = async |path: &str, media: &str| {
        let request = daemon.request("POST", &format!("/file/upload?path={path}")).header("content-type", media);
        acpd_tests::Client::send(request.body("theirs")).await
    };
    assert_eq!(upload("in/a.png", "application/octet-stream").await.text_at("path"), "in/a (1).png");
    assert_eq!(["in/a.png", "in/a (1).png"].map(|path| daemon.setup.read(path).unwrap()), ["mine", "theirs"]);
    assert_eq!(upload("../b", "application/octet-stream").await.refusal(), (400, "path_outside_workspace"));
    assert_eq!(upload("b", "text/plain").await.status, 415);
}
