//! Restarting under a lease, and the saves that a game starts with.

use std::path::PathBuf;

use gmcp::harness::Request;
use serde_json::{Value, json};

use crate::support::*;

/// The file `save` among the data of the only game.
fn save(sandbox: &Sandbox) -> PathBuf {
    let row = sandbox.await_row("a game", |_| true);
    sandbox.path(&format!("registry/slots/{}.data/save", row["slot"].as_str().unwrap()))
}

fn saved(sandbox: &Sandbox) -> Option<String> {
    std::fs::read_to_string(save(sandbox)).ok()
}

#[test]
fn a_restart_keeps_the_lease_the_ports_and_the_saves_and_lets_no_waiter_in() {
    let sandbox = Sandbox::new();
    let old = sandbox.sample("--reset relaunch --ports net");
    let (holder, grant) = sandbox.hold("--as first --ttl 2s");
    let (lease, id) = (&grant["lease"], &old["id"]);
    let mut waiter = sandbox.spawn("lease hold --as second");
    sandbox.await_row("a waiter", |row| row["waiters"] == 1);
    sandbox.json(&format!("call --lease {lease} set_score '{{\"score\":7}}'"));
    std::fs::write(save(&sandbox), "level 3").unwrap();
    sandbox.gmcp("restart").fails(4, &["held by first"]);

    for _ in 0..2 {
        let new = sandbox.json(&format!("restart --lease {lease} -i {id}"));
        assert!(new["id"] != *id && new["pid"] != old["pid"], "{new}");
        assert_eq!((&new["address"], &new["ports"]), (&old["address"], &old["ports"]));
        assert_eq!(new["fence"], grant["instances"][0]["fence"]);
    }
    assert_eq!(sandbox.json(&format!("call --lease {lease} -i {id} state"))["score"], 0);
    assert_eq!(saved(&sandbox).unwrap(), "level 3");
    // Only the holder's process renews it now, and that has never heard of the new game.
    let row = sandbox.await_row("two TTLs", |row| row["lease"]["held_ms"].as_u64() > Some(4000));
    assert_eq!(row["lease"]["holder"], "first");

    holder.finish().ok();
    waiter.json_line();
    assert_eq!(saved(&sandbox), None);
}

#[test]
fn the_link_rust_and_an_agent_go_on_with_the_new_process() {
    let sandbox = Sandbox::new();
    sandbox.sample("--private-data");
    std::fs::write(save(&sandbox), "level 3").unwrap();
    let id = || sandbox.ls()[0]["id"].take();

    let mut link = sandbox.link();
    let lease = link.ask("acquire", json!({"keep": true}))["lease"].take();
    assert_eq!(link.ask("restart", json!({"lease": lease}))["instance"]["id"], id());
    sandbox.json(&format!("restart --lease {lease}"));
    link.ask("renew", json!({"lease": lease}));
    assert_eq!(link.ask("call", json!({"lease": lease, "command": "reset"}))["instance"], id());
    link.ask("release", json!({"lease": lease}));

    let request = Request::new().registry(sandbox.path("registry"));
    let mut lease = request.selector(gmcp::Selector::new().instance("sample")).acquire().unwrap();
    lease.restart().unwrap();
    assert_eq!(lease.instances()[0].id(), id());
    lease.call("reset", ()).unwrap();
    drop(lease);

    let mut agent = sandbox.agent("agent");
    let fence = data(&agent.tool("lease_acquire", json!({})))["instances"][0]["fence"].take();
    let row = data(&agent.tool("game_connect", json!({"restart": true})))["instance"].take();
    assert_eq!((&row["id"], &row["lease"]["fence"]), (&id(), &fence));
    data(&agent.command("reset", json!({})));
    assert_eq!(saved(&sandbox).unwrap(), "level 3");
}

#[test]
fn saves_start_as_a_copy_of_a_folder_and_a_holders_do_not_reach_the_next() {
    let sandbox = Sandbox::new();
    sandbox.write("work/start/save", "of the profile");
    sandbox.write("work/boss/save", "of the test");
    sandbox.profile(&[GMCP, "sample"], "saves = 'start'\nreset = 'reset'");
    sandbox.json("run pool --detach");
    assert_eq!(saved(&sandbox).unwrap(), "of the profile");
    let (holder, grant) = sandbox.hold("--saves boss");
    assert_eq!(saved(&sandbox).unwrap(), "of the test");
    std::fs::write(save(&sandbox), "played").unwrap();
    sandbox.json(&format!("restart --lease {}", grant["lease"]));
    assert_eq!(saved(&sandbox).unwrap(), "played");
    holder.finish().ok();
    let _next = sandbox.hold("");
    assert_eq!(saved(&sandbox).unwrap(), "of the profile");
    assert_eq!(std::fs::read_to_string(sandbox.path("work/boss/save")).unwrap(), "of the test");
}

#[test]
fn saves_that_cannot_be_given_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("work/start/save", "");
    sandbox.gmcp("run --saves nowhere -- GMCP sample").fails(2, &["nowhere is not a folder"]);
    sandbox.gmcp("run --saves start --private-data=false -- GMCP sample").fails(2, &["real saves"]);
    let row = sandbox.sample("");
    sandbox.gmcp("restart --saves start").fails(2, &["real saves"]);
    assert_eq!(sandbox.ls()[0]["id"], row["id"]);
}

#[cfg(unix)]
#[test]
fn a_restart_that_fails_says_why_and_ends_its_lease() {
    let sandbox = Sandbox::new();
    let script = format!("[ ! -e broken ] && exec {GMCP} sample");
    sandbox.profile(&["sh", "-c", &script], "reset = 'reset'");
    sandbox.json("run pool --detach");
    let lease = sandbox.acquire("--ttl 5m");
    sandbox.write("work/broken", "");
    sandbox.gmcp(&format!("restart --lease {lease}")).fails(1, &["did not come back", "status 1"]);
    sandbox.gmcp(&format!("lease renew {lease}")).fails(3, &["INSTANCE_GONE"]);
}

#[test]
fn a_test_runners_pool_is_reset_and_private_unless_its_profile_says_otherwise() {
    let started = |keys| -> (Value, bool) {
        let sandbox = Sandbox::new();
        sandbox.profile(&[GMCP, "sample"], keys);
        let mut link = sandbox.link();
        link.ask("pool", json!({}));
        let row = sandbox.ls()[0].take();
        (row["pool"]["resets"].clone(), save(&sandbox).with_file_name("").exists())
    };
    assert_eq!(started(""), (json!(true), true));
    assert_eq!(started("reset = 'none'"), (Value::Null, true));
    assert_eq!(started("private_data = false"), (json!(true), false));
}

#[test]
fn a_restart_says_that_it_has_not_taken_up_an_edit_of_the_profile() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "sample"], "");
    sandbox.json("run pool --detach");
    let restarted = sandbox.gmcp("restart");
    assert!(!restarted.ok().is_empty() && !restarted.stderr.contains("gmcp.toml"), "{restarted:?}");
    sandbox.profile(&[GMCP, "sample"], "seed = 7");
    sandbox.gmcp("restart").fails(0, &["gmcp.toml has changed"]);
}
