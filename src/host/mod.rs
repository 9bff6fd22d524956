//! What the core needs from a front end, and what it tells it.

pub mod approvals;
mod editor;
mod event;
mod ids;
mod question;
mod user;

pub use editor::*;
pub use event::*;
pub use ids::{ChatId, TurnId};
pub use question::*;
pub use user::{Events, User};
