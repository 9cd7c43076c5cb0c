//! Named things in the same grant as instances.

use gmcp::harness::Request;
use serde_json::json;

use crate::support::*;

#[test]
fn a_resource_has_one_holder_however_its_name_is_typed_and_goes_first_come_first_served() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 4");
    let (first, grant) = sandbox.hold("--as first --resource UDP-8910 --resource gpu");
    assert_eq!(grant["resources"], json!(["gpu", "udp-8910"]));
    assert_eq!(grant["instances"].as_array().unwrap().len(), 1);
    assert_eq!(sandbox.ls()[0]["lease"]["resources"], grant["resources"]);
    sandbox.gmcp(&format!("call --lease {} reset", grant["lease"])).ok();

    let [mut second, mut third] = ["' udp-8910'", "udp-8910"].map(|name| {
        let mut waiter = sandbox.spawn(&format!("lease hold --resource {name}"));
        waiter.await_stderr("the resource udp-8910, held by first");
        waiter
    });
    // All or none: neither has a game meanwhile, and one is still left for others.
    assert_eq!(sandbox.ls().iter().filter(|row| !row["lease"].is_null()).count(), 1);
    sandbox.acquire("--resource another --wait 0s");
    first.finish().ok();
    let fence = second.json_line()["instances"][0]["fence"].as_u64();
    third.await_stderr("the resource udp-8910, held by gmcp lease hold");
    second.finish().ok();
    assert!(third.json_line()["instances"][0]["fence"].as_u64() > fence);
}

#[test]
fn a_resource_is_no_instance_and_needs_none() {
    let sandbox = Sandbox::new();
    let (holder, grant) = sandbox.hold("--count 0 --resource gpu --as baker");
    assert_eq!((&grant["instances"], sandbox.ls().len()), (&json!([]), 0));
    let mut waiter = sandbox.spawn("lease hold --count 0 --resource gpu");
    waiter.await_stderr("held by baker");
    sandbox.gmcp("lease acquire --count 0 --resource gpu --wait 0s").fails(4, &["--resource"]);
    sandbox.gmcp("lease acquire -i gpu").fails(3, &["NO_INSTANCE"]);
    assert_eq!(sandbox.json("lease break --resource gpu")["holder"], "baker");
    holder.wait().fails(4, &["LEASE_LOST"]);
    waiter.json_line();
    waiter.finish().ok();
    sandbox.ls();
    assert_eq!(sandbox.path("registry/activity").read_dir().unwrap().count(), 0);

    sandbox.gmcp("lease acquire --count 0").fails(2, &["asks for nothing"]);
    sandbox.gmcp("lease acquire --resource ' '").fails(2, &["1 to 100 characters"]);
}

#[test]
fn a_resource_outlasts_its_holders_game_and_passes_on_with_its_holders_death_or_silence() {
    let sandbox = Sandbox::new();
    let game = sandbox.sample("--name game");
    let (holder, _) = sandbox.hold("--resource port --as first");
    kill(&game["pid"]);
    sandbox.sample("--name other");
    sandbox.gmcp("lease acquire --resource port --wait 0s").fails(4, &["port, held by first"]);
    kill(holder.pid());
    let silent = sandbox.acquire("--resource port --ttl 100ms");
    sandbox.acquire("--count 0 --resource port --as last");
    sandbox.gmcp(&format!("lease renew {silent}")).fails(4, &["passed to last"]);
}

#[test]
fn a_resource_passes_on_only_once_its_last_holders_game_has_been_reset() {
    let sandbox = Sandbox::new();
    let reset = "count = 2\nreset = { command = 'wait', args = { ms = 1000 } }";
    sandbox.profile(&[GMCP, "sample"], reset);
    sandbox.json("run pool --detach");
    let (first, _) = sandbox.hold("-i pool-1 --resource port");
    let mut second = sandbox.spawn("lease hold -i pool-2 --resource port --as second");
    second.await_stderr("held by");
    first.finish().ok();
    second.json_line();
    let events = sandbox.gmcp("--json events").stdout;
    let place = |event: &str, holder: &str| {
        let is_it = |line: &str| line.contains(&format!("\"{event}\"")) && line.contains(holder);
        events.lines().position(is_it).unwrap_or_else(|| panic!("{event} of {holder}: {events}"))
    };
    assert!(place("release", "pool reset") < place("grant", "second"), "{events}");
}

#[test]
fn the_link_and_the_rust_api_ask_for_resources_too() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 2");
    let request = Request::new()
        .registry(sandbox.path("registry"))
        .selector(gmcp::Selector::new().instance("game"))
        .resource("account");
    let lease = request.acquire().unwrap();
    lease.call("reset", ()).unwrap();
    let (mut link, asked) = (sandbox.link(), json!({"resources": ["Account"], "wait_ms": 0}));
    assert_eq!(link.refused("acquire", asked.clone())["code"], "BUSY");
    drop(lease);
    assert_eq!(link.ask("acquire", asked)["resources"], json!(["account"]));
}

#[test]
fn a_damaged_record_does_not_block_what_takes_no_commands() {
    let sandbox = Sandbox::new();
    sandbox.sample("--protocol none");
    let handle = sandbox.acquire("--resource gpu");
    let records = std::fs::read_dir(sandbox.path("registry/activity")).unwrap();
    let damaged = records.map(|record| std::fs::write(record.unwrap().path(), "junk").unwrap());
    assert_eq!(damaged.count(), 2);
    sandbox.gmcp("lease acquire --count 0 --resource gpu --wait 0s").fails(4, &["held by"]);
    sandbox.gmcp(&format!("lease release {handle}")).ok();
    sandbox.acquire("--resource gpu --wait 1m");
}

#[cfg(unix)]
#[test]
fn a_call_that_waits_for_its_turn_ends_with_its_game_though_the_lease_lives_on() {
    for (more, games) in [("--resource gpu", 1), ("--count 2", 2)] {
        let sandbox = Sandbox::new();
        sandbox.sample(&format!("--name game -n {games}"));
        let (game, handle) = (sandbox.ls().remove(0), sandbox.acquire(more));
        let call = format!("call --lease {handle} -i {} --timeout 1h", game["id"]);
        let _first = sandbox.spawn(&format!(r#"{call} --wait 1h wait '{{"ms":60000}}'"#));
        let is_busy = || sandbox.gmcp(&format!("{call} --wait 0s reset"));
        wait_until("the first to be sent", || is_busy().stderr.contains("is busy"));
        let mut second = sandbox.spawn(&format!("{call} --wait 1h reset"));
        second.await_stderr("is busy");
        // So that it next looks only once the game's record has been swept up.
        signal(second.pid(), "STOP");
        kill(&game["pid"]);
        wait_until("the game to be gone", || sandbox.ls().len() < games);
        signal(second.pid(), "CONT");
        second.wait().fails(3, &["INSTANCE_GONE"]);
    }
}

#[test]
fn a_lease_on_resources_alone_is_listed() {
    let sandbox = Sandbox::new();
    let (holder, _) = sandbox.hold("--as exporter --count 0 --resource gpu");
    assert!(sandbox.gmcp("ls").ok().contains("resource gpu is held by exporter"));
    holder.finish().ok();
    assert!(!sandbox.gmcp("ls").ok().contains("gpu"));
}
