//! The authorization code flow: discovery, registration, the user's consent, and the tokens.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, OAuthClientConfig,
};
use tokio::time::timeout;
use url::Url;

use super::callback::Callback;
use super::login::{Login, LoginFile, Tokens};
use crate::config::secrets;
use crate::http;
use crate::mcp::definition::Definition;
use crate::text::display::one_line;

/// The timeout for the requests before the browser opens, and again for those after it.
const SERVER_TIMEOUT: Duration = Duration::from_secs(60);
const USER_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_METADATA_BYTES: usize = 1 << 20;
const OFFLINE_SCOPE: &str = "offline_access";

/// A sign-in that waits for the user's consent.
struct PendingSignIn {
    manager: AuthorizationManager,
    metadata: AuthorizationMetadata,
    client: OAuthClientConfig,
    consent_page: Url,
}

pub async fn sign_in(definition: &Definition, show: impl FnOnce(&str)) -> Result<()> {
    let url = definition.url()?;
    ensure_confidential(&url)?;
    let file = LoginFile::of(&url);
    // Read the file first, so that a damaged one is reported before the user goes through the
    // sign-in.
    file.read()?;
    let callback = Callback::listen(definition.settings.oauth.callback_port).await?;
    let PendingSignIn { manager, metadata, client, consent_page } =
        with_timeout(prepare(definition, &url, &callback.address)).await?;
    let parameter = |wanted: &str| {
        let found = consent_page.query_pairs().filter(|(name, _)| name == wanted).last();
        found.map(|(_, value)| value.into_owned()).with_context(|| format!("no `{wanted}`"))
    };
    let state = parameter("state")?;
    let resource = parameter("resource")?;

    show(consent_page.as_str());
    crate::os::open_in_browser(consent_page.as_str());
    let minutes = USER_TIMEOUT.as_secs() / 60;
    let grant = timeout(USER_TIMEOUT, callback.grant(&state))
        .await
        .map_err(|_| anyhow!("no answer came from the browser in {minutes} minutes"))??;

    let issuer = grant.issuer.as_deref();
    let exchange = manager.exchange_code_for_token_with_issuer(&grant.code, &state, issuer);
    let response = with_timeout(async { Ok(exchange.await?) }).await?;
    let login = Login {
        url,
        resource,
        authorization_server: metadata,
        client_id: client.client_id,
        client_secret: client.client_secret,
        tokens: Tokens::received(&response)?,
    };
    file.lock().await?.write(login)
}

/// Runs a step with a timeout, and shortens and masks the server's words in its error.
async fn with_timeout<T>(step: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| anyhow!("the server did not answer in {} s", SERVER_TIMEOUT.as_secs());
    let finished = timeout(SERVER_TIMEOUT, step).await.map_err(late)?;
    finished
        .map_err(|error| anyhow!(one_line(&secrets::mask_in_message(&format!("{error:#}")), 1000)))
}

async fn prepare(definition: &Definition, url: &str, redirect: &str) -> Result<PendingSignIn> {
    let settings = &definition.settings.oauth;
    let expand = |text: &Option<String>| text.as_ref().map(|it| definition.expand(it)).transpose();
    // A company's authorization server is often at a private address.
    let mut manager = AuthorizationManager::new_allowing_private_addresses(url).await?;
    let (metadata, is_published) = match expand(&settings.metadata_url)? {
        Some(address) => (fetch_metadata(&address).await.context("`oauth.metadata_url`")?, true),
        None => {
            let found = manager.resolve_metadata().await?;
            (found.metadata, found.source.is_discovered())
        }
    };
    ensure_confidential(&metadata.authorization_endpoint)?;
    ensure_confidential(&metadata.token_endpoint)?;
    manager.set_metadata(metadata.clone());

    let scopes = choose_scopes(definition, &manager, &metadata).await?;
    let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
    let client = match expand(&settings.client_id)? {
        Some(id) => {
            let mut client = OAuthClientConfig::new(id, redirect);
            client.client_secret = expand(&settings.client_secret)?.filter(|it| !it.is_empty());
            client.client_secret.iter().for_each(|secret| secrets::remember(secret));
            manager.configure_client(client.clone())?;
            client
        }
        None => {
            let registered = manager.register_client("bufmate", redirect, &scopes).await;
            registered.map_err(|error| explain_registration(error, is_published))?
        }
    };
    let consent_page = manager.get_authorization_url(&scopes).await?.parse()?;
    Ok(PendingSignIn { manager, metadata, client, consent_page })
}

async fn fetch_metadata(address: &str) -> Result<AuthorizationMetadata> {
    ensure_confidential(address)?;
    let response = http::client_for(address).build()?.get(address).send().await?;
    let (body, _) = http::body(response.error_for_status()?, MAX_METADATA_BYTES).await?;
    serde_json::from_slice(&body).context("it is not an authorization server's metadata")
}

async fn choose_scopes(
    definition: &Definition,
    manager: &AuthorizationManager,
    metadata: &AuthorizationMetadata,
) -> Result<Vec<String>> {
    let written = definition.expand(&definition.settings.oauth.scopes.join(" "))?;
    let mut scopes: Vec<String> = written.split_whitespace().map(str::to_owned).collect();
    if scopes.is_empty() {
        return Ok(manager.select_initial_scopes(&[]).await);
    }
    // A server that supports `offline_access` gives no refresh token unless that scope is
    // requested.
    let is_offline = |scope: &String| scope == OFFLINE_SCOPE;
    if metadata.scopes_supported.iter().flatten().any(is_offline) && !scopes.iter().any(is_offline)
    {
        scopes.push(OFFLINE_SCOPE.to_owned());
    }
    Ok(scopes)
}

fn explain_registration(error: AuthError, is_published: bool) -> anyhow::Error {
    let advice = match (&error, is_published) {
        (AuthError::RegistrationFailed(_), true) => {
            "it did not register bufmate. Register a client with it yourself, and set \
             `oauth.client_id` and `oauth.callback_port`"
        }
        (AuthError::RegistrationFailed(_), false) => {
            "it offers no OAuth sign-in. If it takes a fixed token, put that in its `headers`"
        }
        _ => return error.into(),
    };
    anyhow::Error::from(error).context(advice)
}

/// Tokens travel only over TLS or within this machine. This also keeps a server from having the
/// browser open a file or an application.
fn ensure_confidential(address: &str) -> Result<()> {
    let scheme = Url::parse(address).map(|url| url.scheme().to_owned()).unwrap_or_default();
    ensure!(
        scheme == "https" || scheme == "http" && http::is_local(address),
        "sign-in needs https, or http on this machine, and `{}` is neither",
        one_line(address.split('?').next().unwrap_or_default(), 200)
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::ensure_confidential;

    #[test]
    fn only_tls_and_loopback_are_confidential() {
        for address in ["https://a.invalid/mcp", "http://localhost:1/", "http://[::1]/"] {
            assert!(ensure_confidential(address).is_ok(), "{address}");
        }
        for address in ["http://a.invalid/", "http://localhost.invalid/", "ftp://localhost/", ""] {
            assert!(ensure_confidential(address).is_err(), "{address}");
        }
    }
}
