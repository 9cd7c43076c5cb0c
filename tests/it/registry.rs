//! Who is listed, and who is not.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::*;

fn now() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

/// The least that a publisher writes.
fn entry(id: &str, pid: u32, started_at: f64) -> Value {
    let control = json!({"protocol": "ndjson", "address": "127.0.0.1:6570"});
    let endpoints = json!({"control": control});
    json!({"version": 1, "id": id, "pid": pid, "started_at": started_at, "endpoints": endpoints})
}

fn publish(sandbox: &Sandbox, entry: &Value) -> std::path::PathBuf {
    let file = format!("registry/instances/{}.json", entry["id"].as_str().unwrap());
    sandbox.write(&file, entry.to_string())
}

#[test]
fn thirty_two_copies_started_at_once_give_thirty_two_rows_and_ports() {
    let sandbox = Sandbox::new();
    let _runs: Vec<_> = (0..32).map(|_| sandbox.spawn("run --name same -- PLAIN")).collect();
    sandbox.gmcp("registry wait --count 32 --timeout 2m").ok();
    let rows = sandbox.ls();
    for field in ["id", "address", "pid"] {
        assert_eq!(rows.iter().map(|row| row[field].to_string()).collect::<HashSet<_>>().len(), 32);
    }
    kill(&rows[7]["pid"]);
    let after = sandbox.ls();
    assert_eq!(after.len(), 31);
    assert!(after.iter().all(|row| row["id"] != rows[7]["id"]));
}

#[test]
fn a_killed_self_publisher_is_swept_by_the_next_listing() {
    let sandbox = Sandbox::new();
    let game = sandbox.spawn("sample");
    sandbox.gmcp("registry wait --timeout 2m").ok();
    // It stays a zombie, since the test has not reaped it.
    kill(game.pid());
    assert_eq!(sandbox.ls(), Vec::<Value>::new());
    assert_eq!(std::fs::read_dir(sandbox.path("registry/instances")).unwrap().count(), 0);
}

#[test]
fn an_entry_whose_pid_was_reused_is_dead_and_that_process_is_left_alone() {
    let sandbox = Sandbox::new();
    let mut bystander = sandbox.agent("bystander");
    let stale = entry("stale", bystander.server.pid(), now() - 3600.0);
    for words in ["stop -i stale", "call -i stale state", "lease break -i stale"] {
        let file = publish(&sandbox, &stale);
        sandbox.gmcp(words).fails(3, &["NO_INSTANCE"]);
        assert!(!file.exists());
    }
    publish(&sandbox, &stale);
    sandbox.gmcp("stop --all").ok();
    assert_eq!(data(&bystander.tool("instances_list", json!({})))["total_instances"], 0);
}

#[test]
fn a_verified_pid_survives_a_step_of_the_clock() {
    let sandbox = Sandbox::new();
    publish(&sandbox, &entry("game", std::process::id(), now()));
    assert_eq!(sandbox.ls().len(), 1);
    // To the reader, a clock set a day ahead looks like this.
    publish(&sandbox, &entry("game", std::process::id(), now() - 86_400.0));
    assert_eq!(sandbox.ls().len(), 1);
}

#[test]
fn entries_as_other_languages_write_them_are_read() {
    let sandbox = Sandbox::new();
    let mut godot = entry("godot", 0, now());
    godot["version"] = json!(1.0);
    godot["pid"] = json!(f64::from(std::process::id()));
    godot["endpoints"]["control"]["address"] = json!("localhost:6570");
    godot["from_the_future"] = json!({"x": [1]});
    godot["token"] = json!("secret-token");
    let text =
        format!("\u{feff}{}", serde_json::to_string_pretty(&godot).unwrap().replace('\n', "\r\n"));
    sandbox.write("registry/instances/godot.json", text);
    let listing = sandbox.gmcp("ls --json");
    assert_eq!(listing.json()[0]["address"], "127.0.0.1:6570");
    assert!(!listing.stdout.contains("secret-token"));
    assert!(!sandbox.gmcp("registry show --json").ok().contains("secret-token"));
}

#[test]
fn unusable_entries_are_named_and_kept_and_harm_no_other() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let changed = |id: &str, pointer: &str, value: Value| {
        let mut entry = entry(id, std::process::id(), now());
        *entry.pointer_mut(pointer).unwrap() = value;
        entry.to_string()
    };
    let cases = [
        ("cut", "{\"version\":1,".into(), "EOF"),
        ("newer", json!({"version": 2}).to_string(), "format version 2"),
        ("far", changed("far", "/endpoints/control/address", json!("192.0.2.1:80")), "loopback"),
        ("half", changed("half", "/pid", json!(1.5)), "whole number"),
        ("millis", changed("millis", "/started_at", json!(now() * 1000.0)), "Unix seconds"),
        ("path", changed("path", "/id", json!("../path")), "the id"),
        ("other", changed("other", "/id", json!("another")), "another.json"),
        ("huge", " ".repeat(65 * 1024), "64 KiB"),
        ("deep", format!("{{\"x\":{}", "[".repeat(200)), "128 levels"),
    ];
    for (id, contents, cause) in cases {
        let file = sandbox.write(&format!("registry/instances/{id}.json"), contents);
        let listing = sandbox.gmcp("ls --json");
        assert_eq!(listing.json().as_array().unwrap().len(), 1);
        listing.fails(0, &[&format!("{id}.json"), cause]);
        std::fs::remove_file(file).unwrap();
    }
}

