//! `/undo`, `/redo`, and the rejection of hunks that have landed.

mod confirmation;
mod plan;
pub mod revert;
