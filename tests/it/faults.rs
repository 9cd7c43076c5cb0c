//! A machine that refuses things, and input past the limits.
//!
//! A limit or a mount applies only to processes of the test, in namespaces of their own.

use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

/// About three times the largest message.
const MEMORY_CAP: &str = "ulimit -d 200000";

/// `gmcp` with these words, after `setup` in a shell that `wrapper` starts.
pub fn after(sandbox: &Sandbox, wrapper: &str, setup: &str, words: &str) -> Command {
    let mut wrapper = wrapper.split_whitespace().chain(["sh", "-c"]);
    let mut command = sandbox.program(wrapper.next().unwrap());
    command.args(wrapper).arg(format!(r#"{setup} && exec "$0" "$@""#)).arg(GMCP);
    command.args(sandbox.command(words).get_args());
    command
}

fn capped(sandbox: &Sandbox, words: &str) -> Finished {
    Finished::of(&mut after(sandbox, "", MEMORY_CAP, words))
}

/// Runs `mount` in a namespace of its own, and gives the folder `disk` as it is seen from there.
fn mounted(sandbox: &Sandbox, mount: &str) -> (Background, PathBuf) {
    std::fs::create_dir(sandbox.path("disk")).unwrap();
    let script = format!("cd .. && {mount} && echo mounted && cat");
    let mut keeper = Background::of(sandbox.program("unshare").args(["-Urm", "sh", "-c", &script]));
    assert_eq!(keeper.line(), "mounted");
    let disk = format!("/proc/{}/root{}", keeper.pid(), sandbox.path("disk").display());
    (keeper, disk.into())
}

pub fn files(sandbox: &Sandbox, folder: &str) -> Vec<PathBuf> {
    std::fs::read_dir(sandbox.path(folder)).unwrap().map(|it| it.unwrap().path()).collect()
}

#[test]
#[ignore = "needs user namespaces"]
fn without_a_watcher_waiting_polls() {
    let sandbox = Sandbox::new();
    let no_watchers = "echo 0 > /proc/sys/user/max_inotify_instances";
    let mut wait =
        Background::of(&mut after(&sandbox, "unshare -Ur", no_watchers, "-v registry wait"));
    wait.await_stderr("cannot be watched");
    sandbox.sample("");
    wait.finish().ok();
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_disk_stops_new_leases_and_not_the_holder() {
    let (disk, sandbox) = (Sandbox::new(), Sandbox::new());
    let (_keeper, disk) = mounted(&disk, "mount -t tmpfs -o size=1m,mode=700 none disk");
    std::os::unix::fs::symlink(&disk, sandbox.path("registry")).unwrap();
    let _games = ["a", "b"].map(|name| sandbox.spawn(&format!("run --name {name} -- GMCP sample")));
    sandbox.gmcp("registry wait --count 2").ok();
    let lease = sandbox.acquire("-i a");
    std::fs::write(disk.join("filler"), vec![1; 2 << 20]).unwrap_err();

    for words in ["lease acquire -i b", "call -i b reset", "run -- GMCP sample"] {
        sandbox.gmcp(words).fails(1, &["No space left", "free some space"]);
    }
    sandbox.gmcp(&format!("call --lease {lease} reset")).ok();
    assert_eq!(sandbox.ls().len(), 2);
    assert!(
        files(&sandbox, "registry").iter().all(|it| it.extension().is_none_or(|it| it != "tmp"))
    );

    std::fs::remove_file(disk.join("filler")).unwrap();
    sandbox.gmcp("call -i b reset").ok();
    sandbox.gmcp("lease acquire -i a --wait 0s").fails(4, &["held by"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_pool_outlasts_a_full_disk() {
    let (disk, sandbox) = (Sandbox::new(), Sandbox::new());
    let (_keeper, disk) =
        mounted(&disk, "mount -t tmpfs -o size=1m,nr_inodes=64,mode=700 none disk");
    std::os::unix::fs::symlink(&disk, sandbox.path("registry")).unwrap();
    let mut pool = sandbox.spawn("run --reset relaunch -- GMCP sample");
    sandbox.gmcp("registry wait").ok();
    let game = sandbox.ls()[0]["pid"].take();
    // What the game leaves free as it goes is taken too, before its supervisor can start another.
    signal(pool.pid(), "STOP");
    kill(game);
    wait_until("the game to go", || sandbox.ls().is_empty());
    std::fs::create_dir(disk.join("filler")).unwrap();
    let fill = |number| File::create(disk.join(format!("filler/{number}"))).is_ok();
    assert!(!(0..64).all(fill));
    signal(pool.pid(), "CONT");
    pool.await_stderr("No space left");
    std::fs::remove_dir_all(disk.join("filler")).unwrap();
    sandbox.gmcp("registry wait").ok();
    sandbox.gmcp("call reset").ok();
}

#[test]
#[ignore = "needs user namespaces"]
fn a_read_only_disk_can_be_listed_and_read_from_and_grants_nothing() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let (_keeper, disk) = mounted(&sandbox, "mount --bind -o ro registry disk");
    let there = |words| sandbox.gmcp(&format!("--registry {} {words}", disk.display()));
    assert_eq!(there("ls --json").json()[0]["state"], "free");
    for words in ["lease acquire", r#"call set_score '{"score":7}'"#, "run -- GMCP sample"] {
        there(words).fails(1, &["Read-only file system", "GMCP_REGISTRY_DIR"]);
    }
    assert_eq!(there("call state").json()["score"], 0);
}

#[test]
fn with_few_descriptors_a_command_works_or_says_so_and_removes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 2");
    let lease = sandbox.acquire("-i game-1");
    for words in ["ls --json", "call -i game-2 reset", "exec -i game-2 -- true"] {
        let with =
            |limit| Finished::of(&mut after(&sandbox, "", &format!("ulimit -n {limit}"), words));
        // With fewer than four, the system cannot load a program.
        let mut runs = (4..64).map(with);
        let enough = runs.find(|run| {
            let failed = run.status != Some(0);
            assert!(!failed || run.stderr.contains("ulimit -n"), "{words}: {run:#?}");
            !failed
        });
        assert!(words != "ls --json" || enough.as_ref().unwrap().json()[1].is_object());
        assert!(enough.is_some(), "{words}");
    }
    assert_eq!(sandbox.ls().len(), 2);
    sandbox.gmcp(&format!("lease renew {lease}")).ok();
}

#[test]
#[ignore = "needs root"]
fn a_folder_of_another_user_is_refused() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("registry")).unwrap();
    std::os::unix::fs::chown(sandbox.path("registry"), Some(12345), None).unwrap();
    for words in ["ls", "serve", "run -- GMCP sample", "sample"] {
        sandbox.gmcp(words).fails(2, &["belongs to another user (uid 12345)", "GMCP_REGISTRY_DIR"]);
    }
    assert_eq!(files(&sandbox, "registry"), Vec::<PathBuf>::new());
}

#[test]
fn a_reply_that_never_ends_or_nests_without_end_is_refused_under_a_memory_cap() {
    let sandbox = Sandbox::new();
    let _fake = sandbox.fake("endless", |request, stream| {
        stream.write_all(br#"{"data":"#).ok()?;
        let ending: &[u8] = if request["command"] == "deep" { b"\n" } else { b"" };
        loop {
            stream.write_all(&[&vec![b'['; 1 << 20][..], ending].concat()).ok()?;
        }
    });
    capped(&sandbox, "call --timeout 2m long").fails(5, &["64 MiB"]);
    sandbox.gmcp("lease break").ok();
    capped(&sandbox, "call --timeout 2m deep").fails(5, &["128 levels"]);
}

#[test]
fn so_is_that_of_each_other_protocol() {
    const HTTP: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n";
    const WELCOME: &[u8] = b"WELCOME UNITY-MCP 1 FRAMING=1\n";
    for protocol in ["mcp-http", "bevy-remote", "unity-pipeline", "unity-bridge"] {
        for (length, limit) in [(1_u64 << 30, "64 MiB"), (1 << 20, "128 levels")] {
            let sandbox = Sandbox::new();
            let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let (port, pid) = (listener.local_addr().unwrap().port(), std::process::id());
            let reply = move |mut stream: std::net::TcpStream| {
                let is_bridge = protocol == "unity-bridge";
                stream.write_all(if is_bridge { WELCOME } else { b"" })?;
                stream.read_exact(&mut [0])?;
                stream.write_all(&if is_bridge {
                    length.to_be_bytes().into()
                } else {
                    HTTP.to_vec()
                })?;
                (0..length >> 20).try_for_each(|_| stream.write_all(&vec![b'['; 1 << 20]))?;
                stream.shutdown(std::net::Shutdown::Write)?;
                std::io::copy(&mut stream, &mut std::io::sink())
            };
            std::thread::spawn(move || {
                listener.incoming().flatten().for_each(|it| drop(reply(it)))
            });
            sandbox
                .gmcp(&format!("registry add --protocol {protocol} --port {port} --pid {pid}"))
                .ok();
            capped(&sandbox, "call --timeout 2m anything").fails(1, &["PROTOCOL_ERROR", limit]);
        }
    }
}

#[test]
fn a_game_hangs_up_on_a_request_that_never_ends_under_a_memory_cap() {
    let sandbox = Sandbox::new();
    let _game = Background::of(&mut after(&sandbox, "", MEMORY_CAP, "sample"));
    let row = sandbox.await_row("the game", |_| true);
    let mut stream = std::net::TcpStream::connect(row["address"].as_str().unwrap()).unwrap();
    let megabyte = vec![b'x'; 1 << 20];
    assert!((0..200).any(|_| stream.write_all(&megabyte).is_err()));
    sandbox.gmcp("call reset").ok();
}

#[test]
fn huge_files_are_passed_over_unread_under_a_memory_cap() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    for file in ["instances/huge.json", "leases.json", "journal.1.jsonl"] {
        // Sparse, so it takes no room on the disk.
        File::create(sandbox.path(&format!("registry/{file}"))).unwrap().set_len(8 << 30).unwrap();
    }
    capped(&sandbox, "call reset").fails(0, &["huge.json", "64 KiB", "leases.json"]);
    capped(&sandbox, "lease renew unknown").fails(4, &["LEASE_LOST"]);
    let name = "n".repeat(70_000);
    capped(&sandbox, &format!("registry add --port 1 --pid {} --name {name}", std::process::id()))
        .fails(2, &["64 KiB"]);
}

#[test]
fn the_waiter_after_the_4096th_is_refused_under_a_memory_cap() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let _holder = sandbox.hold("");
    let mut waiter = sandbox.spawn("lease acquire");
    waiter.await_stderr("waiting for");
    drop(waiter);
    // Copies of its request stand in for a crowd, each in the name of the living holder.
    let path = sandbox.path("registry/leases.json");
    let mut table: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let mut request = table["queue"][0].take();
    (request["process"], request["bell"]) = (table["leases"][0]["tied_to"].clone(), Value::Null);
    let copy = |number: usize| {
        request["terms"]["handle"] = json!(number.to_string());
        request.clone()
    };
    let queue: Vec<_> = (0..4096).map(copy).collect();
    for (length, refusal) in [(4095, "held by"), (4096, "limit of 4,096 waiters")] {
        table["queue"] = json!(queue[..length]);
        std::fs::rename(sandbox.write("table", table.to_string()), &path).unwrap();
        capped(&sandbox, "lease acquire --wait 0s").fails(4, &[refusal]);
    }
}

#[test]
fn a_game_whose_report_went_with_the_folder_is_started_again() {
    let sandbox = Sandbox::new();
    let script = r#"if mkdir once; then kill -STOP $PPID; fi; exec "$0" sample"#;
    let run = sandbox.spawn(&format!("run -- sh -c '{script}' GMCP"));
    let has_report = |path: &PathBuf| {
        path.extension().is_some_and(|it| it == "report") && path.metadata().unwrap().len() > 0
    };
    wait_until("the report", || {
        sandbox.path("work/once").exists()
            && files(&sandbox, "registry/slots").iter().any(has_report)
    });
    std::fs::remove_dir_all(sandbox.path("registry")).unwrap();
    signal(run.pid(), "CONT");
    sandbox.gmcp("registry wait --timeout 2m").ok();
    sandbox.gmcp("call reset").ok();
}

#[test]
fn a_waiter_that_slept_long_still_allows_a_missing_entry_time_to_return() {
    let sandbox = Sandbox::new();
    // Nobody writes an added entry again, so the test decides when it returns.
    let _fake = sandbox.fake("game", |_, _| None);
    let lease = sandbox.acquire("");
    let mut waiter = sandbox.spawn("lease acquire");
    waiter.await_stderr("held by");
    signal(waiter.pid(), "STOP");
    // Longer than an entry may be missing.
    std::thread::sleep(std::time::Duration::from_millis(5500));
    let (entries, aside) = (sandbox.path("registry/instances"), sandbox.path("aside"));
    std::fs::rename(&entries, &aside).unwrap();
    signal(waiter.pid(), "CONT");
    waiter.await_stderr("waiting for 1 instance");
    std::fs::rename(aside, entries).unwrap();
    sandbox.gmcp(&format!("lease release {lease}")).ok();
    waiter.finish().ok();
}

#[test]
fn the_files_of_a_slot_without_a_record_are_swept_once_they_are_old() {
    let sandbox = Sandbox::new();
    let log = sandbox.write("registry/slots/lost.log", "text");
    sandbox.ls();
    assert!(log.exists());
    make_old(&sandbox.path("registry/slots"));
    sandbox.ls();
    assert!(!log.exists());
}

#[test]
#[ignore = "needs root"]
fn root_makes_nothing_in_the_home_of_another_user() {
    let sandbox = Sandbox::new();
    let home = sandbox.path("home");
    std::fs::create_dir(&home).unwrap();
    std::os::unix::fs::chown(&home, Some(54321), Some(54321)).unwrap();
    for words in ["doctor", "run --detach -- GMCP sample", "lease acquire --count 0 --resource a"] {
        let mut command = sandbox.command(words);
        let refused = Finished::of(command.env("HOME", &home).env_remove("GMCP_REGISTRY_DIR"));
        assert!((refused.stdout + &refused.stderr).contains("without sudo"), "{words}");
        assert_eq!(home.read_dir().unwrap().count(), 0, "{words}");
    }
    Finished::of(sandbox.command("doctor").env("HOME", &home)).ok();
}
