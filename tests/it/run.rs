//! `gmcp run`, `stop` and `logs`.

use crate::support::*;

#[test]
fn the_port_is_in_the_environment_and_in_the_command_and_words_stay_words() {
    let sandbox = Sandbox::new();
    let row = sandbox.json("run --detach -- PLAIN --port={port} '$(x); y'")[0].take();
    let port = row["address"].as_str().unwrap().rsplit(':').next().unwrap();
    let expected = format!("listening on {port} with");
    let log = eventually("the log", || {
        Some(sandbox.gmcp("logs").stdout).filter(|log| log.contains(&expected))
    });
    assert!(log.contains(&format!(r#""--port={port}", "$(x); y""#)), "{log}");
}

#[test]
fn a_command_that_does_not_become_a_game_is_explained_with_its_output() {
    let sandbox = Sandbox::new();
    for mode in ["", "--detach"] {
        let run = |words: &str| sandbox.gmcp(&format!("run {mode} {words}"));
        run("-- no-such-program").fails(1, &["LAUNCH_FAILED", "no-such-program"]);
        run("-- GMCP no-such-command").fails(1, &["status 2", "unrecognized subcommand"]);
        run("--timeout 300ms -- GMCP registry wait").fails(1, &["did not listen", "300ms"]);
    }
    assert!(sandbox.ls().is_empty());
}

#[test]
fn run_exits_as_its_game_did_and_the_log_of_a_crash_is_kept() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.spawn("run --name crashy -- PLAIN");
    run.await_stderr("is live");
    sandbox.gmcp("call --expect-exit exit '{\"status\":7}'").ok();
    run.wait().fails(7, &["exited with status 7"]);
    assert!(sandbox.gmcp("logs -i crashy").ok().contains("listening on"));
}

#[test]
fn stop_ends_one_copy_or_all_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let rows = sandbox.json("run --detach --restart --name game -n 3 -- PLAIN");
    sandbox.gmcp("stop").fails(3, &["AMBIGUOUS", "--all"]);
    let mut follower = sandbox.spawn("logs -f -i game-2");
    follower.line();
    sandbox.gmcp("stop -i game-2").ok();
    follower.wait().ok();
    assert!(!is_running(&rows[1]["pid"]));
    assert_eq!(
        Vec::from_iter(sandbox.ls().iter().map(|row| row["name"].clone())),
        ["game-1", "game-3"]
    );
    sandbox.gmcp("stop --all").ok();
    assert!(!is_running(&rows[0]["pid"]) && !is_running(&rows[2]["pid"]));
    for folder in ["registry/instances", "registry/slots"] {
        assert_eq!(std::fs::read_dir(sandbox.path(folder)).unwrap().count(), 0);
    }
}

#[test]
fn a_killed_run_takes_its_game_with_it() {
    let sandbox = Sandbox::new();
    let run = sandbox.spawn("run -- PLAIN");
    let game = sandbox.await_row("the game", |_| true);
    drop(run);
    assert!(sandbox.ls().is_empty());
    wait_until("the game to end", || !is_running(&game["pid"]));
}

#[cfg(unix)]
#[test]
fn any_signal_to_run_ends_the_whole_tree_of_a_wrapped_game() {
    for (name, status) in [("INT", Some(130)), ("TERM", Some(143)), ("KILL", None)] {
        let sandbox = Sandbox::new();
        let mut run = sandbox.spawn("run -- sh -c 'sleep 3600 & echo $!; \"$0\"; true' PLAIN");
        let sibling = run.line();
        let game = sandbox.await_row("the game", |_| true);
        signal(run.pid(), name);
        assert_eq!(run.wait().status, status);
        wait_until("the tree to end", || !is_running(&game["pid"]) && !is_running(&sibling));
        assert!(sandbox.ls().is_empty());
    }
}

#[cfg(unix)]
#[test]
fn a_listener_that_is_not_the_childs_is_never_published() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.spawn("run -- sh -c 'echo $GAME_PORT; sleep 3600'");
    let _impostors =
        [(); 3].map(|()| std::net::TcpListener::bind(format!("127.0.0.1:{}", run.line())).unwrap());
    let ended = run.wait();
    ended.fails(1, &["does not own the listener"]);
    assert!(!ended.stderr.contains("is live"));
}

#[cfg(unix)]
#[test]
fn a_log_is_bounded_and_shown_without_escapes() {
    let sandbox = Sandbox::new();
    let noise =
        "head -c 20000000 /dev/zero | tr \"\\0\" x; printf \"\\n\\033[31mlast\\n\"; exec \"$0\"";
    sandbox.gmcp(&format!("run --detach -- sh -c '{noise}' PLAIN")).ok();
    let log = eventually("the end", || {
        Some(sandbox.gmcp("logs").stdout).filter(|it| it.contains("listening"))
    });
    assert!(log.len() < 9 << 20 && log.contains("\nlast\n"));
}

#[cfg(unix)]
#[test]
fn under_nohup_a_hang_up_ends_nothing() {
    let sandbox = Sandbox::new();
    let mut run =
        Background::of(sandbox.program("nohup").args([GMCP, "run", "--", GMCP, "sample"]));
    run.await_stderr("is live");
    signal(run.pid(), "HUP");
    sandbox.gmcp("call --expect-exit quit").ok();
    run.wait().ok();
}

#[test]
fn a_detached_supervisor_has_the_settings_of_its_project() {
    let sandbox = Sandbox::new();
    sandbox.write("work/gmcp.toml", "not toml");
    sandbox.write(
        "game/gmcp.toml",
        format!(
            "command_timeout = '77ms'\n[profiles.default]\ncommand = {}\n\
             reset = {{ command = 'wait', args = {{ ms = 3600000 }} }}",
            serde_json::json!([GMCP, "sample"])
        ),
    );
    sandbox.gmcp("run --detach --project ../game").ok();
    sandbox.hold("--project ../game").0.finish().ok();
    wait_until("the reset to time out", || sandbox.gmcp("events").ok().contains("77ms"));
}

#[test]
fn launches_with_one_name_are_told_apart_by_id() {
    let sandbox = Sandbox::new();
    let twins = [(); 2].map(|()| sandbox.sample("--name twin"));
    let [first, second] = twins.each_ref().map(|row| row["id"].as_str().unwrap());
    for command in ["logs", "stop"] {
        sandbox.gmcp(&format!("{command} -i twin")).fails(3, &["the id of one", first, second]);
        sandbox.gmcp(&format!("{command} -i {first}")).ok();
    }
}

#[cfg(unix)]
#[test]
fn a_detached_launch_keeps_none_of_its_callers_descriptors() {
    let sandbox = Sandbox::new();
    let script = r#""$0" run --detach -- "$0" sample 3>&1 >/dev/null 2>&1 | cat"#;
    Background::of(sandbox.program("sh").args(["-c", script, GMCP])).wait().ok();
    assert_eq!(sandbox.ls().len(), 1);
}
