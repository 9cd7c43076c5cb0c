//! Which project a name, a folder and an agent's connection mean.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

/// A game project in `folder`, with the profiles `game` and `editor`.
fn project(sandbox: &Sandbox, folder: &str) {
    let (game, editor) = (json!([GMCP, "sample"]), json!([GMCP, "sample", "--editor"]));
    sandbox.write(&format!("{folder}/project.godot"), "");
    sandbox.write(
        &format!("{folder}/gmcp.toml"),
        format!("[profiles.game]\ncommand = {game}\n[profiles.editor]\ncommand = {editor}\nkind = 'editor'\n"),
    );
}

#[track_caller]
fn run(sandbox: &Sandbox, folder: &str, profile: &str) -> Value {
    let mut run = sandbox.command(&format!("--json run {profile} --detach"));
    Finished::of(run.current_dir(sandbox.path(folder))).json()[0].take()
}

fn agent_in(sandbox: &Sandbox, folder: &str, options: &str) -> Agent {
    let mut serve = sandbox.command(&format!("serve {options}"));
    Agent::of(serve.current_dir(sandbox.path(folder)), "agent")
}

#[track_caller]
fn connect(agent: &mut Agent, arguments: Value) -> Value {
    data(&agent.tool("game_connect", arguments))["instance"].take()
}

#[test]
fn an_agents_profile_is_that_of_its_own_worktree() {
    let sandbox = Sandbox::new();
    project(&sandbox, "one");
    project(&sandbox, "two");
    let first = run(&sandbox, "one", "editor");
    let mut agent = agent_in(&sandbox, "two", "");
    for (tool, mut arguments) in
        [("game_command", json!({"command": "files"})), ("lease_acquire", json!({}))]
    {
        arguments["instance"] = "editor".into();
        assert_eq!(error_code(&agent.tool(tool, arguments)), "NO_INSTANCE");
    }
    let own = connect(&mut agent, json!({"instance": "editor"}));
    assert_eq!(own["project"], json!(sandbox.path("two")));

    for crossing in [json!({"instance": first["id"]}), json!({"project_path": sandbox.path("one")})]
    {
        assert_eq!(connect(&mut agent, crossing)["id"], first["id"]);
        assert_eq!(connect(&mut agent, json!({"instance": "editor"}))["id"], own["id"]);
    }
}

#[test]
fn on_the_command_line_a_name_prefers_the_project_and_says_when_it_leaves_it() {
    let sandbox = Sandbox::new();
    project(&sandbox, "one");
    project(&sandbox, "work");
    let other = run(&sandbox, "one", "editor");
    for words in ["call files", "commands", "registry show", "logs", "exec -- GMCP --version"] {
        let (command, rest) = words.split_once(" -- ").unwrap_or((words, ""));
        let rest = if rest.is_empty() { String::new() } else { format!("-- {rest}") };
        let crossed = sandbox.gmcp(&format!("{command} -i editor {rest}"));
        crossed.ok();
        assert!(crossed.stderr.contains("and not in this one"), "{words}: {}", crossed.stderr);
    }
    assert_eq!(sandbox.gmcp(&format!("call files -i {}", other["id"])).stderr, "");

    let own = run(&sandbox, "work", "editor");
    let shown = sandbox.gmcp("--json registry show -i editor");
    assert_eq!((&shown.json()["id"], shown.stderr.as_str()), (&own["id"], ""));
    sandbox.gmcp("stop -i editor").ok();
    assert_eq!(sandbox.ls().len(), 1);
    assert_eq!(sandbox.ls()[0]["id"], other["id"]);
}

#[test]
fn a_repository_means_its_games_and_not_those_of_a_worktree_inside_it() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/.git/HEAD", "");
    sandbox.write("repo/docs/index.md", "");
    sandbox.write("repo/trees/a/.git", "gitdir: ../../.git/worktrees/a");
    for folder in ["repo/game", "repo/trees/a/game", "other"] {
        project(&sandbox, folder);
    }
    run(&sandbox, "other", "game");
    run(&sandbox, "repo/trees/a/game", "game");
    Finished::of(sandbox.command("call state").current_dir(sandbox.path("repo")))
        .fails(3, &["NO_INSTANCE"]);

    let mut first = agent_in(&sandbox, "repo", "");
    let own = connect(&mut first, json!({"kind": "game"}));
    assert_eq!(own["project"], json!(sandbox.path("repo/game")));
    for (folder, options, arguments) in [
        ("repo/docs", "", json!({})),
        ("repo", "--project .", json!({"instance": "game"})),
        ("other", "--project ../repo/game", json!({})),
        ("other", "", json!({"project_path": sandbox.path("repo")})),
    ] {
        let found = connect(&mut agent_in(&sandbox, folder, options), arguments);
        assert_eq!(found["id"], own["id"], "{folder} {options}");
    }

    project(&sandbox, "repo/tools/viewer");
    let refused = agent_in(&sandbox, "repo", "").tool("game_connect", json!({"kind": "editor"}));
    assert_eq!(error_code(&refused), "AMBIGUOUS");
    assert!(texts(&refused)[0].contains("viewer"), "{refused}");
}

