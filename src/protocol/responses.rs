//! The responses. That to a command is the [`Answer`](crate::wire::Answer) of its instance.

use std::collections::BTreeMap;
use std::path::PathBuf;

use futures_util::stream::{self, BoxStream, StreamExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::Listed;
use crate::build::Manifest;
use crate::json::Json;
use crate::lease::{Fence, Handle, Holding, Lease};
use crate::record::Summary;
use crate::registry::{Address, ErrorPolicy, Event, Instance, InstanceId, Labels, Ports};
pub use crate::verdict::Judged;
use crate::verdict::Logged;
use crate::wire::CommandSpec;

/// Each addition to what a request follows.
pub type Additions<T> = BoxStream<'static, crate::Result<Vec<T>>>;

#[derive(Serialize, Deserialize)]
pub struct HeldResource {
    pub name: String,
    pub lease: Holding,
    /// The lease has no instance.
    pub alone: bool,
    pub host: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Vacancy {
    pub name: String,
    pub project: Option<PathBuf>,
    /// It is for a job, such as an import, and not for an instance.
    pub job: bool,
    /// It is filled only on demand.
    pub spare: bool,
    /// Why its last start failed.
    pub failure: Option<String>,
    pub host: Option<String>,
}

macro_rules! responses {
    ($($response:item)*) => {$(
        #[derive(Serialize, Deserialize, JsonSchema)]
        $response
    )*};
}

responses! {
    pub struct Instances {
        #[serde(serialize_with = "with_queues")]
        #[schemars(with = "Vec<Value>")]
        pub instances: Vec<Listed>,
    }

    pub struct Connected {
        #[schemars(with = "Value")]
        pub instance: Box<Listed>,
        pub launched: bool,
        /// In an editor, the one that the holder works in.
        pub scene: Option<String>,
        #[schemars(with = "Vec<Value>")]
        pub commands: Vec<CommandSpec>,
    }

    pub struct Stopped {
        pub stopped: Vec<StoppedCopy>,
    }

    pub struct StoppedCopy {
        pub name: String,
        /// Unless none was running in its slot.
        pub instance: Option<InstanceId>,
        /// It would have started on demand.
        pub spare: bool,
    }

    pub struct Restarted {
        pub instance: Granted,
    }

    #[derive(Default)]
    pub struct Doings {
        /// Those that are held.
        #[schemars(with = "Vec<Value>")]
        pub resources: Vec<HeldResource>,
        /// The slots that have no instance now.
        #[schemars(with = "Vec<Value>")]
        pub vacancies: Vec<Vacancy>,
        /// For each project that is in one.
        pub repositories: BTreeMap<PathBuf, PathBuf>,
        /// Those that have answered, of a remote or a farm.
        #[serde(default)]
        pub hosts: Vec<String>,
    }

    pub struct RecordList {
        #[schemars(with = "Vec<Value>")]
        pub records: Vec<Summary>,
    }

    pub struct RecordText {
        pub text: String,
        pub end: u64,
    }

    pub struct SourceList {
        /// Of the game.
        pub name: String,
        pub project: PathBuf,
        pub manifest: Manifest,
    }

    #[derive(Clone, Debug)]
    pub struct Grant {
        pub lease: Handle,
        pub ttl_ms: u64,
        /// In the order asked.
        pub instances: Vec<Granted>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub resources: Vec<String>,
        #[serde(skip)]
        pub fence: Fence,
    }

    #[derive(Clone, Debug)]
    pub struct Granted {
        pub id: InstanceId,
        pub name: String,
        pub address: Address,
        /// Unless it runs on another machine. Its address then has the port 0.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub pid: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub host: Option<String>,
        #[schemars(with = "u64")]
        pub fence: Fence,
        #[serde(default, skip_serializing_if = "Ports::is_empty")]
        pub ports: Ports,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub display: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub engine: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub errors: Option<ErrorPolicy>,
        /// It has the request's `start` behind it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub started: bool,
    }

    pub struct StartKept {}

    pub struct EngineErrors {
        #[schemars(with = "Vec<Value>")]
        pub errors: Vec<Logged>,
    }

    #[derive(Default)]
    pub struct Started {
        /// What selects its games. There are none if nothing was started.
        pub labels: Labels,
        /// Of those that are live.
        pub names: Vec<String>,
    }

    pub struct PoolWarnings {
        pub warnings: Vec<String>,
    }

    pub struct Renewed {
        pub lease: Handle,
        pub ttl_ms: u64,
    }

    pub struct Standing {
        pub lease: Handle,
    }

    pub struct Released {
        /// Whether there was anything to give back.
        pub released: bool,
    }

    /// What has been freed, and from whom.
    pub struct Broken {
        pub instance: InstanceId,
        /// The same, in words.
        pub shown: String,
        pub holder: Option<String>,
    }

    pub struct Offered {
        #[schemars(with = "Vec<Value>")]
        pub commands: Vec<CommandSpec>,
    }

    pub struct Prompted {
        /// Whose they are, unless none is running.
        pub instance: Option<InstanceId>,
        /// That of MCP's `prompts/list` or `prompts/get`.
        pub result: Value,
    }

    pub struct Lines {
        pub lines: Vec<String>,
        #[serde(skip)]
        pub more: Option<Additions<String>>,
    }

    pub struct Journal {
        #[schemars(with = "Vec<Value>")]
        pub events: Vec<Event>,
        #[serde(skip)]
        pub more: Option<Additions<Event>>,
    }
}

/// What there is so far, and then each addition.
pub fn batches<T: Send + 'static>(so_far: Vec<T>, more: Option<Additions<T>>) -> Additions<T> {
    stream::iter([Ok(so_far)]).chain(stream::iter(more).flatten()).boxed()
}

fn with_queues<S: Serializer>(rows: &[Listed], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(rows.iter().map(|row| match row.usage.queue.as_slice() {
        [] => Json::of(row),
        queue => Json::of(row).with("queue", Json::of(queue)),
    }))
}

impl Granted {
    pub fn of(instance: &Instance, fence: Fence) -> Self {
        Self {
            id: instance.id().clone(),
            name: instance.identity().name.clone(),
            address: instance.address(),
            pid: Some(instance.entry.pid),
            host: None,
            fence,
            ports: instance.entry.ports.clone(),
            display: instance.entry.display.clone(),
            engine: instance.entry.engine.clone(),
            errors: instance.entry.errors,
            started: instance.entry.start.is_some(),
        }
    }
}

impl Grant {
    pub fn of(lease: &Lease, instances: &[Instance]) -> Self {
        Self {
            lease: lease.handle().clone(),
            ttl_ms: lease.ttl_ms,
            instances: instances.iter().map(|it| Granted::of(it, lease.fence)).collect(),
            resources: lease.resources().iter().map(|seat| seat.identity.name.clone()).collect(),
            fence: lease.fence,
        }
    }
}
