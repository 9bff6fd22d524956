//! The transport to a server, which is a process or a URL, and the error messages for its failures.

use std::error::Error;
use std::time::Duration;

use anyhow::anyhow;

use super::remote::Remote;
use crate::config::secrets;
use crate::process::Service;
use crate::text::display::clip;

pub enum Link {
    Process(Service),
    Remote(Remote),
}

impl Link {
    pub fn process(&self) -> Option<&Service> {
        match self {
            Self::Process(process) => Some(process),
            Self::Remote(_) => None,
        }
    }

    /// Describes a transport error, with advice if there is any.
    pub fn describe(&self, error: &(dyn Error + 'static)) -> String {
        match self {
            Self::Process(_) => error.to_string(),
            Self::Remote(remote) => remote.describe(error),
        }
    }

    pub fn timeout_error(&self, time_limit: Duration) -> anyhow::Error {
        let seconds = time_limit.as_secs_f64();
        self.with_stderr(format!("it did not answer in {seconds} s (its `timeout`)"))
    }

    /// The error for a connection that has ended. A process's exit status replaces `cause`, which
    /// would only say that a pipe closed.
    pub async fn closed_error(&self, cause: String) -> anyhow::Error {
        let ending = match self.process() {
            Some(process) => process.ending().await,
            None => None,
        };
        self.with_stderr(ending.unwrap_or_else(|| secrets::mask_credentials(&clip(&cause, 1000))))
    }

    fn with_stderr(&self, cause: String) -> anyhow::Error {
        match self.process().map(Service::stderr).unwrap_or_default().trim() {
            "" => anyhow!(cause),
            stderr => anyhow!("{cause}. Its stderr:\n{}", secrets::mask_credentials(stderr)),
        }
    }
}
