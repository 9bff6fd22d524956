//! A draft: the agent's private changes, the overlay in which its commands run, its review, and
//! accepting it.

pub mod accept;
mod checks;
pub mod review;
mod state;
pub mod without_overlay;
pub mod working_copy;

pub use state::{Draft, Entry, MadeBy, Postponed, Winner};
