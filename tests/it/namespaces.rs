//! Games and clients in containers. Each namespace is one that the test has made.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::faults::{after, files};
use crate::support::*;

/// A game as an addon publishes it from another PID namespace: with a token, and with no lock.
fn publish_foreign(sandbox: &Sandbox, id: &str, port: u16, more: Value) -> PathBuf {
    let control = json!({"protocol": "ndjson", "address": format!("127.0.0.1:{port}")});
    let mut entry = json!({
        "version": 1, "id": id, "pid": port, "started_at": 1, "token": "t", "pid_ns": "pid:[7]",
        "endpoints": {"control": control},
    });
    entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let draft = sandbox.write(&format!("registry/instances/{id}.tmp"), entry.to_string());
    std::fs::rename(&draft, draft.with_extension("json")).unwrap();
    draft.with_extension("json")
}

/// The sample game behind such an entry, which names no network.
fn foreign_sample(sandbox: &Sandbox) -> (Background, PathBuf) {
    let game = sandbox.spawn("--registry ../elsewhere sample");
    let is_entry = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "json");
    let own = eventually("its entry", || {
        let found = sandbox.path("elsewhere/instances").read_dir().ok()?;
        found.map(|it| it.unwrap().path()).find(is_entry)
    });
    let own: Value = serde_json::from_slice(&std::fs::read(own).unwrap()).unwrap();
    let (id, more) = (
        own["id"].as_str().unwrap(),
        json!({"token": own["token"], "endpoints": own["endpoints"]}),
    );
    (game, publish_foreign(sandbox, id, 1, more))
}

