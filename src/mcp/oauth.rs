//! `agent mcp login`: the authorization-code flow, on rmcp.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::http::Uri;
use rmcp::transport::auth::{AuthorizationManager, AuthorizationRequest, AuthorizationSession};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;
use super::errors::NeedsLogin;
use super::handshake::{Opening, Token};
use super::launch::Launch;
use super::login_file::{self, LoginFile};
use super::server::Server;

const LOGIN_WAIT: Duration = Duration::from_secs(300);

/// Has the user log in at the URL that `show` is given, and saves the tokens.
pub async fn login(server: &Server, show: impl FnOnce(&str)) -> Result<()> {
    let launch = &server.launch;
    let mut manager = login_file::manager(launch).await?;
    let challenge = challenge_of(server).await;
    let found = manager
        .resolve_metadata_from_challenge(challenge.as_deref())
        .await;
    manager.set_metadata(found.context("cannot find out how to log in")?.metadata);

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let origin = format!("http://{}", listener.local_addr()?);
    let request = request_for(launch, &manager, &origin).await?;
    let session = AuthorizationSession::new(manager, request)
        .await
        .map_err(|(_, error)| error)
        .context("cannot begin the login")?;
    let url = session.get_authorization_url();
    ensure!(
        url.starts_with("https://") || url.starts_with("http://"),
        "the server's login page is not a web page"
    );
    show(url);

    let callback = wait_for_callback(listener).await?;
    let finished = session
        .handle_callback_url(&format!("{origin}{callback}"))
        .await;
    finished.context("the login failed")?;
    Ok(())
}

/// How the server wants to be logged in to, as it says when it refuses a request.
async fn challenge_of(server: &Server) -> Option<String> {
    if let Some(noted) = LoginFile(server.launch.login_file()).read().challenge {
        return Some(noted);
    }
    let opening = Opening {
        token: Token::None,
        ..server.opening(server.start_limit())
    };
    let refusal = match Connection::open(&server.launch, opening).await {
        Ok(connection) => connection.catalog().await.err()?,
        Err(refusal) => refusal,
    };
    refusal.downcast::<NeedsLogin>().ok()?.challenge
}

async fn request_for(
    launch: &Launch,
    manager: &AuthorizationManager,
    origin: &str,
) -> Result<AuthorizationRequest> {
    let mut request = AuthorizationRequest::new(format!("{origin}/callback"))
        .with_client_name("agent")
        .with_initial_scope_selection();
    if let Some(id) = &launch.entry.client_id {
        let id = launch.expand(id)?;
        if id.starts_with("https://") {
            request = request.with_client_metadata_url(id);
        } else {
            request.client_id = Some(id);
        }
    }
    if let Some(secret) = &launch.entry.client_secret {
        request.client_secret = Some(launch.expand(secret)?);
    }
    // A login for a wider scope must not lose the scopes of the earlier one.
    if let Some(earlier) = LoginFile(launch.login_file()).read().credentials
        && !earlier.granted_scopes.is_empty()
    {
        request.scopes = manager.select_initial_scopes(&[]).await;
        request.scopes.extend(earlier.granted_scopes);
        request.scopes.sort();
        request.scopes.dedup();
    }
    Ok(request)
}

/// The path and query that the browser comes back with.
async fn wait_for_callback(listener: TcpListener) -> Result<Uri> {
    let (sender, mut arrivals) = tokio::sync::mpsc::channel(1);
    let page = async move |uri: Uri| {
        let _ = sender.try_send(uri);
        "You can close this page and go back to the terminal."
    };
    let routes = axum::Router::new().route("/callback", axum::routing::get(page));
    let _serving =
        AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()));
    let arrival = tokio::time::timeout(LOGIN_WAIT, arrivals.recv()).await;
    arrival
        .ok()
        .flatten()
        .context("no one logged in within five minutes")
}
