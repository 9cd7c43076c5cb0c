//! The clients: each thread keeps one `gmcp` process at work, and notes what it was told.

use std::collections::HashMap;
use std::io::BufReader;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use super::connection::{Connection, Front, Request, json_line};
use super::processes::Place;
use super::stage::{INSTANCES, Stage, is_pooled};
use super::verdict::{Told, micros};
use crate::support::*;

/// Far longer than a run lets anyone wait, so that a stuck waiter cannot hide in a timeout.
const FOR_EVER_MS: u64 = 3_600_000;
const ALONE: &[Option<&str>] = &[None];
/// They ask at the same time on one connection, and may wait for each other.
const TWO_HOLDERS: &[Option<&str>] = &[Some("left"), Some("right")];

struct Client<'a> {
    stage: &'a Stage,
    place: &'a Place,
    number: usize,
    random: Rng,
    is_inside: bool,
    /// How many sessions and mutations it has named.
    names: u64,
}

/// One lease, from the request for it to its release.
struct Session {
    name: String,
    asked_at: u64,
    has_resource: bool,
    /// A mutation under it has been acknowledged, so it has been counted as a grant.
    is_counted: bool,
}

/// A session on a connection, with one request under way.
struct Errand {
    session: Session,
    holder: Option<&'static str>,
    awaits: Awaited,
    lease: Value,
    /// The instances of its grant, once for each mutation that is still to come.
    targets: Vec<Value>,
}

enum Awaited {
    Grant { count: usize },
    Mutation { args: Value },
    Release,
}

pub fn run(stage: &Stage, number: usize, seed: u64) {
    let (place, random) = (&stage.clients[number], Rng::with_seed(seed << 8 | number as u64));
    let mut client = Client { stage, place, number, random, is_inside: false, names: 0 };
    while client.begin() {
        // `None` means that its process was killed.
        let _ = match number % 8 {
            0 => client.command_line(),
            1 => client.converse(Front::Mcp, TWO_HOLDERS),
            2 => client.converse(Front::Link, TWO_HOLDERS),
            3 | 4 => client.converse(Front::Link, ALONE),
            _ => client.converse(Front::Mcp, ALONE),
        };
        place.reap();
    }
    *place.busy_since.lock().unwrap() = None;
    stage.door.set_rush(true);
}

