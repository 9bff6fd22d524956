//! Keeps secrets from models, guests, stored chats and logs.
//!
//! `known` holds the values that this process has seen in variables and files, `shapes` finds the
//! tokens that it has not, and all text passes `masking` on its way out.

mod files;
mod known;
mod logs;
mod masking;
mod own_keys;
mod shapes;
mod stream;
#[cfg(test)]
mod tests;
mod values;

pub use files::{CREDENTIAL_PLACES, FileKind, HOME_FILES, has_secret_name, learn_file};
pub use logs::{mask_credentials, mask_in_message};
pub use masking::{EXPLANATION, Revealed, find_mask, mask, mask_json, restore};
pub use own_keys::{add_key_variable, key_variables, remember};
pub use stream::MaskedStream;
