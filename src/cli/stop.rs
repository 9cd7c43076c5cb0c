//! `gmcp stop`.

use clap::Args;
use serde_json::json;

use super::Shell;
use super::args::Select;
use super::output::note;
use crate::error::Result;
use crate::launch;
use crate::registry::Slot;

/// Stop what gmcp started, with its whole process tree
#[derive(Args)]
#[command(after_help = "Example:\n  gmcp stop -i arena --all")]
pub struct Stop {
    /// Stop every match; outside a project, that is everything
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    select: Select,
}

impl Stop {
    pub async fn run(self, shell: &Shell) -> Result<()> {
        let (context, selector) = (self.select.lenient_context(shell)?, self.select.selector());
        let live = context.registry.list()?;
        // To "all", only a marked project is a boundary, and not each folder that a game ran in.
        let mut filter = context.scoped(&selector, if self.all { &[] } else { &live });
        filter.skips_private &= !self.all;
        let slots = launch::slots_to_stop(&context, &filter, &live, self.all)?;
        // A table that cannot be read must not keep anything from being stopped.
        let usages = context.arbiter.overview(&live).await.unwrap_or_default();
        for (instance, usage) in live.iter().zip(usages) {
            if let Some(lease) = usage.lease.filter(|lease| !lease.is_reset)
                && slots.iter().any(|slot| slot.holds(instance))
            {
                note(&format!(
                    "{instance} is held by {}, and is stopped all the same",
                    lease.holder
                ));
            }
        }
        launch::stop(&context, &slots).await?;
        let names: Vec<_> = slots.iter().map(|slot| slot.identity.name.as_str()).collect();
        shell.output.either(&json!({"stopped": names}), &summary(&slots))
    }
}

/// The copies of an elastic pool that were not running are only counted.
fn summary(slots: &[Slot]) -> String {
    let (spare, running): (Vec<_>, Vec<_>) = slots.iter().partition(|slot| slot.is_spare());
    let names = Vec::from_iter(running.iter().map(|slot| slot.identity.name.as_str())).join(", ");
    match (running.len(), spare.len()) {
        (0, 0) => "nothing to stop".into(),
        (_, 0) => format!("stopped {names}"),
        (0, spare) => format!("no copy was running; withdrew {spare} that could start on demand"),
        (_, spare) => format!("stopped {names}, and withdrew {spare} that could start on demand"),
    }
}
