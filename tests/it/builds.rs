//! Which sources a game was started from, and who gets or is told what when they change.

use serde_json::{Value, json};

use crate::support::*;

/// A project whose profile `pool` is the sample game, with `rules.txt` for its source.
fn project(rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("work/rules.txt", "lives = 3\n");
    sandbox.profile(&[GMCP, "sample"], &format!("sources = ['./*.txt']\n{rest}"));
    sandbox
}

fn granted(sandbox: &Sandbox, options: &str) -> Value {
    let (holder, mut grant) = sandbox.hold(options);
    holder.finish().ok();
    grant["instances"][0].take()
}

#[test]
fn a_pool_replaces_an_old_build_before_it_grants_it_and_only_then() {
    let sandbox = project("count = 2\nreset = 'reset'");
    let rows = sandbox.json("run pool --detach");
    assert_eq!((&rows[0]["stale"], &rows[0]["build"]), (&json!(false), &rows[1]["build"]));
    let is_old = |game: &Value| rows.as_array().unwrap().iter().any(|it| it["id"] == game["id"]);
    sandbox.write("work/shot.png", "what a test has saved");
    assert!(is_old(&granted(&sandbox, "")));

    sandbox.write("work/rules.txt", "lives = 5\n");
    assert_eq!(sandbox.ls()[0]["stale"], true);
    assert!(is_old(&granted(&sandbox, "--any-build")));
    let (_holder, grant) = sandbox.hold("--count 2");
    assert!(!grant["instances"].as_array().unwrap().iter().any(is_old), "{grant}");
    assert!(sandbox.ls().iter().all(|it| it["stale"] == false && it["build"] != rows[0]["build"]));
    assert!(sandbox.gmcp("logs -i pool-1").ok().contains("rules.txt has changed"));
}

#[test]
fn outside_a_pool_a_test_is_refused_and_anyone_else_is_told() {
    let sandbox = project("");
    sandbox.json("run pool --detach");
    let mut agent = sandbox.agent("agent");
    assert_eq!(texts(&agent.tool("game_connect", json!({}))).len(), 1);
    sandbox.write("work/rules.txt", "lives = 5\n");
    for options in ["", "--wait 1s", "-i pool"] {
        let exec = sandbox.gmcp(&format!("exec {options} -- GMCP call state"));
        exec.fails(3, &["WRONG_BUILD", "rules.txt has changed", "gmcp restart"]);
    }
    Finished::of(sandbox.command("exec -- GMCP call state").env("GMCP_ANY_BUILD", "1")).ok();
    sandbox.gmcp("call state").fails(0, &["rules.txt has changed"]);
    for tool in ["game_connect", "lease_acquire"] {
        assert!(texts(&agent.tool(tool, json!({})))[1].contains("rules.txt has changed"), "{tool}");
    }
    for _ in 0..2 {
        assert!(texts(&agent.command("reset", json!({})))[1].contains("rules.txt has changed"));
    }
    assert_eq!(texts(&agent.tool("game_connect", json!({"restart": true}))).len(), 1);
    assert_eq!(texts(&agent.command("reset", json!({}))).len(), 1);

    sandbox.write("work/rules.txt", "lives = 7\n");
    data(&agent.tool("lease_release", json!({})));
    let fresh = sandbox.json("run pool --name second --detach")[0].take();
    assert_eq!(granted(&sandbox, "")["id"], fresh["id"]);
}

#[cfg(unix)]
#[test]
fn without_sources_a_build_is_the_files_that_its_command_names() {
    let sandbox = Sandbox::new();
    sandbox.write("work/game.sh", format!("date >>\"$1\"\nexec {GMCP} sample\n"));
    sandbox.write("work/game.log", "");
    sandbox.json("run --detach -- sh game.sh game.log");
    assert_eq!(sandbox.ls()[0]["stale"], false);
    sandbox.write("work/game.sh", "exit 1\n");
    sandbox.gmcp("lease acquire").fails(3, &["game.sh has changed"]);
}

#[cfg(unix)]
#[test]
fn a_game_that_rewrites_a_source_as_it_starts_is_granted_all_the_same() {
    let sandbox = Sandbox::new();
    let script = format!("echo $$ >rules.txt; exec {GMCP} sample");
    sandbox.write("work/rules.txt", "");
    sandbox.profile(&["sh", "-c", &script], "sources = ['*.txt']\nreset = 'reset'");
    sandbox.json("run pool --detach");
    granted(&sandbox, "");
}

#[test]
fn sources_that_cannot_be_meant_are_refused() {
    let sandbox = Sandbox::new();
    for (glob, cause) in [("src/[", "unclosed"), ("scr/**", "matches no file")] {
        sandbox.profile(&[GMCP, "sample"], &format!("sources = ['{glob}']"));
        sandbox.gmcp("run pool --detach").fails(2, &["sources", cause]);
    }
}

#[cfg(unix)]
#[test]
fn a_folder_that_is_made_again_is_another_project() {
    let sandbox = project("reset = 'reset'");
    sandbox.json("run pool --detach");
    sandbox.sample("--name lone");
    let profile = std::fs::read(sandbox.path("work/gmcp.toml")).unwrap();
    // File systems date a folder by a clock that lags by a tick.
    let started = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    wait_until("a later date", || {
        std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() > started + 0.02
    });
    std::fs::remove_dir_all(sandbox.path("work")).unwrap();
    sandbox.write("work/rules.txt", "lives = 3\n");
    sandbox.write("work/gmcp.toml", profile);
    sandbox.gmcp("lease acquire").fails(3, &["NO_INSTANCE"]);
    wait_until("the pool to end", || sandbox.names() == ["lone"]);
    assert!(sandbox.ls()[0]["project"].as_str().unwrap().ends_with("work (deleted)"));
}

#[test]
fn a_remote_serves_a_test_only_with_its_own_build() {
    let (client, host) = (project("reset = 'reset'"), project("reset = 'reset'"));
    client.reach("box", &host);
    host.write("other/rules.txt", "chess\n");
    std::fs::copy(host.path("work/gmcp.toml"), host.path("other/gmcp.toml")).unwrap();
    host.json("run pool --detach --project ../other");
    let refusal = ["WRONG_BUILD", "on box", "rules.txt differs"];
    client.gmcp("lease acquire --remote box").fails(3, &[&refusal[..], &["other"]].concat());
    client.gmcp("call --remote box state").fails(0, &refusal[1..]);
    assert_eq!(granted(&client, "--remote box --any-build")["host"], "box");

    host.write("work/rules.txt", "lives = 3\r\n");
    let own = host.json("run pool --detach")[0].take();
    assert_eq!(granted(&client, "--remote box")["id"], own["id"]);
    client.write("work/rules.txt", "lives = 5\n");
    client.gmcp("lease acquire --remote box").fails(3, &refusal);
    host.write("work/rules.txt", "lives = 5\n");
    assert_ne!(granted(&client, "--remote box")["id"], own["id"]);
}
