//! Finding instances for tools that dial them themselves: waiting for some, and their endpoints.

use std::time::Duration;

use super::Context;
use crate::error::{Code, Result};
use crate::platform::{Listener, Moment, Watch};
use crate::registry::{Address, Filter, Instance, Kind, Selector};
use crate::text;

/// Godot's language-server port, unless it is told otherwise.
const DEFAULT_LSP_PORT: u16 = 6005;
const POLL: Duration = Duration::from_millis(100);

impl Context {
    /// Returns, once `count` instances match, what `selector` then means.
    pub async fn wait_for(
        &self,
        selector: &Selector,
        count: usize,
        limit: Option<Duration>,
    ) -> Result<Filter> {
        let until = limit.map(|limit| Moment::now() + limit);
        let mut watch: Option<Watch> = None;
        loop {
            let live = self.registry.list()?;
            let filter = self.scoped(selector, &live);
            if filter.places(&live).len() >= count {
                return Ok(filter);
            }
            if let Some(limit) = limit.filter(|_| until.is_some_and(|until| until <= Moment::now()))
            {
                let mut error = filter.too_few(count, &live);
                error.code = Code::Timeout;
                error.message = format!("after {}, {error}", text::duration(limit));
                return Err(error);
            }
            match &watch {
                Some(watch) => {
                    watch.changed(until.map_or(POLL, |until| until.left().min(POLL))).await
                }
                // Then look again at once: something may have come before the watch began.
                None => watch = Some(Watch::new(&self.registry.instances_dir())),
            }
        }
    }

    /// The address of one endpoint of the instance that `selector` means.
    pub fn resolve(&self, selector: &Selector, endpoint: &str) -> Result<Address> {
        if endpoint == "control" {
            return self.find(selector).map(|instance| instance.address());
        }
        let is_lsp = endpoint == "lsp";
        let on_host = |address: Address| {
            self.settings.lsp_host.map_or(address, |host| host.with_port(address.port()))
        };
        if let Some(port) = self.settings.lsp_port.filter(|_| is_lsp) {
            return Ok(on_host(Address::local(port)));
        }
        let live = self.registry.list()?;
        let mut filter = self.scoped(selector, &live);
        if is_lsp || endpoint == "dap" {
            filter.kind = filter.kind.or(selector.instance.is_none().then_some(Kind::Editor));
        }
        let instance = match filter.one(&live) {
            Err(none) if is_lsp && none.code == Code::NoInstance && selector.instance.is_none() => {
                None
            }
            found => Some(found?),
        };
        let published = instance.and_then(|it| it.entry.endpoints.others.get(endpoint));
        match (published.map(|it| it.address), instance) {
            (address, _) if is_lsp => {
                let address = address.unwrap_or(Address::local(DEFAULT_LSP_PORT));
                check_lsp_claim(instance, address.port(), &live).map(|()| on_host(address))
            }
            (Some(address), _) => Ok(address),
            (None, instance) => Err(Code::NoInstance
                .error(format!(
                    "{} has no endpoint {endpoint:?}",
                    instance.map(ToString::to_string).unwrap_or_default()
                ))
                .hint("`gmcp registry show` lists its endpoints")),
        }
    }
}

/// Only one editor has bound the port, and it would answer for the wrong project. The kernel knows
/// which; where it cannot say, that is taken to be the one that started first.
pub fn check_lsp_claim(editor: Option<&Instance>, port: u16, live: &[Instance]) -> Result<()> {
    let claims = |it: &Instance| {
        it.entry.endpoints.others.get("lsp").is_some_and(|lsp| lsp.address.port() == port)
    };
    let started = |it: &Instance| (it.process.start, it.process.pid);
    let is_rival = |other: &&Instance| {
        claims(other) && editor.is_none_or(|own| !claims(own) || started(other) < started(own))
    };
    let listeners = Listener::on(port).unwrap_or_default();
    let has_port = |it: &&Instance| {
        it.entry.foreign_namespace().is_none()
            && listeners.iter().any(|listener| listener.is_held_by(it.process.pid))
    };
    if editor.as_ref().is_some_and(has_port) {
        return Ok(());
    }
    let rival = live.iter().find(has_port).or_else(|| live.iter().find(is_rival));
    rival.map_or(Ok(()), |rival| {
        let project = rival.facts().project.clone().unwrap_or_default();
        Err(Code::LspPortConflict
            .error(format!(
                "the language server on port {port} is that of {rival}, in {}",
                project.display()
            ))
            .hint(
                "start this editor with `gmcp run`, or give it a port and set GODOT_MCP_LSP_PORT",
            ))
    })
}
