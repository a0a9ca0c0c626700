//! The hints about connections.

use super::{Examination, MOST_LINES, Need, mentions};
use crate::sandbox::Host;
use crate::sandbox::proxy::{Refusal, is_loopback};

const NO_ROUTE: &[&str] = &[
    "network is unreachable",
    "enetunreach",
    "couldn't connect",
    "failed to connect",
];
const NO_LOOKUP: &[&str] = &[
    "in name resolution",
    "could not resolve",
    "eai_again",
    "nodename nor servname",
];
const NO_LISTENER: &[&str] = &["refused", "couldn't connect", "failed to connect"];

impl Examination<'_> {
    pub(super) fn look_at_network(&mut self, output: &str, succeeded: bool) {
        let access = &self.confinement.access;
        let lower_case = output.to_ascii_lowercase();
        let mut named_a_host = false;
        for refusal in self.confinement.refusals.all() {
            match refusal {
                // Many tools look for updates in passing. A command that succeeds must have complained.
                Refusal::Host(host) if !succeeded || lower_case.contains(&host.name) => {
                    named_a_host = true;
                    self.blame_host(host);
                }
                Refusal::Address(name, ip) => {
                    let name_of_ip = if ip.is_ipv6() {
                        format!("[{ip}]")
                    } else {
                        ip.to_string()
                    };
                    let host = Host {
                        name: name_of_ip,
                        port: None,
                    };
                    named_a_host = true;
                    self.blame(Need::Host(host), format!("{name}, which leads to {ip}"));
                }
                Refusal::Socket(path) if output.contains(&*path.to_string_lossy()) => {
                    self.blame(
                        Need::All,
                        format!("the use of the socket {}", path.display()),
                    );
                }
                _ => {}
            }
        }
        if access.net || named_a_host {
            return;
        }
        for line in lower_case
            .lines()
            .filter(|line| mentions(line, NO_LISTENER))
            .take(MOST_LINES)
        {
            let is_local = line.contains("localhost") || line.contains("127.0.0.1");
            if is_local
                && let Some(port) = port_in(line)
                && self.session.jail.hides_port(port)
            {
                let name = "localhost".to_owned();
                return self.blame_host(Host {
                    name,
                    port: Some(port),
                });
            }
        }
        let is_outward = |line: &str| {
            let is_local = line.contains("localhost") || line.contains("127.0.0.1");
            !is_local && (mentions(line, NO_ROUTE) || mentions(line, NO_LOOKUP))
        };
        // With hosts granted, such a failure can be the real network's.
        if !succeeded && access.hosts.is_empty() && lower_case.lines().any(is_outward) {
            self.blame(Need::Net, "the use of the network".into());
        }
    }

    fn blame_host(&mut self, mut host: Host) {
        let mut granted = self.confinement.access.hosts.iter();
        if !is_loopback(&host)
            && granted.any(|granted| {
                granted.name == host.name && (host.port.is_none() || granted.covers(&host))
            })
        {
            return self.blame(
                Need::Net,
                format!("a program that does not use the proxy for {host}"),
            );
        }
        if !is_loopback(&host) && matches!(host.port, Some(80 | 443)) {
            host.port = None;
        }
        self.blame(Need::Host(host.clone()), format!("a connection to {host}"));
    }
}

/// The port that an error message names. Its other numbers are times and error codes.
fn port_in(line: &str) -> Option<u16> {
    let introductions = [
        "localhost:",
        "127.0.0.1:",
        "localhost/",
        "127.0.0.1/",
        "port ",
        "port=",
    ];
    introductions.iter().find_map(|introduction| {
        let (_, after) = line.split_once(introduction)?;
        after
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    })
}
