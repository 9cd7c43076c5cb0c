//! The verdict on a game that reports no errors, and the pools that test runners start.

use gmcp::harness::{ErrorPolicy, Request};
use serde_json::{Value, json};

use crate::support::*;

fn end(sandbox: &Sandbox, pid: &Value) {
    kill(pid);
    wait_until("its end", || sandbox.ls().iter().all(|row| row["pid"] != *pid));
}

#[test]
fn a_crash_fails_the_lease_once_and_leaves_the_calls_of_every_process() {
    // The slot of a lone game goes with it, and that of a pool is refilled.
    for options in ["", "--reset relaunch"] {
        let sandbox = Sandbox::new();
        let (row, mut link) = (sandbox.sample(options), sandbox.link());
        let lease = link.ask("acquire", json!({"keep": true}))["lease"].take();
        let verdict = json!({"lease": lease, "report": sandbox.path("evidence")});
        link.ask("call", json!({"lease": lease, "command": "state"}));
        sandbox.json(&format!("call --lease {lease} set_score '{{\"score\":7}}'"));
        assert_eq!(link.ask("verdict", verdict.clone())["failures"], json!([]));
        assert!(!sandbox.path("evidence").exists());

        end(&sandbox, &row["pid"]);
        let judged = link.ask("verdict", verdict.clone());
        let cause = if cfg!(unix) { "crashed with signal 9 (SIGKILL)" } else { "exited with" };
        assert!(judged["failures"][0].as_str().unwrap().contains(cause), "{judged}");
        let folder = std::path::Path::new(judged["reports"][0]["folder"].as_str().unwrap());
        let calls = std::fs::read_to_string(folder.join("calls.txt")).unwrap();
        assert!(calls.contains("state() -> {") && calls.contains("set_score(score=7)"), "{calls}");
        assert_eq!(link.ask("verdict", verdict)["failures"], json!([]));

        link.ask("release", json!({"lease": lease}));
        let is_empty = |name| sandbox.path(name).read_dir().unwrap().next().is_none();
        assert!(is_empty("registry/accounts") && is_empty("registry/endings"));
    }
}

#[cfg(unix)]
#[test]
fn an_account_and_its_ending_stay_for_as_long_as_their_holder_lives() {
    let sandbox = Sandbox::new();
    let (row, (holder, _)) = (sandbox.sample(""), sandbox.hold(""));
    let left = || {
        let folders = ["registry/accounts", "registry/endings"].map(|it| sandbox.path(it));
        let all = || folders.iter().flat_map(|it| it.read_dir().into_iter().flatten().flatten());
        all().for_each(|file| make_old(&file.path()));
        sandbox.ls();
        all().count()
    };
    wait_until("the account", || left() == 1);
    end(&sandbox, &row["pid"]);
    wait_until("the ending", || left() == 2);
    assert_eq!(left(), 2);
    drop(holder);
    wait_until("the sweep", || left() == 0);
}

#[test]
fn a_restart_and_a_stop_are_not_the_games_fault_and_a_broken_lease_has_no_verdict() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut link = sandbox.link();
    let lease = json!({"lease": link.ask("acquire", json!({"keep": true}))["lease"]});
    sandbox.gmcp("lease break").ok();
    assert_eq!(link.refused("verdict", lease)["code"], "LEASE_LOST");

    let lease = json!({"lease": link.ask("acquire", json!({"holder": "b"}))["lease"]});
    link.ask("restart", lease.clone());
    assert_eq!(link.ask("verdict", lease.clone())["warnings"], json!([]));
    link.ask("stop", lease.clone());
    let judged = link.ask("verdict", lease);
    assert_eq!(judged["failures"], json!([]));
    assert_eq!(judged["warnings"], json!(["gmcp stopped the game"]));
}

#[test]
fn a_rust_test_fails_with_its_game_unless_it_says_otherwise() {
    let sandbox = Sandbox::new();
    sandbox.sample("--reset relaunch");
    let crashed = |request: Request| {
        let selector = gmcp::Selector::new().instance("sample");
        let lease = request.registry(sandbox.path("registry")).selector(selector).acquire();
        end(&sandbox, &sandbox.ls()[0]["pid"]);
        lease.unwrap()
    };
    let failure = crashed(Request::new()).finish().unwrap_err();
    assert!(failure.message.contains("files: "), "{failure}");
    let lease = crashed(Request::new());
    assert!(std::panic::catch_unwind(|| drop(lease)).is_err());
    crashed(Request::new().errors(ErrorPolicy::Warn)).finish().unwrap();
}

#[cfg(unix)]
#[test]
fn exec_fails_with_its_game_and_keeps_the_programs_own_status() {
    let sandbox = Sandbox::new();
    sandbox.sample("--reset relaunch");
    let crash = "kill -KILL $GMCP_PID; while kill -0 $GMCP_PID 2>/dev/null; do sleep 0.01; done";
    let exec = |options, rest| sandbox.gmcp(&format!("exec {options} -- sh -c '{crash}{rest}'"));
    exec("", "").fails(1, &["SIGKILL", "files: "]);
    exec("", "; exit 7").fails(7, &["SIGKILL"]);
    exec("--errors warn", "").ok();
    exec("--allow-errors (", "").fails(2, &["allow_errors", "unclosed group"]);
}

#[test]
fn a_pool_of_the_links_own_grows_for_its_tests_and_ends_with_it() {
    let sandbox = Sandbox::new();
    let profile =
        |name, rest| format!("[profiles.{name}]\ncommand = [{GMCP:?}, 'sample']\n{rest}\n");
    sandbox.write("gmcp.toml", profile("default", "") + &profile("host", "labels.role = 'server'"));
    let mut link = Link::of(sandbox.command("link").env("GMCP_MAX_INSTANCES", "1"));
    let labels = link.ask("pool", json!({"auto": true}))["labels"].take();
    assert_eq!(sandbox.ls(), [] as [Value; 0]);
    let mut names = |holder, labels: &Value, count| {
        let asked = json!({"holder": holder, "labels": labels, "count": count, "keep": true});
        let games = link.ask("acquire", asked)["instances"].take();
        Vec::from_iter(games.as_array().unwrap().iter().map(|it| it["name"].to_string()))
    };
    assert!(names("a", &labels, 3).iter().all(|name| name.contains("default")));
    let mut with_role = labels.clone();
    with_role["role"] = "server".into();
    assert!(names("b", &with_role, 1)[0].contains("host"));
    sandbox.gmcp("call state").fails(3, &["NO_INSTANCE"]);
    drop(link);
    wait_until("the pool's end", || sandbox.ls().is_empty());

    sandbox.gmcp("run --detach").ok();
    assert_eq!(sandbox.link().ask("pool", json!({"auto": true}))["labels"], json!({}));
}

#[test]
fn a_seed_lasts_for_its_holder_through_a_restart_and_no_longer() {
    let sandbox = Sandbox::new();
    sandbox.sample("--reset state --seed 1");
    let mut link = sandbox.link();
    let lease = json!({"lease": link.ask("acquire", json!({"seed": 2, "keep": true}))["lease"]});
    link.ask("restart", lease.clone());
    assert_eq!(sandbox.ls()[0]["seed"], 2);
    link.ask("release", lease);
    link.ask("acquire", json!({}));
    assert_eq!(sandbox.ls()[0]["seed"], 1);
}
