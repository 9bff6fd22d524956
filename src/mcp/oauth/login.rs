//! The tokens and client details that a sign-in stores in the state folder.

use std::fs::{File, TryLockError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rmcp::transport::auth::{AuthorizationMetadata, OAuthTokenResponse};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::config::{dirs, secrets};
use crate::mcp::content::convert;
use crate::text;

/// How long to wait for the lock. This is longer than a refresh may hold it.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(20);
/// A token is refreshed this early, so that it does not expire on its way.
const EXPIRY_MARGIN_SECONDS: i64 = 30;

#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    /// The only address that gets the access token.
    pub url: String,
    /// What the tokens were issued for (RFC 8707).
    pub resource: String,
    /// The metadata from the time of sign-in, so that the server cannot redirect the refresh token
    /// later.
    pub authorization_server: AuthorizationMetadata,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub tokens: Tokens,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// Seconds from `received_at`.
    expires_in: Option<i64>,
    /// Unix time.
    #[serde(default)]
    received_at: i64,
}

impl Login {
    fn keep_out_of_logs(&self) {
        let others = self.tokens.refresh_token.iter().chain(&self.client_secret);
        others.chain([&self.tokens.access_token]).for_each(|secret| secrets::remember(secret));
    }
}

impl Tokens {
    pub fn received(response: &OAuthTokenResponse) -> Result<Self> {
        Ok(Self { received_at: jiff::Timestamp::now().as_second(), ..convert(response)? })
    }

    pub fn expire_soon(&self) -> bool {
        let age = jiff::Timestamp::now().as_second().saturating_sub(self.received_at);
        // Some servers write 0 for a token that never expires.
        let lifetime = self.expires_in.filter(|seconds| *seconds > 0);
        lifetime.is_some_and(|lifetime| age >= lifetime - EXPIRY_MARGIN_SECONDS.min(lifetime / 2))
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    login: Option<Login>,
}

/// The file that stores the login for one URL. It does not depend on the server's name, so a
/// project that gives a known name another URL gets no tokens.
#[derive(Clone)]
pub struct LoginFile {
    url: String,
    /// The file's path, relative to the state folder.
    name: String,
}

/// The lock that is needed to change a login. Only one task in one process holds it at a time.
pub struct LockedLogin<'a> {
    file: &'a LoginFile,
    _lock: File,
}

impl LoginFile {
    pub fn of(url: &str) -> Self {
        Self { url: url.to_owned(), name: format!("logins/{}.json", text::digest(url.as_bytes())) }
    }

    /// Reads the login. This is done for each request, since another process may have signed in,
    /// signed out or refreshed.
    pub fn read(&self) -> Result<Option<Login>> {
        let login = dirs::load_state::<Stored>(&self.name)?.login;
        Ok(login.filter(|login| login.url == self.url).inspect(Login::keep_out_of_logs))
    }

    pub async fn lock(&self) -> Result<LockedLogin<'_>> {
        let path = dirs::state().join(&self.name).with_extension("lock");
        let failure = || format!("cannot lock {}", path.display());
        let lock = dirs::open_private_log(&path).with_context(failure)?;
        let deadline = Instant::now() + LOCK_TIMEOUT;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(LockedLogin { file: self, _lock: lock }),
                Err(TryLockError::Error(error)) => return Err(error).with_context(failure),
                Err(TryLockError::WouldBlock) if Instant::now() >= deadline => {
                    let seconds = LOCK_TIMEOUT.as_secs();
                    bail!("another bufmate has held {} for {seconds} s", path.display())
                }
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_RETRY_DELAY).await,
            }
        }
    }
}

impl LockedLogin<'_> {
    pub fn write(&self, login: Login) -> Result<()> {
        login.keep_out_of_logs();
        dirs::update_state(&self.file.name, |stored: &mut Stored| stored.login = Some(login))
    }

    pub fn delete(&self) -> Result<()> {
        let path = dirs::state().join(&self.file.name);
        std::fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))
    }
}
