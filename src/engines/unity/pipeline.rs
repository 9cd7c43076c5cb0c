//! The HTTP interface of the package `com.unity.pipeline`, as a client.

use async_trait::async_trait;
use hyper::StatusCode;
use serde_json::Value;

use super::BLOCKED_AFTER;
use super::replies::{arguments, check_result, complaint};
use crate::error::{Code, Result};
use crate::json::Json;
use crate::registry::{Instance, Kind};
use crate::text;
use crate::wire::http::{Pending, Server};
use crate::wire::{self, Answer, Catalog, CommandSpec, Connections, Failure, Image, Instruction};
use crate::wire::{Refusal, Status, Wire, lines};

/// Unity's own limit for most commands comes first, so that its word on them is heard.
const TIMEOUT_MS: u64 = 65_000;

pub struct Pipeline {
    server: Server,
    kind: Kind,
    call: Pending,
}

impl Pipeline {
    pub fn new(instance: &Instance) -> Result<Self> {
        let server = Server::new(instance.address(), wire::token(instance, instance.control())?)?;
        Ok(Self { server, kind: instance.identity().kind, call: Pending::default() })
    }

    /// What `path` says; `None` if this release, or a player, does not have it.
    async fn get(&self, path: &'static str) -> Result<Option<Json>> {
        let (status, said) = self.server.ask(path, None).await?;
        let is_refused = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::TOO_MANY_REQUESTS);
        if is_refused || status.is_server_error() {
            return Err(failure(status, &said).into());
        }
        Ok(status.is_success().then_some(said))
    }

    /// What the main thread says; `None` while it is blocked.
    async fn editor_status(&self) -> Result<Option<Json>> {
        if self.kind != Kind::Editor {
            return Ok(Some(Json::default()));
        }
        let asked = tokio::time::timeout(BLOCKED_AFTER, self.get("/api/editor_status"));
        Ok(asked.await.ok().transpose()?.map(Option::unwrap_or_default))
    }
}

#[async_trait]
impl Wire for Pipeline {
    async fn greet(&mut self) -> Result<Catalog> {
        let (status, said) = self.server.ask("/api/commands", None).await?;
        if !status.is_success() {
            return Err(failure(status, &said).into());
        }
        let listed = lines::tree(&said.get("commands"))?;
        let listed =
            listed.as_array().ok_or_else(|| lines::unexpected(&said, "Unity's commands"))?;
        let commands: Vec<_> = listed.iter().filter_map(command).collect();
        let names = commands.iter().map(|spec| spec.name.clone()).filter(|name| name.contains(' '));
        let aliases = names.map(|name| (name.replace(' ', "."), name)).collect();
        // Each command dials anew, as a reload may have given the port to another editor.
        Ok(Catalog { commands, aliases, connections: Connections::Brief, ..Catalog::default() })
    }

    async fn greet_again(&mut self, known: &Catalog) -> Result<Catalog> {
        self.get("/api/status").await.map(|_| known.clone())
    }

    async fn send(&mut self, request: &Instruction) -> Result<()> {
        let server = self.server.clone();
        // A shorter one would only make Unity stop saying when the command has ended.
        let timeout = request.timeout.map(text::millis).filter(|&ms| ms > TIMEOUT_MS);
        let timeout = timeout.map(|ms| ("timeout", Json::of(&ms.min(i32::MAX as u64))));
        let asked = [("command", Json::of(&request.command)), ("parameters", request.args.clone())];
        let request = Json::object(asked.into_iter().chain(timeout));
        self.call = Pending::of(async move {
            let (status, said) = server.ask("/api/exec", Some(&request)).await?;
            if !status.is_success() || said.get("success") != true {
                return Err(failure(status, &said));
            }
            let mut data = check_result(said.get("result")).map_err(Failure::Failed)?;
            let has_error = data.get("error").as_string().is_some_and(|error| !error.is_empty());
            if has_error && data.get("success").is_null() {
                return Err(Failure::Failed(complaint(&data)));
            }
            let is_picture = data.get("encoding") == "png";
            let images =
                Vec::from_iter(is_picture.then(|| Image::take(&mut data, "base64")).flatten());
            Ok(Answer { images, ..data.into() })
        });
        Ok(())
    }