/// Answers the server's question for the roots.
fn give_roots(agent: &mut Agent, folders: &[&Path]) {
    let asked = agent.next(|message| message["method"] == "roots/list");
    let root = |it: &&Path| json!({"uri": url::Url::from_file_path(it).unwrap().as_str()});
    let result = json!({"roots": Vec::from_iter(folders.iter().map(root))});
    agent.server.send(&json!({"jsonrpc": "2.0", "id": asked["id"], "result": result}).to_string());
}

#[test]
fn the_clients_roots_go_before_the_working_directory_and_after_the_flag() {
    let sandbox = Sandbox::new();
    let mut ids = Vec::new();
    for folder in ["work", "my gämes/a", "b"] {
        project(&sandbox, folder);
        ids.push(run(&sandbox, folder, "game")["id"].take());
    }
    let notes = sandbox.write("notes/todo.md", "").with_file_name("");
    let with_roots = |options: &str| {
        let mut serve = sandbox.command(&format!("serve {options}"));
        Agent::offering(&mut serve, "agent", json!({"roots": {"listChanged": true}}))
    };
    let mut agent = with_roots("");
    for (roots, id) in
        [([&*notes, &sandbox.path("my gämes")], 1), ([&*sandbox.path("b"), &notes], 2)]
    {
        let connecting = agent.start("game_connect", json!({}));
        give_roots(&mut agent, &roots);
        assert_eq!(data(&agent.result(connecting))["instance"]["id"], ids[id]);
        agent.notify("notifications/roots/list_changed", json!({}));
        agent.request("ping", json!({}));
    }
    assert_eq!(connect(&mut with_roots("--project ../b"), json!({}))["id"], ids[2]);
    sandbox.gmcp("serve --project nowhere").fails(2, &["nowhere"]);
}

#[test]
fn outside_any_project_an_agent_gets_the_only_game_and_is_told_whose_it_is() {
    let sandbox = Sandbox::new();
    project(&sandbox, "far");
    run(&sandbox, "far", "game");
    let far = sandbox.path("far").display().to_string();
    for (tool, arguments) in [
        ("game_connect", json!({})),
        ("game_command", json!({"command": "state"})),
        ("lease_acquire", json!({})),
    ] {
        let answer = sandbox.agent("agent").tool(tool, arguments);
        data(&answer);
        assert!(texts(&answer)[1..].concat().contains(&far), "{answer}");
    }
    let inside = agent_in(&sandbox, "far", "").tool("game_connect", json!({}));
    assert_eq!(texts(&inside).len(), 1, "{inside}");

    // Having named its project once, it keeps to it.
    project(&sandbox, "near");
    let mut agent = sandbox.agent("agent");
    let near = connect(&mut agent, json!({"project_path": sandbox.path("near"), "kind": "editor"}));
    assert_eq!(connect(&mut agent, json!({"instance": "game"}))["project"], near["project"]);
}

#[test]
fn settings_written_after_the_server_started_are_read() {
    let sandbox = Sandbox::new();
    let mut agent = sandbox.agent("agent");
    assert_eq!(error_code(&agent.tool("game_connect", json!({}))), "NO_INSTANCE");
    sandbox.write("work/gmcp.toml", "[profiles");
    assert_eq!(error_code(&agent.tool("game_connect", json!({}))), "INVALID_CONFIG");
    let command = json!([GMCP, "sample"]);
    sandbox.write(
        "work/gmcp.toml",
        format!("lease_ttl = '77s'\n[profiles.late]\ncommand = {command}"),
    );
    assert_eq!(connect(&mut agent, json!({}))["name"], "late");
    assert_eq!(data(&agent.tool("lease_acquire", json!({})))["ttl_ms"], 77_000);
}

