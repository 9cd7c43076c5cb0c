//! The hosts that one request goes without: those that have failed it, and those that are silent.

use std::sync::Arc;
use std::time::Duration;

use crate::error::Error;
use crate::platform::Moment;
use crate::remote::{Host, Pipe};

pub struct Shunned {
    /// With when and why.
    failed: Vec<(String, Moment, Error)>,
    /// They may only be slow, so each is left out just until its pipe answers.
    silent: Vec<(String, Arc<Pipe>)>,
    /// How long the next host may be silent before it is passed over.
    pub patience: Duration,
}

impl Shunned {
    pub fn none() -> Self {
        Self { failed: Vec::new(), silent: Vec::new(), patience: Host::ANSWERS_WITHIN }
    }

    pub fn add_failed(&mut self, name: &str, error: Error) {
        self.failed.push((name.into(), Moment::now(), error));
    }

    pub fn add_silent(&mut self, name: &str, pipe: Arc<Pipe>) {
        self.silent.push((name.into(), pipe));
    }

    /// Takes note of what has become of the silent ones.
    pub fn look_again(&mut self) {
        for (name, pipe) in std::mem::take(&mut self.silent) {
            match pipe.fault() {
                // The host may have restarted, and a new pipe will tell.
                Some(_) if pipe.was_greeted() => {}
                Some(error) => self.add_failed(&name, error),
                // Where every host is slow to dial, the request must not go round them all.
                None if pipe.silence() < Host::ANSWERS_WITHIN => self.patience *= 2,
                None => self.silent.push((name, pipe)),
            }
        }
    }

    pub fn has_failed(&self, name: &str) -> bool {
        self.failed.iter().any(|it| it.0 == name)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.has_failed(name) || self.silent.iter().any(|it| it.0 == name)
    }

    /// The silent ones, and those that have failed within the last `span`.
    pub fn names(&self, span: Duration) -> impl Iterator<Item = String> {
        let failed = self.failed.iter().filter(move |(_, at, _)| Moment::now() < *at + span);
        failed.map(|it| it.0.clone()).chain(self.silent.iter().map(|it| it.0.clone()))
    }

    pub fn last_failure(&self) -> Option<Error> {
        self.failed.last().map(|(.., error)| error.clone())
    }

    pub fn last_silence(&self) -> Option<Error> {
        self.silent.last().map(|(_, pipe)| pipe.no_answer())
    }
}
