//! Masks output of any length as it comes, before its middle is cut out.

use super::{known, masking};

/// How much is looked at before and after the part that is masked. A private key is the longest secret.
const CONTEXT_BYTES: usize = 8 << 10;
const BATCH_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct MaskedStream {
    held: Vec<u8>,
    /// The start of `held` has been given out, and is kept only as context.
    given: usize,
}

impl MaskedStream {
    /// Returns the output that is settled, which may be none.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(bytes);
        if self.held.len() < BATCH_BYTES {
            Vec::new()
        } else {
            self.give(self.held.len() - CONTEXT_BYTES)
        }
    }

    pub fn flush(&mut self) -> Vec<u8> {
        self.give(self.held.len())
    }

    fn give(&mut self, mut end: usize) -> Vec<u8> {
        let (mut masked, mut copied) = (Vec::with_capacity(end - self.given), self.given);
        for secret in known::find(&self.held).into_iter().filter(|secret| secret.end > self.given) {
            if secret.start >= end {
                break;
            }
            masked.extend(&self.held[copied..secret.start.max(copied)]);
            masked.extend(
                masking::mask_of(&String::from_utf8_lossy(&self.held[secret.clone()])).bytes(),
            );
            (copied, end) = (secret.end, end.max(secret.end));
        }
        masked.extend(&self.held[copied..end]);
        self.given = end.min(CONTEXT_BYTES);
        self.held.drain(..end - self.given);
        masked
    }
}