impl Client<'_> {
    /// Waits at the door for its next lease. False once the run is over.
    fn begin(&mut self) -> bool {
        *self.place.busy_since.lock().unwrap() = None;
        self.stage.door.pass(std::mem::replace(&mut self.is_inside, true));
        *self.place.busy_since.lock().unwrap() = Some(Instant::now());
        !self.stage.finishing.load(SeqCst)
    }

    fn start(&self, command: &mut Command) -> (ChildStdin, ChildStdout) {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let pipes = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        *self.place.child.lock().unwrap() = Some(child);
        pipes
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("{}.{}", self.number, self.names)
    }

    fn session(&mut self, has_resource: bool) -> Session {
        Session { name: self.name(), asked_at: micros(), has_resource, is_counted: false }
    }

    /// The arguments of a new mutation. `fence` is what the grant said, if we saw it.
    fn mutation(&mut self, session: &Session, fence: &Value) -> Value {
        json!({
            "id": self.name(),
            "session": session.name,
            "asked_at": session.asked_at,
            "granted": fence,
            "resource": session.has_resource,
            "ms": (self.random.u8(..8) == 0).then(|| self.random.u64(1..30)),
        })
    }

    /// Notes the answer to a mutation. True if it ran.
    fn note(&self, session: &mut Session, args: &Value, answer: &Value) -> bool {
        let told = match self.error(answer) {
            Some("OUTCOME_UNKNOWN") => return false,
            Some(_) => Told::DidNotRun,
            None => Told::Ran,
        };
        if told == Told::Ran {
            assert_eq!(*answer, args["id"], "this is another caller's reply");
            self.stage.grants.fetch_add(u64::from(!session.is_counted), SeqCst);
            session.is_counted = true;
        }
        self.stage.told.lock().unwrap().insert(args["id"].as_str().unwrap().into(), told);
        told == Told::Ran
    }

    fn error<'v>(&self, answer: &'v Value) -> Option<&'v str> {
        let code = answer["error"]["code"].as_str()?;
        assert_ne!(code, "INVALID_PARAMS", "client {}: {answer}", self.number);
        *self.stage.errors.lock().unwrap().entry(code.into()).or_default() += 1;
        // A retry at once, while an instance restarts, would only burn the processor.
        std::thread::sleep(Duration::from_millis(20));
        Some(code)
    }

    fn converse(&mut self, front: Front, holders: &[Option<&'static str>]) -> Option<()> {
        let words = if front == Front::Mcp { "serve" } else { "link" };
        let pipes = self.start(&mut self.stage.client_command(self.number, words));
        let mut connection = Connection::open(front, pipes, &format!("agent-{}", self.number))?;
        while self.begin() {
            let mut errands = HashMap::new();
            for &holder in holders {
                let (errand, request) = self.errand(front, holder);
                errands.insert(connection.ask(holder, request)?, errand);
            }
            while !errands.is_empty() {
                let (id, answer) = connection.answer()?;
                let mut errand = errands.remove(&id).expect("one answer for each request");
                if let Some(request) = self.advance(&mut errand, answer) {
                    errands.insert(connection.ask(errand.holder, request)?, errand);
                }
            }
        }
        Some(())
    }

    fn errand(&mut self, front: Front, holder: Option<&'static str>) -> (Errand, Request) {
        let (label, count) = match self.random.u8(..100) {
            0..2 => (("role", "client".into()), 3),
            2..6 => (("chaos", "yes".into()), 2),
            6..12 => (("n", self.random.usize(..INSTANCES).to_string()), 1),
            12..30 => (("role", "server".into()), 1),
            30..32 => (("elastic", "yes".into()), 2),
            32..40 => (("elastic", "yes".into()), 1),
            _ => (("chaos", "yes".into()), 1),
        };
        let wait_ms = if self.random.u8(..50) == 0 { self.random.u64(..50) } else { FOR_EVER_MS };
        let wants_resource = front == Front::Link && self.random.u8(..50) == 0;
        let session = self.session(wants_resource);
        let request = Request::Acquire { label, count, wait_ms, resource: session.has_resource };
        let awaits = Awaited::Grant { count };
        (Errand { session, holder, awaits, lease: Value::Null, targets: Vec::new() }, request)
    }

    /// Takes in the answer that `errand` awaits, and gives its next request, if it has one.
    fn advance(&mut self, errand: &mut Errand, mut answer: Value) -> Option<Request> {
        match &errand.awaits {
            Awaited::Mutation { args } => {
                if !self.note(&mut errand.session, args, &answer) {
                    errand.targets.clear();
                }
            }
            _ if self.error(&answer).is_some() => return None,
            Awaited::Release => return None,
            Awaited::Grant { count } => {
                let instances = answer["instances"].as_array().unwrap();
                assert_eq!(instances.len(), *count, "{answer}");
                errand.targets = instances.iter().chain(instances).cloned().collect();
                errand.lease = answer["lease"].take();
            }
        }
        let lease = errand.lease.clone();
        let Some(mut target) = errand.targets.pop() else {
            errand.awaits = Awaited::Release;
            return Some(Request::Release { lease });
        };
        let args = self.mutation(&errand.session, &target["fence"]);
        errand.awaits = Awaited::Mutation { args: args.clone() };
        Some(Request::Mutate { lease, instance: target["id"].take(), args })
    }

    fn command_line(&mut self) -> Option<()> {
        let (instance, way) = (self.random.usize(..INSTANCES), self.random.u8(..3));
        let mut session = self.session(way < 2);
        let resource = if session.has_resource { "--resource port" } else { "" };
        let is_apart = self.place.is_contained || self.stage.supervisors[instance].is_contained;
        let words = match way {
            0 => return self.hold(session, resource),
            1 => format!(
                "--json exec -l chaos=yes --wait 1h {resource} -- GMCP --json call --wait 3s mutate"
            ),
            // A call waits as long for a game that has gone deaf as for its lease. So it does for
            // one in another namespace, once the proof of its death has been wiped.
            _ if is_pooled(instance) || is_apart => {
                format!("--json call -l n={instance} --wait 5s mutate")
            }
            _ => format!("--json call -l n={instance} --wait 1h mutate"),
        };
        let args = self.mutation(&session, &Value::Null);
        let (_input, output) =
            self.start(self.stage.client_command(self.number, &words).arg(args.to_string()));
        // An `exec` that loses its lease ends `call` at any point, so its error proves nothing.
        let answer = serde_json::Deserializer::from_reader(BufReader::new(output)).into_iter();
        let answer = answer.map_while(Result::ok).collect::<Vec<Value>>().into_iter().next()?;
        if !words.contains("exec") || self.error(&answer).is_none() {
            self.note(&mut session, &args, &answer);
        }
        Some(())
    }

    fn hold(&mut self, mut session: Session, resource: &str) -> Option<()> {
        let words =
            format!("lease hold --need role=server --need role=client --wait 1h {resource}");
        let (_input, output) = self.start(&mut self.stage.client_command(self.number, &words));
        let mut output = BufReader::new(output);
        let grant = json_line(&mut output)?;
        for target in grant["instances"].as_array()? {
            let args = self.mutation(&session, &target["fence"]);
            let (lease, id) = (&grant["lease"], &target["id"]);
            let mut call = self.stage.client_command(
                self.number,
                &format!("--json call --wait 3s --lease {lease} -i {id} mutate"),
            );
            let answer = Finished::of(call.arg(args.to_string())).stdout;
            self.note(&mut session, &args, &serde_json::from_str(&answer).unwrap());
        }
        Some(())
    }
}
