//! A supervisor's answer to "how do your sources stand now?", in one datagram each way.
//!
//! It has nothing but digests to tell. A client that gets no answer reads the sources itself.

use std::net::{Ipv4Addr, UdpSocket};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Builds, key_of};
use crate::json::Json;
use crate::registry::{Reading, Sources, Watched};
use crate::text;

/// A supervisor may be frozen, or slower at a large change than it is worth waiting for.
const ANSWER_WITHIN: Duration = Duration::from_millis(500);

/// Answers from a thread of its own, which ends soon after this is dropped.
pub struct Service {
    pub watched: Watched,
    _life: Arc<()>,
}

impl Service {
    pub fn new(builds: &Builds, sources: Sources) -> Self {
        let life = Arc::new(());
        let start = || {
            let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
            socket.set_read_timeout(Some(Duration::from_secs(5)))?;
            let (port, life) = (socket.local_addr()?.port(), Arc::downgrade(&life));
            let (builds, sources) = (builds.clone(), sources.clone());
            let thread = std::thread::Builder::new().name("sources".into());
            thread.spawn(move || serve(&socket, &builds, &sources, &life)).map(|_| port)
        };
        let port = sources.is_searched().then(start).and_then(Result::ok);
        Self { watched: Watched { sources, port }, _life: life }
    }
}

fn serve(socket: &UdpSocket, builds: &Builds, sources: &Sources, life: &Weak<()>) {
    let (key, mut question) = (key_of(sources), [0; 64]);
    while life.strong_count() > 0 {
        if let Ok((length, asker)) = socket.recv_from(&mut question) {
            let (question, is_meant) = (&question[..length], question.starts_with(key.as_bytes()));
            let reading = is_meant.then(|| builds.read(sources).ok()).flatten().map(|it| it.0);
            let _ =
                socket.send_to(&[question, Json::of(&reading).text().as_bytes()].concat(), asker);
        }
    }
}

pub fn ask(Watched { sources, port }: &Watched) -> Option<Reading> {
    let address = (Ipv4Addr::LOCALHOST, (*port)?);
    // The port may be another program's by now, or here.
    let (question, mut answer) = (key_of(sources) + &text::random(12), [0; 256]);
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).ok()?;
    socket.connect(address).and(socket.set_read_timeout(Some(ANSWER_WITHIN))).ok()?;
    let length = socket.send(question.as_bytes()).and_then(|_| socket.recv(&mut answer)).ok()?;
    serde_json::from_slice(answer[..length].strip_prefix(question.as_bytes())?).ok()?
}
