//! A host that is in etcd and makes offers, while the way to it hangs.

use serde_json::json;

use super::{Farm, Host};
use crate::support::*;

/// The hosts `a` and `b`. The command that reaches `a` hangs until there is a file `go`.
fn farm() -> (Farm, [Host; 2]) {
    let farm = Farm::new();
    let hosts = ["a", "b"].map(|name| farm.join(name, &format!("--name on-{name}")));
    let script =
        r#"echo $$ >pid; until [ -e go ]; do sleep 0.1; done; exec "$0" link --registry "$1""#;
    farm.client.gmcp("remote rm a").ok();
    let mut add = farm.client.command("remote add a -- sh -c");
    Finished::of(add.args([script, GMCP]).arg(hosts[0].sandbox.path("registry"))).ok();
    (farm, hosts)
}

/// Of the command that reaches `a`. A request that sits out a hang ends that command.
fn pid(farm: &Farm) -> String {
    std::fs::read_to_string(farm.client.path("work/pid")).unwrap().trim().into()
}

#[test]
#[ignore = "needs etcd"]
fn a_request_goes_on_to_another_host_and_leaves_nothing_hanging() {
    let (farm, [_a, b]) = farm();
    let (holder, _) = b.sandbox.hold("");
    let mut waiter = Background::of(&mut farm.command("lease hold"));
    waiter.await_stderr("a has not answered");
    drop(holder);
    assert_eq!(waiter.json_line()["instances"][0]["host"], "b");
    assert!(is_running(pid(&farm)));
    waiter.finish().ok();
    wait_until("the hung command to end", || !is_running(pid(&farm)));
}

#[test]
#[ignore = "needs etcd"]
fn a_host_that_was_only_slow_still_serves() {
    let (farm, [_a, b]) = farm();
    let (_holder, _) = b.sandbox.hold("");
    let mut waiter = Background::of(&mut farm.command("lease hold"));
    waiter.await_stderr("a has not answered");
    farm.client.write("work/go", "");
    assert_eq!(waiter.json_line()["instances"][0]["host"], "a");
}

#[test]
#[ignore = "needs etcd"]
fn the_wait_ends_a_request_that_depends_on_the_silent_host() {
    let (farm, [a, b]) = farm();
    let by_id = |host: &Host, wait: &str| {
        farm.gmcp(&format!("lease acquire -i {} --wait {wait}", host.sandbox.ls()[0]["id"]))
    };
    farm.gmcp("lease acquire -i on-a --wait 2s").fails(3, &["a has not answered"]);
    by_id(&a, "2s").fails(3, &["UNREACHABLE", "not every host has said"]);
    by_id(&b, "25s").ok();
}

#[test]
#[ignore = "needs etcd"]
fn a_link_that_freezes_later_is_passed_over_too() {
    let (farm, [a, b]) = farm();
    farm.client.write("work/go", "");
    let (holder, _) = b.sandbox.hold("");
    let mut agent = Agent::of(&mut farm.command("serve"), "agent");
    data(&agent.tool("lease_acquire", json!({})));
    data(&agent.tool("lease_release", json!({})));
    let (link, offers) = (pid(&farm), a.offers());
    signal(&link, "STOP");
    let asked = agent.start("lease_acquire", json!({}));
    wait_until("another offer", || a.offers() > offers);
    drop(holder);
    let (grant, was_waited_out) = (agent.result(asked), !is_running(&link));
    assert!(!was_waited_out);
    kill(&link);
    assert_eq!(data(&grant)["instances"][0]["host"], "b");
}
