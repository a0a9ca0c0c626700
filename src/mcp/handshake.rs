//! Starts a server or reaches it over HTTP, and greets it in a revision of the protocol that it speaks.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use rmcp::RoleClient;
use rmcp::model::{ErrorCode, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use serde::{Deserialize, Serialize};

use super::callers::Callers;
use super::errors::{NeedsLogin, TooSlow, cause_of};
use super::last_words::LastWords;
use super::launch::Launch;
use super::login_file;
use crate::sandbox::Process;
use crate::util::net;

const LARGEST_MESSAGE: usize = 32 << 20;

pub type Service = RunningService<RoleClient, Arc<Callers>>;

/// How a conversation with a server begins.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Revision {
    /// Up to 2025-11-25. It is tried first, since many older servers ignore a method that they do not know, or die of it.
    #[default]
    Initialize,
    /// From 2026-07-28.
    Discover,
}

impl Revision {
    fn other(self) -> Self {
        match self {
            Self::Initialize => Self::Discover,
            Self::Discover => Self::Initialize,
        }
    }

    fn lifecycle(self) -> ClientLifecycleMode {
        match self {
            Self::Initialize => ClientLifecycleMode::Initialize,
            Self::Discover => ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            },
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Token {
    Saved,
    /// To hear how the server wants to be logged in to.
    None,
}

#[derive(Clone, Copy)]
pub struct Opening {
    /// The one to try first.
    pub revision: Revision,
    pub token: Token,
    pub limit: Duration,
}

/// A server that runs as our child. Dropping it ends the server.
pub struct Child {
    pub process: Process,
    pub last_words: LastWords,
}

pub struct Greeted {
    pub service: Service,
    pub revision: Revision,
    pub child: Option<Child>,
}

pub async fn greet(launch: &Launch, opening: Opening) -> Result<Greeted> {
    let mut child = None;
    let greeting = in_either_revision(launch, opening, &mut child);
    let error = match tokio::time::timeout(opening.limit, greeting).await {
        Ok(Ok((service, revision))) => {
            return Ok(Greeted {
                service,
                revision,
                child,
            });
        }
        Ok(Err(error)) => Some(error),
        Err(_) => None,
    };
    let mut said = None;
    if let Some(Child {
        process,
        last_words,
    }) = child
    {
        drop(process);
        said = last_words.text().await;
    }
    let seconds = opening.limit.as_secs_f64();
    match (error, said) {
        (None, None) => bail!(TooSlow(format!("it did not start within {seconds} s"))),
        (None, Some(said)) => bail!(TooSlow(format!(
            "it did not start within {seconds} s, and said: {said}"
        ))),
        (Some(_), Some(said)) => bail!("it did not start: {said}"),
        (Some(error), None) => Err(explain(error, launch)),
    }
}

async fn in_either_revision(
    launch: &Launch,
    opening: Opening,
    child: &mut Option<Child>,
) -> Result<(Service, Revision)> {
    let first_error = match in_one_revision(launch, opening, child).await {
        Ok(service) => return Ok((service, opening.revision)),
        Err(error) => error,
    };
    let (may_want_other, says_so) = match first_error.downcast_ref() {
        Some(ClientInitializeError::JsonRpcError(error)) => {
            (true, error.code == ErrorCode::UNSUPPORTED_PROTOCOL_VERSION)
        }
        Some(ClientInitializeError::ConnectionClosed(_)) | None => (false, false),
        // Over HTTP the refusal may be a bare status 400.
        Some(error) => (launch.entry.url.is_some() && !wants_login(error), false),
    };
    if !may_want_other {
        return Err(first_error);
    }
    let revision = opening.revision.other();
    log::debug!(
        "{} refused {:?}, so {revision:?} is tried",
        launch.name,
        opening.revision
    );
    match in_one_revision(
        launch,
        Opening {
            revision,
            ..opening
        },
        child,
    )
    .await
    {
        Ok(service) => Ok((service, revision)),
        Err(error) if says_so || error.downcast_ref().is_some_and(wants_login) => Err(error),
        Err(_) => Err(first_error),
    }
}

/// A process that is started is put into `child`, where its last words can be had even if this is given up.
async fn in_one_revision(
    launch: &Launch,
    opening: Opening,
    child: &mut Option<Child>,
) -> Result<Service> {
    let callers = Arc::new(Callers::new(&launch.name));
    let lifecycle = opening.revision.lifecycle();
    if launch.entry.url.is_none() {
        *child = None;
        let mut process = launch.spawn()?;
        let stdin = process.child.stdin.take().context("it has no input")?;
        let stdout = process.child.stdout.take().context("it has no output")?;
        let stderr = process.child.stderr.take().context("it has no output")?;
        *child = Some(Child {
            process,
            last_words: LastWords::listen(stderr),
        });
        let pipes =
            AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(LARGEST_MESSAGE);
        return Ok(callers.serve_with_lifecycle(pipes, lifecycle).await?);
    }
    let url = launch.url()?;
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(launch.headers()?);
    let client = launch.http.client(&url)?;
    if opening.token == Token::Saved
        && let Some(login) = login_file::saved_login(launch).await?
    {
        let transport =
            StreamableHttpClientTransport::with_client(AuthClient::new(client, login), config);
        return Ok(callers.serve_with_lifecycle(transport, lifecycle).await?);
    }
    let transport = StreamableHttpClientTransport::with_client(client, config);
    Ok(callers.serve_with_lifecycle(transport, lifecycle).await?)
}

fn wants_login(error: &ClientInitializeError) -> bool {
    error.auth_challenge().is_some() || error.is_authorization_required()
}

fn explain(error: anyhow::Error, launch: &Launch) -> anyhow::Error {
    let error = match error.downcast::<ClientInitializeError>() {
        Ok(error) => error,
        Err(other) => return other,
    };
    if wants_login(&error) {
        let challenge = error.auth_challenge().map(str::to_owned);
        return NeedsLogin {
            server: launch.name.clone(),
            challenge,
        }
        .into();
    }
    let Ok(url) = launch.url() else {
        return anyhow!("it did not start: {}", cause_of(error));
    };
    let cause = match error {
        ClientInitializeError::TransportError { error, .. } => {
            match error.error.downcast().map(|boxed| *boxed) {
                Ok(StreamableHttpError::Client(unreachable)) => {
                    return net::explain(unreachable).into();
                }
                Ok(refusal) => cause_of(refusal),
                Err(other) => cause_of(anyhow!(other)),
            }
        }
        other => cause_of(other),
    };
    let mut message = format!(
        "cannot connect to {}: {cause}",
        url.origin().ascii_serialization()
    );
    if url.path().ends_with("/sse") {
        message += "; the retired HTTP+SSE transport is not supported, so try its /mcp address";
    }
    anyhow!(message)
}
