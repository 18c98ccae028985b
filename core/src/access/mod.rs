//! Who may do what.

mod action;
mod caller;
mod login;
mod tokens;

pub use action::Action;
pub use caller::{Caller, Forbidden, Principal};
pub use login::{Grant, Login, LoginCode};
pub(crate) use tokens::is_token_name;
pub use tokens::{Access, ListedToken, NewToken, TokenChange, TokenError, TokenSummary};
