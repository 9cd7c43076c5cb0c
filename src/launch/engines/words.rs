//! The options of a command line in the style that Godot's forks share.

use std::ffi::{OsStr, OsString};

#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a [OsString]);

impl<'a> Words<'a> {
    /// The words that are the engine's. Those after `--` or `++` are the game's.
    pub fn own(self) -> &'a [OsString] {
        self.0.split(|word| word == "--" || word == "++").next().unwrap_or_default()
    }

    pub fn has(self, flag: &str) -> bool {
        self.own().iter().any(|word| word == flag)
    }

    /// The word after `flag`. The engines do not understand `--flag=value`.
    pub fn value(self, flag: &str) -> Option<&'a OsStr> {
        self.own().iter().skip_while(|word| *word != flag).nth(1).map(OsString::as_os_str)
    }
}
