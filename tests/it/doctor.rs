//! `gmcp doctor`.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

/// The exit status, and the checks that were not fine with their levels.
fn diagnose(doctor: &mut Command) -> (i32, Vec<String>) {
    let printed = Finished::of(doctor);
    let report: Value = printed.stdout.parse().unwrap();
    let findings = report["findings"].as_array().unwrap().iter().filter(|it| it["level"] != "ok");
    // Whether a watcher is to be had depends on what else the machine is running.
    let findings = findings.filter(|it| it["check"] != "watching").map(|finding| {
        assert!(finding["fix"].is_string(), "{finding}");
        format!("{} {}", finding["level"].as_str().unwrap(), finding["check"].as_str().unwrap())
    });
    (printed.status.unwrap(), findings.collect())
}

#[track_caller]
fn expect(doctor: &mut Command, status: i32, findings: &[&str]) {
    assert_eq!(diagnose(doctor), (status, findings.iter().map(ToString::to_string).collect()));
}

#[test]
fn a_healthy_machine_has_no_finding_and_no_plain_game_is_dialled() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let plain = sandbox.fake("plain", |_, _| None);
    expect(&mut sandbox.command("doctor --json"), 0, &[]);
    let report = sandbox.gmcp("doctor");
    assert!(report.ok().contains("answers on") && report.ok().contains("listens on"));
    assert_eq!(plain.received("list_commands"), 0);
}

#[test]
fn warnings_exit_with_zero() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    sandbox.gmcp("call --timeout 50ms wait '{\"ms\":3600000}'").fails(5, &[]);
    sandbox.write("registry/instances/junk.json", "junk");
    sandbox.write("work/project.godot", "config_version=5\n");
    sandbox.gmcp("init godot").ok();
    sandbox.write("work/addons/gmcp/plugin.cfg", "[plugin]\nversion=\"0.0.1\"\n");
    expect(
        &mut sandbox.command("doctor --json"),
        0,
        &["warning entry", "warning instance", "warning addon"],
    );
}

#[test]
fn problems_exit_with_one() {
    let sandbox = Sandbox::new();
    let doctor = || sandbox.command("doctor --json");
    expect(doctor().env("GMCP_LEASE_TTL", "soon"), 1, &["problem settings"]);
    expect(doctor().env("GMCP_REGISTRY_DIR", sandbox.write("file", "")), 1, &["problem registry"]);
    sandbox.sample("");
    expect(doctor().env("GODOT_MCP_RUNTIME_PORT", "1"), 1, &["problem port pin"]);
    sandbox.gmcp(&format!("registry add --port 1 --pid {}", std::process::id())).ok();
    expect(&mut doctor(), 1, &["problem instance"]);
}

#[cfg(unix)]
#[test]
fn a_folder_that_others_can_write_is_a_problem() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("registry")).unwrap();
    for (mode, status, finding) in [(0o755, 0, "warning mode"), (0o777, 1, "problem mode")] {
        std::fs::set_permissions(sandbox.path("registry"), PermissionsExt::from_mode(mode))
            .unwrap();
        expect(&mut sandbox.command("doctor --json"), status, &[finding]);
    }
}

#[test]
fn two_editors_on_one_language_server_port_are_a_problem_for_the_later() {
    let sandbox = Sandbox::new();
    let _editors = ["first", "second"].map(|name| {
        let editor = sandbox.fake(name, |_, _| None);
        let id = sandbox.json(&format!("registry show -i {name}"))["id"].take();
        let file = format!("registry/instances/{}.json", id.as_str().unwrap());
        let mut entry: Value =
            std::fs::read_to_string(sandbox.path(&file)).unwrap().parse().unwrap();
        entry["endpoints"]["lsp"] = json!({"protocol": "lsp", "address": "127.0.0.1:6005"});
        sandbox.write(&file, entry.to_string());
        editor
    });
    expect(&mut sandbox.command("doctor --json"), 1, &["problem language server"]);
    assert_eq!(
        sandbox.gmcp("registry resolve --endpoint lsp -i first").ok().trim(),
        "127.0.0.1:6005"
    );
    sandbox
        .gmcp("registry resolve --endpoint lsp -i second")
        .fails(3, &["LSP_PORT_CONFLICT", "first"]);
}
