//! Finds running games and game editors, and decides which client may drive which.
pub mod error;
pub mod number;
pub mod platform;
pub mod registry;
pub mod text;
pub mod wire;
