//! `gmcp link`: JSON-RPC on stdin and stdout, for language bindings. `docs/link.md` specifies it.
//!
//! This file reads requests and runs each as a task. [`message`] has their envelope, and
//! [`running`] hands each to one of the link's [`sessions`].

mod message;
mod running;
mod sessions;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::client::Context;
use crate::error::{Code, Result};
use crate::json::Json;
use crate::pipe::{self, Outbox};
use crate::platform::{self, Process};
use crate::protocol::{Ending, LINK_VERSION, Notification};
use crate::remote::Hosts;
use crate::sync::lock;
use crate::wire::jsonrpc::Message;
use crate::wire::{MESSAGE_LIMIT, lines};
use message::Incoming;
use running::Running;
use sessions::Sessions;

/// How long requests may go on after stdin ends, for a script that pipes them in.
const LAST_CALLS: Duration = Duration::from_secs(1);

struct Link {
    outbox: Outbox<Message>,
    sessions: Sessions,
    /// The requests under way, by the text of their id.
    running: Mutex<HashMap<String, CancellationToken>>,
    input_ended: CancellationToken,
}

/// Serves one client until its input ends. With `Hosts`, its games are theirs. What could not be had
/// is reported to it.
pub async fn serve(context: Result<(Context, Option<Hosts>)>) -> Result<()> {
    let outbox = Outbox::new()?;
    let (context, hosts) = match context {
        Ok(both) => both,
        Err(error) => {
            let _ =
                outbox.send(Message::response(Json::default(), Err(error.clone().into()))).await;
            return Err(error);
        }
    };
    let (gmcp, pid) = (env!("CARGO_PKG_VERSION"), context.process.pid);
    drop(outbox.send(Notification::Hello { link: LINK_VERSION, gmcp, pid }.into()));
    let (sessions, (running, input_ended)) = (Sessions::new(context, hosts), Default::default());
    let link = Arc::new(Link { outbox, sessions, running, input_ended });
    let parent = platform::parent_pid().and_then(|pid| Process::find(pid).ok()?);
    let mut requests = JoinSet::new();
    tokio::select! {
        read = read(&link, &mut requests) => read?,
        // A process that it has forked may keep the pipe open.
        Some(()) = async { parent?.exited().await; Some(()) } => {}
    }
    link.input_ended.cancel();
    if parent.is_some_and(Process::is_dead) {
        link.sessions.close_all(Ending::Abandoned).await;
    }
    let mut finish = async || {
        let all_done = async { while requests.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(LAST_CALLS, all_done).await;
    };
    finish().await;
    // So that each of the rest still gets an answer.
    lock(&link.running).values().for_each(CancellationToken::cancel);
    finish().await;
    requests.shutdown().await;
    link.sessions.close_all(Ending::Released).await;
    let _ = tokio::time::timeout(LAST_CALLS, link.outbox.drained()).await;
    Ok(())
}

async fn read(link: &Arc<Link>, requests: &mut JoinSet<()>) -> Result<()> {
    let mut is_in_long_line = false;
    let mut input = pipe::lines(move |line| {
        let is_cut = line.len() > MESSAGE_LIMIT && !line.ends_with(b"\n");
        match std::mem::replace(&mut is_in_long_line, is_cut) {
            true => None,
            false if is_cut => {
                Some(Err((Json::default(), lines::too_long(Code::InvalidParams).into())))
            }
            false => Incoming::parse(&line).transpose(),
        }
    })?;
    while let Some(room) = link.outbox.room().await
        && let Some(line) = input.recv().await
    {
        while requests.try_join_next().is_some() {}
        match line.map(|parsed| parsed.and_then(|request| Running::admit(link, request, room))) {
            Some(Ok(running)) => drop(requests.spawn(running.answer())),
            Some(Err((id, fault))) => drop(link.outbox.send(Message::response(id, Err(fault)))),
            None => {}
        }
    }
    Ok(())
}
