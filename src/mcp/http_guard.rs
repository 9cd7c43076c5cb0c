//! Who may use the HTTP server. Any user of the machine and any web page can reach a loopback
//! port, so a request has to come from no foreign site and to bring this user's secret.

use std::net::IpAddr;
use std::path::Path;

use http_body_util::{BodyExt, Full};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderValue, ORIGIN, WWW_AUTHENTICATE};
use hyper::{Request, StatusCode, Uri};
use subtle::ConstantTimeEq;

use super::http::Response;
use crate::error::{Code, FileContext, Result};
use crate::json::Json;
use crate::platform::files;
use crate::registry::{Registry, wait_for_lock};
use crate::text;
use crate::wire::jsonrpc::{Fault, INVALID_REQUEST, Message};

const PATH: &str = "/mcp";
const SECRET_FILE: &str = "http-secret";
const SECRET_LENGTH: usize = 32;

pub struct Guard {
    secret: String,
}

pub struct Refusal(pub StatusCode, pub &'static str);

impl Guard {
    /// Reads the secret, which the first server of a registry makes.
    pub async fn load(registry: &Registry) -> Result<Self> {
        let path = registry.dir().join(SECRET_FILE);
        // Servers that start together must not each make their own.
        let lock_path = path.with_extension("lock");
        let _lock = wait_for_lock(&lock_path).await?;
        let secret = match files::read(&path, 1024).at("read", &path)? {
            Some(bytes) => parse_secret(&bytes, &path)?,
            None => {
                let secret = text::random(SECRET_LENGTH);
                files::write_whole(&path, secret.as_bytes()).at("write", &path)?;
                secret
            }
        };
        Ok(Self { secret })
    }

    /// The path for a client that can send no header.
    pub fn secret_path(&self) -> String {
        format!("{PATH}/{}", self.secret)
    }

    pub fn admit<B>(&self, request: &Request<B>) -> Result<(), Refusal> {
        let headers = request.headers();
        // A page that has pointed its own name at 127.0.0.1 still sends that name.
        if !headers.contains_key(HOST) || !headers.get_all(HOST).iter().all(names_loopback) {
            return Err(Refusal(StatusCode::FORBIDDEN, "the Host is not loopback; use 127.0.0.1"));
        }
        if !headers.get_all(ORIGIN).iter().all(names_loopback) {
            return Err(Refusal(StatusCode::FORBIDDEN, "the Origin is not on this machine"));
        }
        let rest = request.uri().path().strip_prefix(PATH);
        let Some(rest) = rest.filter(|rest| rest.is_empty() || rest.starts_with('/')) else {
            return Err(Refusal(StatusCode::NOT_FOUND, "MCP is served at /mcp"));
        };
        let mut offered =
            headers.get(AUTHORIZATION).and_then(bearer).into_iter().chain([rest.trim_matches('/')]);
        if offered.any(|it| it.as_bytes().ct_eq(self.secret.as_bytes()).into()) {
            return Ok(());
        }
        let cause = "the secret is missing or wrong; use the whole URL that `gmcp serve --http` \
                     prints, or send its last part as a bearer token";
        Err(Refusal(StatusCode::UNAUTHORIZED, cause))
    }
}

impl Refusal {
    /// As a JSON-RPC error, since some clients parse the body whatever the status.
    pub fn into_response(self) -> Response {
        let Self(status, cause) = self;
        tracing::info!("refused a request: {cause}");
        let refusal = Message::response(Json::default(), Err(Fault::new(INVALID_REQUEST, cause)));
        let body = Json::of(&refusal).to_string();
        let mut response = Response::new(Full::from(body).boxed());
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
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
