//! Writing messages to stdout as they are encoded. The library's transport encodes into a growing
//! buffer and hands that on in pieces, which makes three more copies of a screenshot.

use std::io::{self, BufWriter, Write};
use std::sync::mpsc;

use rmcp::RoleServer;
use rmcp::model::{ContentBlock, JsonRpcMessage, ServerResult};
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use tokio::sync::oneshot;

use crate::{platform, text};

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

fn write_line(mut message: Message) -> io::Result<()> {
    let images = Images::take(&mut message);
    if !images.taken.is_empty() {
        platform::widen_stdout();
    }
    // Locked for the whole line, since `library` answers a malformed request by itself.
    let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    message.serialize(&mut Serializer::with_formatter(&mut stdout, images))?;
    stdout.write_all(b"\n")?;
    stdout.flush()
}

/// Large images, each behind a stand-in word until its place in the line comes. The encoder would
/// search one byte by byte for something to escape, which takes as long as sending it.
#[derive(Default)]
struct Images {
    taken: Vec<(String, String)>,
}

impl Images {
    const LARGE: usize = 256 << 10;

    fn take(message: &mut Message) -> Self {
        let mut images = Self::default();
        if let JsonRpcMessage::Response(response) = message
            && let ServerResult::CallToolResult(result) = &mut response.result
        {
            for block in &mut result.content {
                if let ContentBlock::Image(image) = block
                    && image.data.len() > Self::LARGE
                    && !needs_escaping(&image.data)
                {
                    let word = text::random(32);
                    images.taken.push((word.clone(), std::mem::replace(&mut image.data, word)));
                }
            }
        }
        images
    }
}

impl Formatter for Images {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        to: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let image = self.taken.iter().find(|(word, _)| word == text);
        to.write_all(image.map_or(text, |(_, image)| image).as_bytes())
    }
}

/// It never stops early, so that it compiles to vector instructions.
fn needs_escaping(text: &str) -> bool {
    text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\'))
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
