//! Logins to hosted servers, by OAuth.

mod callback;
mod login;
mod settings;
mod state;
mod store;
mod tokens;

pub(crate) use self::tokens::Tokens;
pub use self::{login::PendingLogin, settings::McpLogin, state::LoginState};
