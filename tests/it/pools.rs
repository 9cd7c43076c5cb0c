//! Profiles, restarts, and what a pool does between holders.

use serde_json::{Value, json};

use crate::support::*;

fn await_successor(sandbox: &Sandbox, old: &Value) -> Value {
    let new = sandbox.await_row("a successor", |row| row["id"] != old["id"]);
    assert_eq!(new["name"], old["name"]);
    new
}

#[test]
fn a_profile_needs_no_flags() {
    let sandbox = Sandbox::new();
    let rest = "count = 2\nprivate_data = true\nlabels = { role = 'client' }\n\
                env = { LEVEL = 'at {port}' }\naccess = { state = 'read' }";
    sandbox.profile(&[&example("plain-game")], rest);
    let rows = sandbox.json("run pool --detach");
    assert_eq!(
        (&rows[1]["name"], &rows[1]["labels"]),
        (&json!("pool-2"), &json!({"role": "client"}))
    );
    let variable =
        |copy, name| sandbox.json(&format!("call -i pool-{copy} env '{{\"name\":\"{name}\"}}'"));
    assert_eq!(variable(1, "LEVEL"), format!("at {}", variable(1, "GAME_PORT").as_str().unwrap()));
    let folders = [1, 2].map(|copy| variable(copy, "GMCP_DATA_DIR").as_str().unwrap().to_owned());
    assert!(folders[0] != folders[1] && std::path::Path::new(&folders[0]).is_dir());
    assert_eq!(sandbox.json("commands -i pool-1")[0]["access"], "read");
    sandbox.gmcp("stop --all").ok();
    assert!(!std::path::Path::new(&folders[0]).exists());
}

#[test]
fn a_wrong_profile_is_an_error_with_its_line() {
    let sandbox = Sandbox::new();
    for (rest, cause) in [
        ("cuont = 2", "cuont"),
        ("count = -1", "u16"),
        ("display = 'x'", "virtual"),
        ("protocol = 'ftp'", "ndjson"),
        ("timeout = '5'", "duration"),
        ("reset = ''", "reset is empty"),
        ("reset = { command = ' ' }", "reset is empty"),
    ] {
        sandbox.profile(&["x"], rest);
        sandbox.gmcp("run pool").fails(2, &["INVALID_CONFIG", "gmcp.toml", "line 3", cause]);
    }
    sandbox.profile(&["x"], "");
    sandbox.gmcp("run pool --reset ''").fails(2, &["reset is empty"]);
    sandbox.gmcp("run other").fails(2, &["\"other\"", "pool"]);
}

#[test]
fn a_crashed_copy_comes_back_under_its_name_and_its_waiters_wait_for_it() {
    let sandbox = Sandbox::new();
    let old = sandbox.sample("--name game --restart");
    sandbox.acquire("--as first");
    let mut waiter = sandbox.spawn("lease hold");
    waiter.await_stderr("first");
    kill(&old["pid"]);
    assert_eq!(waiter.json_line()["instances"][0]["id"], await_successor(&sandbox, &old)["id"]);
}

#[test]
fn a_crash_loop_stops_with_a_clear_message() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.spawn("run --restart -- PLAIN");
    wait_until("the supervisor to give up", || {
        sandbox.gmcp("call exit '{\"status\":3}'");
        run.has_ended()
    });
    run.wait().fails(1, &["in 100ms", "in 800ms", "crash loop", "status 3", "listening on"]);
}

#[test]
fn a_detached_crash_loop_is_told_of_until_the_game_is_launched_again() {
    let sandbox = Sandbox::new();
    let launch = || sandbox.json("run --detach --name game --restart -- PLAIN");
    let news = "game crashed and was not restarted";
    launch();
    wait_until("the supervisor to give up", || {
        sandbox.gmcp("call exit '{\"status\":3}'");
        sandbox.gmcp("doctor").stdout.contains(&format!("warning  crash: {news}"))
    });
    sandbox.gmcp("exec -- GMCP ls").fails(3, &["NO_INSTANCE", news, "gmcp logs -i game"]);
    sandbox.gmcp("call state").fails(3, &["NO_INSTANCE", news]);
    assert!(sandbox.gmcp("logs -i game").ok().contains("crash loop"));
    assert!(!sandbox.gmcp("exec -i other -- GMCP ls").stderr.contains(news));
    launch();
    sandbox.gmcp("stop").ok();
    assert!(!sandbox.gmcp("doctor").ok().contains(news));
}

