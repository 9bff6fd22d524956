//! The tools that run a shell command.

pub mod bash;
pub mod custom;
pub mod running;
