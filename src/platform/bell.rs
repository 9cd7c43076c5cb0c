//! Waking one chosen process. A file watcher would wake every waiter at every change, and
//! Linux allows a user only 128 of them.

use std::net::{Ipv4Addr, UdpSocket};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A loopback UDP socket whose datagrams mean only "look again". Whoever waits on it also polls,
/// so a bell that cannot be had or is not heard costs time and nothing else.
#[derive(Debug)]
pub struct Bell(Option<tokio::net::UdpSocket>);

/// Where a [`Bell`] is rung.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BellPort(u16);

impl Bell {
    pub fn new() -> Self {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|socket| {
            socket.set_nonblocking(true)?;
            tokio::net::UdpSocket::from_std(socket)
        });
        let log = |cause: &std::io::Error| tracing::debug!("polling, for lack of a bell: {cause}");
        Self(socket.inspect_err(log).ok())
    }

    pub fn port(&self) -> Option<BellPort> {
        Some(BellPort(self.0.as_ref()?.local_addr().ok()?.port()))
    }

    /// Returns true when rung, or false after `poll`. Without a socket it could have been rung.
    pub async fn wait(&self, poll: Duration) -> bool {
        let Some(socket) = &self.0 else {
            tokio::time::sleep(poll.min(Duration::from_millis(100))).await;
            return true;
        };
        let rung = tokio::time::timeout(poll, socket.recv_from(&mut [0])).await.is_ok();
        while rung && socket.try_recv_from(&mut [0]).is_ok() {}
        rung
    }
}

impl BellPort {
    /// Ring only the bell of a process just verified to be alive: the port may be reused after it.
    pub fn ring(self) {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0));
        let _ = socket.and_then(|socket| socket.send_to(&[0], (Ipv4Addr::LOCALHOST, self.0)));
    }
}
