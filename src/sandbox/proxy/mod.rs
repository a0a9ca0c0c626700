//! The way out for a command that was granted some hosts and not the whole network.
//!
//! The command is pointed at an HTTP proxy of ours, which looks a name up itself and dials the address that it has
//! checked. A granted port of this machine is forwarded as it is, so that any protocol works there.

mod request;
mod upstream;

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use request::{Request, read_head};
use tokio::io::{AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use upstream::Upstream;

use super::Access;
use super::Host;
use super::session::Session;
use crate::util::sync::Locked;

const PROXY_VARIABLES: [&str; 3] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"];
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];
const MOST_CONNECTIONS: usize = 128;
const CONNECT_TIME: Duration = Duration::from_secs(30);

/// What a command tried to reach and could not.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    Host(Host),
    /// A granted name that leads to this machine or to a cloud's metadata service.
    Address(String, IpAddr),
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    Socket(std::path::PathBuf),
}

#[derive(Clone, Default)]
pub struct Refusals(Arc<Mutex<BTreeSet<Refusal>>>);

impl Refusals {
    pub fn add(&self, refusal: Refusal) {
        let mut all = self.0.locked();
        if all.len() < 8 {
            all.insert(refusal);
        }
    }

    pub fn all(&self) -> BTreeSet<Refusal> {
        self.0.locked().clone()
    }
}

/// Serves one command. Dropping it closes every connection.
#[derive(Default)]
pub struct Network {
    pub proxy_port: Option<u16>,
    tasks: JoinSet<()>,
}

pub fn is_loopback(host: &Host) -> bool {
    LOOPBACK.contains(&host.name.as_str())
}

/// Starts what `access` calls for, and points `command` at it.
pub fn open(
    session: &Session,
    access: &Access,
    refusals: &Refusals,
    command: &mut Command,
) -> Result<Network> {
    let mut network = Network::default();
    if access.net {
        return Ok(network);
    }
    if let Some(lookups) = session.jail.note_lookups(session, refusals.clone()) {
        network.tasks.spawn(lookups);
    }
    let upstream = Upstream::of(&session.config);
    // The user's own proxy is out of reach, so ours takes its place, if only to learn what was wanted.
    if access.hosts.is_empty() && upstream.is_none() {
        return Ok(network);
    }
    let listener = for_tokio(session.jail.listen(session, 0)?)?;
    let port = listener.local_addr()?.port();
    network.proxy_port = Some(port);
    let proxy = Arc::new(Proxy {
        hosts: access.hosts.clone(),
        upstream,
        refusals: refusals.clone(),
    });
    network
        .tasks
        .spawn(accept(listener, move |client| proxy.clone().serve(client)));

    let mut own_names = vec!["localhost", "127.0.0.1", "::1"];
    for host in access.hosts.iter().filter(|host| is_loopback(host)) {
        match host.port {
            None => own_names.retain(|name| *name != host.name.trim_matches(['[', ']'])),
            Some(port) if session.jail.can_mount(session) => network.forward(session, host, port),
            Some(_) => {}
        }
    }
    let mut set = |name: &str, value: &str| {
        command.env(name, value).env(name.to_lowercase(), value);
    };
    for name in PROXY_VARIABLES {
        set(name, &format!("http://127.0.0.1:{port}"));
    }
    set("NO_PROXY", &own_names.join(","));
    command.env("NODE_USE_ENV_PROXY", "1");
    Ok(network)
}

impl Network {
    /// Joins `port` of the session's own loopback to the same port of the machine's.
    fn forward(&mut self, session: &Session, host: &Host, port: u16) {
        // If the port is taken, a running job is forwarding it already.
        let Ok(listener) = session.jail.listen(session, port).and_then(for_tokio) else {
            return;
        };
        let address = host.to_string();
        self.tasks.spawn(accept(listener, move |mut client| {
            let address = address.clone();
            async move {
                let mut server = TcpStream::connect(address).await?;
                copy_bidirectional(&mut client, &mut server).await?;
                Ok(())
            }
        }));
    }
}