#[test]
fn a_pool_outlasts_any_number_of_holders_that_crash_or_quit_its_game() {
    let sandbox = Sandbox::new();
    sandbox.json("run --detach -n 1 --restart -- PLAIN");
    for status in [3, 3, 3, 3, 3, 3, 0, 0] {
        let old = sandbox.await_row("the game", |_| true);
        let exit = format!("call --expect-exit exit '{{\"status\":{status}}}'");
        sandbox.gmcp(&format!("exec --errors warn -- GMCP {exit}")).ok();
        await_successor(&sandbox, &old);
    }
}

#[test]
fn a_game_that_quits_outside_a_pools_lease_comes_back_only_with_a_reset() {
    let sandbox = Sandbox::new();
    let quit = "call --expect-exit quit";
    for (options, under) in [("--restart", "exec -- GMCP"), ("-n 1 --restart", "")] {
        let mut run = sandbox.spawn(&format!("run {options} -- GMCP sample"));
        run.await_stderr("is live");
        sandbox.gmcp(&format!("{under} {quit}")).ok();
        run.wait().ok();
    }
    let old = sandbox.sample("--reset reset");
    sandbox.gmcp(quit).ok();
    await_successor(&sandbox, &old);
}

#[cfg(unix)]
#[test]
fn a_game_is_replaced_although_its_wrapper_lives_on() {
    let sandbox = Sandbox::new();
    let wrapper = r#"sh -c '"$0" sample & sleep 3600 & wait' GMCP"#;
    let old = sandbox.json(&format!("run --detach -n 1 --restart -- {wrapper}"))[0].take();
    kill(&old["pid"]);
    await_successor(&sandbox, &old);
    assert!(sandbox.gmcp("logs").ok().contains("its wrapper did not"));
}

#[cfg(unix)]
#[test]
fn a_wrapper_has_time_to_report_its_own_status() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.spawn(r#"run --restart -- sh -c '"$0"; true' PLAIN"#);
    run.await_stderr("is live");
    sandbox.gmcp("call --expect-exit exit '{\"status\":3}'").ok();
    run.wait().ok();
}

#[test]
fn a_misspelt_reset_is_a_warning_at_launch_and_whenever_it_fails() {
    let sandbox = Sandbox::new();
    let launch = |words: &str| sandbox.gmcp(&format!("run --detach {words}"));
    launch("--reset rest -- GMCP sample").fails(0, &["warning: the reset \"rest\" is not among"]);
    assert!(!launch("--reset reset -- GMCP sample").stderr.contains("warning"));
    launch("--name plain --reset rest -- PLAIN").ok();
    assert_eq!(sandbox.gmcp("exec -i plain -- GMCP call state").json()["score"], 0);
    wait_until("the warning", || {
        sandbox.gmcp("events -i plain").ok().contains("the reset \"rest\" failed")
    });
}

#[test]
fn a_profiles_timeout_beats_the_connect_timeout_and_a_flag_beats_both() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "registry", "wait"], "timeout = '200ms'");
    let mut run = sandbox.command("run pool");
    Finished::of(run.env("CONNECT_TIMEOUT_MS", "60000")).fails(1, &["within 200ms"]);
    sandbox.gmcp("run pool --timeout 100ms").fails(1, &["within 100ms"]);
    let mut agent = Agent::of(sandbox.command("serve").env("CONNECT_TIMEOUT_MS", "60000"), "agent");
    let refusal = agent.tool("game_connect", json!({}));
    assert!(texts(&refusal)[0].contains("within 200ms"), "{refusal}");
}

#[test]
fn a_reset_command_runs_between_holders() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "sample"], "reset = { command = 'set_score', args = { score = 5 } }");
    let game = sandbox.json("run pool --detach")[0].take();
    sandbox.gmcp("exec -- GMCP call set_score '{\"score\":9}'").ok();
    assert_eq!(sandbox.gmcp("exec -- GMCP call state").json()["score"], 5);
    // Commands without a lease build on each other, and the next holder still starts fresh.
    sandbox.gmcp("call set_score '{\"score\":7}'").ok();
    assert_eq!(sandbox.json("call move")["score"], 7);
    assert_eq!(sandbox.gmcp("exec -- GMCP call state").json()["score"], 5);
    assert_eq!(sandbox.ls()[0]["id"], game["id"]);
}

