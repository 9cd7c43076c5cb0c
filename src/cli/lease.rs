//! `gmcp lease`.

use std::sync::Arc;

use clap::{Args, Subcommand};
use serde_json::json;

use super::Shell;
use super::args::{Asking, Name, Select};
use super::output::{Output, note};
use crate::error::{Code, Result};
use crate::lease::Handle;
use crate::platform::{self, Process};
use crate::protocol::{Acquire, Break, Broken, Ending, Handler, Release, Renew};
use crate::registry::Resource;
use crate::session;

#[derive(Subcommand)]
pub enum Command {
    /// Take a lease and print its handle; only its TTL or a release ends it
    #[command(after_help = "Example:\n  gmcp lease acquire --as me\n  \
        gmcp call --as me move dx=1\n  gmcp lease release --as me")]
    Acquire(Asking),
    /// Take a lease, print it as one line of JSON, and hold it until stdin closes
    ///
    /// It also ends when the parent process does. If the lease is lost, this prints an error line
    /// and exits with status 4.
    #[command(after_help = "Example:\n  gmcp lease hold --count 2 --as my-harness")]
    Hold(Asking),
    /// Restart a lease's TTL
    #[command(after_help = "Example:\n  gmcp lease renew \"$lease\"")]
    Renew(Which),
    /// Give a lease back
    #[command(after_help = "Example:\n  gmcp lease release \"$lease\"")]
    Release(Which),
    /// Free an instance by force, its mutation in flight included
    #[command(after_help = "Example:\n  gmcp lease break -i arena-2")]
    Break {
        /// Free this resource instead
        #[arg(long, value_name = "NAME", value_parser = Resource::parse)]
        #[arg(conflicts_with_all = ["instance", "labels", "kind"])]
        resource: Option<Resource>,
        #[command(flatten)]
        select: Select,
    },
}

#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Which {
    /// Its handle [default: every lease of your name in this project]
    #[arg(value_name = "H")]
    handle: Option<String>,
    #[command(flatten)]
    name: Name,
}

impl Which {
    fn open(self, shell: &Shell) -> Result<(Arc<dyn Handler>, Option<Handle>)> {
        if self.handle.is_none() && self.name.get().is_none() {
            let error = Code::InvalidParams.error("no lease is named");
            return Err(error.hint("give its handle, or its holder with --as NAME"));
        }
        let session = self.name.session(shell, shell.lenient_context(None)?, "gmcp lease")?;
        Ok((session, self.handle.map(Handle::from)))
    }
}

impl Command {
    pub async fn run(self, shell: &Shell) -> Result<()> {
        let output = shell.output;
        let quietly = |value| if output.json { output.data(&value) } else { Ok(()) };
        match self {
            Self::Acquire(asking) => {
                let session = asking.remembered_session(shell, "gmcp lease")?;
                let grant =
                    session.ask(Acquire { detached: true, ..asking.request() }, &note).await?;
                let printed = output.either(&grant, grant.lease.as_str());
                if printed.is_err() {
                    session.ask(Release::of(&grant.lease), &note).await?;
                }
                printed
            }
            Self::Hold(asking) => hold(&asking, shell).await.inspect_err(|error| {
                if !output.json {
                    let _ = Output { json: true }.data(&json!({"error": error}));
                }
            }),
            Self::Renew(which) => {
                let (session, lease) = which.open(shell)?;
                quietly(json!(session.ask(Renew { lease }, &note).await?))
            }
            Self::Release(which) => {
                let (session, lease) = which.open(shell)?;
                quietly(json!(session.ask(Release { lease, abandon: false }, &note).await?))
            }
            Self::Break { resource, select } => {
                let session =
                    shell.session(select.lenient_context(shell)?, "`gmcp lease break`")?;
                let request = Break { selector: select.selector(), resource };
                let Broken { instance, shown, holder } = session.ask(request, &note).await?;
                let line = match &holder {
                    Some(holder) => format!("took {shown} from {holder}"),
                    None => format!("{shown} had no holder"),
                };
                output.either(&json!({"instance": instance, "holder": holder}), &line)
            }
        }
    }
}

async fn hold(asking: &Asking, shell: &Shell) -> Result<()> {
    let session = asking.remembered_session(shell, "gmcp lease hold")?;
    let parent = platform::parent_pid().and_then(|pid| Process::find(pid).ok()?);
    let orphaned = async || match parent {
        Some(parent) => parent.exited().await,
        None => std::future::pending().await,
    };
    let stdin_closed =
        async || tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await;
    // A closed stdin ends a wait, but `gmcp lease hold </dev/null` still gets what is free.
    let queued = tokio::sync::Notify::new();
    let progress = |news: &str| {
        note(news);
        queued.notify_one();
    };
    let grant = tokio::select! {
        acquired = session.ask(asking.request(), &progress) => acquired?,
        _ = async { queued.notified().await; stdin_closed().await } => {
            let hint = "keep its stdin open for as long as the lease is wanted";
            return Err(Code::Busy.error("stdin closed while it waited for the lease").hint(hint));
        }
        () = orphaned() => return Ok(()),
    };
    Output { json: true }.data(&grant)?;
    tokio::select! {
        lost = session::keep(&*session, &grant, &|| ()) => return Err(lost),
        _ = stdin_closed() => {}
        () = orphaned() => {}
    }
    // A dead parent's lease ends as a dead holder's and not as a release, so that a pool replaces
    // the game that it was using.
    let has_died = parent.is_some_and(Process::is_dead);
    session.close(if has_died { Ending::Abandoned } else { Ending::Released }).await;
    Ok(())
}
