//! The rights that a user can grant, as `--allow` and the settings spell them.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result};
use serde::{Serialize, Serializer};

pub use crate::sandbox::Host;

/// The words that name a right, and so cannot name a tool.
pub const GENERAL_RIGHTS: [&str; 6] = ["read", "write", "net", "secrets", "large-files", "all"];

/// One thing that may be done without asking.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Right {
    /// Read outside the workspace.
    Read,
    /// Change the workspace.
    Write,
    /// Use the network.
    Net,
    /// Reach one host.
    Host(Host),
    /// See the workspace's secrets, with the sandbox still on.
    Secrets,
    /// Change files that are too large for a checkpoint, which then cannot be undone.
    Large,
    /// Anything, with no sandbox.
    All,
    /// Call this tool, or any tool of this MCP server.
    Tool(String),
}

impl FromStr for Right {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        Ok(match word.trim() {
            "read" => Self::Read,
            "write" => Self::Write,
            "net" => Self::Net,
            "secrets" => Self::Secrets,
            "large-files" => Self::Large,
            "all" => Self::All,
            other => match other.strip_prefix("net:") {
                Some(host) => Self::Host(host.parse()?),
                None => Self::Tool(other.to_owned()),
            },
        })
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Read => f.write_str("read"),
            Self::Write => f.write_str("write"),
            Self::Net => f.write_str("net"),
            Self::Host(host) => write!(f, "net:{host}"),
            Self::Secrets => f.write_str("secrets"),
            Self::Large => f.write_str("large-files"),
            Self::All => f.write_str("all"),
            Self::Tool(name) => f.write_str(name),
        }
    }
}

impl Serialize for Right {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A set of rights. It is displayed as `--allow` takes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rights(BTreeSet<Right>);

impl Rights {
    /// Whether `wanted` is granted, by name or as part of a wider right.
    pub fn has(&self, wanted: &Right) -> bool {
        if self.0.contains(wanted) || self.0.contains(&Right::All) {
            return true;
        }
        match wanted {
            Right::Host(host) => {
                self.0.contains(&Right::Net) || self.hosts().any(|granted| granted.covers(host))
            }
            _ => false,
        }
    }

    /// Whether `right` itself was granted.
    pub fn names(&self, right: &Right) -> bool {
        self.0.contains(right)
    }

    /// The hosts that were granted one by one.
    pub fn hosts(&self) -> impl Iterator<Item = &Host> {
        self.0.iter().filter_map(|right| match right {
            Right::Host(host) => Some(host),
            _ => None,
        })
    }

    /// Each right that was granted.
    pub fn iter(&self) -> impl Iterator<Item = &Right> {
        self.0.iter()
    }

    /// Whether nothing was granted.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<Right> for Rights {
    fn from_iter<I: IntoIterator<Item = Right>>(rights: I) -> Self {
        Self(rights.into_iter().collect())
    }
}

impl Extend<Right> for Rights {
    fn extend<I: IntoIterator<Item = Right>>(&mut self, rights: I) {
        self.0.extend(rights);
    }
}

impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let words: Vec<String> = self.iter().map(Right::to_string).collect();
        f.write_str(&words.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_right_covers_what_it_should_and_no_more() {
        let cases = [
            ("net", "net:example.com:443", true),
            ("net:Example.com", "net:example.com.:8080", true),
            ("net:example.com:80", "net:example.com:443", false),
            ("net:example.com:443", "net:example.com", false),
            ("net:example.com", "net:www.example.com", false),
            ("net:example.com", "net", false),
            ("net:[::1]", "net:[::1]:22", true),
            ("write", "read", false),
            ("all", "refund", true),
        ];
        for (granted, wanted, expected) in cases {
            let rights = Rights::from_iter([granted.parse().unwrap()]);
            assert_eq!(
                rights.has(&wanted.parse().unwrap()),
                expected,
                "{granted} for {wanted}"
            );
        }
        for wrong in [
            "net:",
            "net:https://example.com",
            "net:*.example.com",
            "net:a:port",
        ] {
            assert!(wrong.parse::<Right>().is_err(), "{wrong}");
        }
    }
}
