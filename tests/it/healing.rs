//! A pool that is left running: sick copies, upgrades, rebuilds, restarts and kills.

use serde_json::Value;

use crate::support::*;

fn row(sandbox: &Sandbox, name: &str) -> Option<Value> {
    sandbox.ls().into_iter().find(|row| row["name"] == name)
}

fn await_successor(sandbox: &Sandbox, old: &Value) -> Value {
    let name = old["name"].as_str().unwrap();
    eventually("a successor", || row(sandbox, name).filter(|new| new["pid"] != old["pid"]))
}

#[test]
fn a_large_request_keeps_its_place_while_a_copy_is_relaunched() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 3 --reset relaunch");
    let holders = [(); 3].map(|()| sandbox.hold("").0);
    let mut waiters = ["--count 3", "", ""].map(|options| {
        let mut waiter = sandbox.spawn(&format!("lease hold {options}"));
        waiter.await_stderr("held by");
        waiter
    });
    // Each release leaves the pool a copy short for a moment, while the one before is free.
    for (holder, old) in holders.into_iter().zip(sandbox.ls()) {
        holder.finish().ok();
        await_successor(&sandbox, &old);
    }
    assert_eq!(waiters[0].json_line()["instances"].as_array().unwrap().len(), 3);
}

#[test]
fn a_deaf_copy_is_never_handed_out_and_is_replaced() {
    let sandbox = Sandbox::new();
    let rows = sandbox.json("run --name game -n 2 --restart --detach -- PLAIN");
    sandbox.gmcp("call -i game-1 stop_listening").ok();
    let address = rows[0]["address"].as_str().unwrap();
    wait_until("its port to close", || std::net::TcpStream::connect(address).is_err());
    let (_holder, grant) = sandbox.hold("-i game");
    assert_ne!(grant["instances"][0]["id"], rows[0]["id"]);
    await_successor(&sandbox, &rows[0]);
    assert!(sandbox.gmcp("events").ok().contains("stopped answering"));
}

#[cfg(unix)]
#[test]
fn a_hung_copy_is_replaced_with_or_without_a_client_to_notice_but_only_in_a_pool() {
    let sandbox = Sandbox::new();
    let alone = sandbox.sample("--name alone --restart");
    let pool = sandbox.json("run --name game -n 2 --restart --detach -- GMCP sample");
    let (holder, _) = sandbox.hold("-i game-2");
    for game in [&alone, &pool[0], &pool[1]] {
        signal(&game["pid"], "STOP");
    }
    for name in ["alone", "game-2"] {
        sandbox.gmcp(&format!("call -i {name} --timeout 1s state")).fails(5, &["TIMEOUT"]);
    }
    // Nobody has asked this one.
    await_successor(&sandbox, &pool[0]);
    // These two may be at a breakpoint that someone is looking at.
    assert_eq!(row(&sandbox, "alone").unwrap()["pid"], alone["pid"]);
    assert_eq!(row(&sandbox, "game-2").unwrap()["pid"], pool[1]["pid"]);
    holder.finish().ok();
    await_successor(&sandbox, &pool[1]);
}

#[cfg(unix)]
#[test]
fn replacing_gmcp_breaks_neither_a_pool_nor_a_server() {
    let sandbox = Sandbox::new();
    let installed = |words: &str| {
        let mut command = sandbox.program(sandbox.path("bin/gmcp"));
        command.args(sandbox.command(words).get_args());
        command
    };
    sandbox.install_gmcp();
    let run = "--json run --name game --project .. --reset relaunch --detach -- PLAIN";
    let old = Finished::of(&mut installed(run)).json()[0].take();
    sandbox.profile(&[&example("plain-game")], "");
    let mut agent = Agent::of(&mut installed("serve"), "agent");
    sandbox.install_gmcp();
    sandbox.hold("-i game").0.finish().ok();
    await_successor(&sandbox, &old);
    assert_eq!(data(&agent.tool("game_connect", serde_json::json!({})))["launched"], true);
}

#[cfg(unix)]
#[test]
fn a_pool_whose_program_is_missing_says_so_everywhere_and_goes_on_when_it_is_back() {
    let sandbox = Sandbox::new();
    let program = sandbox.install_gmcp();
    sandbox.json("run --name game --reset relaunch --detach -- ../bin/gmcp sample");
    std::fs::remove_file(program).unwrap();
    sandbox.hold("--any-build").0.finish().ok();
    let cause = "No such file";
    sandbox.gmcp("lease acquire").fails(3, &[cause]);
    for command in ["logs", "events", "doctor"] {
        assert!(sandbox.gmcp(command).stdout.contains(cause), "{command}");
    }
    sandbox.install_gmcp();
    sandbox.acquire("--wait 2m");
    assert!(!sandbox.gmcp("doctor").stdout.contains(cause));
}

