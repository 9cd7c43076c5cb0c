//! `gmcp exec`.

use crate::support::*;

#[test]
fn a_call_inside_uses_the_lease_and_exec_exits_as_the_program_did() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    assert_eq!(sandbox.gmcp("exec -- GMCP call --wait 0s move '{\"dx\":1}'").json()["x"], 2);
    sandbox.gmcp("exec -- GMCP call teleport '{\"x\":0}'").fails(2, &["is a wall"]);
    sandbox.gmcp("exec -- no-such-program").fails(1, &["no-such-program"]);
    sandbox.gmcp("exec -- GMCP lease acquire").fails(2, &["finite wait"]);
    assert!(sandbox.ls()[0]["lease"].is_null());
}

#[test]
fn exec_renews_and_stops_the_program_when_the_lease_is_lost() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let exec = sandbox.spawn("exec --as long --ttl 2s -- GMCP registry wait --count 9");
    let renewed = |row: &serde_json::Value| {
        row["lease"]["held_ms"].as_u64() > Some(2000) && row["lease"]["left_ms"] != 0
    };
    sandbox.await_row("a renewal", renewed);
    sandbox.gmcp("lease break").ok();
    // This also waits for the end of the program, which has the same pipes.
    exec.wait().fails(4, &["LEASE_LOST"]);
}

#[test]
fn the_program_goes_on_when_the_game_merely_exits() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut exec = sandbox.spawn("exec --ttl 40ms -- GMCP serve");
    sandbox.await_row("the grant", |row| row["lease"].is_object());
    sandbox.gmcp("stop --force").ok();
    sandbox.sample("");
    assert!(!exec.has_ended());
    exec.finish().ok();
}

#[cfg(unix)]
#[test]
fn the_program_is_told_its_grant() {
    let sandbox = Sandbox::new();
    sandbox.sample("-n 2");
    let printed = sandbox.gmcp("exec --count 2 -- env");
    let told: std::collections::HashMap<_, _> =
        printed.ok().lines().filter_map(|it| it.split_once('=')).collect();
    let grant: serde_json::Value = told["GMCP_GRANT"].parse().unwrap();
    let [first, second] = [&grant["instances"][0], &grant["instances"][1]];
    assert_eq!(grant["lease"], told["GMCP_LEASE"]);
    assert_eq!(first["id"], told["GMCP_INSTANCE"]);
    assert_eq!(first["fence"].to_string(), told["GMCP_FENCE"]);
    assert_eq!(first["address"], format!("127.0.0.1:{}", told["GAME_PORT"]));
    assert_eq!(told["GMCP_ADDR"], told["GMCP_ADDR_0"]);
    assert_eq!(second["address"], told["GMCP_ADDR_1"]);
}

#[cfg(unix)]
#[test]
fn any_signal_to_exec_leaves_no_child_and_no_lease() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    for (name, status) in [("INT", Some(130)), ("TERM", Some(143)), ("KILL", None)] {
        let mut exec = sandbox.spawn("exec --ttl 1h -- sh -c 'sleep 3600 & echo $!; wait'");
        let grandchild = exec.line();
        signal(exec.pid(), name);
        assert_eq!(exec.wait().status, status);
        wait_until("the grandchild to end", || !is_running(&grandchild));
        sandbox.gmcp("call --wait 2m reset").ok();
    }
}

#[cfg(unix)]
#[test]
fn nothing_that_the_program_left_running_outlives_the_lease() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let leftover = sandbox.gmcp("exec -- sh -c 'sleep 3600 >/dev/null 2>&1 & echo $!'");
    wait_until("the leftover to end", || !is_running(leftover.ok().trim()));
}

#[cfg(target_os = "linux")]
#[test]
fn at_a_terminal_an_orphan_ends_too_and_a_neighbour_or_a_daemon_does_not() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    // Each writes its pid once it has its own group, and would outlast the terminal's hang-up.
    let script = r#"trap '' HUP
        start() { $2 sh -c "echo \$\$ >$1; exec sleep 600" >/dev/null 2>&1 &
                  until [ -s $1 ]; do sleep 0.01; done; }
        case $1 in
        inside) [ -t 0 ] && (start orphan) && (start daemon setsid) ;;
        *) start neighbour && "$GMCP" exec -- sh "$0" inside ;;
        esac"#;
    sandbox.write("work/test.sh", script);
    let mut terminal = sandbox.program("script");
    Finished::of(terminal.args(["-qec", "sh test.sh", "/dev/null"]).env("GMCP", GMCP)).ok();
    let pid = |name| std::fs::read_to_string(sandbox.path("work").join(name)).unwrap();
    let pids = ["orphan", "neighbour", "daemon"].map(|name| pid(name).trim().to_owned());
    let alive = pids.each_ref().map(is_running);
    pids.iter().filter(|it| is_running(it)).for_each(kill);
    assert_eq!(alive, [false, true, true]);
}

#[cfg(unix)]
#[test]
fn a_pool_replaces_the_game_of_a_program_that_was_killed_and_not_of_one_that_failed() {
    let sandbox = Sandbox::new();
    sandbox.sample("-n 1 --restart");
    for (ending, status, score) in [("exit 1", 1, 9), ("kill -9 $$", 137, 0)] {
        let script = format!(r#""$0" call set_score "$1"; {ending}"#);
        sandbox
            .gmcp(&format!("exec -- sh -c '{script}' GMCP '{{\"score\":9}}'"))
            .fails(status, &[]);
        let table = std::fs::read_to_string(sandbox.path("registry/leases.json")).unwrap();
        assert!(table.contains(r#""leases":[]"#), "{table}");
        assert_eq!(sandbox.gmcp("exec -- GMCP call state").json()["score"], score);
    }
}
