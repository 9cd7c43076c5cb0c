//! What a client can ask, whoever it is and wherever the games are.
//!
//! Each [`Request`], [`Response`] and [`Notification`] is defined here and nowhere else. The
//! command line, MCP, the link and the Rust API turn their input into requests for a [`Handler`]: a
//! `session` for this machine, or a `remote` that sends them to a session on another. On the link
//! they travel as they serialise, and the MCP tools take their schemas from them.

mod notifications;
mod params;
#[cfg(test)]
mod reference;
mod requests;
mod responses;
mod wants;

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use notifications::Notification;
pub use params::{LONGEST_PARAM, invalid, properties, read_params};
pub use requests::*;
pub use responses::*;
pub use wants::{Wants, Wish, accepts, check_one_project, no_pool_elsewhere, wrong_host};

pub use crate::client::Caller;
pub use crate::client::{Listed, Progress};
use crate::error::{Code, Result};
use crate::json::Json;
use crate::record::Step;
use crate::registry::InstanceId;
use crate::settings::Root;
use crate::wire::{Answer, lines};

/// The version of the link's protocol. It rises only for a change that an older client would
/// misread.
pub const LINK_VERSION: u32 = 1;
/// For a turn, unless a request says otherwise. A program's `acquire` has no limit.
pub const DEFAULT_WAIT: Duration = Duration::from_secs(30);

/// One connection, with any number of holders. Its leases end when it is dropped.
#[async_trait]
pub trait Handler: Send + Sync {
    /// A holder's requests take effect in the order in which their futures are first polled.
    /// Dropping one cancels it.
    async fn handle(&self, holder: Option<&str>, request: Request, progress: Progress<'_>)
    -> Reply;

    /// Gives back all that it has, and returns once that has happened.
    async fn close(&self, ending: Ending);

    /// Notes the folder that its client has open, which means something only on this machine.
    fn move_to(&self, _root: Root) {}
}

/// How the leases of a connection end with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Released,
    /// As at the death of their holder, so that a pool replaces their games.
    Abandoned,
}

/// Who is at the other end of a connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Peer {
    /// What others see as the holder of a request that names none.
    pub name: String,
    /// `None` for a program, such as a test, which says each time what it means.
    pub agent: Option<Agent>,
    #[serde(default)]
    pub caller: Caller,
}

/// An agent stays with the instance that it has reached, and keeps to its own project.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Agent {
    /// Every mutation, launch and stop is refused.
    pub read_only: bool,
    pub span: Span,
}

/// How long an agent's connection lasts, and so what it remembers and holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Span {
    /// Over stdio.
    Process,
    Session,
    /// Over HTTP without a session: the `instance` and `lease` arguments carry the state.
    Request,
}

impl Peer {
    pub fn program(name: impl Into<String>) -> Self {
        Self { name: name.into(), agent: None, caller: Caller::Connection }
    }

    /// A program named for what it is and for this process.
    pub fn unnamed(what: &str) -> Self {
        Self::program(format!("{what:.80} (pid {})", std::process::id()))
    }
}

/// Whose a request is, as it says on the link beside its own parameters.
#[derive(Serialize, Deserialize)]
pub struct Sender {
    pub holder: Option<String>,
    /// One of several connections that share the link, which lasts until it is closed.
    pub client: Option<String>,
    /// Who has that connection, unless it is a program.
    pub peer: Option<Peer>,
}

impl Sender {
    fn has(param: &str) -> bool {
        ["holder", "client", "peer"].contains(&param)
    }

    pub fn of(params: &Json) -> Result<Self> {
        read_params(params, Self::has)
    }

    /// The parameters of `request` as this one sends it.
    pub fn around(&self, request: &Request) -> Json {
        Json::object(Json::of(request).fields().chain(Json::of(self).fields()))
    }
}

/// All that comes back for a request.
pub struct Reply<T = Response> {
    pub outcome: Result<T>,
    pub asides: Asides,
}

/// What a reply volunteers, whether or not its request has succeeded.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Asides {
    pub notices: Vec<String>,
    /// The instance that an agent's connection is attached to now.
    pub attached: Option<InstanceId>,
    /// For a client on another machine: the instance that it has driven, and its build.
    pub drove: Option<(InstanceId, String)>,
    /// For a replay: a command as it would have been recorded.
    #[serde(skip)]
    pub step: Option<Box<Step>>,
}

