//! What the tests with `sh` and signals show on Unix, shown with batch files, and what only
//! Windows can get wrong.

use std::os::windows::fs::OpenOptionsExt;

use serde_json::Value;

use crate::support::*;

/// Writes `script.cmd` into the working folder. `GMCP` and `PLAIN` stand for those programs.
fn script(sandbox: &Sandbox, lines: &[&str]) {
    let quoted = |path: &str| format!("\"{}\"", std::path::absolute(path).unwrap().display());
    let word = |word: &str| match word {
        "GMCP" => quoted(GMCP),
        "PLAIN" => quoted(&example("plain-game")),
        _ => word.into(),
    };
    let line = |line: &&str| line.split(' ').map(word).collect::<Vec<_>>().join(" ") + "\r\n";
    let text: String = ["@echo off"].iter().chain(lines).map(line).collect();
    sandbox.write("work/script.cmd", text);
}

fn await_named(sandbox: &Sandbox, name: &str) -> Value {
    eventually(name, || sandbox.ls().into_iter().find(|row| row["name"] == name))
}

#[test]
fn a_batch_file_is_found_without_its_ending_and_told_its_grant() {
    let sandbox = Sandbox::new();
    let game = sandbox.sample("");
    script(&sandbox, &["echo %GMCP_INSTANCE% %1", "exit 7"]);
    let mut exec = sandbox.command("exec -- script word");
    exec.env("PATH", sandbox.path("work")).env("PATHEXT", ".EXE;.CMD");
    let ended = Finished::of(&mut exec);
    ended.fails(7, &[]);
    assert_eq!(ended.stdout.trim(), format!("{} word", game["id"].as_str().unwrap()));
}

#[test]
fn a_killed_exec_leaves_no_grandchild_and_no_lease() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game");
    script(&sandbox, &["GMCP sample --name grandchild"]);
    let exec = sandbox.spawn("exec -i game --ttl 1h -- ./script.cmd");
    let grandchild = await_named(&sandbox, "grandchild");
    kill(exec.pid());
    wait_until("the grandchild to end", || !is_running(&grandchild["pid"]));
    sandbox.gmcp("call -i game --wait 2m reset").ok();
}

#[test]
fn nothing_that_the_program_left_running_outlives_the_lease() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game");
    script(&sandbox, &["start \"\" /b GMCP sample --name leftover", "GMCP serve"]);
    let exec = sandbox.spawn("exec -i game -- ./script.cmd");
    let leftover = await_named(&sandbox, "leftover");
    exec.finish().ok();
    wait_until("the leftover to end", || !is_running(&leftover["pid"]));
}

#[test]
fn a_killed_run_ends_a_wrapped_game() {
    let sandbox = Sandbox::new();
    script(&sandbox, &["PLAIN"]);
    let run = sandbox.spawn("run --name game -- ./script.cmd");
    let game = await_named(&sandbox, "game");
    kill(run.pid());
    wait_until("the game to end", || !is_running(&game["pid"]));
    assert!(sandbox.ls().is_empty());
}

#[test]
fn a_listener_that_is_not_the_childs_is_never_published() {
    let sandbox = Sandbox::new();
    script(&sandbox, &["echo %GAME_PORT%", "GMCP registry wait --timeout 2m 2>nul"]);
    let mut run = sandbox.spawn("run -- ./script.cmd");
    let _impostors = [(); 3]
        .map(|()| std::net::TcpListener::bind(format!("127.0.0.1:{}", run.line().trim())).unwrap());
    let ended = run.wait();
    ended.fails(1, &["does not own the listener"]);
    assert!(!ended.stderr.contains("is live"));
}

#[test]
fn hold_ends_with_its_parent_though_its_stdin_stays_open() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    script(&sandbox, &["GMCP lease hold"]);
    let mut parent = Background::of(&mut sandbox.program(sandbox.path("work/script.cmd")));
    parent.json_line();
    kill(parent.pid());
    sandbox.await_row("the lease to end", |row| row["lease"].is_null());
}

#[test]
fn a_table_that_a_scanner_keeps_open_loses_no_lease() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let handle = sandbox.acquire("--as first");
    let mut unshared = std::fs::OpenOptions::new();
    unshared.read(true).share_mode(0);
    let scanner =
        eventually("the table", || unshared.open(sandbox.path("registry/leases.json")).ok());
    sandbox.gmcp("lease acquire --wait 0s").fails(1, &["leases.json"]);
    drop(scanner);
    sandbox.gmcp("lease acquire --wait 0s").fails(4, &["first"]);
    sandbox.gmcp(&format!("lease release {handle}")).ok();
}
