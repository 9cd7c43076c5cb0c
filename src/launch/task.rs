//! A process that runs once, to its end, as a job: it is listed, but is never an instance.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::log::{Echo, Log};
use super::rules::Status;
use super::running::Running;
use super::{display, saves, start};
use crate::client::Context;
use crate::error::{Code, Result};
use crate::plan::{LogReader, Plan};
use crate::registry::{Order, Registry, Slot, Worker};

/// Its slot, its saves and its log go when it is dropped, and so does its process.
pub struct Task {
    registry: Registry,
    slot: Slot,
    output: LogReader,
    running: Option<Running>,
}

impl Task {
    pub fn new(context: &Context, kind: &str, project: &Path) -> Result<Self> {
        let (registry, slot) =
            (context.registry.clone(), Slot::for_job(kind, project, context.process));
        context.arbiter.show_life();
        registry.write_slot(&slot)?;
        let output = LogReader::new(&registry, &slot.identity.id);
        Ok(Self { registry, slot, output, running: None })
    }

    pub fn file(&self, ending: &str) -> PathBuf {
        self.registry.slot_file(&self.slot.identity.id, ending)
    }

    pub fn saves(&self) -> PathBuf {
        self.file(saves::FOLDER)
    }

    /// As a pool starts a game. So if it has gmcp's addon, that publishes nothing by itself.
    pub async fn start(&mut self, plan: &Plan) -> Result<()> {
        let (registry, id) = (&self.registry, &self.slot.identity.id);
        let mut start = start::prepare(plan, 1, None, id, registry, None, None)?;
        let display = display::provide(&mut start).await?;
        let log = Log::new(registry, id, Echo::Nowhere, String::new());
        self.running = Some(Running::spawn(start, display, &log)?);
        self.show(None)
    }

    /// Has `gmcp ls` say which file it works on.
    pub fn show(&mut self, file: Option<&str>) -> Result<()> {
        let pid = self.running.as_ref().and_then(Running::pid);
        self.slot.worker = pid.map(|pid| Worker { pid, file: file.map(Into::into) });
        self.registry.write_slot(&self.slot)
    }

    /// Its exit status, if it ends within `span`. An error if somebody has stopped it.
    pub async fn wait(&mut self, span: Duration) -> Result<Option<i32>> {
        let is_stopped = self.registry.take_order(&self.slot.identity.id, Order::Stop);
        let Some(running) = self.running.as_mut().filter(|_| !is_stopped) else {
            let stopped = format!("the {} run was stopped", self.slot.identity.name);
            return Err(Code::LaunchFailed.error(stopped).hint("`gmcp stop` did that; try again"));
        };
        let ended = tokio::time::timeout(span, running.ended()).await.ok();
        Ok(ended.map(|status| if let Status::Known(code) = status { code } else { 1 }))
    }

    /// What it has printed since the last call.
    pub fn output(&mut self) -> String {
        self.output.read()
    }

    /// Ends whatever is left of it. All that it has printed can then be read.
    pub async fn end(&mut self) {
        if let Some(running) = self.running.take() {
            running.end().await;
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.running = None;
        self.registry.remove_slot(&self.slot.identity.id);
    }
}
