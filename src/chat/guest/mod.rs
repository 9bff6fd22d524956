//! Other agents that use this editor's tools.

pub mod connection;
pub mod guest_turn;