fn for_tokio(listener: std::net::TcpListener) -> Result<TcpListener> {
    listener.set_nonblocking(true)?;
    Ok(TcpListener::from_std(listener)?)
}

async fn accept<F>(listener: TcpListener, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let permits = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let mut connections = JoinSet::new();
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = client.set_nodelay(true);
        let served = serve(client);
        connections.spawn(async move {
            if let Err(error) = served.await {
                log::debug!("proxy: {error:#}");
            }
            drop(permit);
        });
        while connections.try_join_next().is_some() {}
    }
}

struct Proxy {
    hosts: Vec<Host>,
    upstream: Option<Upstream>,
    refusals: Refusals,
}

impl Proxy {
    async fn serve(self: Arc<Self>, client: TcpStream) -> Result<()> {
        let mut client = BufReader::new(client);
        let head = read_head(&mut client).await?;
        let request = Request::parse(&head)?;
        let mut server = match tokio::time::timeout(CONNECT_TIME, self.dial(&request.host)).await? {
            Ok(server) => server,
            Err(error) => {
                let status = if self.grants(&request.host) {
                    "502 Bad Gateway"
                } else {
                    "403 Forbidden"
                };
                let reply = format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{error:#}\n");
                client.write_all(reply.as_bytes()).await?;
                return Err(error);
            }
        };
        match request.head_for_server {
            Some(head) => server.write_all(head.as_bytes()).await?,
            None => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?,
        }
        copy_bidirectional(&mut client, &mut server).await?;
        Ok(())
    }

    fn grants(&self, host: &Host) -> bool {
        self.hosts.iter().any(|granted| granted.covers(host))
    }

    async fn dial(&self, host: &Host) -> Result<BufReader<TcpStream>> {
        if !self.grants(host) {
            self.refusals.add(Refusal::Host(host.clone()));
            bail!("the sandbox does not allow {host}");
        }
        let upstream = self
            .upstream
            .as_ref()
            .filter(|upstream| upstream.serves(host));
        let addresses: Vec<SocketAddr> = match tokio::net::lookup_host(host.to_string()).await {
            Ok(found) => found.collect(),
            // Behind a proxy, names often resolve only there.
            Err(_) if upstream.is_some() => Vec::new(),
            Err(error) => {
                return Err(error).with_context(|| format!("cannot look up {}", host.name));
            }
        };
        for address in &addresses {
            if is_this_machine_or_metadata(address.ip()) && !self.names_outright(host, address) {
                self.refusals
                    .add(Refusal::Address(host.name.clone(), address.ip()));
                bail!(
                    "{} leads to {}, which the sandbox does not allow",
                    host.name,
                    address.ip()
                );
            }
        }
        if let Some(upstream) = upstream {
            return upstream.tunnel_to(host).await;
        }
        let server = TcpStream::connect(addresses.as_slice()).await;
        let server = server.with_context(|| format!("cannot connect to {host}"))?;
        server.set_nodelay(true)?;
        Ok(BufReader::new(server))
    }

    /// Whether the user granted this very address. Whoever owns a name can point it anywhere.
    fn names_outright(&self, host: &Host, address: &SocketAddr) -> bool {
        let is_localhost = host.name == "localhost" && address.ip().is_loopback();
        is_localhost
            || address
                .to_string()
                .parse()
                .is_ok_and(|literal| self.grants(&literal))
    }
}

/// The rest of a private network is allowed, since that is where a company's registry is.
fn is_this_machine_or_metadata(ip: IpAddr) -> bool {
    let is_metadata = match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_link_local() || ip == Ipv4Addr::new(100, 100, 100, 200),
        IpAddr::V6(ip) => ip.is_unicast_link_local() || ip.segments()[..2] == [0xfd00, 0xec2],
    };
    let ip = ip.to_canonical();
    // Only an address of this machine can be bound.
    is_metadata || ip.is_loopback() || ip.is_unspecified() || UdpSocket::bind((ip, 0)).is_ok()
}