#[test]
fn a_relaunch_or_a_failed_reset_gives_the_next_holder_a_new_process() {
    for reset in ["relaunch", "no_such_command"] {
        let sandbox = Sandbox::new();
        sandbox.sample(&format!("--reset {reset}"));
        let (holder, first) = sandbox.hold("");
        holder.finish().ok();
        assert_ne!(sandbox.hold("").1["instances"][0]["id"], first["instances"][0]["id"]);
    }
}

#[test]
fn an_instance_whose_holder_died_is_recycled_before_it_is_granted_again() {
    let sandbox = Sandbox::new();
    let old = sandbox.sample("-n 1 --restart");
    sandbox.hold("").0.finish().ok();
    let (holder, grant) = sandbox.hold("");
    assert_eq!(grant["instances"][0]["id"], old["id"], "a release is no reason to");
    drop(holder);
    assert_ne!(sandbox.hold("").1["instances"][0]["id"], old["id"]);
    assert!(!is_running(&old["pid"]));
}

#[test]
fn an_instance_whose_watchdog_fired_is_recycled_before_it_is_granted_again() {
    let sandbox = Sandbox::new();
    let old = sandbox.sample("-n 1 --restart");
    let mut hang = sandbox.command("call --timeout 100ms wait '{\"ms\":3600000}'");
    Finished::of(hang.env("GMCP_WATCHDOG_GRACE", "0s")).fails(5, &["OUTCOME_UNKNOWN"]);
    assert_ne!(sandbox.hold("").1["instances"][0]["id"], old["id"]);
}

#[test]
fn a_pool_stops_after_its_owner() {
    let sandbox = Sandbox::new();
    let owner = sandbox.spawn("serve");
    let game = sandbox.sample(&format!("-n 1 --restart --owner {}", owner.pid()));
    sandbox.gmcp("call move").ok();
    drop(owner);
    wait_until("the pool to stop", || !is_running(&game["pid"]) && sandbox.ls().is_empty());
    sandbox.gmcp("run --owner me -- GMCP sample").fails(2, &["not the pid"]);
}

#[cfg(unix)]
#[test]
fn a_start_that_fails_after_its_owner_has_gone_is_the_last() {
    let sandbox = Sandbox::new();
    let script = r#"echo >>starts; [ -e ran ] || { touch ran; exec "$0" sample; }
        until [ -e fail ]; do sleep 0.1; done; exit 1"#;
    sandbox.profile(&["sh", "-c", script, GMCP], "count = 1\nrestart = true");
    let starts = || std::fs::read(sandbox.path("work/starts")).unwrap().len();
    let owner = sandbox.spawn("serve");
    let supervisor = sandbox.spawn(&format!("run pool --owner {}", owner.pid()));
    kill(&sandbox.await_row("the game", |_| true)["pid"]);
    wait_until("its second start", || starts() == 2);
    drop(owner);
    sandbox.write("work/fail", "");
    supervisor.wait().ok();
    assert_eq!(starts(), 2);
}

#[cfg(unix)]
#[test]
fn a_game_that_crashes_after_its_owner_has_gone_is_restarted_for_a_waiter() {
    let sandbox = Sandbox::new();
    let script = r#"echo >>starts; [ "$(wc -l <starts)" -eq 2 ] && exit 1; exec "$0" sample"#;
    sandbox.profile(&["sh", "-c", script, GMCP], "count = 1\nrestart = true");
    let owner = sandbox.spawn("serve");
    let supervisor = sandbox.spawn(&format!("run pool --owner {}", owner.pid()));
    let game = sandbox.await_row("the game", |_| true);
    let (_holder, _) = sandbox.hold("");
    let waiter = sandbox.spawn("exec --wait 1m -- true");
    sandbox.await_row("the waiter", |row| row["waiters"] == 1);
    // It wakes to both deaths at once, with its next round of checks due.
    signal(supervisor.pid(), "STOP");
    drop(owner);
    kill(&game["pid"]);
    sandbox.gmcp("exec --wait 1s -- true").fails(4, &["BUSY"]);
    signal(supervisor.pid(), "CONT");
    waiter.wait().ok();
    supervisor.wait().ok();
    assert_eq!(std::fs::read(sandbox.path("work/starts")).unwrap().len(), 3);
}

