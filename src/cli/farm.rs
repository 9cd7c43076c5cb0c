//! `gmcp farm`.

use clap::Subcommand;
use serde_json::json;

use super::output::note;
use super::{Shell, table};
use crate::client::Context;
use crate::error::{Code, Result};
use crate::remote::farm::{self, Survey};
use crate::remote::{Hosts, SshAddress, book};
use crate::settings::Settings;
use crate::text;

/// Of the queue, and of a host's holders.
const MOST_SHOWN: usize = 32;

#[derive(Subcommand)]
pub enum Command {
    /// Offer this machine's instances to the farm, until stopped
    #[command(after_help = "Example:\n  \
        gmcp farm join --farm https://etcd:2379 --as box1 --reach ssh://ci@box1")]
    Join {
        /// This host's name in the farm
        #[arg(long = "as", value_name = "NAME", value_parser = book::parse_name)]
        name: String,
        /// Where clients reach this machine's gmcp
        #[arg(long, value_name = "ssh://[USER@]HOST[:PORT]")]
        reach: SshAddress,
    },
    /// List the hosts, their holders and the queue
    #[command(after_help = "Example:\n  gmcp farm ls")]
    Ls,
    /// Have a host finish what runs, and take no more
    #[command(after_help = "Example:\n  gmcp farm drain box1")]
    Drain { name: String },
    /// Have a drained host take requests again
    #[command(after_help = "Example:\n  gmcp farm resume box1")]
    Resume { name: String },
}

impl Command {
    pub async fn run(self, shell: &Shell) -> Result<()> {
        // A farm is the whole machine's, whatever project the environment names.
        let mut settings = Settings::read_leniently(None)?;
        settings.project = None;
        let Some(Hosts::Farm(farm)) = shell.hosts(&settings)? else {
            let hint = "give its etcd with --farm or GMCP_FARM";
            return Err(Code::InvalidParams.error("no farm is named").hint(hint));
        };
        match self {
            Self::Join { name, reach } => {
                let context = Context::new(shell.registry.clone(), settings)?;
                match farm::announce(&farm, &context, &name, &reach, &note).await? {}
            }
            Self::Ls if shell.output.json => shell.output.data(&farm.survey().await?),
            Self::Ls => shell.output.raw(&tables(&farm.survey().await?)),
            Self::Drain { name } => {
                farm.set_draining(&name, true).await?;
                let line = format!("{name} takes no more; `gmcp farm ls` shows who still holds it");
                shell.output.either(&json!({"host": name, "draining": true}), &line)
            }
            Self::Resume { name } => {
                farm.set_draining(&name, false).await?;
                let line = format!("{name} takes requests");
                shell.output.either(&json!({"host": name, "draining": false}), &line)
            }
        }
    }
}

pub fn tables(survey: &Survey) -> String {
    let warning = survey.alarm.as_ref().map(|alarm| {
        let hint = alarm.hint.as_deref().unwrap_or_default();
        text::printable_lines(&format!("warning: {alarm}\n  hint: {hint}\n\n"))
    });
    warning.unwrap_or_default() + &hosts_and_queue(survey)
}

fn hosts_and_queue(Survey { hosts, queue, .. }: &Survey) -> String {
    if hosts.is_empty() && queue.is_empty() {
        return "No host has joined. Run `gmcp farm join` on each.\n".into();
    }
    let hosts = hosts.iter().map(|host| {
        let shown = host.holders.iter().take(MOST_SHOWN);
        let holders = Vec::from_iter(shown.map(|it| format!("{}: {}", it.instance, it.holder)));
        let holders = if holders.is_empty() { "-".into() } else { holders.join(", ") };
        let state = if host.draining { "draining" } else { "serving" };
        [host.name.clone(), host.reach.clone(), state.into(), host.games.len().to_string(), holders]
    });
    let table = table::of_texts(["HOST", "REACH", "STATE", "GAMES", "HOLDERS"], hosts);
    let waiters = (1..=MOST_SHOWN).zip(queue).map(|(place, waiter)| {
        let host = waiter.host.as_deref().unwrap_or("-");
        [place.to_string(), waiter.holder.clone(), waiter.wants.clone(), host.into()]
    });
    let waiters = table::of_texts(["PLACE", "WAITING", "FOR", "OFFERED BY"], waiters);
    let queue = match queue.len() {
        0 => "Nobody is waiting.".into(),
        1..=MOST_SHOWN => waiters.trim_fmt(),
        all => format!("{}\n… and {} more", waiters.trim_fmt(), all - MOST_SHOWN),
    };
    format!("{}\n\n{queue}\n", table.trim_fmt())
}
