//! What a client asks of an HTTP proxy.

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::TcpStream;

use crate::sandbox::Host;

const LARGEST_HEAD: u64 = 64 << 10;

pub async fn read_head(stream: &mut BufReader<TcpStream>) -> Result<String> {
    let mut head = String::new();
    let mut limited = stream.take(LARGEST_HEAD);
    while !head.ends_with("\r\n\r\n") && !head.ends_with("\n\n") {
        ensure!(
            limited.read_line(&mut head).await? > 0,
            "the head of a message was cut short"
        );
    }
    Ok(head)
}

pub struct Request {
    pub host: Host,
    /// `None` for a tunnel.
    pub head_for_server: Option<String>,
}

impl Request {
    pub fn parse(head: &str) -> Result<Self> {
        let mut lines = head.lines();
        let words: Vec<&str> = lines.next().unwrap_or_default().split(' ').collect();
        let [method, target, version] = words[..] else {
            bail!("this is not an HTTP request");
        };
        if method == "CONNECT" {
            let host: Host = target.parse()?;
            ensure!(host.port.is_some(), "the request names no port");
            return Ok(Self {
                host,
                head_for_server: None,
            });
        }
        let url = Url::parse(target).context("the request names no host")?;
        let name = url.host_str().context("the request names no host")?;
        let port = url
            .port_or_known_default()
            .context("the request names no port")?;
        let query = url
            .query()
            .map_or(String::new(), |query| format!("?{query}"));
        let mut head = format!("{method} {}{query} {version}\r\n", url.path());
        for line in lines.take_while(|line| !line.is_empty()) {
            let lower_case = line.to_ascii_lowercase();
            if !lower_case.starts_with("proxy-") && !lower_case.starts_with("connection:") {
                head += line;
                head += "\r\n";
            }
        }
        // The client's next request could be for another host.
        head += "Connection: close\r\n\r\n";
        Ok(Self {
            host: format!("{name}:{port}").parse()?,
            head_for_server: Some(head),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_plain_request_is_passed_on_without_what_was_meant_for_the_proxy() {
        let head = "GET http://Example.com/a?b HTTP/1.1\r\nHost: example.com\r\nProxy-Connection: keep-alive\r\n\r\n";
        let request = Request::parse(head).unwrap();
        assert_eq!(request.host.to_string(), "example.com:80");
        assert_eq!(
            request.head_for_server.unwrap(),
            "GET /a?b HTTP/1.1\r\nHost: example.com\r\nConnection: close\r\n\r\n"
        );
    }

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn a_request_that_is_understood_has_a_port(head in r"(CONNECT|GET) (http://)?[a.:\[\]1@/é]{0,9} HTTP/1\.1") {
            if let Ok(request) = Request::parse(&head) {
                prop_assert!(request.host.port.is_some());
            }
        }
    }
}
