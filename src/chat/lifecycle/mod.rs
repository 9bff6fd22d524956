//! How a chat is opened, takes messages and is closed.

pub mod actor;
pub mod chats;
pub mod handle;
pub mod landings;
pub mod pending_review;
pub mod restore;
pub mod scheduler;
pub mod services;
pub mod status;
