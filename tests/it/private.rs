//! Private instances, which only a request that names them gets.

use serde_json::json;

use crate::support::*;

#[test]
fn a_private_game_matches_only_its_id_its_name_or_its_owners_label() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "sample"], "labels = { role = 'server' }");
    let row = sandbox.json("run pool -n 1 --detach --private -l owner=me")[0].take();
    assert_eq!(row["private"], true);
    assert!(sandbox.gmcp("ls").ok().contains("private"));
    for selector in ["", "--kind game", "--project .", "-l role=server"] {
        for command in ["call state", "lease acquire"] {
            let refused = sandbox.gmcp(&format!("{command} {selector}"));
            refused.fails(3, &["NO_INSTANCE", "which is private"]);
        }
    }
    for selector in [&format!("-i {}", row["id"]), "-i pool-1", "-i pool", "-l owner=me"] {
        sandbox.gmcp(&format!("call reset {selector}")).ok();
    }

    for (label, status) in [("owner=me", 0), ("owner=you", 3)] {
        let inherited = Finished::of(sandbox.command("call reset").env("GMCP_OWNER_OF", label));
        assert_eq!(inherited.status, Some(status), "{inherited:?}");
    }

    // A name that it shares with another means the other.
    let shared = sandbox.json("run pool -n 1 --detach")[0].take();
    for selector in ["", "-i pool", "-i pool-1"] {
        assert_eq!(sandbox.json(&format!("registry show {selector}"))["id"], shared["id"]);
    }
    assert_eq!(sandbox.json("stop --all")["stopped"], json!(["pool-1", "pool-1"]));
}

#[test]
fn an_agent_launches_its_own_game_beside_a_private_one() {
    for connect in [json!({}), json!({"instance": "pool"})] {
        let sandbox = Sandbox::new();
        sandbox.profile(&[GMCP, "sample"], "");
        let private = sandbox.json("run pool --detach --private")[0].take();
        let connected = data(&sandbox.agent("agent").tool("game_connect", connect));
        assert_eq!(connected["launched"], true);
        assert_ne!(connected["instance"]["id"], private["id"]);
    }
}

#[test]
fn a_waiter_is_not_given_a_private_game_that_comes_free_and_makes_no_private_pool_grow() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name shared");
    sandbox.sample("--name own -n 1 --max 2 --private -l owner=me");
    let (holder, _) = sandbox.hold("");
    let mut waiter = sandbox.spawn("lease hold");
    waiter.await_stderr("held by");
    sandbox.hold("-l owner=me").0.finish().ok();
    holder.finish().ok();
    assert_eq!(waiter.json_line()["instances"][0]["name"], "shared");
    assert_eq!(sandbox.names(), ["own-1", "shared"]);
}
