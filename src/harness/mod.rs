//! The client side: lease a running game for a test, and drive it.
//!
//! A [`Lease`] is the exclusive right to drive its instances. It renews itself, and is released
//! when it is dropped or its process ends. Tests that run in parallel, in one process or many,
//! queue for the games that `gmcp run` started.
//!
//! ```
//! use gmcp::Selector;
//! use gmcp::harness::Request;
//! use serde_json::json;
//!
//! # let scratch = tempfile::tempdir()?;
//! # let add = gmcp::game::Command::new("add", "");
//! # let game = gmcp::game::Game::builder("counter").registry(scratch.path());
//! # let mut game = game.command(add).publish()?;
//! # std::thread::spawn(move || while let Some(call) = game.wait(std::time::Duration::MAX) {
//! #     let count = call.args()["amount"].clone();
//! #     call.reply(json!({"count": count}));
//! # });
//! let lease = Request::new()
//! #   .registry(scratch.path())
//!     .selector(Selector::new().instance("counter"))
//!     .acquire()?;
//! let reply = lease.call("add", json!({"amount": 2}))?;
//! assert_eq!(reply.data["count"], 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Whatever waits has an `_async` twin, which works on any executor. Timers, sockets and renewals
//! belong to one background thread that the whole process shares, so a lease stands while the
//! caller's own runtime is blocked.
//!
//! ```
//! use gmcp::Selector;
//! use gmcp::harness::Request;
//!
//! # let scratch = tempfile::tempdir()?;
//! # let game = gmcp::game::Game::builder("arena").registry(scratch.path());
//! # let game = game.label("role", "server").command(gmcp::game::Command::new("role", ""));
//! # let mut game = game.publish()?;
//! # std::thread::spawn(move || while let Some(call) = game.wait(std::time::Duration::MAX) {
//! #     call.reply("server");
//! # });
//! # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
//! let lease = Request::new()
//! #   .registry(scratch.path())
//!     .selector(Selector::new().instance("arena").label("role", "server"))
//!     .acquire_async()
//!     .await?;
//! assert_eq!(lease.call_async("role", ()).await?.data, "server");
//! # gmcp::Result::<()>::Ok(())
//! # })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod background;
mod guard;
mod request;

pub use crate::registry::ErrorPolicy;
pub use guard::{Instance, Lease};
pub use request::Request;
