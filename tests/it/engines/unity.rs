//! Unity, through the Pipeline package and through CoplayDev's bridge.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::{Bench, call, commands, offered, port_of, spare_port};
use crate::support::{Background, Finished, data, eventually, kill, wait_until};

#[derive(Clone, Copy, PartialEq)]
pub struct Package {
    name: &'static str,
    write: &'static str,
}

pub const PIPELINE: Package = Package { name: "com.unity.pipeline", write: "gameobject.create" };
/// A tool that it does not list has to wait for a compilation too.
pub const BRIDGE: Package = Package { name: "com.coplaydev.unity-mcp", write: "unlisted" };

pub fn project(bench: &Bench, folder: &str, package: Package) {
    bench.write(&format!("{folder}/ProjectSettings/ProjectVersion.txt"), "");
    let manifest = json!({"dependencies": {package.name: "1.0.0"}});
    bench.write(&format!("{folder}/Packages/manifest.json"), format!("\u{feff}{manifest}\r\n"));
}

/// An editor that a person has opened, and its row.
fn open(bench: &Bench, folder: &str, package: Package, quirks: &str) -> (Background, Value) {
    project(bench, folder, package);
    let mut editor = bench.staged(bench.program(bench.path.join("Unity")), quirks);
    let editor = Background::of(editor.arg("-projectPath").arg(bench.path(folder)));
    let list = || Finished::of(bench.command("--json ls").current_dir(bench.path(folder))).json();
    let is_it = |row: &&Value| row["pid"] == editor.pid();
    let row = eventually("the editor", || list().as_array()?.iter().find(is_it).cloned());
    (editor, row)
}

fn write(package: Package, options: &str, tag: &str) -> String {
    call(options, package.write, &json!({"tag": tag}))
}

fn end(bench: &Bench, doing: &str) {
    std::fs::remove_file(bench.path(doing)).unwrap();
}

fn await_questions(bench: &Bench, more: usize) {
    let before = bench.count("asked");
    wait_until("gmcp to ask", || bench.count("asked") >= before + more);
}

#[test]
fn a_pipeline_editor_is_found_in_its_project_and_then_listed_everywhere() {
    let bench = Bench::new();
    project(&bench, "repository/game", PIPELINE);
    bench.write("repository/.git/HEAD", "");
    let mut editor = bench.staged(bench.program(bench.path.join("Unity")), "");
    let editor = Background::of(editor.arg("-projectPath").arg(bench.path("repository/game")));
    let descriptor = bench.path("repository/game/Library/Pipeline/.unity-pipeline-port");
    wait_until("the descriptor", || descriptor.exists());
    assert_eq!(bench.ls(), [] as [Value; 0]);

    let mut in_repository = bench.command("--json call gameobject.create");
    assert_eq!(
        Finished::of(in_repository.current_dir(bench.path("repository"))).json()["pid"],
        editor.pid()
    );
    let row = bench.ls().remove(0);
    assert_eq!([&row["name"], &row["kind"], &row["engine"]], ["game", "editor", "unity"]);
    assert!(!row.to_string().contains("dG9rZW4"), "{row}");

    // Its file stays, and a copy of the project has one too.
    project(&bench, "work", PIPELINE);
    bench.write("work/Library/Pipeline/.unity-pipeline-port", std::fs::read(&descriptor).unwrap());
    bench.gmcp("call gameobject.create").fails(3, &["NO_INSTANCE"]);
    kill(&row["pid"]);
    let listed = Finished::of(bench.command("--json ls").current_dir(bench.path("repository")));
    assert_eq!(listed.json(), json!([]));
}

#[test]
fn a_manifest_that_cannot_be_read_is_not_taken_for_one_without_the_package() {
    let bench = Bench::new();
    project(&bench, "work", PIPELINE);
    bench.write("work/Packages/manifest.json", "<<<<<<< HEAD");
    bench.gmcp("run --engine unity").fails(1, &["cannot read", "manifest.json"]);
}

