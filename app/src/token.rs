//! The token that a command or the daemon is given.

use acpd_adapters::RandomIds;
use acpd_ports::IdSource;

/// The flag, else the first of the variables that is set.
pub(crate) fn token_from(flag: Option<&str>) -> Option<String> {
    let variables = acpd_adapters::TOKEN_VARIABLES.iter().filter_map(|name| std::env::var(name).ok());
    flag.map(str::to_owned)
        .into_iter()
        .chain(variables)
        .map(|token| token.trim().to_owned())
        .find(|token| !token.is_empty())
}

pub(crate) fn new_token() -> String {
    RandomIds.secret().iter().map(|byte| format!("{byte:02x}")).collect()
}
