//! Serving one client over stdin and stdout, until it goes.

use std::io::{self, Read};
use std::task::{Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::AsyncRead;
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

use super::Server;
use super::streamed::Streamed;
use crate::error::{Code, Error, Result};
use crate::wire::MESSAGE_LIMIT;

/// How long calls may go on after stdin ends, for a script that pipes its requests in.
const LAST_CALLS: Duration = Duration::from_secs(1);

pub async fn serve_stdio(server: Server) -> Result<()> {
    let ended = server.input_ended.clone();
    let input = stdin(ended.clone())
        .map_err(|cause| Error::system("start the thread that reads stdin", &cause))?;
    let library = AsyncRwTransport::new_server(input, tokio::io::stdout());
    let transport = Streamed::new(library.with_max_line_length(MESSAGE_LIMIT))
        .map_err(|cause| Error::system("start the thread that writes stdout", &cause))?;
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

/// Stdin, which cancels `ended` at its end. Tokio's own wakes a thread to ask for every read.
fn stdin(ended: CancellationToken) -> io::Result<impl AsyncRead + Send + Unpin> {
    let (tell, mut chunks) = tokio::sync::mpsc::channel(1);
    std::thread::Builder::new().name("stdin".into()).spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = io::stdin().read(&mut buffer)
            && tell.blocking_send(Bytes::copy_from_slice(&buffer[..length])).is_ok()
        {}
    })?;
    Ok(StreamReader::new(futures_util::stream::poll_fn(move |task| {
        let chunk = ready!(chunks.poll_recv(task));
        if chunk.is_none() {
            ended.cancel();
        }
        Poll::Ready(chunk.map(io::Result::Ok))
    })))
}
