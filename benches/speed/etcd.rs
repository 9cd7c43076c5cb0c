//! A one-node etcd of the benchmark's own, with its default settings, and its lock service.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::Stdio;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};

use crate::Result;
use crate::stage::{Running, Stage};

pub struct Etcd {
    /// One connection to its JSON gateway, kept open.
    gateway: Gateway,
    lease: Value,
    _server: Running,
    _stage: Stage,
}

impl Etcd {
    /// `None` if there is no `etcd` on the `PATH`.
    pub async fn start() -> Result<Option<Self>> {
        let stage = Stage::new()?;
        let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let (client, peer) = (bind()?, bind()?);
        let (client, peer) = ({ client }.local_addr()?, { peer }.local_addr()?);
        let mut command = stage.program("etcd");
        command.stdout(Stdio::null()).stderr(Stdio::null()).args([
            format!("--listen-client-urls=http://{client}"),
            format!("--advertise-client-urls=http://{client}"),
            format!("--listen-peer-urls=http://{peer}"),
            format!("--initial-advertise-peer-urls=http://{peer}"),
            format!("--initial-cluster=default=http://{peer}"),
        ]);
        let server = match command.spawn() {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            child => Running(child?),
        };
        let mut gateway = Gateway::once_open(client).await?;
        let lease = gateway.post("/v3/lease/grant", json!({"TTL": 600})).await?["ID"].take();
        Ok(Some(Self { gateway, lease, _server: server, _stage: stage }))
    }

    pub async fn lock_and_unlock(&mut self) -> Result<()> {
        // Names are base64; this one is "game".
        let request = json!({"name": "Z2FtZQ==", "lease": self.lease});
        let held = self.gateway.post("/v3/lock/lock", request).await?;
        self.gateway.post("/v3/lock/unlock", json!({"key": held["key"]})).await.map(drop)
    }
}

struct Gateway(SendRequest<Full<Bytes>>);

impl Gateway {
    async fn once_open(address: SocketAddr) -> Result<Self> {
        let started = Instant::now();
        let stream = loop {
            match tokio::net::TcpStream::connect(address).await {
                Err(_) if started.elapsed() < Duration::from_secs(30) => {}
                stream => break stream?,
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        };
        stream.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    async fn post(&mut self, path: &str, body: Value) -> Result<Value> {
        let request = hyper::Request::post(path).header("host", "127.0.0.1");
        self.0.ready().await?;
        let response = self.0.send_request(request.body(body.to_string().into())?).await?;
        let (status, body) = (response.status(), response.collect().await?.to_bytes());
        if !status.is_success() {
            return Err(format!("etcd answered {path} with {status}: {body:?}").into());
        }
        Ok(serde_json::from_slice(&body)?)
    }
}
