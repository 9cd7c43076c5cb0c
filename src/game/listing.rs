//! A game's entry in the registry, which is written as soon as the disk takes it.

use std::io::Write;

use crate::error::{Code, Result};
use crate::registry::{Entry, Publication, Registry};

pub struct Listing {
    registry: Registry,
    entry: Entry,
    publication: Option<Publication>,
    has_warned: bool,
}

impl Listing {
    /// Fails only for an entry that no later try could write.
    pub fn new(registry: Registry, entry: Entry) -> Result<Self> {
        let mut listing = Self { registry, entry, publication: None, has_warned: false };
        match listing.write() {
            Err(error) if error.code != Code::IoError => return Err(error),
            written => listing.report(written),
        }
        Ok(listing)
    }

    /// Writes the entry if it is missing or damaged.
    pub fn keep(&mut self) {
        let written = self.write();
        self.report(written);
    }

    fn write(&mut self) -> Result<()> {
        match &mut self.publication {
            Some(publication) => publication.restore()?,
            None => self.publication = Some(self.registry.publish(self.entry.clone())?),
        }
        Ok(())
    }

    /// To standard error, since few games listen to `tracing`.
    fn report(&mut self, written: Result<()>) {
        let has_warned = std::mem::replace(&mut self.has_warned, written.is_err());
        if let (Err(error), false) = (written, has_warned) {
            let hint = error.hint.as_deref().unwrap_or_default();
            let _ = writeln!(std::io::stderr(), "gmcp: not listed yet: {error}; {hint}");
        }
    }
}
