//! Which instance a command reaches.

use crate::support::*;

fn resolve_in(sandbox: &Sandbox, folder: &str) -> Finished {
    std::fs::create_dir_all(sandbox.path(folder)).unwrap();
    Finished::of(sandbox.command("registry show --json").current_dir(sandbox.path(folder)))
}

fn start_in(sandbox: &Sandbox, name: &str, project: &str) {
    sandbox.write(&format!("{project}/project.godot"), "");
    sandbox.sample(&format!("--name {name} --project ../{project}"));
}

#[test]
fn several_matches_are_ambiguous_except_to_a_request_for_a_lease() {
    let sandbox = Sandbox::new();
    let first = sandbox.sample("--name first -l role=server");
    sandbox.sample("--name second");
    sandbox.gmcp("call state").fails(3, &["AMBIGUOUS", "first", "second"]);
    let id = first["id"].as_str().unwrap();
    for selector in ["-i first", "-l role=server", &format!("-i {id}"), &format!("-i {}", &id[..6])]
    {
        assert_eq!(sandbox.json(&format!("registry show {selector}"))["id"], id);
    }
    sandbox.gmcp("call --kind editor state").fails(3, &["NO_INSTANCE", "kind editor"]);
    assert_ne!(
        sandbox.json("lease acquire")["instances"],
        sandbox.json("lease acquire")["instances"]
    );
}

#[test]
fn the_nearest_project_wins_and_never_falls_back() {
    let sandbox = Sandbox::new();
    start_in(&sandbox, "outer", "outer");
    start_in(&sandbox, "inner", "outer/inner");
    assert_eq!(resolve_in(&sandbox, "outer/src").json()["name"], "outer");
    assert_eq!(resolve_in(&sandbox, "outer/inner/src").json()["name"], "inner");
    resolve_in(&sandbox, "elsewhere").fails(3, &["AMBIGUOUS"]);
    sandbox.write("outer/idle/project.godot", "");
    resolve_in(&sandbox, "outer/idle").fails(3, &["NO_INSTANCE", "idle"]);
    sandbox.write("outer/tree/.git", "gitdir: ../.git/worktrees/tree\n");
    resolve_in(&sandbox, "outer/tree/src").fails(3, &["NO_INSTANCE"]);
    sandbox.write("outer/vendored/.git", "gitdir: ../.git/modules/vendored\n");
    assert_eq!(resolve_in(&sandbox, "outer/vendored").json()["name"], "outer");
}

#[cfg(unix)]
#[test]
fn projects_compare_through_symlinks() {
    let sandbox = Sandbox::new();
    start_in(&sandbox, "one", "one");
    start_in(&sandbox, "two", "two");
    std::os::unix::fs::symlink(sandbox.path("two"), sandbox.path("work/link")).unwrap();
    assert_eq!(sandbox.json("registry show --project link/")["name"], "two");
    let mut named = sandbox.command("registry show --json");
    assert_eq!(Finished::of(named.env("GAME_PROJECT_PATH", "link")).json()["name"], "two");
}

#[test]
fn a_pinned_port_is_dialled_and_a_wrong_pin_names_both_ports() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name first");
    let second = sandbox.sample("--name second");
    let port = second["address"].as_str().unwrap().rsplit(':').next().unwrap();
    let pinned = || {
        Finished::of(sandbox.command("registry show --json").env("GODOT_MCP_RUNTIME_PORT", port))
    };
    assert_eq!(pinned().json()["name"], "second");
    sandbox.gmcp("stop -i second").ok();
    pinned().fails(3, &["PORT_MISMATCH", port, "first"]);
}

#[test]
fn a_port_that_another_instance_now_has_gets_no_command() {
    let sandbox = Sandbox::new();
    let mut row = sandbox.sample("--name real");
    let entry = std::fs::read(
        sandbox.path(&format!("registry/instances/{}.json", row["id"].as_str().unwrap())),
    );
    let token =
        serde_json::from_slice::<serde_json::Value>(&entry.unwrap()).unwrap()["token"].take();
    for token in [token, "another".into()] {
        let stale = serde_json::json!({
            "version": 1, "id": "stale", "pid": std::process::id(), "token": token,
            "started_at": row["started_at"], "endpoints": row["endpoints"],
        });
        sandbox.write("registry/instances/stale.json", stale.to_string());
        sandbox
            .gmcp("call -i stale --wait 0s set_score '{\"score\":9}'")
            .fails(3, &["UNREACHABLE", "another process"]);
    }
    row = sandbox.json("call -i real state");
    assert_eq!(row["writes"], 0);
}

/// Publishes the least that an entry says, with the port of the row `like`.
fn publish_bare(sandbox: &Sandbox, id: &str, pid: &serde_json::Value, like: &serde_json::Value) {
    let entry = serde_json::json!({
        "version": 1, "id": id, "pid": pid,
        "started_at": like["started_at"], "endpoints": like["endpoints"],
    });
    sandbox.write(&format!("registry/instances/{id}.json"), entry.to_string());
}

#[test]
fn a_plain_games_port_that_another_instance_now_has_gets_no_command() {
    let sandbox = Sandbox::new();
    let real = sandbox.json("run --detach --name real -- PLAIN")[0].take();
    publish_bare(&sandbox, "stale", &std::process::id().into(), &real);
    sandbox
        .gmcp("call -i stale --wait 0s set_score '{\"score\":9}'")
        .fails(3, &["another process"]);
    assert_eq!(sandbox.json("call -i real state")["score"], 0);
}

#[cfg(unix)]
#[test]
fn a_port_that_a_launched_game_gave_up_is_not_dialled_for_it() {
    let sandbox = Sandbox::new();
    let game = sandbox.json("run --detach -- PLAIN")[0].take();
    sandbox.gmcp("call stop_listening").ok();
    let address = game["address"].as_str().unwrap();
    let stranger = eventually("the port", || std::net::TcpListener::bind(address).ok());
    sandbox.gmcp("call --wait 1s state").fails(3, &["another process"]);
    stranger.set_nonblocking(true).unwrap();
    assert!(stranger.accept().is_err());
}

#[test]
fn a_folder_that_a_game_ran_in_does_not_hide_one_without_a_project() {
    let sandbox = Sandbox::new();
    let here = sandbox.sample("");
    publish_bare(&sandbox, "nowhere", &std::process::id().into(), &here);
    sandbox.gmcp("call state").fails(3, &["AMBIGUOUS"]);
}

#[test]
fn what_a_launched_game_says_of_itself_beats_the_launchers_guess() {
    let sandbox = Sandbox::new();
    let row = sandbox.json("run --detach -- PLAIN")[0].take();
    let own = serde_json::json!({
        "version": 1, "id": "own", "pid": row["pid"], "name": "inner", "project": sandbox.path("p"),
        "started_at": row["started_at"], "endpoints": row["endpoints"],
    });
    sandbox.write("p/project.godot", "");
    sandbox.write("registry/instances/own.json", own.to_string());
    assert_eq!(sandbox.json("registry show -i inner --project ../p")["id"], row["id"]);
}

#[test]
fn stopping_all_inside_a_project_leaves_other_projects_alone() {
    let sandbox = Sandbox::new();
    start_in(&sandbox, "one", "one");
    start_in(&sandbox, "two", "two");
    sandbox.acquire("-i two --as tester");
    Finished::of(sandbox.command("stop --all").current_dir(sandbox.path("one"))).ok();
    assert_eq!(Vec::from_iter(sandbox.ls().iter().map(|row| row["name"].clone())), ["two"]);
}
