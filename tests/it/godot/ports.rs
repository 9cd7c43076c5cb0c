//! Pins and bands, as the addon keeps them and as `gmcp run` does in its place.

use super::*;

const PIN: &str = "GODOT_MCP_RUNTIME_PORT";
const MIN: &str = "GODOT_MCP_RUNTIME_PORT_MIN";
const MAX: &str = "GODOT_MCP_RUNTIME_PORT_MAX";

#[test]
#[ignore = "needs Godot"]
fn a_pin_gives_that_port_or_an_error() {
    let sandbox = sandbox_of(PROBE);
    let (listener, port) = taken_port();
    let pin = [(PIN, port.to_string()), (MIN, "ignored".into())];
    let mut refused = Background::of(sandbox.by_hand().envs(pin.clone()));
    let launch = |options| Finished::of(sandbox.launcher(options, "--path .").envs(pin.clone()));
    launch("").fails(1, &[PIN, &port.to_string(), "in use"]);
    launch("-n 2").fails(2, &[PIN, "2 copies"]);
    refused.await_stderr(&format!("cannot listen on port {port}, which {PIN} pins"));
    assert!(sandbox.ls().is_empty());

    drop(listener);
    let (mut game, row) = sandbox.listed(sandbox.by_hand().envs(pin.clone()));
    assert_eq!(port_of(&row), port);
    while !game.line().contains("_MIN and _MAX are ignored") {}
    drop(game);

    // Set inside the command, the pin is seen by the addon alone.
    let mut hidden = sandbox.command(&format!("run --detach -- env {PIN}={port}"));
    hidden.arg(godot()).args(["--headless", "--path", "."]);
    let conflict = format!("{PIN} pins port {port}, but `gmcp run` chose");
    Finished::of(&mut hidden).fails(1, &[&conflict, "GODOT_PATH"]);
    assert_eq!(port_of(&launch("").json()[0]), port);
}

#[test]
#[ignore = "needs Godot"]
fn a_full_band_of_the_users_is_tried_until_it_has_room() {
    let sandbox = sandbox_of(PROBE);
    for mut command in [sandbox.by_hand(), sandbox.launcher("", "--path .")] {
        let (listener, port) = taken_port();
        let mut started = Background::of(command.envs([MIN, MAX].map(|it| (it, port.to_string()))));
        started.await_stderr("all in use; still trying");
        assert!(sandbox.ls().is_empty());
        drop(listener);
        assert_eq!(port_of(&sandbox.await_row("the game", |_| true)), port);
    }
}

#[test]
#[ignore = "needs Godot"]
fn a_bad_port_value_is_an_error_that_names_it() {
    let sandbox = sandbox_of(PROBE);
    for (name, value) in [(PIN, "80a"), (PIN, "0"), (MAX, "65536"), (MIN, "7000")] {
        let mut game = Background::of(sandbox.by_hand().env(name, value));
        let error = game.await_stderr("ERROR: gmcp: ");
        assert!(error.contains(name) && error.contains(value), "{error}");
        Finished::of(sandbox.launcher("", "--path .").env(name, value)).fails(2, &[name, value]);
        assert!(sandbox.ls().is_empty());
    }
}
