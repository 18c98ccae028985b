//! The flags of the background daemon, in a form that can be stored and compared.

use std::{collections::BTreeMap, path::PathBuf};

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, error::ErrorKind, parser::ValueSource};
use serde::{Deserialize, Serialize};

use crate::serve::Flags;

/// It stands before the agent's command line, and is the key of that.
const COMMAND: &str = "--";
/// They are about the command and not about the daemon, or always hold.
const NOT_REMEMBERED: [&str; 3] = ["state-dir", "open", "keep-agents"];

/// The values of each flag, with every path made absolute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Remembered(BTreeMap<String, Vec<String>>);

/// The flags of `acpd serve`, as `acpd up` and `acpd restart` take them.
pub(crate) struct GivenFlags {
    pub(super) state_dir: Option<PathBuf>,
    pub opens_console: bool,
    /// `None` if there are none, which means the last ones.
    pub(super) remembered: Option<Remembered>,
}

impl Remembered {
    pub(super) fn parse(&self) -> Result<Flags, clap::Error> {
        let mut words = Vec::new();
        for (flag, values) in self.0.iter().filter(|(flag, _)| *flag != COMMAND) {
            words.extend(values.is_empty().then(|| flag.clone()));
            words.extend(values.iter().map(|value| format!("{flag}={value}")));
        }
        if let Some(command) = self.0.get(COMMAND) {
            words.push(COMMAND.to_owned());
            words.extend_from_slice(command);
        }
        let mut flags = Flags::parse(words)?;
        flags.keep_agents = true;
        Ok(flags)
    }

    pub(super) fn has_port(&self) -> bool {
        self.0.contains_key("--port")
    }

    /// The names of those that `newer` lacks.
    pub(super) fn dropped_by(&self, newer: &Self) -> Vec<&str> {
        let dropped = self.0.keys().filter(|flag| !newer.0.contains_key(*flag));
        dropped.map(|flag| if flag == COMMAND { "-- COMMAND" } else { flag }).collect()
    }

    fn of(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = BTreeMap::new();
        for arg in Flags::augment_args(Command::new("acpd")).get_arguments() {
            let name = arg.get_long().unwrap_or_default();
            if matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine)
                && !NOT_REMEMBERED.contains(&name)
            {
                given.insert(format!("--{name}"), values_of(arg, matches)?);
            }
        }
        Ok(Self(given))
    }
}

fn values_of(arg: &Arg, matches: &ArgMatches) -> Result<Vec<String>, clap::Error> {
    let takes = |what: &str| arg.get_value_names().is_some_and(|names| names.iter().any(|name| name == what));
    let takes_files = takes("FILE") || takes("PATH");
    let mut values = Vec::new();
    for value in
        matches.get_raw(arg.get_id().as_str()).into_iter().flatten().filter(|_| arg.get_action().takes_values())
    {
        let is_program = takes("PROGRAM") || (arg.is_positional() && values.is_empty());
        let is_program_path = is_program && value.as_encoded_bytes().contains(&b'/');
        let value = if takes_files || is_program_path { std::path::absolute(value)?.into() } else { value.to_owned() };
        let not_text = |_| clap::Error::raw(ErrorKind::InvalidUtf8, format!("{}: expected UTF-8", arg.get_id()));
        values.push(value.into_string().map_err(not_text)?);
    }
    Ok(values)
}

impl Args for GivenFlags {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flags::augment_args_for_update(command)
    }
}

impl FromArgMatches for GivenFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (flags, remembered) = (Flags::from_arg_matches(matches)?, Remembered::of(matches)?);
        let remembered = Some(remembered).filter(|given| !given.0.is_empty());
        Ok(Self { state_dir: flags.state_dir, opens_console: flags.open, remembered })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remembered(line: &str) -> Remembered {
        let matches = GivenFlags::augment_args(Command::new("up")).get_matches_from(line.split(' '));
        Remembered::of(&matches).unwrap()
    }

    #[test]
    fn flags_are_compared_by_meaning_and_keep_their_files() {
        let here = std::env::current_dir().unwrap();
        let one = remembered("up --require-auth --config a.toml --port=0 --open --state-dir s -- ./agent ./script");
        let other = format!("up --port 0 --config {0}/a.toml --require-auth -- {0}/agent ./script", here.display());
        assert_eq!(one, remembered(&other));
        assert_eq!(one.parse().unwrap().network.port, 0);
        assert_eq!(one.dropped_by(&remembered("up --port 1 --require-auth")), ["-- COMMAND", "--config"]);
    }
}
