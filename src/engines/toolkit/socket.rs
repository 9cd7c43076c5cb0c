//! One authenticated WebSocket to the toolkit, carrying a JSON object in each text frame.

use std::io;

use futures_util::{FutureExt, SinkExt, StreamExt};
use serde_json::json;
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message};

use crate::error::{Code, Error, Result};
use crate::json::Json;
use crate::registry::Instance;
use crate::wire::{self, Failure, MESSAGE_LIMIT, Refusal, lines, loose_json};

/// The size of the toolkit's buffer, unless the project has changed it.
const BUFFER: usize = 1 << 20;
const BUFFER_HINT: &str = "send less at a time, or raise mcp_toolkit/limits/ws_buffer_kb";

pub struct Socket(WebSocketStream<TcpStream>);

enum Frame {
    Json(Json),
    Close(Option<CloseFrame>),
}

impl Socket {
    pub async fn open(instance: &Instance) -> Result<Self> {
        loop {
            let mut socket = Self::connect(instance).await?;
            let token = wire::token(instance, instance.control())?.ok_or_else(|| {
                Code::Unreachable
                    .error(format!("{instance} needs a token, and its entry names none"))
                    .hint("set GODOT_MCP_TOKEN_PATH to its token file, and publish it again")
            })?;
            socket.send(&json!({"auth": token}).into()).await?;
            match socket.frame().await? {
                Frame::Json(answer) if answer.get("authed") == true => return Ok(socket),
                Frame::Json(other) => return Err(lines::unexpected(&other, "a greeting")),
                // An editor that stalls for 2 s says this even to a client that was prompt.
                Frame::Close(Some(close)) if close.reason == "auth timeout" => {}
                Frame::Close(Some(close)) if close.code == CloseCode::Policy => {
                    return Err(refused_token(instance));
                }
                Frame::Close(close) => return Err(closed(close)),
            }
        }
    }

    async fn connect(instance: &Instance) -> Result<Self> {
        let stream = wire::connect(instance.address()).await?;
        let limits = WebSocketConfig::default()
            .max_message_size(Some(MESSAGE_LIMIT))
            .max_frame_size(Some(MESSAGE_LIMIT));
        let url = format!("ws://{}/", instance.address());
        let opened = tokio_tungstenite::client_async_with_config(url, stream, Some(limits)).await;
        Ok(Self(opened.map_err(fault)?.0))
    }

    pub async fn send(&mut self, message: &Json) -> Result<()> {
        let text = message.to_string();
        if text.len() > MESSAGE_LIMIT {
            return Err(lines::too_long(Code::InvalidParams));
        }
        // The toolkit hangs up as soon as it reads the length, so a long write never sees why.
        let is_large = text.len() > BUFFER;
        let sent = self.0.send(Message::text(text)).await.map_err(fault);
        sent.map_err(|error| if is_large { error.hint(BUFFER_HINT) } else { error })
    }

    /// The next message. Safe to cancel.
    pub async fn next(&mut self) -> Result<Json, Failure> {
        match self.frame().await.map_err(Failure::Broken)? {
            Frame::Json(message) => Ok(message),
            Frame::Close(Some(close)) if close.code == CloseCode::Size => {
                let cause = "the request is larger than the toolkit's buffer, 1 MB by default";
                let error = Code::InvalidParams.error(cause).hint(BUFFER_HINT);
                Err(Failure::Refused(Refusal::Final, error))
            }
            Frame::Close(close) => Err(Failure::Broken(closed(close))),
        }
    }

    /// Whether it is open. What has arrived meanwhile was not asked for, and is passed over.
    pub fn is_open(&mut self) -> bool {
        !matches!(self.next().now_or_never(), Some(Err(_)))
    }

    async fn frame(&mut self) -> Result<Frame> {
        loop {
            // A peer that streams frames must not keep the caller's timer from running.
            tokio::task::consume_budget().await;
            match self.0.next().await.transpose().map_err(fault)? {
                Some(Message::Text(text)) => {
                    return loose_json::parse(text.as_bytes()).map(Frame::Json);
                }
                Some(Message::Close(close)) => return Ok(Frame::Close(close)),
                Some(_) => {}
                None => return Ok(Frame::Close(None)),
            }
        }
    }
}

fn refused_token(instance: &Instance) -> Error {
    let file = instance.entry.token_path.as_ref();
    let from = file.map(|path| format!(" in {}", path.display())).unwrap_or_default();
    Code::Unreachable.error(format!("{instance} refused the token{from}")).hint(
        "an editor replaces the token when it starts, so restart a game that is older; \
         for a token file elsewhere, set GODOT_MCP_TOKEN_PATH",
    )
}

fn closed(close: Option<CloseFrame>) -> Error {
    let how = close.map(|close| format!(" ({} {:?})", close.code, close.reason.as_str()));
    lines::lost(&io::Error::other(format!("the toolkit closed it{}", how.unwrap_or_default())))
}

fn fault(cause: tungstenite::Error) -> Error {
    use tungstenite::Error::{AlreadyClosed, Capacity, ConnectionClosed, Io, Protocol};
    use tungstenite::error::ProtocolError::{HandshakeIncomplete, ResetWithoutClosingHandshake};
    match cause {
        Io(cause) => lines::lost(&cause),
        ConnectionClosed
        | AlreadyClosed
        | Protocol(ResetWithoutClosingHandshake | HandshakeIncomplete) => closed(None),
        Capacity(_) => lines::too_long(Code::ProtocolError),
        other => lines::broken(format!("something other than a WebSocket's frames ({other})")),
    }
}