#[test]
fn an_own_copy_is_reused_by_its_owner_and_given_to_nobody_else() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "sample"], "count = 2\nreset = 'reset'");
    let (mut one, mut two) = (sandbox.agent("one"), sandbox.agent("two"));
    let own = json!({"own": true});
    let (first, second) = (connect(&mut one, own.clone()), connect(&mut two, own.clone()));
    assert_ne!(first["id"], second["id"]);
    for again in [own.clone(), json!({}), json!({"own": true, "instance": "pool"})] {
        assert_eq!(connect(&mut one, again)["id"], first["id"]);
    }
    let subagent = connect(&mut one, json!({"own": true, "holder": "sub"}));
    assert_ne!(subagent["id"], first["id"]);
    assert_eq!(sandbox.ls().len(), 3);
    for selector in ["", "-i pool"] {
        sandbox.gmcp(&format!("call state {selector}")).fails(3, &["which is private"]);
    }

    one.server.finish().ok();
    wait_until("its copies to end with it", || sandbox.ls().len() == 1);
    assert_eq!(sandbox.ls()[0]["id"], second["id"]);
}

#[test]
fn a_folder_never_gets_a_second_editor() {
    let sandbox = Sandbox::new();
    project(&sandbox, "work");
    let _persons = sandbox.spawn("sample --editor");
    let open = sandbox.await_row("the editor", |_| true);
    let mut agent = sandbox.agent("agent");
    for arguments in [json!({"kind": "editor"}), json!({"instance": "editor"})] {
        assert_eq!(connect(&mut agent, arguments)["id"], open["id"]);
    }
    let refused = agent.tool("game_connect", json!({"kind": "editor", "own": true}));
    assert_eq!(error_code(&refused), "BUSY");
    assert_eq!(sandbox.ls().len(), 1);
    assert_eq!(connect(&mut agent, json!({"kind": "game"}))["name"], "game");
}

#[test]
fn reconnecting_waits_for_the_editor_that_is_restarting() {
    let sandbox = Sandbox::new();
    project(&sandbox, "work");
    run(&sandbox, "work", "game");
    let mut editor = sandbox.spawn("sample --editor");
    wait_until("the editor", || sandbox.ls().len() == 2);
    let mut agent = sandbox.agent("agent");
    connect(&mut agent, json!({"kind": "editor"}));
    for arguments in [json!({}), json!({"kind": "editor"}), json!({"instance": "editor"})] {
        kill(editor.pid());
        editor.wait();
        let connecting = agent.start("game_connect", arguments);
        agent.next(|it| {
            it["params"]["progressToken"] == connecting
                && it.to_string().contains("waiting for the editor")
        });
        editor = sandbox.spawn("sample --editor");
        assert_eq!(data(&agent.result(connecting))["instance"]["pid"], editor.pid());
    }

    kill(editor.pid());
    editor.wait();
    for _ in 0..2 {
        let given_up = agent.tool("game_connect", json!({"timeout_ms": 50}));
        assert_eq!(error_code(&given_up), "NO_INSTANCE");
    }
    assert_eq!(data(&agent.tool("game_connect", json!({"kind": "editor"})))["launched"], true);
}

#[test]
fn a_profile_never_means_a_private_pool_and_a_read_only_server_makes_no_pool_grow() {
    let sandbox = Sandbox::new();
    sandbox.profile(&[GMCP, "sample"], "count = 0\nmax = 2");
    sandbox.gmcp("run pool --detach --private -n 1").ok();
    let private = sandbox.ls()[0]["id"].take();
    let call = json!({"instance": "pool", "command": "state"});
    assert_eq!(error_code(&sandbox.agent("a").tool("game_command", call.clone())), "NO_INSTANCE");

    sandbox.gmcp("run pool --detach").ok();
    let refused = agent_in(&sandbox, "work", "--read-only").tool("game_command", call);
    assert_eq!((error_code(&refused).as_str(), sandbox.ls().len()), ("NO_INSTANCE", 1));
    assert_ne!(connect(&mut sandbox.agent("b"), json!({"instance": "pool"}))["id"], private);
}

#[test]
fn a_repository_whose_profiles_run_in_its_root_does_not_mean_its_examples() {
    let sandbox = Sandbox::new();
    sandbox.write("work/.git/HEAD", "");
    sandbox.profile(&[GMCP, "sample"], "");
    project(&sandbox, "work/examples/demo");
    let demo = run(&sandbox, "work/examples/demo", "game");
    let mut agent = sandbox.agent("agent");
    assert_eq!(connect(&mut agent, json!({}))["name"], "pool");
    sandbox.gmcp("call state").ok();

    // A restart is of the instance that the agent is attached to, wherever that is.
    connect(&mut agent, json!({"instance": demo["id"]}));
    assert_eq!(connect(&mut agent, json!({"restart": true}))["project"], demo["project"]);
}

