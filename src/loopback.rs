//! An HTTP port on loopback, and who may use it. Any user of the machine and any web page can reach
//! such a port, so a request has to come from no foreign site and to bring this user's secret.

use std::convert::Infallible;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, TryFutureExt};
use http_body_util::combinators::BoxBody;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HOST, HeaderValue, ORIGIN};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode, Uri};
use hyper_util::rt::{TokioIo, TokioTimer};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use crate::error::{Code, Error, FileContext, Result};
use crate::platform::files;
use crate::registry::{Address, Registry, wait_for_lock};
use crate::text;

const SECRET_FILE: &str = "http-secret";
const SECRET_LENGTH: usize = 32;

pub type Response = hyper::Response<BoxBody<Bytes, Infallible>>;

pub struct Door {
    listener: TcpListener,
    pub address: Address,
    /// What the path of every request starts with.
    prefix: &'static str,
    secret: String,
}

pub struct Refusal(pub StatusCode, pub &'static str);

impl Door {
    /// Port 0 takes any free port.
    pub async fn open(registry: &Registry, address: Address, prefix: &'static str) -> Result<Self> {
        let secret = load_secret(registry).await?;
        let refused = |cause| {
            Error::system(format_args!("listen on {address}"), &cause)
                .hint("choose another port; port 0 takes any free one")
        };
        let listener = TcpListener::bind(address.socket()).await.map_err(refused)?;
        let address = address.with_port(listener.local_addr().map_err(refused)?.port());
        Ok(Self { listener, address, prefix, secret })
    }

    /// All that a client needs, the secret included.
    pub fn url(&self) -> String {
        format!("http://{}{}/{}", self.address, self.prefix, self.secret)
    }

    /// `answer` has to [admit](Self::admit) each request.
    pub async fn serve<F: Future<Output = Response> + Send + 'static>(
        &self,
        answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    ) -> Infallible {
        loop {
            let Ok((stream, _)) = self.listener.accept().await.inspect_err(|cause| {
                tracing::warn!("cannot accept a connection: {cause}");
            }) else {
                // Out of descriptors, most likely, which lasts until a connection ends.
                tokio::time::sleep(Duration::from_millis(500)).await;
                continue;
            };
            // An event stream is written in small pieces, and none should wait for an ACK.
            let _ = stream.set_nodelay(true);
            let answer = answer.clone();
            let service = service_fn(move |request| answer(request).map(Ok::<_, Infallible>));
            // With a timer, hyper hangs up on a caller that never finishes its headers.
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service);
            tokio::spawn(
                connection.map_err(|cause| tracing::debug!("a connection ended: {cause}")),
            );
        }
    }

    pub fn check_origin<B>(request: &Request<B>) -> Result<(), Refusal> {
        let headers = request.headers();
        // A page that has pointed its own name at 127.0.0.1 still sends that name.
        if !headers.contains_key(HOST) || !headers.get_all(HOST).iter().all(names_loopback) {
            return Err(Refusal(StatusCode::FORBIDDEN, "the Host is not loopback; use 127.0.0.1"));
        }
        if !headers.get_all(ORIGIN).iter().all(names_loopback) {
            return Err(Refusal(StatusCode::FORBIDDEN, "the Origin is not on this machine"));
        }
        Ok(())
    }

    pub fn admit<B>(&self, request: &Request<B>) -> Result<(), Refusal> {
        Self::check_origin(request)?;
        let rest = request.uri().path().strip_prefix(self.prefix);
        let Some(rest) = rest.filter(|rest| rest.is_empty() || rest.starts_with('/')) else {
            let cause =
                "MCP is served at /mcp, and the console at /show; use the URL that was printed";
            return Err(Refusal(StatusCode::NOT_FOUND, cause));
        };
        let bearer = request.headers().get(AUTHORIZATION).and_then(bearer);
        let mut offered = bearer.into_iter().chain([rest.trim_matches('/')]);
        if offered.any(|it| it.as_bytes().ct_eq(self.secret.as_bytes()).into()) {
            return Ok(());
        }
        let cause = "the secret is missing or wrong; use the whole URL that gmcp prints, or send \
                     its last part as a bearer token";
        Err(Refusal(StatusCode::UNAUTHORIZED, cause))
    }
}

/// The first server of a registry makes it.
async fn load_secret(registry: &Registry) -> Result<String> {
    let path = registry.dir().join(SECRET_FILE);
    // Servers that start together must not each make their own.
    let lock_path = path.with_extension("lock");
    let _lock = wait_for_lock(&lock_path).await?;
    match files::read(&path, 1024).at("read", &path)? {
        Some(bytes) => parse_secret(&bytes, &path),
        None => {
            let secret = text::random(SECRET_LENGTH);
            files::write_whole(&path, secret.as_bytes()).at("write", &path).map(|()| secret)
        }
    }
}

/// An emptied file must not open the server to everyone, nor a new secret lock out its clients.
fn parse_secret(bytes: &[u8], path: &Path) -> Result<String> {
    let fits_url = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    let secret = text::decode(bytes).ok().map(|text| text.trim().to_owned());
    secret.filter(|it| it.len() >= SECRET_LENGTH && it.chars().all(fits_url)).ok_or_else(|| {
        Code::InvalidConfig
            .error(format!(
                "{} does not hold {SECRET_LENGTH} or more letters, digits, - or _",
                path.display()
            ))
            .hint("delete it to get a new secret, and give your clients the new URL")
    })
}

fn bearer(authorization: &HeaderValue) -> Option<&str> {
    let (scheme, token) = authorization.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

/// For a `Host` or an `Origin`. Any port will do, so that a forwarded one works.
fn names_loopback(value: &HeaderValue) -> bool {
    let is_loopback = |host: &str| {
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    Uri::try_from(value.as_bytes()).is_ok_and(|uri| uri.host().is_some_and(is_loopback))
}
