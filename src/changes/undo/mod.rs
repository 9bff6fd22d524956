//! `/undo`, `/redo`, and the rejection of hunks that have landed.

mod confirmation;
mod moves;
mod plan;
pub mod revert;
mod target;
