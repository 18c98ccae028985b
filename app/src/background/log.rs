//! The log of the background daemon, and `acpd logs`.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    sync::Mutex,
    time::Duration,
};

use anyhow::{Context, ensure};
use file_rotate::{ContentLimit, FileRotate, compression::Compression, suffix::AppendCount};

use super::files::Files;
use crate::{state, terminal};

const CURRENT: &str = "log";
const FORMER: &str = "log.1";
/// Of each of the two files. The last line may go beyond it.
const FILE_BYTES: usize = 9 << 20;
const FOLLOW_PAUSE: Duration = Duration::from_millis(100);

pub(super) fn writer(files: &Files) -> Mutex<FileRotate<AppendCount>> {
    let mut options = state::owner_only();
    options.read(true).append(true);
    let limit = ContentLimit::BytesSurpassed(FILE_BYTES);
    Mutex::new(FileRotate::new(
        files.folder.join(CURRENT),
        AppendCount::new(1),
        limit,
        Compression::None,
        Some(options),
    ))
}

pub(crate) async fn show(state_dir: Option<&Path>, follows: bool) -> anyhow::Result<()> {
    let folder = Files::in_state(state_dir)?.folder;
    let path = folder.join(CURRENT);
    ensure!(fs::exists(&path)?, "there is no log yet; `acpd up` starts the daemon");
    let mut current = BufReader::new(File::open(&path).with_context(|| format!("cannot read {}", path.display()))?);
    if let Ok(former) = File::open(folder.join(FORMER)) {
        print_rest(&mut BufReader::new(former))?;
    }
    print_rest(&mut current)?;
    if !follows {
        return Ok(());
    }
    loop {
        tokio::time::sleep(FOLLOW_PAUSE).await;
        let is_replaced =
            fs::metadata(&path).is_ok_and(|now| current.get_ref().metadata().is_ok_and(|own| own.ino() != now.ino()));
        print_rest(&mut current)?;
        if is_replaced {
            current = BufReader::new(File::open(&path)?);
        }
    }
}

fn print_rest(log: &mut impl BufRead) -> io::Result<()> {
    let (mut line, mut stdout) = (Vec::new(), io::stdout().lock());
    while log.read_until(b'\n', &mut line)? > 0 {
        stdout.write_all(terminal::tame(&String::from_utf8_lossy(&line)).as_bytes())?;
        line.clear();
    }
    stdout.flush()
}
