//! `gmcp host`: a stdio MCP server as an instance that any number of clients share.
//!
//! `gmcp run` starts this in place of the server. It is an ordinary [`Game`], which checks the
//! token and the fence, and whose commands are the server's tools. It ends when the server does.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::process::Command;
use tokio::runtime::Handle;

use crate::error::{Code, Error, Result};
use crate::game::{Call, Game};
use crate::launch::cannot_start;
use crate::platform;
use crate::registry::Launch;
use crate::wire::mcp::{Session, pipes::Pipes};
use crate::wire::ndjson::{PROMPT, PROMPTS, ReplyLine};
use crate::wire::{CommandSpec, Failure, Reply};

/// How often the thread that admits commands looks for news of the server.
const GLANCE: Duration = Duration::from_millis(50);
/// How long a server's exit and the end of its output may lie apart.
const LAST_WORDS: Duration = Duration::from_millis(200);

type Server = Arc<Session<Pipes>>;

/// Returns the server's exit status.
pub async fn host(program: &Path, arguments: &[OsString]) -> Result<i32> {
    let mut command = Command::new(program);
    // The port and the token are this process's, and no business of a game that the server starts.
    command.args(arguments).env_remove(Launch::VARIABLE).env_remove("GAME_PORT");
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().map_err(|cause| cannot_start(program, &cause))?;
    let Some((input, output)) = child.stdin.take().zip(child.stdout.take()) else {
        return Err(Code::LaunchFailed.error("the server has no standard input or output"));
    };
    let pipes = Pipes::new(input, output, |stray| drop(std::io::stdout().write_all(stray)));
    let server = Arc::new(Session::begin(pipes).await?);
    let game = Game::builder("").open_ended(server.commands().await?).publish()?;

    let (news, listed) = mpsc::channel();
    let (shared, runtime) = (Arc::clone(&server), Handle::current());
    let admitting = tokio::task::spawn_blocking(move || admit(game, &listed, &shared, &runtime));
    tokio::select! {
        () = follow_tools(&server, news) => {}
        () = server.transport().closed() => {}
        _ = child.wait() => {}
    }
    let ending = async { tokio::join!(child.wait(), server.transport().closed()) };
    let _ = tokio::time::timeout(LAST_WORDS, ending).await;
    let _ = admitting.await;
    Ok(child.try_wait().ok().flatten().map_or(1, platform::exit_code))
}

async fn follow_tools(server: &Server, news: mpsc::Sender<Vec<CommandSpec>>) {
    loop {
        server.transport().tools_changed().await;
        match server.commands().await {
            Ok(commands) => drop(news.send(commands)),
            Err(error) => tracing::warn!("cannot list the server's new tools: {error}"),
        }
    }
}

/// Passes on each command that may run, until nobody is left to send `listed` news.
fn admit(mut game: Game, listed: &mpsc::Receiver<Vec<CommandSpec>>, to: &Server, runtime: &Handle) {
    loop {
        match listed.try_recv() {
            Ok(commands) => game.set_commands(commands),
            Err(mpsc::TryRecvError::Empty) => {}
            Err(mpsc::TryRecvError::Disconnected) => return,
        }
        if let Some(call) = game.wait(GLANCE) {
            runtime.spawn(forward(call, Arc::clone(to)));
        }
    }
}

/// A mutation counts as running for as long as its `call` is held, even if its client has gone.
async fn forward(mut call: Call, server: Server) {
    let as_reply = |result: Result<_>| result.map(Reply::from).map_err(Failure::Failed);
    let answer = match call.command() {
        PROMPTS => as_reply(server.prompts().await),
        PROMPT => {
            let name: String = call.arg("name").unwrap_or_default();
            as_reply(server.prompt(&name, call.arg("arguments").unwrap_or_default()).await)
        }
        tool => server.call(&server.tool_request(tool, &call.args())).await,
    };
    if matches!(answer, Err(Failure::Broken(_))) && server.transport().is_closed() {
        // No answer would be true. The client learns it from the end of this process.
        return std::future::pending().await;
    }
    call.answer(ReplyLine::from(answer.map_err(Error::from)));
}