/// Under Wine the successor keeps its predecessor's sockets open.
#[cfg(target_os = "linux")]
#[test]
fn a_game_that_restarts_itself_carries_on_as_the_same_copy() {
    let sandbox = Sandbox::new();
    let mut game = sandbox.json("run --name game -l a=b --detach -- PLAIN")[0].take();
    for _ in 0..2 {
        sandbox.gmcp("call --expect-exit restart").ok();
        let next = await_successor(&sandbox, &game);
        assert_eq!((&next["slot"], &next["labels"]), (&game["slot"], &game["labels"]));
        game = next;
    }
    assert_eq!(sandbox.json("call env '{\"name\":\"RESTARTED\"}'"), "1");
    assert_eq!(sandbox.gmcp("logs").ok().matches("listening on").count(), 3);
    sandbox.gmcp("stop").ok();
    assert!(!is_running(&game["pid"]));
}

#[cfg(target_os = "linux")]
#[test]
fn killing_gmcp_and_its_guard_together_leaves_no_program_and_no_game() {
    let sandbox = Sandbox::new();
    let kill_both = |gmcp: Background| {
        let children = format!("/proc/{0}/task/{0}/children", gmcp.pid());
        let children = std::fs::read_to_string(children).unwrap();
        let name = |pid: &&str| std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap();
        let guard = children.split_whitespace().find(|pid| name(pid) == "gmcp-guard\n").unwrap();
        signal(gmcp.pid(), "STOP");
        kill(guard);
        kill(gmcp.pid());
    };
    // Each behind a shell, so that it is not the child of either.
    let run = sandbox.spawn("run --name game -- sh -c '\"$0\" sample; true' GMCP");
    let game = sandbox.await_row("the game", |_| true);
    let exec = sandbox.spawn("exec -- sh -c '\"$0\" sample --name writer; true' GMCP");
    let writer = eventually("the program", || row(&sandbox, "writer"));
    kill_both(exec);
    wait_until("the program to end", || !is_running(&writer["pid"]));
    kill_both(run);
    wait_until("the game to end", || !is_running(&game["pid"]));
}

#[cfg(unix)]
#[test]
fn stopping_one_copy_holds_up_no_launch_of_the_others() {
    let sandbox = Sandbox::new();
    let script = r#"while [ $GMCP_COPY = 2 ]; do sleep 1; done; exec "$0" sample"#;
    let run = sandbox.spawn(&format!("--json run --name g -n 3 --detach -- sh -c '{script}' GMCP"));
    wait_until("the others", || sandbox.names() == ["g-1", "g-3"]);
    sandbox.gmcp("stop -i g-2").ok();
    assert_eq!(run.wait().json().as_array().unwrap().len(), 2);
}

#[test]
fn a_stop_cuts_a_hanging_reset_short_and_warns_of_no_holder() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "sample"], "reset = { command = 'wait', args = { ms = 3600000 } }");
    let mut run = Background::of(sandbox.command("run pool").env("COMMAND_TIMEOUT_MS", "3600000"));
    run.await_stderr("is live");
    sandbox.hold("").0.finish().ok();
    sandbox.await_row("the reset", |row| row["mutation"]["command"] == "wait");
    assert_eq!(sandbox.gmcp("stop").stderr, "");
    // It was not killed from outside, as it is when its supervisor takes no notice.
    let ended = run.wait();
    assert!(!ended.ok().is_empty() && !ended.stderr.contains("relaunching"), "{ended:?}");
}

#[cfg(unix)]
#[test]
fn a_copy_that_floods_its_log_and_the_terminal_holds_up_no_sibling() {
    let sandbox = Sandbox::new();
    let script = r#"[ $GMCP_COPY = 1 ] && yes flood-flood-flood & exec "$0" sample"#;
    let mut run =
        sandbox.command(&format!("run --name g -n 2 --reset reset -- sh -c '{script}' GMCP"));
    let mut run = run.stdout(std::process::Stdio::null()).spawn().unwrap();
    sandbox.gmcp("registry wait --count 2").ok();
    let older = sandbox
        .path(&format!("registry/slots/{}.1.log", sandbox.ls()[0]["slot"].as_str().unwrap()));
    wait_until("the log to be rotated", || older.exists());
    (0..3).for_each(|_| _ = sandbox.hold("-i g-2").0.finish().ok());
    let log = sandbox.gmcp("logs -i g-1").stdout;
    assert!(log.len() < 13 << 20, "{} bytes", log.len());
    assert!(log.lines().filter(|line| *line == "flood-flood-flood").count() > 1000);
    sandbox.gmcp("stop --all").ok();
    assert!(run.wait().unwrap().success());
}
