//! Finding who listens, and connecting without a wait if nobody does.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::windows::io::AsRawSocket;
use std::ptr::null_mut;

use tokio::net::{TcpSocket, TcpStream};
use windows_sys::Win32::Foundation::{ERROR_INSUFFICIENT_BUFFER, NO_ERROR};
use windows_sys::Win32::NetworkManagement::IpHelper::{
    GetExtendedTcpTable, MIB_TCP6ROW_OWNER_PID, MIB_TCPROW_OWNER_PID, TCP_TABLE_OWNER_PID_LISTENER,
};
use windows_sys::Win32::Networking::WinSock::{
    AF_INET, AF_INET6, SIO_TCP_INITIAL_RTO, SOCKET, TCP_INITIAL_RTO_DEFAULT_RTT,
    TCP_INITIAL_RTO_NO_SYN_RETRANSMISSIONS, TCP_INITIAL_RTO_PARAMETERS, WSAIoctl,
};

use super::Listener;

/// Connects to a loopback address. Windows repeats a refused attempt for two seconds unless told
/// not to, and a port where nothing listens must be reported at once.
pub async fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    impatient_socket(address)?.connect(address).await
}

fn impatient_socket(address: SocketAddr) -> io::Result<TcpSocket> {
    let once = TCP_INITIAL_RTO_PARAMETERS {
        Rtt: TCP_INITIAL_RTO_DEFAULT_RTT as u16,
        MaxSynRetransmissions: TCP_INITIAL_RTO_NO_SYN_RETRANSMISSIONS as u8,
    };
    let (input, size) = ((&raw const once).cast(), size_of_val(&once) as u32);
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // SAFETY: the socket is open and the input has that size. If this fails, a refusal is slow.
    unsafe {
        let raw = socket.as_raw_socket() as SOCKET;
        WSAIoctl(raw, SIO_TCP_INITIAL_RTO, input, size, null_mut(), 0, &mut 0, null_mut(), None);
    }
    Ok(socket)
}

impl Listener {
    pub fn on(port: u16) -> io::Result<Vec<Self>> {
        // SAFETY: each row type is that of its family.
        let (v4, v6) = unsafe {
            (rows::<MIB_TCPROW_OWNER_PID>(AF_INET)?, rows::<MIB_TCP6ROW_OWNER_PID>(AF_INET6))
        };
        let v4 = v4.into_iter().map(|row| {
            Self::new(row.dwLocalAddr.to_ne_bytes().into(), row.dwLocalPort, row.dwOwningPid)
        });
        let v6 = v6.into_iter().flatten();
        let v6 = v6.map(|row| Self::new(row.ucLocalAddr.into(), row.dwLocalPort, row.dwOwningPid));
        Ok(v4.chain(v6).filter(|listener| listener.address.port() == port).collect())
    }

    fn new(host: IpAddr, port: u32, pid: u32) -> Self {
        Self { address: SocketAddr::new(host.to_canonical(), u16::from_be(port as u16)), pid }
    }
}

/// # Safety
/// `Row` is the row of `family`'s table of listeners with their pids.
unsafe fn rows<Row: Copy>(family: u16) -> io::Result<Vec<Row>> {
    let table = super::table(|buffer, mut size| {
        let class = TCP_TABLE_OWNER_PID_LISTENER;
        // SAFETY: `buffer` has room for `size` bytes.
        match unsafe { GetExtendedTcpTable(buffer, &mut size, 0, family.into(), class, 0) } {
            NO_ERROR => Ok(true),
            ERROR_INSUFFICIENT_BUFFER => Ok(false),
            code => Err(io::Error::from_raw_os_error(code.cast_signed())),
        }
    })?;
    let count = table.as_ptr().cast::<u32>();
    // SAFETY: the table is a 32-bit count and then that many rows, which are aligned as it is.
    Ok(unsafe { std::slice::from_raw_parts(count.add(1).cast(), *count as usize) }.to_vec())
}