impl<T> From<Result<T>> for Reply<T> {
    fn from(outcome: Result<T>) -> Self {
        Self { outcome, asides: Asides::default() }
    }
}

impl<T> Reply<T> {
    /// The outcome, once `tell` has had the notices.
    pub fn telling(self, tell: impl Fn(&str)) -> Result<T> {
        self.asides.notices.iter().for_each(|notice| tell(notice));
        self.outcome
    }
}

/// A request whose response has a known type.
pub trait Method: Into<Request> {
    type Output;

    fn output(response: Response) -> Result<Self::Output>;
}

impl dyn Handler + '_ {
    /// [`Handler::handle`] for a connection with one holder.
    pub async fn send<M: Method>(&self, request: M, progress: Progress<'_>) -> Reply<M::Output> {
        let Reply { outcome, asides } = self.handle(None, request.into(), progress).await;
        Reply { outcome: outcome.and_then(M::output), asides }
    }

    /// [`send`](Self::send), where `tell` hears of both waits and notices.
    pub async fn ask<M: Method>(&self, request: M, tell: Progress<'_>) -> Result<M::Output> {
        self.send(request, tell).await.telling(tell)
    }
}

/// For each method: its name on the link, its request and its response.
macro_rules! methods {
    ($($name:literal: $request:ident => $response:ty,)*) => {
        #[derive(Clone, Debug, Serialize, derive_more::From)]
        #[serde(untagged)]
        pub enum Request {
            $($request($request),)*
        }

        #[derive(Serialize)]
        #[serde(untagged)]
        pub enum Response {
            $($request($response),)*
        }

        impl Request {
            /// `None` if there is no such method.
            pub fn parse(method: &str, params: &Json) -> Option<Result<Self>> {
                let request = match method {
                    $($name => read_params(params, |it| !Sender::has(it)).map(Self::$request),)*
                    _ => return None,
                };
                Some(request.and_then(|request| request.with_args(params)))
            }

            /// The schema of each parameter of `method`, and the names of those that it needs.
            pub fn schema(method: &str) -> Option<params::Properties> {
                match method {
                    $($name => Some(properties::<$request>()),)*
                    _ => None,
                }
            }

            pub fn method(&self) -> &'static str {
                match self {
                    $(Self::$request(_) => $name,)*
                }
            }

            /// The response to this, as it has come down a pipe.
            pub fn read_response(&self, result: &Json) -> Result<Response> {
                match self {
                    $(Self::$request(_) => read_part(result).map(Response::$request),)*
                }
            }
        }

        /// Each method, with the fields of its response.
        #[cfg(test)]
        fn responses() -> Vec<(&'static str, params::Properties)> {
            vec![$(($name, properties::<$response>()),)*]
        }

        $(
            impl Method for $request {
                type Output = $response;

                fn output(response: Response) -> Result<$response> {
                    match response {
                        Response::$request(output) => Ok(output),
                        _ => Err(Code::ProtocolError.error("the response is to another request")),
                    }
                }
            }
        )*
    };
}

methods! {
    "list": List => Instances,
    "connect": Connect => Connected,
    "stop": Stop => Stopped,
    "restart": Restart => Restarted,
    "acquire": Acquire => Grant,
    "keep_start": KeepStart => StartKept,
    "renew": Renew => Renewed,
    "check": Check => Standing,
    "release": Release => Released,
    "break": Break => Broken,
    "call": Call => Answer,
    "commands": Commands => Offered,
    "prompts": Prompts => Prompted,
    "logs": Logs => Lines,
    "events": Events => Journal,
    "machine": Machine => Doings,
    "records": Records => RecordList,
    "record": ReadRecord => RecordText,
    "files": Files => SourceList,
    "verdict": Verdict => Judged,
    "errors": Errors => EngineErrors,
    "pool": Pool => Started,
    "warnings": Warnings => PoolWarnings,
}

/// A part of a message from another machine.
pub fn read_part<T: serde::de::DeserializeOwned>(part: &Json) -> Result<T> {
    let broken = |cause| lines::broken(format!("an answer that this gmcp cannot read: {cause}"));
    part.read().map_err(|cause| broken(cause).hint("install the same release on both machines"))
}
