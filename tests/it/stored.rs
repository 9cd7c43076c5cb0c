//! What each release stored opens whole. `tests/stored` has the files.

use std::collections::HashMap;
use std::net::{TcpListener, UdpSocket};
use std::path::{Path, PathBuf};

use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

use crate::support::*;

/// In the stored files, only readings of the clock are whole numbers above this.
const SMALLEST_MOMENT: u64 = 100_000_000;

fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().path())
}

fn releases() -> Vec<PathBuf> {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored");
    let releases = Vec::from_iter(paths_in(&stored).filter(|it| it.is_dir()));
    assert!(releases.len() >= 2);
    releases
}

fn values(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Copies a release's registry, with `change` applied to each JSON file and to its name.
fn restore(sandbox: &Sandbox, release: &Path, mut change: impl FnMut(&mut Value)) {
    let mut paths = vec![release.join("registry")];
    while let Some(path) = paths.pop() {
        let place = path.strip_prefix(release).unwrap();
        if path.is_dir() {
            paths.extend(paths_in(&path));
        } else if path.extension().is_some_and(|it| it == "json") {
            let mut file = json!([path.file_stem().unwrap().to_str(), read_json(&path)]);
            change(&mut file);
            let place = place.with_file_name(file[0].as_str().unwrap()).with_extension("json");
            sandbox.write(place.to_str().unwrap(), file[1].to_string());
        } else {
            sandbox.write(place.to_str().unwrap(), std::fs::read(&path).unwrap());
        }
    }
}

/// Points stored files at processes, sockets and times of the present, so that what they describe
/// is alive again.
struct Revival<'a> {
    sandbox: &'a Sandbox,
    /// By their stored pids.
    processes: HashMap<u64, Background>,
    listener: TcpListener,
    bell: UdpSocket,
    then: u64,
    now: u64,
}

impl<'a> Revival<'a> {
    fn new(sandbox: &'a Sandbox, table: &Value) -> Self {
        let now = clock_gettime(ClockId::Monotonic);
        Self {
            sandbox,
            processes: HashMap::new(),
            listener: TcpListener::bind("127.0.0.1:0").unwrap(),
            bell: UdpSocket::bind("127.0.0.1:0").unwrap(),
            then: table["queue"][1]["since"].as_u64().unwrap(),
            now: now.tv_sec as u64 * 1_000_000,
        }
    }

    fn pid(&mut self, stored: u64) -> u32 {
        let start = || Background::of(&mut self.sandbox.program("cat"));
        self.processes.entry(stored).or_insert_with(start).pid()
    }

    fn process(&mut self, stored: &str) -> Option<String> {
        let parts: Option<Vec<u64>> = stored.split('-').map(|it| it.parse().ok()).collect();
        let [pid, start, _, namespace] = parts?[..] else { return None };
        let boot = own_boot();
        if pid == 0 {
            // A resource.
            return Some(format!("0-{start}-{boot}-{namespace}"));
        }
        let pid = self.pid(pid);
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
        let start = stat.rsplit_once(") ").unwrap().1.split(' ').nth(19).unwrap();
        let namespace = own_namespace("pid").replace(|it: char| !it.is_ascii_digit(), "");
        Some(format!("{pid}-{start}-{boot}-{namespace}"))
    }

    fn apply(&mut self, key: &str, value: &mut Value) {
        *value = match (key, &mut *value) {
            (_, Value::Array(items)) => return items.iter_mut().for_each(|it| self.apply(key, it)),
            (_, Value::Object(fields)) => {
                return fields.iter_mut().for_each(|(key, it)| self.apply(key, it));
            }
            (_, Value::Null) => return,
            ("pid", pid) => json!(self.pid(pid.as_u64().unwrap())),
            ("pid_ns", _) => json!(own_namespace("pid")),
            ("net_ns", _) => json!(own_namespace("net")),
            ("project", _) => json!(self.sandbox.path("work")),
            ("address", _) => json!(self.listener.local_addr().unwrap()),
            ("bell", _) => json!(self.bell.local_addr().unwrap().port()),
            (_, Value::String(text)) => json!(self.process(text).unwrap_or(text.clone())),
            (_, number) => match number.as_u64() {
                Some(moment @ SMALLEST_MOMENT..) => json!(moment + self.now - self.then),
                _ => return,
            },
        };
    }
}

fn own_boot() -> u32 {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    u32::from_str_radix(&id[..8], 16).unwrap()
}

fn own_namespace(kind: &str) -> String {
    std::fs::read_link(format!("/proc/self/ns/{kind}")).unwrap().to_str().unwrap().into()
}

