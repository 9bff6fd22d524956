//! Deletes a login and revokes its tokens (RFC 7009), which rmcp does not support.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::CONTENT_TYPE;
use url::{Url, form_urlencoded};

use super::login::{Login, LoginFile};
use crate::http;
use crate::mcp::definition::Definition;

const REVOCATION_TIMEOUT: Duration = Duration::from_secs(10);

pub enum SignOut {
    NotSignedIn,
    Revoked,
    /// The login was deleted, but revoking failed for this reason, so the server may still accept
    /// the tokens.
    OnlyDeleted(anyhow::Error),
}

pub async fn sign_out(definition: &Definition) -> Result<SignOut> {
    let file = LoginFile::of(&definition.url()?);
    let login = {
        let locked = file.lock().await?;
        let Some(login) = file.read()? else { return Ok(SignOut::NotSignedIn) };
        locked.delete()?;
        login
    };
    let revoking = async {
        if let Some(token) = &login.tokens.refresh_token {
            revoke(&login, token, "refresh_token").await?;
        }
        revoke(&login, &login.tokens.access_token, "access_token").await
    };
    Ok(revoking.await.map_or_else(SignOut::OnlyDeleted, |()| SignOut::Revoked))
}

async fn revoke(login: &Login, token: &str, kind: &str) -> Result<()> {
    let server = &login.authorization_server;
    let field = |name: &str| server.additional_fields.get(name);
    let endpoint = field("revocation_endpoint").and_then(|endpoint| endpoint.as_str());
    let endpoint = endpoint.context("the server offers no revocation")?;
    ensure!(
        Url::parse(endpoint)?.origin() == Url::parse(&server.token_endpoint)?.origin(),
        "the server revokes them at another host than the one that issued them"
    );

    let mut request =
        http::client_for(endpoint).timeout(REVOCATION_TIMEOUT).build()?.post(endpoint);
    let mut form =
        vec![("token", token), ("token_type_hint", kind), ("client_id", &login.client_id)];
    if let Some(secret) = &login.client_secret {
        let methods = field("token_endpoint_auth_methods_supported").and_then(|it| it.as_array());
        let takes = |method: &str| methods.is_some_and(|all| all.iter().any(|it| it == method));
        if takes("client_secret_post") && !takes("client_secret_basic") {
            form.push(("client_secret", secret));
        } else {
            let encode =
                |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            request = request.basic_auth(encode(&login.client_id), Some(encode(secret)));
        }
    }
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(body);
    let status = request.send().await.map_err(|error| anyhow!(http::cause(&error)))?.status();
    ensure!(status.is_success(), "the server answered {status} for the {}", kind.replace('_', " "));
    Ok(())
}
