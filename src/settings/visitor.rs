//! The settings that a client on another machine brings with it. None can name a command or a path.

use serde::{Deserialize, Serialize};

use super::Settings;
use crate::env::from_millis;
use crate::error::{Code, Error};
use crate::text;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Visitor {
    /// Its machine's name, as it gives it.
    pub from: String,
    /// The name in a farm of the host that it means to have reached.
    pub expects: Option<String>,
    pub lease_ttl_ms: Option<u64>,
    pub connect_timeout_ms: Option<u64>,
    pub command_timeout_ms: Option<u64>,
    /// Of the `gmcp exec` that it runs under.
    pub lease: Option<String>,
    pub owner_of: Option<(String, String)>,
}

impl Visitor {
    /// What a host's journal and listings call a holder of this visitor's.
    pub fn name(&self, holder: &str) -> String {
        format!("{holder:.64} from {:.30}", self.from)
    }
}

impl Settings {
    pub fn as_visitor(&self) -> Visitor {
        Visitor {
            from: gethostname::gethostname().to_string_lossy().into(),
            expects: None,
            lease_ttl_ms: self.lease_ttl.map(text::millis),
            connect_timeout_ms: self.connect_timeout.map(text::millis),
            command_timeout_ms: self.command_timeout.map(text::millis),
            lease: self.inherited_lease.clone(),
            owner_of: self.owner_of.clone(),
        }
    }

    #[must_use]
    pub fn visited_by(mut self, visitor: Visitor) -> Self {
        // The link may have inherited its folder from the visitor, so only a named project counts.
        if self.project.is_none() {
            self.root = self.root.ancestors().last().unwrap_or(&self.root).into();
            (self.working_dir, self.profiles) = (self.root.clone(), Default::default());
        }
        let span = |millis: Option<u64>| millis.filter(|&millis| millis > 0).map(from_millis);
        Self {
            lease_ttl: span(visitor.lease_ttl_ms).or(self.lease_ttl),
            connect_timeout: span(visitor.connect_timeout_ms).or(self.connect_timeout),
            command_timeout: span(visitor.command_timeout_ms).or(self.command_timeout),
            inherited_lease: visitor.lease.clone(),
            any_build: false,
            owner_of: visitor.owner_of.clone(),
            visitor: Some(visitor),
            ..self
        }
    }
}

/// The refusal of a project's folder that was named for another machine.
pub fn no_paths(path: &std::path::Path) -> Error {
    let message = format!("the path {} means nothing on another machine", path.display());
    Code::InvalidParams.error(message).hint("leave the project out, and select by name or by label")
}