#[test]
fn an_agent_finds_an_editor_that_was_opened_after_it_began() {
    let bench = Bench::new();
    project(&bench, "work", PIPELINE);
    let mut agent = bench.agent("agent");
    let mut listed = || data(&agent.tool("instances_list", json!({}))).to_string();
    assert!(!listed().contains("editor"));
    let mut editor = bench.staged(bench.program(bench.path.join("Unity")), "");
    let editor = Background::of(editor.arg("-projectPath").arg(bench.path("work")));
    wait_until("the editor", || listed().contains("editor"));
    data(&agent.tool("game_connect", json!({})));
    assert_eq!(data(&agent.command("gameobject create", json!({})))["pid"], editor.pid());
}

#[test]
fn a_damaged_file_is_named_and_hides_no_other_editor() {
    let bench = Bench::new();
    let (_editor, _) = open(&bench, "other", BRIDGE, "");
    project(&bench, "work", PIPELINE);
    bench.write("work/Library/Pipeline/.unity-pipeline-port", r#"{"pid": 1, "port": 0}"#);
    bench.write(".unity-mcp/unity-mcp-status-0.json", "{");
    let listed = bench.gmcp("ls");
    assert!(listed.ok().contains("other"));
    assert!(
        [".unity-pipeline-port", "status-0.json"].iter().all(|it| listed.stderr.contains(it)),
        "{listed:?}"
    );
}

#[test]
fn pipeline_commands_come_from_the_editor() {
    let bench = Bench::new();
    let _editor = open(&bench, "work", PIPELINE, "");
    let create = offered(&bench, "", "gameobject create");
    assert_eq!(
        (&create["access"], &create["args"]["tag"]["type"]),
        (&json!("write"), &json!("String"))
    );
    bench.gmcp("call project.added").fails(1, &["Command Not Found"]);
    bench.write("work/added", "");
    bench.gmcp("call project.added").ok();
    assert_eq!(commands(&bench, "").len(), 5);
    // Unity reports success for this, with the failure inside.
    bench.gmcp("call script.eval").fails(1, &["Compilation Failed", "CS1002"]);
    bench.gmcp(r#"call script.eval '{"tag":"bare"}'"#).fails(1, &["No such type"]);
}

#[test]
fn long_timeouts_pass_between_gmcp_and_the_editor() {
    let bench = Bench::new();
    let _editor = open(&bench, "work", PIPELINE, "");
    assert_eq!(offered(&bench, "", "script eval")["timeout_ms"], 605_000);
    assert_eq!(bench.json(r#"call --timeout 5m script.eval '{"tag":"limit"}'"#), 300_000);
}

#[test]
fn an_older_releases_timeout_is_no_plain_failure() {
    let bench = Bench::new();
    let _editor = open(&bench, "work", PIPELINE, "impatient");
    bench.write("work/older", "");
    let slow = call("", PIPELINE.write, &json!({"gate": bench.gate()}));
    bench.gmcp(&slow).fails(5, &["OUTCOME_UNKNOWN"]);
}

#[test]
fn the_doctor_sees_a_dialog_and_a_silent_main_thread() {
    let bench = Bench::new();
    let _editor = open(&bench, "work", PIPELINE, "");
    for (doing, words) in [("work/dialog", "a dialog"), ("work/importing", "main thread")] {
        bench.write(doing, "");
        assert!(bench.gmcp("doctor").stdout.contains(words));
        end(&bench, doing);
    }
}

#[test]
fn a_copy_of_a_players_folder_does_not_claim_the_original() {
    let bench = Bench::new();
    let _player = Background::of(&mut bench.staged(bench.program(bench.path.join("Unity")), ""));
    let original = bench.path("work/.unity-pipeline-runtime-port");
    let read = || std::fs::read(&original).ok().filter(|it| !it.is_empty());
    bench.write("copy/.unity-pipeline-runtime-port", eventually("the descriptor", read));
    let mut in_copy = bench.command("call gameobject.create");
    Finished::of(in_copy.current_dir(bench.path("copy"))).fails(3, &["NO_INSTANCE"]);
    assert_eq!(bench.names(), ["work"]);
}

#[test]
fn a_profile_may_name_a_command_in_its_dotted_form() {
    let bench = Bench::new();
    bench
        .profile(&["Unity"], "protocol = 'unity-pipeline'\naccess = {'recompile.status' = 'read'}");
    bench.run("", "pool");
    assert_eq!(offered(&bench, "", "recompile status")["access"], "read");
    assert_eq!(commands(&bench, "").len(), 4);
}

#[test]
fn a_killed_bridges_file_does_not_claim_an_editor_that_is_still_starting() {
    let bench = Bench::new();
    // This process stands for the one that has bound the port, and has yet to say so.
    let starting = TcpListener::bind("127.0.0.1:0").unwrap();
    for (name, reason) in [("next", "starting"), ("killed", "ready")] {
        let (port, assets) =
            (starting.local_addr().unwrap().port(), bench.path(name).join("Assets"));
        let status = json!({"unity_port": port, "reason": reason, "project_path": assets});
        bench.write(&format!(".unity-mcp/unity-mcp-status-{name}.json"), status.to_string());
    }
    assert_eq!(bench.ls(), [] as [Value; 0]);
}

#[test]
fn the_first_call_to_a_bridge_waits_out_an_import() {
    let bench = Bench::new();
    let _editor = open(&bench, "work", BRIDGE, "");
    bench.write("work/importing", "");
    let mut first = bench.command("call --timeout 1s get_tags");
    first.env("CONNECT_TIMEOUT_MS", "1000").env("GMCP_SCAN_IDLE_TIMEOUT", "2500ms");
    Finished::of(&mut first).fails(5, &["within 2"]);
}

#[test]
fn busy_means_that_nothing_ran_and_is_asked_again() {
    let bench = Bench::new();
    let _editor = open(&bench, "work", PIPELINE, "");
    bench.write("work/dialog", "");
    bench.gmcp(&write(PIPELINE, "--wait 0s", "refused")).fails(4, &["BUSY", "Save changes?"]);
    let patient = bench.spawn(&write(PIPELINE, "--wait 2m", "patient"));
    wait_until("further tries", || bench.count("busy") > 3);
    end(&bench, "work/dialog");
    patient.wait().ok();
    assert_eq!((bench.count("start refused"), bench.count("start patient")), (0, 1));
}

#[test]
fn a_player_is_launched_and_copies_are_refused() {
    let bench = Bench::new();
    let row = bench.run("", "--protocol unity-pipeline -- Unity");
    assert_eq!(
        (&row["kind"], &bench.json("call gameobject.create")["pid"]),
        (&json!("game"), &row["pid"])
    );
    assert_eq!(bench.ls().len(), 1);
    project(&bench, "work", Package { name: "com.unity.timeline", ..PIPELINE });
    for (words, cause) in [
        ("-n 2 --protocol unity-pipeline -- Unity", "opens a project once"),
        ("--engine unity", "lacks the package com.unity.pipeline"),
    ] {
        let finished = Finished::of(&mut bench.launcher("", words));
        assert!(finished.status != Some(0) && finished.stdout.contains(cause), "{finished:?}");
    }
}

#[test]
fn nothing_connects_to_the_bridge_but_its_holder() {
    let bench = Bench::new();
    let (_editor, row) = open(&bench, "elsewhere", BRIDGE, "");
    assert_eq!(bench.ls()[0]["project"], json!(bench.path("elsewhere")));
    bench.gmcp("doctor");
    bench.gmcp(&format!("registry show -i {}", row["id"])).ok();
    assert_eq!(bench.count("connected"), 0);

    let slow = json!({"tag": "slow", "gate": bench.gate()});
    let holder = bench.spawn(&call("-i elsewhere --timeout 2m", "manage_gameobject", &slow));
    bench.await_event("start slow");
    let connections = bench.count("connected");
    bench.gmcp("call -i elsewhere --wait 0s get_editor_state").fails(4, &["BUSY"]);
    assert_eq!(offered(&bench, "-i elsewhere", "manage_gameobject")["access"], "write");
    bench.gmcp("doctor");
    assert_eq!(bench.count("connected"), connections);
    bench.open_gate();
    holder.wait().ok();
}

#[test]
fn a_killed_bridges_file_does_not_claim_whoever_has_its_port_next() {
    let bench = Bench::new();
    let port = spare_port();
    bench.write("first/port", port.to_string());
    let (first, row) = open(&bench, "first", BRIDGE, "");
    kill(&row["pid"]);
    drop(first);
    assert_eq!(bench.ls(), [] as [Value; 0]);

    bench.write("second/port", port.to_string());
    let (second, _) = open(&bench, "second", BRIDGE, "");
    // Not even if it is the newer file.
    let stale = bench.path(".unity-mcp/unity-mcp-status-first.json");
    std::fs::write(&stale, std::fs::read(&stale).unwrap()).unwrap();
    assert_eq!(bench.names(), ["second"]);
    drop(second);

    // This process is older than the files, which have gone stale.
    let _stranger = TcpListener::bind(("127.0.0.1", port)).unwrap();
    for file in bench.path(".unity-mcp").read_dir().unwrap() {
        let then = std::time::SystemTime::now() - std::time::Duration::from_secs(61);
        std::fs::File::options()
            .write(true)
            .open(file.unwrap().path())
            .unwrap()
            .set_modified(then)
            .unwrap();
    }
    assert_eq!(bench.ls(), [] as [Value; 0]);
}

fn a_command_that_unity_has_given_up_on_keeps_its_place(package: Package) {
    let bench = Bench::new();
    let _editor = open(&bench, "work", package, "impatient");
    let slow = json!({"tag": "slow", "gate": bench.gate()});
    bench.gmcp(&call("--timeout 2m", package.write, &slow)).fails(5, &["OUTCOME_UNKNOWN"]);
    bench.gmcp(&write(package, "--wait 2s", "early")).fails(4, &["BUSY"]);
    bench.open_gate();
    bench.gmcp(&write(package, "--wait 2m", "next"));
    bench.await_event("end next");
    assert_eq!((bench.count("start slow"), bench.count("start early")), (1, 0));
}

#[test]
fn the_bridges_tools_are_not_said_to_take_no_arguments() {
    let bench = Bench::new();
    let _editor = open(&bench, "work", BRIDGE, "");
    let mut agent = bench.agent("agent");
    let greeting = data(&agent.tool("game_connect", json!({"brief": true})));
    assert_eq!(greeting["commands"][0], "manage_gameobject(…)");
    assert_eq!(greeting["commands"][1], "manage_scene(action …)");
    let listed = data(&agent.tool("commands_list", json!({"filter": "manage_gameobject"})));
    assert!(listed["commands"][0]["description"].as_str().unwrap().contains("not listed here"));
}

fn compiling_and_importing_count_as_a_scan(package: Package) {
    let bench = Bench::new();
    let _editor = open(&bench, "work", package, "");
    bench.gmcp("commands").ok();
    for doing in ["work/compiling", "work/importing"] {
        bench.write(doing, "");
        let mut hasty = bench.command(&write(package, "", "hasty"));
        Finished::of(hasty.env("GMCP_SCAN_IDLE_TIMEOUT", "100ms"))
            .fails(5, &["still scanning", "did not run"]);
        let asked = bench.count("asked");
        let patient = bench.spawn(&write(package, "", doing));
        wait_until("gmcp to ask", || bench.count("asked") > asked);
        assert_eq!(bench.count(&format!("start {doing}")), 0);
        end(&bench, doing);
        patient.wait().ok();
    }
    assert_eq!(bench.count("start hasty"), 0);
}

/// A compilation that ends in a reload, under a lease whose TTL is shorter than the reload.
fn reload(bench: &Bench, package: Package, new_port: Option<u16>) {
    let (lease, tag) = (bench.acquire("--as alice --ttl 3s"), format!("{new_port:?}"));
    let reloads = bench.count("reloading");
    bench.write("work/compiling", "");
    let waiting = bench.spawn(&write(package, &format!("--lease {lease} --wait 2m"), &tag));
    await_questions(bench, 2);
    bench.write("work/reloading", "");
    wait_until("the reload", || bench.count("reloading") > reloads);
    end(bench, "work/compiling");
    bench.gmcp(&write(package, "--wait 4s", "bob")).fails(4, &["BUSY", "alice"]);
    new_port.iter().for_each(|port| drop(bench.write("work/port", port.to_string())));
    end(bench, "work/reloading");
    waiting.wait().ok();
    assert_eq!((bench.count(&format!("start {tag}")), bench.count("start bob")), (1, 0));
    bench.gmcp(&format!("lease release {lease}")).ok();
    assert!(new_port.is_none_or(|port| port_of(&bench.ls()[0]) == port));
}

fn a_reload_costs_no_lease_and_repeats_no_command(package: Package) {
    let bench = Bench::new();
    let (_editor, row) = open(&bench, "work", package, "");
    reload(&bench, package, None);
    reload(&bench, package, Some(spare_port()));
    assert_eq!(Vec::from_iter(bench.ls().iter().map(|it| &it["id"])), [&row["id"]]);
}

fn a_launched_editor_is_followed_to_another_port_and_back(package: Package) {
    let bench = Bench::new();
    project(&bench, "work", package);
    let port = spare_port();
    bench.write("work/port", port.to_string());
    let row = bench.run("", "--engine unity");
    reload(&bench, package, Some(spare_port()));
    reload(&bench, package, Some(port));
    assert_eq!(Vec::from_iter(bench.ls().iter().map(|it| &it["id"])), [&row["id"]]);
    assert_eq!(bench.ls()[0]["name"], row["name"]);
}

fn listing_the_commands_waits_out_a_reload(package: Package) {
    let bench = Bench::new();
    let _editor = open(&bench, "work", package, "");
    bench.write("work/reloading", "");
    bench.await_event("reloading");
    let mut listing = bench.spawn("commands");
    listing.await_stderr("to listen again");
    end(&bench, "work/reloading");
    listing.wait().ok();
}

fn an_editor_that_takes_the_port_during_a_reload_is_not_driven(package: Package) {
    let bench = Bench::new();
    let port = spare_port();
    bench.write("work/port", port.to_string());
    let (editor, _) = open(&bench, "work", package, "");
    let mut agent = bench.agent("agent");
    data(&agent.command(package.write, json!({})));
    bench.write("work/reloading", "");
    bench.await_event("reloading");
    bench.write("other/port", port.to_string());
    let (_other, _) = open(&bench, "other", package, "");
    let connections = bench.count("connected");
    let call =
        agent.start("game_command", json!({"command": package.write, "args": {"tag": "mine"}}));
    bench.gmcp(&write(package, "--wait 1s", "other"));
    assert_eq!((bench.count("connected"), bench.count("unauthorized")), (connections, 0));
    bench.write("work/port", spare_port().to_string());
    end(&bench, "work/reloading");
    let reply = data(&agent.result(call));
    assert_eq!(reply.get("data").unwrap_or(&reply)["pid"], editor.pid());
    assert_eq!(bench.names(), ["other", "work"]);
}

macro_rules! for_both {
    ($($test:ident,)*) => {
        mod pipeline { $(#[test] fn $test() { super::$test(super::PIPELINE) })* }
        mod bridge { $(#[test] fn $test() { super::$test(super::BRIDGE) })* }
    };
}

for_both! {
    a_command_that_unity_has_given_up_on_keeps_its_place,
    compiling_and_importing_count_as_a_scan,
    a_reload_costs_no_lease_and_repeats_no_command,
    a_launched_editor_is_followed_to_another_port_and_back,
    listing_the_commands_waits_out_a_reload,
    an_editor_that_takes_the_port_during_a_reload_is_not_driven,
}
