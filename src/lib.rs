//! Finds running games and game editors, and decides which client may drive which.
//!
//! `harness` leases running games for tests, and drives them.
//! [`game`] publishes a Rust game, so that `gmcp` and any MCP client can drive it.
//!
//! A game that needs only that can set `default-features = false`. The feature `harness` adds the
//! client side, `farm` its use of etcd, and `cli` the `gmcp` program.

#![warn(missing_docs)]
// The lower layers are whole in every build, and a smaller one uses only part of them.
#![cfg_attr(not(all(feature = "cli", feature = "farm")), allow(dead_code, unused_imports))]

mod env;
mod error;
pub mod game;
mod json;
mod number;
#[allow(unsafe_code)]
mod platform;
mod registry;
mod sync;
mod text;
mod wire;

#[cfg(feature = "harness")]
mod arbiter;
#[cfg(feature = "harness")]
mod build;
#[cfg(feature = "harness")]
mod client;
#[cfg(feature = "harness")]
mod engines;
#[cfg(feature = "harness")]
pub mod harness;
#[cfg(feature = "harness")]
mod launch;
#[cfg(feature = "harness")]
mod lease;
#[cfg(feature = "harness")]
mod plan;
#[cfg(feature = "harness")]
mod protocol;
#[cfg(feature = "harness")]
mod record;
#[cfg(feature = "harness")]
mod remote;
#[cfg(feature = "harness")]
mod session;
#[cfg(feature = "harness")]
mod settings;
#[cfg(feature = "harness")]
mod verdict;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod doctor;
#[cfg(feature = "cli")]
mod guide;
#[cfg(feature = "cli")]
mod init;
#[cfg(feature = "cli")]
mod link;
#[cfg(feature = "cli")]
mod loopback;
#[cfg(feature = "cli")]
mod mcp;
#[cfg(feature = "cli")]
mod pipe;
#[cfg(feature = "cli")]
mod replay;
#[cfg(feature = "cli")]
mod sample;
#[cfg(feature = "cli")]
mod show;
#[cfg(feature = "cli")]
mod suite;

#[cfg(all(test, feature = "harness"))]
mod properties;

pub use error::{Code, Error, Result};
pub use registry::{Kind, Selector};
pub use wire::{Image, Reply};
