//! The only builder of HTTP clients, and what counts as a private address.

use std::borrow::Cow;
use std::error::Error;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, ClientBuilder, Response, Url, redirect};

pub use super::tls::install_tls_provider;
use super::tls::{self, LazyVerifier};

/// Makes HTTP clients on first use. Clones share connections and the system's certificates.
#[derive(Clone, Default)]
pub struct Http(Arc<Shared>);

#[derive(Default)]
struct Shared {
    verifier: OnceLock<Arc<LazyVerifier>>,
    loopback: OnceLock<Client>,
    remote: OnceLock<Client>,
}

impl Http {
    /// The shared client for `url`. It follows redirects within one origin only, so headers and bodies stay there.
    pub fn client(&self, url: &Url) -> Result<Client> {
        let slot = if is_loopback(url) {
            &self.0.loopback
        } else {
            &self.0.remote
        };
        if let Some(client) = slot.get() {
            return Ok(client.clone());
        }
        let same_origin = redirect::Policy::custom(|hop| {
            let stays =
                hop.previous().len() <= 5 && hop.previous()[0].origin() == hop.url().origin();
            if stays { hop.follow() } else { hop.stop() }
        });
        let client = self.builder(url)?.redirect(same_origin).build()?;
        Ok(slot.get_or_init(|| client).clone())
    }

    /// The start of a client of one's own for `url`.
    pub fn builder(&self, url: &Url) -> Result<ClientBuilder> {
        let verifier = self.0.verifier.get_or_init(Arc::default);
        if url.scheme() == "https" {
            verifier.load_ahead()?;
        }
        let builder = Client::builder()
            .tls_backend_preconfigured(verifier.client_config()?)
            .user_agent(concat!("agent/", env!("CARGO_PKG_VERSION")))
            .pool_idle_timeout(Duration::from_secs(300))
            .connect_timeout(Duration::from_secs(10));
        Ok(if is_loopback(url) {
            builder.no_proxy()
        } else {
            builder
        })
    }
}

/// The address that `url` names outright, with no lookup.
pub fn literal_address(url: &Url) -> Option<IpAddr> {
    let host = url
        .host_str()?
        .trim_matches(['[', ']'])
        .trim_end_matches('.');
    if host == "localhost" || host.ends_with(".localhost") {
        return Some(Ipv4Addr::LOCALHOST.into());
    }
    host.parse().ok()
}

pub fn is_loopback(url: &Url) -> bool {
    literal_address(url).is_some_and(|ip| ip.to_canonical().is_loopback() || ip.is_unspecified())
}

/// Whether `ip` is this machine, its network or a cloud's metadata service.
pub fn is_private(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => {
            let [a, b, c, _] = ip.octets();
            let carrier_grade = a == 100 && (64..128).contains(&b);
            let reserved = a == 0 || a >= 224 || (a, b, c) == (192, 0, 0);
            ip.is_loopback() || ip.is_private() || ip.is_link_local() || carrier_grade || reserved
        }
        IpAddr::V6(ip) => match ip.segments() {
            // NAT64 and 6to4 carry an IPv4 address inside.
            [0x64, 0xff9b, .., high, low] | [0x2002, high, low, ..] => {
                is_private(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => !(0x2000..0x4000).contains(&first),
        },
    }
}

/// Why an exchange failed, in words that name the host and the root cause, but not the URL, which may hold a secret.
#[derive(Debug)]
pub struct NetError {
    message: String,
    /// The same request would fail again.
    pub lasting: bool,
}

impl std::fmt::Display for NetError {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for NetError {}

pub fn explain(error: reqwest::Error) -> NetError {
    let host = error.url().map_or("the server".into(), |url| {
        url.origin().ascii_serialization()
    });
    let error = error.without_url();
    let mut cause: &dyn Error = &error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    let lasting = tls::is_about_certificate(&error);
    let message = if lasting {
        format!(
            "the certificate of {host} was not accepted ({cause}). For a private CA, set SSL_CERT_FILE to its file"
        )
    } else if error.is_connect() {
        format!("cannot connect to {host} ({cause}). Check the URL, the network and HTTPS_PROXY")
    } else {
        format!("the connection to {host} failed ({cause})")
    };
    NetError { message, lasting }
}

pub fn too_large(megabytes: usize) -> NetError {
    NetError {
        message: format!("the reply is over the limit of {megabytes} MB"),
        lasting: true,
    }
}

/// The whole body, unless it is over `megabytes`.
pub async fn read_body(mut response: Response, megabytes: usize) -> Result<Vec<u8>, NetError> {
    let mut body = Vec::new();
    while let Some(piece) = response.chunk().await.map_err(explain)? {
        if body.len() + piece.len() > megabytes << 20 {
            return Err(too_large(megabytes));
        }
        body.extend_from_slice(&piece);
    }
    Ok(body)
}

pub fn content_type(response: &Response) -> String {
    response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
        .to_lowercase()
}

/// A body as text, in the character set that its type names, or that a web page names at its top.
pub fn decode<'a>(body: &'a [u8], content_type: &str) -> Cow<'a, str> {
    let mut encoding = charset_in(content_type);
    if encoding.is_none() && (content_type.is_empty() || content_type.contains("html")) {
        let top = String::from_utf8_lossy(&body[..body.len().min(1_024)]);
        encoding = charset_in(&top.to_lowercase());
    }
    encoding.unwrap_or(encoding_rs::UTF_8).decode(body).0
}

fn charset_in(text: &str) -> Option<&'static encoding_rs::Encoding> {
    let (_, rest) = text.split_once("charset=")?;
    let label = rest
        .trim_start_matches(['"', '\''])
        .split(['"', '\'', ';', '>', ' ', '/'])
        .next()?;
    encoding_rs::Encoding::for_label(label.as_bytes())
}

#[cfg(test)]
mod tests {
    #[test]
    fn private_addresses_are_known_in_every_spelling() {
        let private = [
            "127.1",
            "0x7f000001",
            "[::ffff:10.0.0.1]",
            "[fd00::1]",
            "[64:ff9b::a00:1]",
            "100.64.0.1",
            "0",
        ];
        for (hosts, expected) in [
            (&private[..], true),
            (&["93.184.216.34", "[2606:4700::1]"], false),
        ] {
            for host in hosts {
                let address =
                    super::literal_address(&format!("http://{host}/").parse().unwrap()).unwrap();
                assert_eq!(super::is_private(address), expected, "{host}");
            }
        }
    }
}
