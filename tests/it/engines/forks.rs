//! What a pool says where no game can be forked. Real forks are tested with the real engine, in
//! `python/tests/addon/test_forks.py`.

use super::Bench;
use crate::support::Finished;

#[test]
fn another_system_or_an_older_addon_is_named_once_and_each_game_is_launched() {
    let bench = Bench::new();
    let words = "-n 1 --reset relaunch -- godot --headless --path .";
    let mut launcher = bench.launcher("both,versioned", words);
    Finished::of(launcher.env("GODOT_MCP_TOKEN_PATH", bench.path("token"))).ok();
    for _ in 0..2 {
        let grant = bench.json("lease acquire --wait 2m");
        assert!(bench.json("ls")[0]["forked"].is_null());
        bench.json(&format!("lease release {}", grant["lease"].as_str().unwrap()));
    }
    let why = match cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        true => "cannot be forked: its addon is of another release",
        false => "cannot be forked: only x86-64 Linux",
    };
    let log = bench.gmcp("logs").stdout;
    assert_eq!([why, "cannot be forked"].map(|it| log.matches(it).count()), [1, 1], "{log}");
}
