//! Glob and Grep.

pub mod glob;
pub mod grep;
pub mod searching;
