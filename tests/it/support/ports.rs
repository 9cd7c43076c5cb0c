//! Ports for a test to name before anything listens on them.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use tokio::net::TcpSocket;

/// Outside the ranges from which gmcp and the system choose ports, and below Bevy's default.
const BAND: Range<u16> = 12000..15600;
/// Some engines take the ports after the one that they are given.
const IN_A_ROW: u16 = 4;

/// A free port with a few more after it. Tests take turns round the band, so no two get the same.
pub fn spare_port() -> u16 {
    static TURN: LazyLock<AtomicU32> = LazyLock::new(|| std::process::id().into());
    let firsts = Vec::from_iter(BAND.step_by(IN_A_ROW.into()));
    let next = |_| firsts[TURN.fetch_add(1, Ordering::Relaxed) as usize % firsts.len()];
    (0..firsts.len()).map(next).find(|&first| (first..first + IN_A_ROW).all(is_free)).unwrap()
}

/// It binds but does not listen. A child that another test forks meanwhile has a copy of the socket
/// until it starts its program, and a copy that listens would keep the port's real user out.
fn is_free(port: u16) -> bool {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(cfg!(unix)).unwrap();
    socket.bind(([127, 0, 0, 1], port).into()).is_ok()
}
