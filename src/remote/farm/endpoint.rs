//! Where etcd is, and connecting to it: in plain text on loopback, and otherwise by TLS.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore};
use url::{Host, Url};

use crate::env::{self, misset};
use crate::error::{Code, Error, Result};
use crate::platform::files;
use crate::text;

const CACERT: &str = "GMCP_FARM_CACERT";
const CERT: &str = "GMCP_FARM_CERT";
const KEY: &str = "GMCP_FARM_KEY";
const INSECURE: &str = "GMCP_FARM_INSECURE";
const USUAL_PORT: u16 = 2379;

pub type Sender = SendRequest<Full<Bytes>>;

pub struct Endpoint {
    /// Without the brackets of an IPv6 address.
    host: String,
    port: u16,
    /// For the `Host` header, and for messages.
    pub authority: String,
    tls: Option<TlsConnector>,
}

impl Endpoint {
    /// `urls` are joined with commas.
    pub fn parse_all(urls: &str) -> Result<Vec<Self>> {
        urls.trim().trim_end_matches(',').split(',').map(|url| Self::parse(url.trim())).collect()
    }

    fn parse(given: &str) -> Result<Self> {
        let wrong = |what: &str, hint: &str| {
            let message = format!("the farm's URL {} {what}", text::excerpt(given.as_bytes()));
            Code::InvalidConfig.error(message).hint(hint)
        };
        let is_bare = |url: &Url| {
            url.path() == "/" && url.query().is_none() && !url.authority().contains('@')
        };
        let is_http = |url: &Url| matches!(url.scheme(), "http" | "https");
        let Some(url) = Url::parse(given).ok().filter(|url| is_http(url) && is_bare(url)) else {
            return Err(wrong("is not one of etcd's", "write it as https://HOST:2379"));
        };
        let is_loopback = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        let is_plain = url.scheme() == "http";
        if is_plain && !is_loopback && env::variable(INSECURE).is_none_or(|value| value != "1") {
            let hint = "use https; or on a network that you trust, set GMCP_FARM_INSECURE=1";
            return Err(wrong("is plain http, and not on loopback", hint));
        }
        // The parser drops a port that is the scheme's own.
        let is_written = |port: &u16| given.trim_end_matches('/').ends_with(&format!(":{port}"));
        let written = url.port_or_known_default().filter(is_written);
        let (host, port) = (url.host_str().unwrap_or_default(), written.unwrap_or(USUAL_PORT));
        Ok(Self {
            host: host.trim_matches(['[', ']']).into(),
            port,
            authority: format!("{host}:{port}"),
            tls: (!is_plain).then(connector).transpose()?,
        })
    }

    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub async fn connect(&self) -> Result<Sender> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await;
        let stream = stream.map_err(|it| self.fault(&it))?;
        stream.set_nodelay(true).map_err(|it| self.fault(&it))?;
        let Some(tls) = &self.tls else { return self.begin(stream).await };
        let name = ServerName::try_from(self.host.clone()).map_err(|it| self.fault(&it))?;
        self.begin(tls.connect(name, stream).await.map_err(|it| self.fault(&it))?).await
    }

    async fn begin(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Sender> {
        let (sender, connection) =
            handshake(TokioIo::new(stream)).await.map_err(|it| self.fault(&it))?;
        tokio::spawn(connection);
        Ok(sender)
    }

    /// A refusal by TLS is a fault in the settings, which no waiting will mend.
    pub fn fault(&self, cause: &(dyn std::error::Error + 'static)) -> Error {
        let root = std::iter::successors(Some(cause), |it| it.source()).last().unwrap_or(cause);
        let inside = root.downcast_ref::<std::io::Error>().and_then(|it| it.get_ref());
        let message = format!("etcd at {}: {root}", self.authority);
        if inside.is_some_and(|it| it.is::<rustls::Error>()) || root.is::<rustls::Error>() {
            let hint = format!("check {CACERT}, {CERT} and {KEY}, and that it speaks TLS");
            return Code::InvalidConfig.error(message).hint(hint);
        }
        Code::Unreachable.error(message).hint("check that it runs, and the farm's URL")
    }
}

/// It trusts the farm's own authority, and no public one.
fn connector() -> Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    let unset = || misset(CACERT, "https needs it, and it is not set");
    for authority in pem::<CertificateDer>(CACERT)?.ok_or_else(unset)? {
        roots.add(authority).map_err(|cause| misset(CACERT, &cause.to_string()))?;
    }
    #[allow(deprecated, reason = "for lacking post-quantum key exchange; it builds in seconds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|it| misset(CACERT, &it.to_string()))?
        .with_root_certificates(roots);
    let (chain, keys) = (pem::<CertificateDer>(CERT)?, pem::<PrivateKeyDer>(KEY)?);
    let config = match (chain, keys.and_then(|mut keys| keys.pop())) {
        (Some(chain), Some(key)) => {
            config.with_client_auth_cert(chain, key).map_err(|it| misset(KEY, &it.to_string()))?
        }
        (None, None) => config.with_no_client_auth(),
        _ => return Err(misset(CERT, &format!("it and {KEY} go together, and only one is set"))),
    };
    Ok(Arc::new(config).into())
}

/// What is in the file that `variable` names; never empty.
fn pem<T: PemObject>(variable: &str) -> Result<Option<Vec<T>>> {
    let Some(path) = env::variable(variable).map(PathBuf::from) else { return Ok(None) };
    let wrong = |cause: String| misset(variable, &format!("{}: {cause}", path.display()));
    let bytes = files::read(&path, 1 << 20).map_err(|cause| wrong(cause.to_string()))?;
    let bytes = bytes.ok_or_else(|| wrong("there is no such file".into()))?;
    let text = text::decode(&bytes).map_err(wrong)?;
    match T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(Some(found)),
        _ => Err(wrong("it holds nothing of that kind in PEM, unencrypted".into())),
    }
}