    async fn receive(&mut self) -> Result<Answer, Failure> {
        self.call.answer().await
    }

    async fn status(&mut self, _fence: Option<u64>) -> Result<Status> {
        let scanning = match self.get("/api/status").await?.unwrap_or_default().get("status") {
            // The command itself is then refused, with the words of the dialog.
            state if state == "blocked_by_dialog" => false,
            state if state == "settling" => true,
            _ => self.editor_status().await?.is_none_or(|editor| {
                editor.get("compiling") == true || editor.get("domainReloadInProgress") == true
            }),
        };
        Ok(Status { scanning, ..Status::default() })
    }

    /// A command that has timed out no longer counts as active, though it may hold the main thread.
    async fn is_busy(&mut self, _fence: Option<u64>) -> Result<bool> {
        let progress = self.get("/api/progress").await?.unwrap_or_default();
        Ok(progress.get("active") == true || self.editor_status().await?.is_none())
    }

    async fn obstacle(&mut self) -> Result<Option<&'static str>> {
        if self.get("/api/status").await?.unwrap_or_default().get("status") == "blocked_by_dialog" {
            return Ok(Some("is waiting for an answer to a dialog"));
        }
        let is_silent = self.editor_status().await?.is_none();
        Ok(is_silent.then_some("is importing or hangs: its main thread does not answer"))
    }

    fn is_open(&mut self) -> bool {
        true
    }
}

/// Unity marks none as read-only, so each is a `write`.
fn command(listed: &Value) -> Option<CommandSpec> {
    let name = listed["command"].as_str().or(listed["name"].as_str())?;
    let schema = match &listed["schema"] {
        Value::String(text) => serde_json::from_str(text).unwrap_or_default(),
        schema => schema.clone(),
    };
    // Those that take long declare how many seconds.
    let own =
        listed["parameters"].as_array().into_iter().flatten().find(|it| it["name"] == "timeout");
    let seconds = own.and_then(|it| it["defaultValue"].as_f64()).unwrap_or(0.0).min(3600.0);
    Some(CommandSpec {
        args: arguments(listed),
        schema,
        // The others are for asking after a compilation or a test run while it lasts.
        needs_idle: listed["mainThreadRequired"] != false,
        timeout_ms: Some(TIMEOUT_MS.max(seconds as u64 * 1000 + 5000)),
        ..CommandSpec::new(name, listed["description"].as_str().unwrap_or_default())
    })
}

fn failure(status: StatusCode, said: &Json) -> Failure {
    let error = complaint(said);
    let ours = |code: Code| code.error(format!("Unity answered {status}: {}", error.message));
    let is_busy = said.get("status") == "busy" || status == StatusCode::TOO_MANY_REQUESTS;
    // Older releases answer so, with 400, in place of a gateway timeout.
    let has_given_up = error.message.contains("Main thread operation timed out");
    match status {
        _ if is_busy => {
            Failure::Refused(Refusal::NotNow, ours(Code::Busy).hint("nothing ran; send it again"))
        }
        StatusCode::UNAUTHORIZED => Failure::Refused(
            Refusal::NotThere,
            ours(Code::Unreachable).hint("another editor may have its port; `gmcp ls` shows them"),
        ),
        _ if status.is_server_error() || has_given_up => {
            Failure::Broken(ours(Code::ProtocolError).hint("see Unity's console"))
        }
        _ if said.get("success") == false || !said.get("error").is_null() => Failure::Failed(error),
        _ => Failure::Broken(lines::unexpected(said, "a reply of Unity's")),
    }
}
