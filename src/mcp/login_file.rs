//! A server's OAuth tokens, in a private file.

use std::path::PathBuf;

use anyhow::Result;
use async_trait::async_trait;
use rmcp::transport::auth::{AuthError, AuthorizationManager, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};

use super::launch::Launch;
use crate::util::{disk, net};

#[derive(Default, Serialize, Deserialize)]
pub struct Login {
    version: u32,
    pub credentials: Option<StoredCredentials>,
    /// What the server said when it last refused a call, such as a scope that the next login must ask for.
    pub challenge: Option<String>,
}

pub struct LoginFile(pub PathBuf);

impl LoginFile {
    /// A missing or broken file is no login.
    pub fn read(&self) -> Login {
        let bytes = std::fs::read(&self.0).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    fn write(
        &self,
        credentials: Option<StoredCredentials>,
        challenge: Option<String>,
    ) -> Result<()> {
        let login = Login {
            version: 1,
            credentials,
            challenge,
        };
        disk::save_private(&self.0, &serde_json::to_vec(&login)?)
    }

    pub fn note_challenge(&self, challenge: &str) {
        if let Err(error) = self.write(self.read().credentials, Some(challenge.to_owned())) {
            log::debug!("the next login will not know which scope to ask for: {error:#}");
        }
    }
}

fn as_auth_error(error: anyhow::Error) -> AuthError {
    AuthError::InternalError(format!("{error:#}"))
}

#[async_trait]
impl CredentialStore for LoginFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().credentials)
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.write(Some(credentials), None).map_err(as_auth_error)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.write(None, None).map_err(as_auth_error)
    }
}

/// rmcp's keeper of tokens, which refreshes them and saves them in this server's file.
pub async fn manager(launch: &Launch) -> Result<AuthorizationManager> {
    // rmcp's own client keeps discovery away from private addresses, so it is used here in place of ours.
    net::install_tls_provider();
    let mut manager = AuthorizationManager::new(launch.url()?).await?;
    manager.set_credential_store(LoginFile(launch.login_file()));
    Ok(manager)
}

pub async fn saved_login(launch: &Launch) -> Result<Option<AuthorizationManager>> {
    if LoginFile(launch.login_file()).read().credentials.is_none() {
        return Ok(None);
    }
    let mut manager = manager(launch).await?;
    let is_usable = manager.initialize_from_store().await?;
    Ok(is_usable.then_some(manager))
}
