//! One other machine.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Pipe, SshAddress, book};
use crate::error::{Code, Result};
use crate::json::Json;
use crate::protocol::{Files, Instances, List, Listed, SourceList, read_part};
use crate::registry::Selector;
use crate::settings::Visitor;
use crate::sync::lock;

pub struct Host {
    /// As it is shown.
    pub name: String,
    /// What the user could say to mean it: the name of a remote, or an address for ssh.
    pub word: String,
    command: Result<Vec<String>>,
    visitor: Visitor,
    pipe: Mutex<Option<Arc<Pipe>>>,
}

impl Host {
    /// One that is silent for longer is not waited for where there is another way. That is time
    /// for a usual ssh to connect, and for a link to say twice that it is alive.
    pub const ANSWERS_WITHIN: Duration = Duration::from_secs(3);

    pub fn new(name: &str, word: &str, visitor: Visitor) -> Result<Self> {
        let command = match word.contains("://") {
            true => word.parse::<SshAddress>().map(|address| address.command()),
            false => {
                let remotes = book::read()?;
                let known = Vec::from_iter(remotes.keys().map(String::as_str)).join(", ");
                let known = if known.is_empty() { known } else { format!(", only {known}") };
                let none = || Err(format!("there is no remote {word:?}{known}"));
                remotes.get(word).map_or_else(none, book::Remote::command)
            }
        };
        let command = command.map_err(|cause| {
            Code::InvalidConfig.error(cause).hint("name one with `gmcp remote add NAME ssh://HOST`")
        })?;
        let (name, word) = (name.into(), word.into());
        Ok(Self { name, word, command: Ok(command), visitor, pipe: Mutex::default() })
    }

    /// One for which there is no command, so that each request fails with `fault`.
    #[cfg(feature = "farm")]
    pub fn unreachable(name: &str, fault: crate::Error) -> Self {
        let (word, visitor, pipe) = Default::default();
        Self { name: name.into(), word, command: Err(fault), visitor, pipe }
    }

    #[cfg(feature = "farm")]
    pub fn has_pipe(&self) -> bool {
        lock(&self.pipe).as_ref().is_some_and(|pipe| pipe.fault().is_none())
    }

    /// Returns its pipe, once that has been silent for [`Self::ANSWERS_WITHIN`].
    pub(super) async fn falls_silent(&self) -> Arc<Pipe> {
        loop {
            tokio::time::sleep(Duration::from_millis(250)).await;
            let pipe = lock(&self.pipe).clone();
            if let Some(pipe) = pipe.filter(|pipe| Self::ANSWERS_WITHIN <= pipe.silence()) {
                return pipe;
            }
        }
    }

    pub async fn list(&self, selector: &Selector) -> Result<Vec<Listed>> {
        let sent = self.pipe().ask("list", Json::of(&List { selector: selector.clone() }));
        Ok(read_part::<Instances>(&sent.answer(&|_| ()).await.outcome?)?.instances)
    }

    pub async fn files(&self, request: &Files) -> Result<SourceList> {
        read_part(&self.pipe().ask("files", Json::of(request)).answer(&|_| ()).await.outcome?)
    }

    /// The one pipe of this process, which is made anew once it has broken.
    pub(super) fn pipe(&self) -> Arc<Pipe> {
        let mut pipe = lock(&self.pipe);
        pipe.take_if(|pipe| pipe.fault().is_some());
        let open = || Pipe::open(&self.name, self.command.clone(), self.visitor.clone());
        Arc::clone(pipe.get_or_insert_with(open))
    }
}
