//! Accepts connections, and closes those whose client has stopped sending or reading.

use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_io_timeout::TimeoutStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How long a connection may take to bring a request's headers. The wait between two requests counts too.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client may leave a response unread.
const WRITE_TIMEOUT: Duration = Duration::from_secs(15);
/// The usual backlog of 128 drops connections when hundreds arrive at once.
const BACKLOG: u32 = 4_096;

pub async fn listen(address: &str) -> Result<TcpListener> {
    let mut addresses = tokio::net::lookup_host(address).await?;
    let address = addresses.next().context("it names no address")?;
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()?
    } else {
        TcpSocket::new_v6()?
    };
    // Lets a restarted server take its port back at once. On Windows it would let any program take it.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    Ok(socket.listen(BACKLOG)?)
}

/// The open connections of one server.
#[derive(Default)]
pub struct Connections {
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Connections {
    /// Serves `routes` until this future is dropped, which closes the port and leaves connections open.
    pub async fn accept(&self, listener: TcpListener, routes: Router) {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => {
                    let closing = self.closing.clone();
                    self.tasks.spawn(serve(socket, routes.clone(), closing));
                }
                Err(error) => {
                    // Usually there are too many open files, which passes as idle connections time out.
                    log::debug!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// Has each connection close once its present request is answered.
    pub fn start_closing(&self) {
        self.closing.cancel();
        self.tasks.close();
    }

    /// Waits for them to close, but not for a client that reads a few bytes at a time.
    pub async fn closed(&self) {
        let _ = tokio::time::timeout(WRITE_TIMEOUT, self.tasks.wait()).await;
    }
}

async fn serve(socket: TcpStream, routes: Router, closing: CancellationToken) {
    // A small piece of a stream should not wait for the next one.
    let _ = socket.set_nodelay(true);
    let mut socket = TimeoutStream::new(socket);
    socket.set_write_timeout(Some(WRITE_TIMEOUT));
    let socket = TokioIo::new(Box::pin(socket));

    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .serve_connection(socket, TowerToHyperService::new(routes));
    let mut connection = std::pin::pin!(connection);
    let ended = match closing.run_until_cancelled(connection.as_mut()).await {
        Some(ended) => ended,
        None => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = ended {
        log::debug!("a connection ended early: {error}");
    }
}
