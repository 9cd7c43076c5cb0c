//! Serving one client over stdin and stdout, until it goes.

use std::io;
use std::sync::{Arc, Mutex};
use std::task::{Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use rmcp::model::{GetExtensions, JsonRpcMessage};
use rmcp::service::{RxJsonRpcMessage, ServerInitializeError, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{RoleServer, ServiceExt};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader, DuplexStream};
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

use super::Server;
use super::large::{Lifted, lift};
use crate::error::{Code, Result};
use crate::pipe::{self, Outbox};
use crate::sync::lock;
use crate::wire::MESSAGE_LIMIT;

/// How long calls may go on after stdin ends, for a script that pipes its requests in.
const LAST_CALLS: Duration = Duration::from_secs(1);

pub async fn serve_stdio(server: Server) -> Result<()> {
    let ended = server.input_ended.clone();
    let lifted = Arc::default();
    let input = stdin(ended.clone(), Arc::clone(&lifted))?;
    let (outbox, (refusals, output)) = (Arc::new(Outbox::new()?), tokio::io::duplex(4096));
    tokio::spawn(pass_on_refusals(refusals, Arc::clone(&outbox)));
    let library = AsyncRwTransport::new_server(input, output);
    let library = library.with_max_line_length(MESSAGE_LIMIT);
    let transport = Stdio { library, lifted, outbox };
    let service = match server.serve(transport).await {
        Ok(service) => service,
        Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
        Err(cause) => {
            return Err(Code::ProtocolError
                .error(format!("the MCP handshake failed: {cause}"))
                .hint("`gmcp serve` is for an MCP client to start; see `gmcp init mcp`"));
        }
    };
    tokio::select! {
        _ = service.waiting() => {}
        () = async { ended.cancelled().await; tokio::time::sleep(LAST_CALLS).await } => {}
    }
    Ok(())
}

/// The library answers by itself a line that is no request, and one that is too long, without
/// saying which. Only the second has an id.
async fn pass_on_refusals(
    refusals: DuplexStream,
    outbox: Arc<Outbox<TxJsonRpcMessage<RoleServer>>>,
) {
    let mut refusals = BufReader::new(refusals).lines();
    while let Ok(Some(line)) = refusals.next_line().await {
        let Ok(JsonRpcMessage::Error(mut refusal)) =
            serde_json::from_str::<TxJsonRpcMessage<RoleServer>>(&line)
        else {
            continue;
        };
        if refusal.id.is_some() {
            refusal.error.message = "the request is over the limit of 64 MiB; send less".into();
        }
        let _ = outbox.send(JsonRpcMessage::Error(refusal)).await;
    }
}

/// What was taken out of the last line that the library was given.
type LastLifted = Arc<Mutex<Option<Lifted>>>;

/// Stdin without the bulk of its requests, which goes to `lifted`. It cancels `ended` at its end.
fn stdin(ended: CancellationToken, lifted: LastLifted) -> Result<impl AsyncRead + Send + Unpin> {
    let mut lines = pipe::lines(|line| match lift(&line) {
        Some((line, lifted)) => (line, Some(lifted)),
        None => (line, None),
    })?;
    Ok(StreamReader::new(futures_util::stream::poll_fn(move |task| {
        let Some((line, bulk)) = ready!(lines.poll_recv(task)) else {
            ended.cancel();
            return Poll::Ready(None);
        };
        // The library reads a line only once it has dealt with the one before.
        *lock(&lifted) = bulk;
        Poll::Ready(Some(io::Result::Ok(Bytes::from(line))))
    })))
}

/// Receives through the library's transport `T`, and sends through an [`Outbox`].
struct Stdio<T> {
    library: T,
    lifted: LastLifted,
    outbox: Arc<Outbox<TxJsonRpcMessage<RoleServer>>>,
}

impl<T: Transport<RoleServer, Error = io::Error>> Transport<RoleServer> for Stdio<T> {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.outbox.send(message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        let room = self.outbox.room().await?;
        let mut message = self.library.receive().await?;
        let lifted = lock(&self.lifted).take();
        if let JsonRpcMessage::Request(request) = &mut message {
            let extensions = request.request.extensions_mut();
            extensions.insert(Arc::new(room.for_request(lifted.is_some())));
            if let Some(lifted) = lifted {
                extensions.insert(lifted);
            }
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = io::Result<()>> + Send {
        self.library.close()
    }
}
