//! Who may do what.

mod action;
mod caller;
mod tokens;

pub use action::Action;
pub use caller::{Caller, Forbidden, Principal};
pub use tokens::{Access, NewToken, TokenError, TokenSummary};
