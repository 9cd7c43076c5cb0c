//! `game_connect` to a game that is slow to come.

use serde_json::json;

use crate::support::*;

#[test]
fn a_game_that_is_starting_is_waited_for_and_not_launched_again() {
    let sandbox = Sandbox::new();
    let script = r#"echo >>starts; until [ -e go ]; do sleep 0.1; done; rm go; exec "$0" sample"#;
    sandbox.profile(&["sh", "-c", script, GMCP], "reset = 'relaunch'");
    let starts = || std::fs::read(sandbox.path("work/starts")).unwrap_or_default().len();
    let (_pool, mut agent) = (sandbox.spawn("run pool"), sandbox.agent("agent"));
    // Its first start, and then one between two runs.
    for start in [1, 2] {
        wait_until("the start", || starts() == start);
        let early = agent.tool("game_connect", json!({"timeout_ms": 100}));
        assert!(texts(&early)[0].contains("still waiting for pool to start"), "{early}");
        let call = agent.start("game_connect", json!({}));
        sandbox.write("work/go", "");
        let greeting = data(&agent.result(call));
        assert_eq!((&greeting["launched"], starts()), (&json!(false), start));
        kill(&greeting["instance"]["pid"]);
    }
}

#[cfg(unix)]
#[test]
fn a_call_waits_for_a_pool_that_is_between_two_copies() {
    let sandbox = Sandbox::new();
    let script = r#"touch begun; until [ -e go ]; do sleep 0.1; done; exec "$0" sample"#;
    sandbox.profile(&["sh", "-c", script, GMCP], "reset = 'relaunch'");
    let _pool = sandbox.spawn("run pool");
    wait_until("the start", || sandbox.path("work/begun").exists());
    let mut call = sandbox.spawn("call state");
    call.await_stderr("being launched");
    sandbox.write("work/go", "");
    call.wait().ok();
}

#[test]
fn the_first_answer_of_a_launched_game_has_the_time_of_the_launch() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[&example("plain-game")], "env = { LOADS_FOR_MS = '1000' }");
    let mut serve = sandbox.command("serve");
    let mut agent = Agent::of(serve.env("CONNECT_TIMEOUT_MS", "100"), "agent");
    let greeting = data(&agent.tool("game_connect", json!({"timeout_ms": 60_000})));
    assert_eq!(greeting["commands"][1]["name"], "set_score");
}
