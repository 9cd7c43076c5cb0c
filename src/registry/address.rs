//! An address that is known to be on loopback.

use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;

use derive_more::Display;
use serde::Serialize;
use serde_with::DeserializeFromStr;

use crate::platform::Listener;

/// The only kind of address that gmcp dials or binds. No name is ever looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, DeserializeFromStr, Display)]
#[cfg_attr(feature = "harness", derive(schemars::JsonSchema))]
pub struct Address(SocketAddr);

impl Address {
    pub fn local(port: u16) -> Self {
        Self((Ipv4Addr::LOCALHOST, port).into())
    }

    /// Where to dial `listener`, if it can be reached on loopback.
    pub fn of(listener: &Listener) -> Option<Self> {
        match listener.address {
            any if any.ip().is_unspecified() => Some(Self::local(any.port())),
            own => own.ip().is_loopback().then_some(Self(own)),
        }
    }

    #[must_use]
    pub fn with_port(self, port: u16) -> Self {
        Self((self.0.ip(), port).into())
    }

    pub fn socket(self) -> SocketAddr {
        self.0
    }

    pub fn port(self) -> u16 {
        self.0.port()
    }
}

impl Default for Address {
    fn default() -> Self {
        Self::local(0)
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let literal = text.trim().to_ascii_lowercase().replacen("localhost:", "127.0.0.1:", 1);
        match literal.parse::<SocketAddr>() {
            Ok(address) if address.ip().is_loopback() => Ok(Self(address)),
            Ok(_) => Err(format!("{text:?} is not a loopback address; use 127.0.0.1")),
            Err(_) => Err(format!("{text:?} is not a loopback address such as 127.0.0.1:6570")),
        }
    }
}