#[test]
fn a_game_that_another_launch_has_started_on_the_usual_port_is_not_adopted() {
    // It is not in this registry, as no game is between its listening and its listing.
    let (elsewhere, sandbox) = (Sandbox::new(), Sandbox::new());
    let others = elsewhere.sample("");
    let port = others["address"].as_str().unwrap().rsplit(':').next().unwrap();
    sandbox.profile(&[GMCP, "sample"], "");
    let mut agent = Agent::of(sandbox.command("serve").env("GAME_PORT", port), "agent");
    assert_eq!(connect(&mut agent, json!({}))["name"], "pool");
}

/// The project `work`, and its worktree. Each has a game, whose id is given.
fn checkouts(sandbox: &Sandbox) -> [(std::path::PathBuf, Value); 2] {
    sandbox.write("work/.claude/worktrees/task/.git", "gitdir: ../../../.git/worktrees/task");
    ["work", "work/.claude/worktrees/task"].map(|folder| {
        project(sandbox, folder);
        (sandbox.path(folder), run(sandbox, folder, "game")["id"].take())
    })
}

#[test]
fn a_holder_follows_the_clients_roots_or_is_told_that_it_has_not() {
    let sandbox = Sandbox::new();
    let [(main, main_id), (tree, tree_id)] = checkouts(&sandbox);
    let mut agent = Agent::offering(&mut sandbox.command("serve"), "agent", json!({"roots": {}}));
    let mut moved_to = |root: &Path, tool, arguments| {
        agent.notify("notifications/roots/list_changed", json!({}));
        agent.request("ping", json!({}));
        let call = agent.start(tool, arguments);
        give_roots(&mut agent, &[root]);
        texts(&agent.result(call))[1..].concat()
    };
    let set = |score| json!({"command": "set_score", "args": {"score": score}});
    let score = |id: &Value| sandbox.json(&format!("call -i {id} state"))["score"].take();
    assert_eq!(moved_to(&main, "game_command", set(1)), "");
    assert!(moved_to(&tree, "game_command", set(2)).contains("calls no longer go to"));
    assert_eq!((score(&main_id), score(&tree_id)), (json!(1), json!(2)));
    moved_to(&tree, "lease_acquire", json!({}));
    assert!(moved_to(&main, "game_command", set(3)).contains("you are still on"));
    assert_eq!((score(&main_id), score(&tree_id)), (json!(1), json!(3)));
}

#[test]
fn a_client_of_2026_is_asked_for_its_roots_in_each_call() {
    let sandbox = Sandbox::new();
    let [(main, main_id), (tree, tree_id)] = checkouts(&sandbox);
    let mut server = sandbox.spawn("serve");
    let mut connect = |answers: Value, arguments: Value| {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {"roots": {}},
            "io.modelcontextprotocol/clientInfo": {"name": "agent", "version": "1"},
        });
        let mut params = json!({"name": "game_connect", "arguments": arguments, "_meta": meta});
        let mut call = |params: &Value| {
            let request =
                json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
            server.send(&request.to_string());
            server.json_line()["result"].take()
        };
        let question = call(&params);
        assert_eq!(question["inputRequests"]["roots"]["method"], "roots/list", "{question}");
        (params["inputResponses"], params["requestState"]) =
            (answers, question["requestState"].clone());
        call(&params)
    };
    let roots =
        |it| json!({"roots": {"roots": [{"uri": url::Url::from_file_path(it).unwrap().as_str()}]}});
    assert_eq!(data(&connect(roots(&main), json!({})))["instance"]["id"], main_id);
    let restarted = data(&connect(roots(&tree), json!({"restart": true})))["instance"].take();
    assert!(restarted["project"] == json!(tree) && restarted["id"] != tree_id, "{restarted}");
    sandbox.json(&format!("call -i {main_id} state"));
    assert!(texts(&connect(json!({}), json!({})))[1].contains("did not give its roots"));
}

#[test]
fn a_project_with_the_addon_adopts_no_stranger_on_the_usual_port() {
    let (sandbox, port) = (Sandbox::new(), spare_port());
    let _stranger = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    project(&sandbox, "work");
    sandbox.write("work/addons/gmcp/plugin.cfg", "");
    let mut agent = Agent::of(sandbox.command("serve").env("GAME_PORT", port.to_string()), "agent");
    assert_eq!(connect(&mut agent, json!({"kind": "game"}))["name"], "game");
}
