//! The HTTP client under a connection, which adds the user's current access token to each request.

use std::collections::HashMap;
use std::sync::Arc;

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::auth::AuthError;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
    StreamableHttpResponseLimits,
};

use super::login::{LoginFile, Tokens};
use super::refresh;
use crate::log::LogError;
use crate::mcp::MAX_MESSAGE_BYTES;

pub type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub struct AuthorizedClient {
    pub http: reqwest::Client,
    /// `None` if the settings give the `Authorization` header, so that no login is used.
    pub login: Option<LoginFile>,
}

pub fn is_unauthorized(error: &HttpError) -> bool {
    match error {
        HttpError::AuthRequired(_) => true,
        // rmcp has no type for a 401 that lacks `WWW-Authenticate`.
        HttpError::UnexpectedServerResponse(response) => response.starts_with("HTTP 401"),
        _ => false,
    }
}

impl AuthorizedClient {
    /// Sends a request with the stored token. One that gets a 401 has had no effect, so it is sent
    /// once more with a refreshed token.
    async fn send<T, Sending>(
        &self,
        request: impl Fn(Option<String>) -> Sending,
    ) -> Result<T, HttpError>
    where
        Sending: Future<Output = Result<T, HttpError>>,
    {
        let Some((file, tokens)) = self.login.as_ref().zip(self.stored_tokens()?) else {
            return request(None).await;
        };
        let stale = &tokens.access_token;
        let early = match tokens.expire_soon() {
            true => Some(refresh::replace(file, stale).await),
            false => None,
        };
        if let Some(Ok(Some(fresh))) = early {
            return request(Some(fresh)).await;
        }
        // If an early refresh failed, the old token may still have some seconds left.
        let refusal = match request(Some(stale.clone())).await {
            Err(error) if is_unauthorized(&error) => error,
            answer => return answer,
        };
        let replaced = match early {
            Some(failed) => failed,
            None => refresh::replace(file, stale).await,
        };
        match replaced {
            Ok(Some(fresh)) => request(Some(fresh)).await,
            Ok(None) => Err(refusal),
            Err(error) => Err(AuthError::TokenRefreshFailed(format!("{error:#}")).into()),
        }
    }

    fn stored_tokens(&self) -> Result<Option<Tokens>, AuthError> {
        let Some(file) = &self.login else { return Ok(None) };
        let login =
            file.read().map_err(|error| AuthError::CredentialStoreError(format!("{error:#}")))?;
        Ok(login.map(|login| login.tokens))
    }
}

impl StreamableHttpClient for AuthorizedClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let limits = StreamableHttpResponseLimits::default();
        self.post_message_with_response_limits(uri, message, session, token, headers, limits).await
    }

    async fn post_message_with_response_limits(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
        limits: StreamableHttpResponseLimits,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        self.send(|token| {
            self.http.post_message_with_response_limits(
                uri.clone(),
                message.clone(),
                session.clone(),
                token,
                headers.clone(),
                limits,
            )
        })
        .await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        self.send(|token| {
            self.http.get_stream_with_max_sse_event_size(
                uri.clone(),
                session.clone(),
                last_event.clone(),
                token,
                headers.clone(),
                MAX_MESSAGE_BYTES,
            )
        })
        .await
    }

    /// This does not refresh the token, because bufmate is exiting and might not get to store the
    /// new refresh token.
    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        let tokens = self.stored_tokens().or_log("cannot read a login").flatten();
        let token = tokens.map(|tokens| tokens.access_token);
        self.http.delete_session(uri, session, token, headers).await
    }
}