#[cfg(unix)]
#[test]
fn a_damaged_entry_is_removed_unless_it_may_be_a_live_publishers_or_a_later_releases() {
    let sandbox = Sandbox::new();
    let mut ended = sandbox.program(GMCP).arg("--version").spawn().unwrap();
    ended.wait().unwrap();
    let cases = [
        ("unlocked", "junk".into(), false, false),
        ("locked", "junk".into(), true, true),
        ("recent", "junk".into(), false, true),
        ("old", "junk".into(), true, false),
        ("of_the_dead", json!({"pid": ended.id()}).to_string(), true, false),
        ("of_the_living", json!({"pid": std::process::id()}).to_string(), true, true),
        ("foreign", json!({"pid": std::process::id(), "pid_ns": 7}).to_string(), true, false),
        ("newer", json!({"version": 2}).to_string(), true, true),
    ];
    let file = |id, ending| format!("registry/instances/{id}.{ending}");
    sandbox.write(&file("unlocked", "lock"), "");
    let lock = std::fs::File::open(sandbox.write(&file("locked", "lock"), "")).unwrap();
    lock.lock().unwrap();
    for (id, contents, is_old, stays) in cases {
        let path = sandbox.write(&file(id, "json"), contents);
        is_old.then(|| make_old(&path));
        let is_named = sandbox.gmcp("ls").stderr.contains(&format!("{id}.json"));
        assert_eq!((path.exists(), is_named), (stays, stays), "{id}");
    }
}

#[test]
fn a_damaged_entry_does_not_end_its_lease() {
    let sandbox = Sandbox::new();
    let good = entry("game", std::process::id(), now());
    publish(&sandbox, &good);
    sandbox.acquire("--as first");
    sandbox.write("registry/instances/game.json", "junk");
    sandbox.gmcp("lease acquire").fails(3, &["NO_INSTANCE"]);
    assert!(sandbox.ls().is_empty());
    publish(&sandbox, &good);
    sandbox.gmcp("lease acquire --wait 0s").fails(4, &["BUSY", "first"]);
}

#[cfg(unix)]
#[test]
fn publishers_return_and_fences_rise_after_the_folder_is_deleted() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name supervised");
    let _own = sandbox.spawn("sample --name own");
    sandbox.gmcp("registry wait --count 2 --timeout 2m").ok();
    let before = sandbox.json("lease acquire -i own");
    wait_until("the deletion", || std::fs::remove_dir_all(sandbox.path("registry")).is_ok());
    sandbox.gmcp("registry wait --count 2 --timeout 2m").ok();
    let after = sandbox.json("lease acquire -i own --wait 0s");
    assert!(after["instances"][0]["fence"].as_u64() > before["instances"][0]["fence"].as_u64());
    sandbox.gmcp(&format!("call --lease {} reset", before["lease"])).fails(4, &["LEASE_LOST"]);
    wait_until("the slot", || sandbox.gmcp("stop -i supervised").status == Some(0));
}

#[test]
fn one_process_published_twice_is_one_instance_with_one_lease() {
    let sandbox = Sandbox::new();
    let game = sandbox.json("run --detach -- PLAIN")[0].take();
    let mut second = entry("second", game["pid"].as_u64().unwrap() as u32, now());
    second["endpoints"]["control"]["address"] = game["address"].clone();
    publish(&sandbox, &second);
    assert_eq!(sandbox.ls().len(), 1);
    sandbox.acquire("-i second --as holder");
    sandbox.gmcp(&format!("lease acquire --wait 0s -i {}", game["id"])).fails(4, &["holder"]);
}

#[test]
fn add_publishes_and_rm_withdraws_only_what_add_published() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name ours");
    let fake = sandbox.fake("theirs", |request, stream| Fake::reply(request, stream, json!(1)));
    assert_eq!(
        sandbox.gmcp("registry resolve -i theirs").ok().trim(),
        format!("127.0.0.1:{}", fake.port)
    );
    assert_eq!(fake.received("list_commands"), 0, "listing opens no connection");
    let again = format!("registry add --port {} --pid {}", fake.port, std::process::id());
    sandbox.gmcp(&again).fails(2, &["belongs to theirs"]);
    sandbox.gmcp("stop -i theirs").fails(2, &["not started by gmcp"]);
    sandbox.gmcp("registry rm -i ours").fails(2, &["not published by"]);
    sandbox.gmcp("registry rm -i theirs").ok();
    assert_eq!(sandbox.ls().len(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn the_default_folder_follows_from_home_alone_and_is_private() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::new();
    let mut sample = sandbox.command("sample");
    let mut game = Background::of(sample.env("GMCP_REGISTRY_DIR", "").env("XDG_STATE_HOME", "/x"));
    game.line();
    let folder = sandbox.path(".local/state/gmcp");
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&folder), 0o700);
    let files: Vec<_> = std::fs::read_dir(folder.join("instances")).unwrap().flatten().collect();
    assert_eq!(Vec::from_iter(files.iter().map(|file| mode(&file.path()))), [0o600; 2]);
}

#[test]
#[ignore = "needs Python"]
fn the_publisher_in_the_specification_works() {
    let sandbox = Sandbox::new();
    let specification = include_str!("../../registry_spec.md");
    let code = specification.split("```python").nth(1).unwrap().split("```").next().unwrap();
    let game = Background::of(sandbox.program("python3").arg(sandbox.write("publisher.py", code)));
    sandbox.gmcp("registry wait -i echo --timeout 2m").ok();
    assert_eq!(sandbox.json("call -i echo say '{\"x\":1}'"), json!({"x": 1}));
    kill(game.pid());
    assert!(sandbox.ls().is_empty());
}