/// Checks that `found` has all of `stored`, apart from the spans of time that run on.
#[track_caller]
fn assert_kept(path: &str, stored: &Value, found: &Value) {
    match stored {
        Value::Object(fields) => {
            for (key, value) in fields {
                assert_kept(&format!("{path}/{key}"), value, &found[key]);
            }
        }
        Value::Array(items) => {
            assert_eq!(found.as_array().map(Vec::len), Some(items.len()), "{path}: {found}");
            items.iter().enumerate().for_each(|(at, it)| assert_kept(path, it, &found[at]));
        }
        Value::Number(_) if path.ends_with("_ms") && !path.ends_with("ttl_ms") => {
            assert!(found.is_number(), "{path}: {found}");
        }
        _ => assert_eq!(found, stored, "{path}"),
    }
}

/// The output of a command that has to succeed without a warning.
#[track_caller]
fn quietly(sandbox: &Sandbox, words: &str) -> String {
    let done = sandbox.gmcp(words);
    assert_eq!(done.stderr, "", "{words}");
    done.ok().into()
}

#[test]
fn a_registry_in_use_looks_as_it_did_and_its_leases_and_queue_go_on() {
    for release in releases() {
        let (sandbox, table) = (Sandbox::new(), read_json(&release.join("registry/leases.json")));
        let mut revival = Revival::new(&sandbox, &table);
        restore(&sandbox, &release, |file| revival.apply("", file));
        let mut shown = read_json(&release.join("shown.json"));
        revival.apply("", &mut shown);
        assert_eq!(sandbox.names(), ["sample", "tests-1", "tests-2"]);
        for row in shown.as_array().unwrap() {
            let found = quietly(&sandbox, &format!("--json registry show -i {}", row["id"]));
            assert_kept(&release.to_string_lossy(), row, &serde_json::from_str(&found).unwrap());
        }
        assert!(quietly(&sandbox, "logs -i tests-1").contains("listening"));

        sandbox.gmcp("lease acquire -i tests-1 --wait 0s").fails(4, &["nightly"]);
        let handle = &table["leases"][0]["handle"];
        quietly(&sandbox, &format!("lease renew {handle}"));
        quietly(&sandbox, &format!("lease release {handle}"));
        // The pool has yet to reset it, so the table was written again with the queue as it was.
        let queue = sandbox.json("registry show -i tests-1")["queue"].take();
        assert_kept("queue", &shown[1]["queue"], &queue);
        let fence = sandbox.json("lease acquire -i sample")["instances"][0]["fence"].as_u64();
        assert!(fence > shown[2]["lease"]["fence"].as_u64());
    }
}

#[test]
fn after_a_reboot_the_journal_and_the_log_of_a_crash_are_there_and_nothing_is_held() {
    for release in releases() {
        let sandbox = Sandbox::new();
        let journal = std::fs::read_to_string(release.join("registry/journal.jsonl")).unwrap();
        // The files may have been made since this machine last started.
        restore(&sandbox, &release, |file| {
            let earlier = file.to_string().replace(&format!("-{}-", own_boot()), "-1-");
            *file = serde_json::from_str(&earlier).unwrap();
        });
        let events = values(&quietly(&sandbox, "--json events"));
        assert_eq!(events[..journal.lines().count()], values(&journal));
        assert_eq!(quietly(&sandbox, "--json ls").trim(), "[]");
        assert!(quietly(&sandbox, "logs -i crashed").contains(":77"));
        sandbox.sample("--name tests-1");
        sandbox.acquire("-i tests-1 --resource port --wait 0s");
    }
}

#[test]
fn a_settings_file_means_what_it_did() {
    for release in releases() {
        let sandbox = Sandbox::new();
        sandbox.write("work/gmcp.toml", std::fs::read(release.join("gmcp.toml")).unwrap());
        let mut run = sandbox.command("run tests --detach");
        Finished::of(run.env("PATH", Path::new(GMCP).parent().unwrap())).ok();
        assert_eq!(sandbox.names(), ["tests-1", "tests-2"]);
        sandbox.gmcp("exec -i tests-1 -- GMCP call move").ok();
        let grant = sandbox.json("lease acquire -i tests-1 -l role=client");
        assert_eq!(grant["ttl_ms"], 20 * 60_000);
        assert_eq!(sandbox.json(&format!("call --lease {} state", grant["lease"]))["score"], 5);
    }
}

#[test]
fn the_remotes_are_listed_and_kept_when_one_is_added() {
    let files = releases().into_iter().map(|release| release.join("remotes.toml"));
    let files = Vec::from_iter(files.filter(|file| file.exists()));
    assert!(!files.is_empty());
    for file in files {
        let sandbox = Sandbox::new();
        sandbox.write("config/remotes.toml", std::fs::read(file).unwrap());
        sandbox.gmcp("remote add new -- true").ok();
        let listed = quietly(&sandbox, "remote ls");
        for words in ["box", "ssh://me@box.invalid:2222", "local", "gmcp link", "new"] {
            assert!(listed.contains(words), "{listed}");
        }
    }
}
