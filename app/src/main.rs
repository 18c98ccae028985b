//! The `acpd` command.

mod authority;
mod background;
mod cli;
mod client;
mod commands;
mod demo;
mod serve;
mod state;
mod terminal;
mod token;

use std::{io, process::ExitCode, time::Duration};

use clap::{CommandFactory, Parser, error::ErrorKind};
use cli::{Cli, Command};
use client::Client;

/// Reading, writing and searching files. Everything else runs on the main thread.
const MAX_BLOCKING_THREADS: usize = 8;

fn main() -> ExitCode {
    // A keeper lives for hours, and the parser of commands would leave it with more memory than it needs.
    if std::env::args_os().skip(1).eq(["keeper"]) {
        return if be_keeper().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let cli = match Cli::try_parse_from(cli::with_marked_text(std::env::args_os())) {
        Ok(cli) => cli,
        Err(error) if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            error.exit()
        }
        Err(error) => {
            terminal::fail(&one_line(&error));
            return cli::BAD_USAGE.into();
        }
    };
    match run(cli.command) {
        Ok(code) => code,
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::FAILURE
        }
        Err(error) => {
            terminal::fail(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().max_blocking_threads(MAX_BLOCKING_THREADS).enable_all().build()
}

fn be_keeper() -> io::Result<()> {
    serve::return_large_buffers();
    runtime()?.block_on(acpd_adapters::be_keeper())
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let runtime = runtime()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Prompt(options) => return Box::pin(commands::prompt(*options)).await,
            Command::Run(options) => return Box::pin(commands::run(*options)).await,
            Command::Wait { session, timeout } => return Box::pin(commands::wait(session, timeout)).await,
            Command::Search { text, json, target } => {
                return Box::pin(commands::search(&Client::new(&target)?, &text.join(" "), json)).await;
            }
            Command::Up { dir, flags } => Box::pin(then_open(flags.opens_console, background::up(&dir, flags))).await,
            Command::Restart { flags } => Box::pin(then_open(flags.opens_console, background::restart(flags))).await,
            Command::Down(state) => Box::pin(background::down(state.state_dir.as_deref())).await,
            Command::Forget { dir, force, state } => {
                Box::pin(background::forget(&dir, force, state.state_dir.as_deref())).await
            }
            Command::Logs { follow, state } => Box::pin(background::logs(state.state_dir.as_deref(), follow)).await,
            Command::BackgroundDaemon => Box::pin(background::run()).await,
            Command::Serve(args) => Box::pin(serve::run(*args)).await,
            Command::Hub(args) => Box::pin(serve::hub::run(*args)).await,
            Command::Client(command) => Box::pin(commands::perform(command)).await,
            Command::DemoAgent { memory } => Box::pin(demo::run(memory)).await,
            Command::ManualPages { folder } => Ok(clap_mangen::generate_to(Cli::command(), folder)?),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "acpd", &mut script);
                Ok(io::Write::write_all(&mut io::stdout(), &script)?)
            }
        }
        .map(|()| ExitCode::SUCCESS)
    });
    // A read of stdin cannot be cancelled, and is not waited for.
    runtime.shutdown_timeout(Duration::from_millis(100));
    outcome
}

async fn then_open(is_wanted: bool, start: impl Future<Output = anyhow::Result<Client>>) -> anyhow::Result<()> {
    let client = start.await?;
    if is_wanted { commands::open_console(&client).await } else { Ok(()) }
}

/// clap's message and tips, without its usage.
fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines =
        text.lines().take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more information"));
    let words: Vec<&str> =
        lines.map(str::trim).filter(|line| !line.is_empty() && !line.contains("as a value, use")).collect();
    format!("{} (see --help)", words.join(" ").trim_start_matches("error: ").replace(" tip: ", "; "))
}
