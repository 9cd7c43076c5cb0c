//! Serving one client over stdin and stdout, until it goes.

use std::time::Duration;

use futures_util::StreamExt;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio_util::io::{ReaderStream, StreamReader};
use tokio_util::sync::CancellationToken;

use super::Server;
use super::streamed::Streamed;
use crate::error::{Code, Error, Result};
use crate::wire::MESSAGE_LIMIT;

/// How long calls may go on after stdin ends, for a script that pipes its requests in.
const LAST_CALLS: Duration = Duration::from_secs(1);

pub async fn serve_stdio(server: Server) -> Result<()> {
    let ended = CancellationToken::new();
    let at_end = ended.clone();
    let end = futures_util::stream::poll_fn(move |_| {
        at_end.cancel();
        std::task::Poll::Ready(None)
    });
    let input = StreamReader::new(ReaderStream::new(tokio::io::stdin()).chain(end));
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
