//! `agent mcp login`: the authorization-code flow on rmcp, with the tokens in a private file.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use axum::http::Uri;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession, CredentialStore,
    StoredCredentials,
};
use serde::{Deserialize, Serialize};

use super::Server;
use super::connection::{Connection, NeedsLogin};
use crate::util::{disk, net};

const LOGIN_WAIT: Duration = Duration::from_secs(300);

#[derive(Default, Serialize, Deserialize)]
struct Login {
    version: u32,
    credentials: Option<StoredCredentials>,
    /// What the server said when it last refused a call, such as a scope that the next login must ask for.
    challenge: Option<String>,
}

struct LoginFile(PathBuf);

impl LoginFile {
    fn read(&self) -> Login {
        std::fs::read(&self.0)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    fn write(
        &self,
        credentials: Option<StoredCredentials>,
        challenge: Option<String>,
    ) -> Result<(), AuthError> {
        let json = serde_json::to_vec(&Login {
            version: 1,
            credentials,
            challenge,
        })
        .unwrap_or_default();
        disk::save_private(&self.0, &json)
            .map_err(|error| AuthError::InternalError(format!("{error:#}")))
    }
}

#[async_trait]
impl CredentialStore for LoginFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().credentials)
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.write(Some(credentials), None)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.write(None, None)
    }
}

impl Server {
    fn login_file(&self) -> LoginFile {
        LoginFile(self.login_file.clone())
    }

    async fn manager(&self) -> Result<AuthorizationManager> {
        // rmcp's own client keeps discovery away from private addresses, so it is used here in place of ours.
        net::install_tls_provider();
        let mut manager = AuthorizationManager::new(self.url()?).await?;
        manager.set_credential_store(self.login_file());
        Ok(manager)
    }

    pub(super) async fn saved_login(&self) -> Result<Option<AuthorizationManager>> {
        if self.login_file().read().credentials.is_none() {
            return Ok(None);
        }
        let mut manager = self.manager().await?;
        Ok(manager.initialize_from_store().await?.then_some(manager))
    }

    pub(super) fn note_refusal(&self, error: &anyhow::Error) {
        if let Some(NeedsLogin {
            challenge: Some(challenge),
            ..
        }) = error.downcast_ref()
        {
            let _ = self.login_file().write(
                self.login_file().read().credentials,
                Some(challenge.clone()),
            );
        }
    }

    async fn challenge(&self) -> Option<String> {
        if let Some(noted) = self.login_file().read().challenge {
            return Some(noted);
        }
        let refusal = async { Connection::open_anonymously(self).await?.list_tools().await }
            .await
            .err()?;
        refusal.downcast::<NeedsLogin>().ok()?.challenge
    }

    /// Has the user log in at the URL that `show` is given, and saves the tokens.
    pub async fn login(&self, show: impl FnOnce(&str)) -> Result<()> {
        let (mut manager, challenge) = (self.manager().await?, self.challenge().await);
        let metadata = manager
            .resolve_metadata_from_challenge(challenge.as_deref())
            .await
            .context("cannot find out how to log in")?;
        manager.set_metadata(metadata.metadata);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let origin = format!("http://{}", listener.local_addr()?);
        let mut request = AuthorizationRequest::new(format!("{origin}/callback"))
            .with_client_name("agent")
            .with_initial_scope_selection();
        request.client_id = self
            .entry
            .client_id
            .as_deref()
            .map(|id| self.environment.expand(id))
            .transpose()?;
        request.client_secret = self
            .entry
            .client_secret
            .as_deref()
            .map(|secret| self.environment.expand(secret))
            .transpose()?;
        if let Some(document) = request.client_id.take_if(|id| id.starts_with("https://")) {
            request = request.with_client_metadata_url(document);
        }
        if let Some(earlier) = self
            .login_file()
            .read()
            .credentials
            .filter(|earlier| !earlier.granted_scopes.is_empty())
        {
            request.scopes = manager.select_initial_scopes(&[]).await;
            request.scopes.extend(earlier.granted_scopes);
            request.scopes.sort();
            request.scopes.dedup();
        }
        let session = AuthorizationSession::new(manager, request)
            .await
            .map_err(|(_, error)| error)
            .context("cannot begin the login")?;
        let url = session.get_authorization_url();
        ensure!(
            url.starts_with("https://") || url.starts_with("http://"),
            "the server's login page is not a web page"
        );

        let (arrived, mut callbacks) = tokio::sync::mpsc::channel(1);
        let callback = async move |uri: Uri| {
            let _ = arrived.try_send(uri);
            "You can close this page and go back to the terminal."
        };
        let page = axum::Router::new().route("/callback", axum::routing::get(callback));
        let _serving = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(
            axum::serve(listener, page).into_future(),
        ));
        show(url);
        let uri = tokio::time::timeout(LOGIN_WAIT, callbacks.recv())
            .await
            .ok()
            .flatten()
            .context("no one logged in within five minutes")?;
        session
            .handle_callback_url(&format!("{origin}{uri}"))
            .await
            .context("the login failed")?;
        Ok(())
    }
}
