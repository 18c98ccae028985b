//! `acpd export`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Seek, Write},
    path::PathBuf,
};

use anyhow::{Context, ensure};
use reqwest::{Method, Response};

use crate::{
    cli::{EXPORT_FORMATS, SessionChoice},
    client::{Client, SessionRef},
    terminal,
};

pub(super) async fn export(choice: SessionChoice, format: Option<&str>, output: Option<PathBuf>) -> anyhow::Result<()> {
    let extension = output.as_ref().and_then(|file| file.extension()).unwrap_or_default();
    let format =
        format.or(EXPORT_FORMATS.into_iter().find(|known| extension.eq_ignore_ascii_case(known))).unwrap_or("md");
    let client = Client::for_session(&choice.target, choice.prefix.as_deref())?;
    let session = client.session(choice.prefix.as_deref()).await?;
    let id = &session.session_id;
    ensure!(
        !session.is_live || session.first_prompt.is_some(),
        "the session {id} has had no prompt yet, so there is nothing to export"
    );
    let route = SessionRef::of(&session)?.route(&format!("export?format={format}"));
    let mut whole = download(client.call(Method::GET, &route).await?).await?;
    match output {
        Some(path) => File::create(&path)
            .and_then(|mut file| io::copy(&mut whole, &mut file))
            .map(drop)
            .with_context(|| format!("cannot write {}", path.display())),
        None if format.starts_with("json") => Ok(print(whole, terminal::tame_json)?),
        None => Ok(print(whole, terminal::tame)?),
    }
}

/// Into a file with no name, so that an export which breaks off replaces nothing.
async fn download(mut response: Response) -> anyhow::Result<File> {
    const NO_ROOM: &str = "cannot keep the export in the folder for temporary files";
    let mut file = tempfile::tempfile().context(NO_ROOM)?;
    while let Some(piece) = response.chunk().await.context("the export broke off; the daemon's log has the cause")? {
        file.write_all(&piece).context(NO_ROOM)?;
    }
    file.rewind()?;
    Ok(file)
}

fn print(export: File, tame: fn(&str) -> String) -> io::Result<()> {
    let (mut export, mut stdout) = (BufReader::new(export), io::BufWriter::new(io::stdout().lock()));
    let mut line = String::new();
    while export.read_line(&mut line)? > 0 {
        stdout.write_all(tame(&line).as_bytes())?;
        if !line.ends_with('\n') && io::stdout().is_terminal() {
            writeln!(stdout)?;
        }
        line.clear();
    }
    stdout.flush()
}
