//! What the agent changed, and where that is now. Review and revert are views of the ledger.

pub mod apply;
mod ledger;
pub mod recovery;
pub mod review;
pub mod undo;

pub use ledger::chat_ledger::TURNS_KEPT;
pub use ledger::import::Imported;
pub use ledger::pending_change::{Cause, Origin};
pub use ledger::running_command::RunningCommand;
pub use ledger::{Ledger, UnsavedFile};