#[cfg(unix)]
#[test]
fn a_game_is_not_stopped_after_its_owner_while_the_registry_cannot_be_read() {
    // Without the first its holder cannot be seen, and without the second its connected clients.
    for (folder, is_held) in [("instances", true), ("slots", false)] {
        let sandbox = Sandbox::new();
        let owner = sandbox.spawn("serve");
        let run = format!("-v run --owner {} -- GMCP sample", owner.pid());
        let mut supervisor = sandbox.spawn(&run);
        let game = sandbox.await_row("the game", |_| true);
        let holder = is_held.then(|| sandbox.hold("").0);
        let (folder, aside) = (sandbox.path("registry").join(folder), sandbox.path("aside"));

        signal(supervisor.pid(), "STOP");
        drop(owner);
        std::fs::rename(&folder, &aside).unwrap();
        std::fs::write(&folder, "").unwrap();
        signal(supervisor.pid(), "CONT");
        // Each round of checks starts with this, so the second shows that the first let it live.
        supervisor.await_stderr("cannot restore the entry");
        supervisor.await_stderr("cannot restore the entry");
        assert!(is_running(&game["pid"]));

        std::fs::remove_file(&folder).unwrap();
        drop(holder);
        supervisor.wait().ok();
    }
}

#[test]
fn a_lapsed_lease_does_not_keep_a_game_after_its_owner() {
    let sandbox = Sandbox::new();
    let owner = sandbox.spawn("serve");
    let game = sandbox.sample(&format!("--owner {}", owner.pid()));
    sandbox.acquire("--ttl 100ms");
    drop(owner);
    wait_until("the game to stop", || !is_running(&game["pid"]));
}

#[test]
fn the_log_of_one_lease_can_be_picked_out() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let fences = [11, 22, 33].map(|score| {
        let (holder, grant) = sandbox.hold(&format!("--as scorer-{score}"));
        let handle = grant["lease"].as_str().unwrap();
        sandbox.json(&format!("call --lease {handle} set_score '{{\"score\":{score}}}'"));
        wait_until("the line", || sandbox.gmcp("logs").ok().contains(&format!(":{score}}}")));
        holder.finish().ok();
        grant["instances"][0]["fence"].as_u64().unwrap()
    });
    let log = |fence| sandbox.gmcp(&format!("logs --fence {fence}")).ok().to_owned();
    let mark = format!("[gmcp] leased with fence {} to scorer-22", fences[1]);
    assert_eq!(log(fences[1]), format!("{mark}\nset_score {{\"score\":22}}\n"));
    assert!(log(fences[2]).ends_with("to scorer-33\nset_score {\"score\":33}\n"));
    assert_eq!(log(fences[2] + 1), "");
}

#[cfg(unix)]
#[test]
fn a_waiter_whose_game_ends_before_it_wakes_gets_another() {
    let sandbox = Sandbox::new();
    let doomed = sandbox.sample("-n 2 --restart");
    let (holder, _) = sandbox.hold("--count 2 --as first");
    let mut waiter = sandbox.spawn("lease hold --count 2 --as second");
    waiter.await_stderr("first");
    // So that it is not frozen with the table locked.
    let table = std::fs::File::open(sandbox.path("registry/leases.lock")).unwrap();
    table.lock().unwrap();
    signal(waiter.pid(), "STOP");
    table.unlock().unwrap();
    holder.finish().ok();
    sandbox.await_row("the grant", |row| row["lease"]["holder"] == "second");
    kill(&doomed["pid"]);
    signal(waiter.pid(), "CONT");
    let grant = waiter.json_line();
    let ids: Vec<_> = grant["instances"].as_array().unwrap().iter().map(|it| &it["id"]).collect();
    assert!(ids.len() == 2 && !ids.contains(&&doomed["id"]), "{grant}");
}
