//! Reserving a port for a child that has yet to bind it.

use std::net::{TcpListener, UdpSocket};
use std::ops::Range;

use crate::error::{Code, Result};
use crate::platform::{BINDS_BESIDE_LISTENERS, Listener};
use crate::registry::Address;

/// Below the ports that systems give to outgoing connections, any of which could take ours.
const BAND: Range<u16> = 20480..28672;

/// A TCP port that no other `gmcp run` on the machine takes while this exists.
///
/// The reservation is a UDP socket: the kernel arbitrates, across registries and users, and
/// nothing is left behind. It is on a twin port, so that the game may use UDP on its own.
pub struct Port {
    pub number: u16,
    _reservation: UdpSocket,
}

impl Port {
    /// `number`, if it is free.
    pub fn exactly(number: u16) -> Option<Self> {
        let reservation = Self::reserve(number)?;
        TcpListener::bind(Address::local(number).socket()).ok()?;
        let is_free = !BINDS_BESIDE_LISTENERS || Listener::is_on(number).is_ok_and(|it| !it);
        is_free.then_some(Self { number, _reservation: reservation })
    }

    /// Whether a launch has `number`, though its child may not be listed yet.
    pub fn is_reserved(number: u16) -> bool {
        Self::reserve(number).is_none()
    }

    fn reserve(number: u16) -> Option<UdpSocket> {
        let twin = Some(number ^ 0x1000).filter(|&twin| twin >= 1024).unwrap_or(number);
        UdpSocket::bind(Address::local(twin).socket()).ok()
    }

    /// One that is free for UDP as well, which most games' own traffic uses.
    pub fn for_any_use() -> Result<Self> {
        let is_free = |port: &Self| UdpSocket::bind(Address::local(port.number).socket()).is_ok();
        Self::search(|number| Self::exactly(number).filter(is_free))
    }

    pub fn any() -> Result<Self> {
        Self::search(Self::exactly)
    }

    /// `count` ports in a row.
    pub fn block(count: u16) -> Result<Vec<Self>> {
        Self::search(|first| (first..first + count).map(Self::exactly).collect())
    }

    fn search<T>(reserve: impl FnMut(u16) -> Option<T>) -> Result<T> {
        let skip = getrandom::u32().unwrap_or(0) as usize % BAND.len();
        BAND.cycle().skip(skip).take(BAND.len()).find_map(reserve).ok_or_else(|| {
            Code::LaunchFailed
                .error(format!("no port from {} to {} can be bound", BAND.start, BAND.end - 1))
                .hint("stop some instances, or raise the limit on open files (ulimit -n)")
        })
    }
}

/// The variable that has the further port called `name`.
pub fn port_variable(name: &str) -> String {
    format!("GMCP_PORT_{}", name.to_uppercase().replace('-', "_"))
}