#[test]
#[ignore = "needs user namespaces"]
fn a_publisher_in_another_pid_namespace_is_listed_driven_and_swept() {
    let sandbox = Sandbox::new();
    let game = Background::of(&mut after(&sandbox, OWN_PIDS, "true", "sample"));
    assert_eq!(sandbox.await_row("the game", |_| true)["pid"], 1);
    let lease = sandbox.acquire("");
    sandbox.gmcp(&format!("call --lease {lease} reset")).ok();
    sandbox.gmcp("lease acquire --wait 0s").fails(4, &["held by"]);
    drop(game);
    wait_until("its row to go", || sandbox.ls().is_empty());
    sandbox.gmcp(&format!("lease renew {lease}")).fails(3, &["INSTANCE_GONE"]);
    for folder in ["instances", "activity", "commands"] {
        assert_eq!(files(&sandbox, &format!("registry/{folder}")), Vec::<PathBuf>::new());
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn from_another_network_a_game_is_unreachable_and_its_entry_stays() {
    let sandbox = Sandbox::new();
    let (_game, entry) = foreign_sample(&sandbox);
    sandbox.sample("--name near");
    let boxed =
        |words| Finished::of(&mut after(&sandbox, "unshare -Urn", "ip link set lo up", words));
    let rows = boxed("ls --json").json();
    assert_eq!([&rows[0]["state"], &rows[1]["state"]], ["unreachable"; 2]);
    boxed("call -i near reset").fails(3, &["UNREACHABLE", "another namespace"]);
    boxed("lease acquire").fails(3, &["UNREACHABLE"]);
    assert!(entry.exists());
    assert!(sandbox.ls().iter().all(|row| row["state"] == "free"));
}

#[test]
#[ignore = "needs user namespaces"]
fn a_holder_that_is_killed_in_a_container_frees_its_lease() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    for words in ["lease hold --ttl 1h", "exec --ttl 1h -- sh -c 'echo; sleep 600'"] {
        let mut holder = Background::of(&mut after(&sandbox, OWN_PIDS, "true", words));
        holder.line();
        let mut waiter = sandbox.spawn("call --wait 1h reset");
        waiter.await_stderr("held by");
        drop(holder);
        waiter.wait().ok();
    }
    assert_eq!(sandbox.gmcp("--json events").stdout.matches("holder_died").count(), 2);
}

#[test]
#[ignore = "needs user namespaces"]
fn the_account_of_a_holder_in_a_container_goes_also_after_the_proof_of_its_death() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut holder = Background::of(&mut after(&sandbox, OWN_PIDS, "true", "lease hold"));
    holder.line();
    let found = |folder| Vec::from_iter(sandbox.path(folder).read_dir().into_iter().flatten());
    let age = |folder| found(folder).into_iter().for_each(|it| make_old(&it.unwrap().path()));
    wait_until("its account", || found("registry/accounts").len() == 1);
    age("registry/accounts");
    sandbox.ls();
    let account = found("registry/accounts").pop().expect("its holder lives").unwrap().path();
    std::fs::File::open(account).unwrap().set_modified(std::time::SystemTime::now()).unwrap();
    drop(holder);
    sandbox.gmcp("call --wait 1h reset").ok();
    // The proof is as old as the holder was, and the account only as old as its last lease.
    for (folder, left) in [("registry/processes", 1), ("registry/accounts", 0)] {
        age(folder);
        sandbox.ls();
        assert_eq!(found("registry/accounts").len(), left, "{folder}");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_waiter_learns_of_an_end_that_only_the_games_own_namespace_has_seen() {
    for (of_game, of_waiter) in [(OWN_PIDS, ""), ("", OWN_PIDS)] {
        let sandbox = Sandbox::new();
        let run = "run -- GMCP sample";
        let _supervisor = Background::of(&mut after(&sandbox, of_game, "true", run));
        let id = sandbox.await_row("the game", |_| true)["id"].take();
        let lease = sandbox.acquire("--ttl 1h");
        let call = format!("call -i {id} --wait 1h reset");
        let mut waiter = Background::of(&mut after(&sandbox, of_waiter, "true", &call));
        waiter.await_stderr("held by");
        // Its reply may be cut short.
        sandbox.gmcp(&format!("call --lease {lease} quit"));
        assert_eq!(waiter.wait().status, Some(3));
    }
}

#[test]
fn the_lease_on_a_container_game_ends_with_it() {
    let sandbox = Sandbox::new();
    let (game, entry) = foreign_sample(&sandbox);
    let lease = sandbox.acquire("--ttl 1h");
    sandbox.gmcp(&format!("lease renew {lease}")).ok();
    drop(game);
    sandbox.gmcp(&format!("lease renew {lease}")).fails(3, &["INSTANCE_GONE"]);
    let table = std::fs::read_to_string(sandbox.path("registry/leases.json")).unwrap();
    assert!(!entry.exists() && !table.contains(&lease), "{table}");
}

#[test]
fn the_lease_on_a_container_game_that_has_withdrawn_is_not_renewed_and_is_swept() {
    let sandbox = Sandbox::new();
    let (_game, entry) = foreign_sample(&sandbox);
    let lease = sandbox.acquire("--ttl 1s");
    std::fs::remove_file(entry).unwrap();
    sandbox.gmcp(&format!("lease renew {lease}")).fails(3, &["left the registry"]);
    wait_until("the lease to be swept", || {
        let table = sandbox.path("registry/leases.json");
        sandbox.ls().is_empty() && !std::fs::read_to_string(table).unwrap().contains(&lease)
    });
}

#[test]
fn a_refusal_from_an_unknown_network_proves_nothing_and_gets_in_no_ones_way() {
    let sandbox = Sandbox::new();
    // Bound and not listening, so it refuses, and nobody else can take it.
    let refusing = tokio::net::TcpSocket::new_v4().unwrap();
    refusing.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let port = refusing.local_addr().unwrap().port();
    let entry = publish_foreign(&sandbox, "boxed", port, json!({}));
    assert_eq!(sandbox.ls()[0]["state"], "unreachable");
    sandbox.sample("");
    sandbox.gmcp("call reset").ok();
    assert_eq!(sandbox.json("lease acquire")["instances"][0]["name"], "sample");
    assert!(entry.exists());
    sandbox.gmcp("registry rm boxed").ok();
    assert!(!entry.exists());
}

#[test]
fn a_paused_container_game_is_listed_and_is_not_asked_for_a_call_to_another() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name healthy");
    let paused = TcpListener::bind("127.0.0.1:0").unwrap();
    paused.set_nonblocking(true).unwrap();
    publish_foreign(&sandbox, "paused", paused.local_addr().unwrap().port(), json!({}));
    let (holder, _) = sandbox.hold("-i healthy");
    let mut call = sandbox.spawn("call -i healthy reset");
    call.await_stderr("held by");
    holder.finish().ok();
    call.wait().ok();
    assert!(paused.accept().is_err(), "it was asked");
    assert!(sandbox.ls().iter().all(|row| row["state"] == "free"));
    let question = BufReader::new(paused.accept().unwrap().0).lines().next().unwrap().unwrap();
    assert!(question.contains("list_commands"));
}

#[test]
#[ignore = "needs user namespaces"]
fn a_child_that_cannot_see_the_registry_is_driven_all_the_same() {
    // As in a Snap: the folder is another one there, or may not be written.
    for hidden in ["mount -t tmpfs none ../registry", "mount -t tmpfs -o ro none ../registry"] {
        let sandbox = Sandbox::new();
        let child = format!(r#"unshare -Urm sh -c '{hidden} && exec "$0" sample' GMCP"#);
        let row = sandbox.json(&format!("run --reset reset --detach -- {child}"))[0].take();
        assert!(!row.to_string().contains("token"), "{row}");
        sandbox.gmcp("exec -- GMCP call set_score '{\"score\":3}'").ok();
        assert_eq!(sandbox.json("exec -- GMCP call state")["score"], 0);
        assert_eq!(sandbox.ls()[0]["id"], row["id"]);
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_supervisor_that_died_with_its_sandbox_has_nothing_left_to_stop() {
    let sandbox = Sandbox::new();
    let run =
        Background::of(&mut after(&sandbox, OWN_PIDS, "true", "run --restart -- GMCP sample"));
    sandbox.await_row("the game", |_| true);
    drop(run);
    wait_until("its row to go", || sandbox.ls().is_empty());
    assert_eq!(sandbox.json("stop --all")["stopped"], json!([]));
    sandbox.gmcp("lease acquire").fails(3, &["NO_INSTANCE"]);
}
