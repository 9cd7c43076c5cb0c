//! Writing messages to stdout as they are encoded. The library's transport encodes into a growing
//! buffer and hands that on in pieces, which makes three more copies of a screenshot.

use std::io::{self, BufWriter, Write};
use std::sync::mpsc;

use rmcp::RoleServer;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::sync::oneshot;

type Message = TxJsonRpcMessage<RoleServer>;

/// Receives through `T`, and sends through a thread of its own: in order, whole even if the sender
/// is cancelled, and without stopping the runtime when the client does not read.
pub struct Streamed<T> {
    library: T,
    outbox: mpsc::Sender<(Message, oneshot::Sender<io::Result<()>>)>,
}

impl<T> Streamed<T> {
    pub fn new(library: T) -> io::Result<Self> {
        let (outbox, messages) = mpsc::channel::<(_, oneshot::Sender<_>)>();
        std::thread::Builder::new().name("stdout".into()).spawn(move || {
            for (message, written) in messages {
                let _ = written.send(write_line(message));
            }
        })?;
        Ok(Self { library, outbox })
    }
}

fn write_line(message: Message) -> io::Result<()> {
    // Locked for the whole line, since `library` answers a malformed request by itself.
    let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    serde_json::to_writer(&mut stdout, &message)?;
    stdout.write_all(b"\n")?;
    stdout.flush()
}

impl<T: Transport<RoleServer, Error = io::Error>> Transport<RoleServer> for Streamed<T> {
    type Error = io::Error;

    fn send(&mut self, message: Message) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (written, outcome) = oneshot::channel();
        // If the thread has gone this drops `written`, which is reported below.
        let _ = self.outbox.send((message, written));
        async { outcome.await.map_err(io::Error::other)? }
    }

    fn receive(&mut self) -> impl Future<Output = Option<RxJsonRpcMessage<RoleServer>>> + Send {
        self.library.receive()
    }

    fn close(&mut self) -> impl Future<Output = io::Result<()>> + Send {
        self.library.close()
    }
}
