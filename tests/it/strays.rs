//! What a game starts ends with it, even after leaving its session, its tree and its environment.

use crate::support::*;

/// Starts a stray, and becomes the sample game. The stray's parent has ended by then.
const GAME: &str = r#"
(setsid env -i sh -c 'trap "$0" TERM; echo $$ >stray.tmp; mv stray.tmp "$1"; exec sleep 600' \
    "$3" "$2" >/dev/null 2>&1 &)
until [ -e "$2" ]; do sleep 0.01; done
exec "$1" sample $4
"#;

/// Gives `gmcp run` and the pids of its game and its stray. `on_term` is the stray's trap.
fn start(sandbox: &Sandbox, name: &str, on_term: &str, flags: &str) -> (Background, u64, String) {
    sandbox.write("work/game.sh", GAME);
    let words = format!("run --name {name} -- sh game.sh GMCP {name}.pid '{on_term}' {flags}");
    let run = sandbox.spawn(&words);
    let row = eventually("the game", || sandbox.ls().into_iter().find(|row| row["name"] == name));
    let stray = std::fs::read_to_string(sandbox.path(&format!("work/{name}.pid"))).unwrap();
    assert!(is_running(stray.trim()));
    (run, row["pid"].as_u64().unwrap(), stray.trim().into())
}

#[test]
fn a_stray_ends_however_its_game_does_and_that_of_another_game_is_left_alone() {
    let sandbox = Sandbox::new();
    let (_other, _, others) = start(&sandbox, "other", "-", "");
    for way in ["quit", "crash", "stop", "kill"] {
        // One of them ignores the request to end.
        let (run, game, stray) = start(&sandbox, way, if way == "crash" { "" } else { "-" }, "");
        match way {
            "quit" => _ = sandbox.gmcp("call -i quit --expect-exit quit").ok(),
            "crash" => kill(game),
            "stop" => _ = sandbox.gmcp("stop -i stop").ok(),
            _ => kill(run.pid()),
        }
        wait_until(&format!("the stray to end after a {way}"), || !is_running(&stray));
        assert!(is_running(&others), "{way}");
    }
}

#[test]
fn another_program_that_an_editor_has_opened_is_left_alone() {
    let sandbox = Sandbox::new();
    let (run, editor, stray) = start(&sandbox, "editor", "-", "--editor");
    kill(editor);
    run.wait();
    assert!(is_running(&stray));
    kill(stray);
}
