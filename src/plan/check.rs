//! Refusing a plan that cannot be meant, before anything is started.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Display, Plan, Reset, port_variable};
use crate::error::{Code, Result};
use crate::registry::Protocol;
use crate::{platform, text};

/// Each copy that could be started has a record, which waiters read.
const MOST_COPIES: u16 = 1024;
const MOST_PORTS: usize = 32;

/// Fails unless a game's data can start as a copy of the folder `saves`.
pub fn check_saves(saves: &Path, has_private_data: bool) -> Result<()> {
    let refuse = |fault| Code::InvalidParams.error(format!("saves: {fault}"));
    if !saves.is_dir() {
        let error = refuse(format!("{} is not a folder", saves.display()));
        return Err(error.hint("name a folder with the files that the game is to find"));
    }
    let error = refuse("the game has no data of its own, and the real saves must stay".into());
    has_private_data.then_some(()).ok_or_else(|| error.hint("set private_data = true"))
}

impl Plan {
    /// The plan, with what follows from it filled in.
    pub fn checked(mut self) -> Result<Self> {
        self.count = self.count.or(self.max.map(|_| 1));
        if let Some((fault, hint)) = self.fault_in_size().or(self.fault_in_ports()) {
            return Err(Code::InvalidParams.error(fault).hint(hint));
        }
        if self.display == Display::Virtual && !platform::DRAWS_WITH_X11 {
            let error = Code::InvalidParams.error("a virtual display works only on Linux");
            return Err(error.hint("override it with --display inherit"));
        }
        if let Some(saves) = &self.saves {
            check_saves(saves, self.has_private_data())?;
        }
        if let Some((command, _)) = self.reset.as_ref().and_then(Reset::command)
            && self.protocol == Some(Protocol::NONE)
        {
            let fault = format!("the reset {command:?} cannot be sent, as the protocol is none");
            return Err(Code::InvalidParams.error(fault).hint("use the reset \"relaunch\""));
        }
        Ok(self)
    }

    fn fault_in_size(&self) -> Option<(String, &'static str)> {
        let count = self.copies();
        Some(match self.max {
            None if count == 0 => (
                "count is 0, so nothing would ever start".into(),
                "give a count above 0, or add max to start copies when they are needed",
            ),
            None if self.idle_timeout.is_some() => (
                "idle_timeout is set without max, so no copy would ever be stopped".into(),
                "add max, or leave idle_timeout out",
            ),
            Some(max) if max < count.max(1) => (
                format!("max is {max}, which is less than {}", count.max(1)),
                "raise max to at least count, and at least 1",
            ),
            Some(max) if max > MOST_COPIES => {
                (format!("max is over the limit of {MOST_COPIES}"), "lower it")
            }
            _ => return None,
        })
    }

    fn fault_in_ports(&self) -> Option<(String, &'static str)> {
        if self.ports.len() > MOST_PORTS {
            return Some((format!("ports is over the limit of {MOST_PORTS} names"), "name fewer"));
        }
        let mut variables = BTreeSet::new();
        for name in &self.ports {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
            let shown = text::excerpt(name.as_bytes());
            if !(1..=64).contains(&name.len()) || !name.chars().all(is_allowed) {
                let fault = format!("the port name {shown} is not 1 to 64 of A-Z a-z 0-9 - _");
                return Some((fault, "give a name such as net; gmcp chooses the number"));
            }
            if !variables.insert(port_variable(name)) {
                let fault = format!("two ports would both be {}", port_variable(name));
                return Some((fault, "give each a name of its own"));
            }
        }
        // Without any ports, such text may be the program's own, as in a line of JavaScript.
        let words = self.command.iter().filter_map(|word| word.to_str());
        let words = words.chain(self.env.values().map(String::as_str));
        let mut used = words.flat_map(|word| word.split("{port:").skip(1));
        let unknown = used.find_map(|rest| {
            let name = rest.split_once('}')?.0;
            (!self.ports.is_empty() && self.ports.iter().all(|it| it != name)).then_some(name)
        })?;
        let (unknown, known) = (text::printable(unknown), self.ports.join(", "));
        Some((format!("{{port:{unknown:.64}}} is not among the ports: {known}"), "add it to ports"))
    }
}
