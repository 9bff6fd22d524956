//! Refreshes an access token once, however many processes need that.
//!
//! rmcp's `AuthClient` also takes a lock, but each waiting process then refreshes again.

use std::time::Duration;

use anyhow::{Context, Result};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, CredentialStore, InMemoryCredentialStore, OAuthClientConfig,
    StoredCredentials,
};
use serde_json::json;

use super::login::{Login, LoginFile, Tokens};
use crate::http;
use crate::mcp::content::convert;

const REFRESH_TIMEOUT: Duration = Duration::from_secs(40);

/// Returns the access token that replaces `stale`, or `None` if the user must sign in again.
pub async fn replace(file: &LoginFile, stale: &str) -> Result<Option<String>> {
    let (file, stale) = (file.clone(), stale.to_owned());
    // Refresh in a separate task. A refresh token may work only once, so a cancelled call must not
    // drop the answer.
    tokio::spawn(async move { replace_under_lock(&file, &stale).await }).await?
}

async fn replace_under_lock(file: &LoginFile, stale: &str) -> Result<Option<String>> {
    let locked = file.lock().await?;
    let Some(login) = file.read()? else { return Ok(None) };
    if login.tokens.access_token != stale {
        return Ok(Some(login.tokens.access_token));
    }
    if login.tokens.refresh_token.is_none() {
        return Ok(None);
    }
    let endpoint = http::without_credentials(&login.authorization_server.token_endpoint);
    let exchanged = match tokio::time::timeout(REFRESH_TIMEOUT, exchange(&login)).await {
        Ok(exchanged) => exchanged,
        Err(_) => Err(anyhow::anyhow!("no answer in {} s", REFRESH_TIMEOUT.as_secs())),
    };
    let Some(tokens) =
        exchanged.with_context(|| format!("cannot renew its sign-in at {endpoint}"))?
    else {
        tracing::info!("{endpoint} has ended a sign-in");
        return locked.delete().map(|()| None);
    };
    let fresh = tokens.access_token.clone();
    locked.write(Login { tokens, ..login })?;
    Ok(Some(fresh))
}

/// `None` if the authorization server rejects the refresh token for good.
async fn exchange(login: &Login) -> Result<Option<Tokens>> {
    let mut manager = manager_for_resource(login).await?;
    manager.set_metadata(login.authorization_server.clone());
    let mut client = OAuthClientConfig::new(&login.client_id, &login.url);
    client.client_secret.clone_from(&login.client_secret);
    manager.configure_client(client)?;

    let Tokens { access_token, refresh_token, .. } = &login.tokens;
    let tokens = convert(
        json!({"token_type": "bearer", "access_token": access_token, "refresh_token": refresh_token}),
    )?;
    let credentials = StoredCredentials::new(login.client_id.clone(), tokens, Vec::new(), None)
        .with_issuer(Some(login.authorization_server.token_endpoint.clone()));
    let store = InMemoryCredentialStore::new();
    store.save(credentials).await?;
    manager.set_credential_store(store);

    match manager.refresh_token().await {
        Ok(response) => Tokens::received(&response).map(Some),
        Err(AuthError::TokenRefreshRejected(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// A manager that names the resource exactly as the sign-in did. rmcp adds a slash to a bare
/// origin, unless it has read the server's own spelling.
async fn manager_for_resource(login: &Login) -> Result<AuthorizationManager> {
    if url::Url::parse(&login.resource)?.as_str() == login.resource {
        return Ok(AuthorizationManager::new_allowing_private_addresses(&login.resource).await?);
    }
    let manager = AuthorizationManager::new_allowing_private_addresses(&login.url).await?;
    manager.resolve_metadata().await?;
    Ok(manager)
}
