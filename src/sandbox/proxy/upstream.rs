//! The user's own proxy, through which ours reaches a granted host.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::request::read_head;
use super::{PROXY_VARIABLES, is_loopback};
use crate::sandbox::{Config, Host};

pub struct Upstream {
    url: Url,
    exceptions: String,
}

impl Upstream {
    pub fn of(config: &Config) -> Option<Self> {
        let variable = |name: &str| {
            config
                .variable(&name.to_lowercase())
                .or(config.variable(name))
        };
        let named = PROXY_VARIABLES.into_iter().find_map(variable)?;
        let scheme = if named.contains("://") { "" } else { "http://" };
        Some(Self {
            url: Url::parse(&format!("{scheme}{named}")).ok()?,
            exceptions: variable("NO_PROXY").unwrap_or_default().to_lowercase(),
        })
    }

    pub fn serves(&self, host: &Host) -> bool {
        let is_exception = |entry: &str| {
            let entry = entry.trim().trim_start_matches(['*', '.']);
            host.name == entry || host.name.ends_with(&format!(".{entry}"))
        };
        !is_loopback(host)
            && self.exceptions != "*"
            && !self.exceptions.split(',').any(is_exception)
    }

    pub async fn tunnel_to(&self, host: &Host) -> Result<BufReader<TcpStream>> {
        let url = &self.url;
        ensure!(
            url.scheme() == "http",
            "one host cannot be opened through a {} proxy; that needs `net`",
            url.scheme()
        );
        let address = format!(
            "{}:{}",
            url.host_str().unwrap_or_default(),
            url.port().unwrap_or(80)
        );
        let stream = TcpStream::connect(address)
            .await
            .context("cannot reach the user's proxy")?;
        let mut stream = BufReader::new(stream);
        let mut request = format!("CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n");
        if !url.username().is_empty() {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let login: Vec<u8> = percent_decode_str(&login).collect();
            let login = base64::engine::general_purpose::STANDARD.encode(login);
            request += &format!("Proxy-Authorization: Basic {login}\r\n");
        }
        stream
            .write_all(format!("{request}\r\n").as_bytes())
            .await?;
        let reply = read_head(&mut stream).await?;
        let status = reply.split(' ').nth(1).unwrap_or_default();
        ensure!(status == "200", "the user's proxy answered {status}");
        Ok(stream)
    }
}
