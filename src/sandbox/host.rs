//! One host that a command may reach.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use reqwest::Url;

/// The host of `net:HOST[:PORT]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host {
    /// As a URL spells it: in lower case, and an IPv6 address in brackets.
    pub name: String,
    /// `None` for every port.
    pub port: Option<u16>,
}

impl Host {
    /// Whether this grant includes all that `other` names.
    pub fn covers(&self, other: &Host) -> bool {
        self.name == other.name && (self.port.is_none() || self.port == other.port)
    }
}

impl FromStr for Host {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let advice =
            || format!("`net:{text}` names no host; write net:example.com or net:example.com:443");
        ensure!(!text.contains(['/', '@', '?', '#', '*', '\\']), advice());
        let url = Url::parse(&format!("http://{text}"))
            .ok()
            .with_context(advice)?;
        let name = url
            .host_str()
            .with_context(advice)?
            .trim_end_matches('.')
            .to_owned();
        // The URL leaves out port 80, which is its default.
        let port = text
            .rsplit_once(':')
            .and_then(|(_, port)| port.parse().ok());
        Ok(Self { name, port })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.port {
            Some(port) => write!(f, "{}:{port}", self.name),
            None => f.write_str(&self.name),
        }
    }
}
