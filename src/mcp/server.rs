//! A configured server, and its connections: one for each user, so that users of `serve` share none of its state.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::catalog::{self, Catalog};
use super::connection::Connection;
use super::errors::TooSlow;
use super::handshake::{Opening, Revision, Token};
use super::launch::Launch;
use crate::config::Settings;
use crate::config::sections::mcp::ServerEntry;
use crate::sandbox::Sandbox;
use crate::session::scope::ScopeConfig;
use crate::util::net::Http;
use crate::util::sync::Locked;

const START_SECONDS: f64 = 15.0;

/// Locked while its server starts, so that calls side by side start only one.
type Slot = Arc<tokio::sync::Mutex<Option<Arc<Connection>>>>;

pub struct Server {
    pub(super) launch: Launch,
    /// The one that it spoke last.
    revision: Mutex<Revision>,
    connections: Mutex<HashMap<Option<String>, Slot>>,
}

impl Server {
    pub fn new(
        name: &str,
        entry: ServerEntry,
        settings: &Settings,
        http: &Http,
        scope_config: &ScopeConfig,
    ) -> Self {
        let launch = Launch {
            name: name.to_owned(),
            entry,
            environment: settings.environment.clone(),
            http: http.clone(),
            sandbox: Sandbox::new(scope_config.sandbox.clone(), None),
            workspace: settings.folder.clone(),
            data: settings.paths.data.join("mcp"),
        };
        Self {
            launch,
            revision: Mutex::default(),
            connections: Mutex::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.launch.name
    }

    /// How long a run waits for it to start.
    pub fn start_limit(&self) -> Duration {
        Duration::from_secs_f64(self.launch.entry.timeout_s.unwrap_or(START_SECONDS))
    }

    pub(super) fn opening(&self, limit: Duration) -> Opening {
        Opening {
            revision: *self.revision.locked(),
            token: Token::Saved,
            limit,
        }
    }

    /// The running server of this user, started again if it has died.
    pub(super) async fn connection(
        &self,
        user: Option<&str>,
        limit: Duration,
    ) -> Result<Arc<Connection>> {
        if let Some(fault) = &self.launch.entry.fault {
            bail!("{fault}");
        }
        let slot = self
            .connections
            .locked()
            .entry(user.map(str::to_owned))
            .or_default()
            .clone();
        let mut slot = slot.lock().await;
        if let Some(connection) = &*slot
            && connection.is_open()
        {
            return Ok(connection.clone());
        }
        let connection = Arc::new(Connection::open(&self.launch, self.opening(limit)).await?);
        *slot = Some(connection.clone());
        Ok(connection)
    }

    /// From the cache if it is there.
    pub(super) async fn catalog(&self) -> Result<Catalog> {
        match catalog::load(&self.launch.catalog_file()) {
            Some(Ok(catalog)) => {
                *self.revision.locked() = catalog.revision;
                Ok(catalog)
            }
            Some(Err(why)) => Err(anyhow!(why)),
            None => Box::pin(self.refresh(self.start_limit())).await,
        }
    }

    /// Starts it, waiting up to `limit`, and asks what it offers.
    pub async fn refresh(&self, limit: Duration) -> Result<Catalog> {
        let listed = match self.connection(None, limit).await {
            Ok(connection) => self.list(&connection, limit).await,
            Err(error) => Err(error),
        };
        let Some(too_slow) = listed
            .as_ref()
            .err()
            .and_then(|error| error.downcast_ref::<TooSlow>())
        else {
            return listed;
        };
        let why = format!(
            "{too_slow}; `agent mcp` tries it again and waits longer, and so does `timeout_s`"
        );
        catalog::save(&self.launch.catalog_file(), Err(why.clone()));
        Err(anyhow!(why))
    }

    pub(super) async fn list(&self, connection: &Connection, limit: Duration) -> Result<Catalog> {
        let Ok(listed) = tokio::time::timeout(limit, connection.catalog()).await else {
            bail!(TooSlow(format!(
                "it did not list its tools within {} s",
                limit.as_secs_f64()
            )));
        };
        let catalog = listed?;
        *self.revision.locked() = catalog.revision;
        catalog::save(&self.launch.catalog_file(), Ok(catalog.clone()));
        Ok(catalog)
    }

    pub async fn close(&self) {
        let slots = std::mem::take(&mut *self.connections.locked());
        let close = async |slot: Slot| {
            let connection = slot.lock().await.take();
            // One that is still in use ends when its last call does.
            if let Some(connection) = connection.and_then(Arc::into_inner) {
                Box::pin(connection.close()).await;
            }
        };
        futures_util::future::join_all(slots.into_values().map(&close)).await;
    }

    /// Removes what is stored about it.
    pub fn forget(&self) {
        let _ = std::fs::remove_file(self.launch.catalog_file());
        let _ = std::fs::remove_file(self.launch.login_file());
    }
}
