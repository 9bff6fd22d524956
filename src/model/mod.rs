//! Talking to models: providers, messages, wire formats, retries and workarounds for server quirks.

mod catalogue;
mod client;
mod discovery;
mod failure;
mod family;
mod keys;
mod listing;
mod message;
mod presets;
mod progress;
mod provider;
mod refusals;
mod reply;
mod reply_text;
mod selected;
pub mod server_quirks;
mod stop;
mod tuning;
pub mod wire;

pub use discovery::reach;
pub use discovery::{HOW_TO_GET_ONE, NoModel};
pub use failure::{Failure, FailureKind};
pub use listing::reachable_models;
pub use message::*;
pub use progress::Progress;
pub use provider::Provider;
pub use reply::{Delta, Reply};
pub use reply_text::has_call_as_text;
pub use selected::NoAddress;
pub use selected::{Model, Size};
pub use server_quirks::forget_all as forget_refusals;
pub use stop::Stop;
