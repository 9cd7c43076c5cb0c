//! An agent's picture on a machine without a desktop, in a project without a `gmcp.toml`.

use super::*;

fn gets_a_picture_by_following_the_hint(kind: &str) {
    let sandbox = sandbox_of(PROBE);
    let mut agent = Agent::of(sandbox.command("serve").env("GODOT_PATH", godot()), "agent");
    let mut connect = json!({"kind": kind, "timeout_ms": 300_000});
    let shot = json!({"command": "screenshot", "timeout_ms": 120_000});
    data(&agent.tool("game_connect", connect.clone()));
    let refused = agent.tool("game_read", shot.clone());
    assert_eq!(error_code(&refused), "HEADLESS");
    assert!(texts(&refused)[0].contains(r#"\"display\": \"virtual\""#), "{refused}");
    connect["display"] = "virtual".into();
    assert!(texts(&agent.tool("game_connect", connect.clone()))[0].contains("`game_stop`"));
    data(&agent.tool("game_stop", json!({})));
    assert_eq!(data(&agent.tool("game_connect", connect))["instance"]["kind"], kind);
    let taken = agent.tool("game_read", shot);
    assert_eq!(taken["content"][1]["mimeType"], "image/png", "{taken}");
}

#[test]
#[ignore = "needs Godot and Xvfb"]
fn of_its_game() {
    gets_a_picture_by_following_the_hint("game");
}

#[test]
#[ignore = "needs Godot and Xvfb"]
fn of_its_editor() {
    gets_a_picture_by_following_the_hint("editor");
}
