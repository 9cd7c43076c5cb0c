//! Games behind a pipe. Each host is a sandbox of its own, and `python/tests/farm` has real ssh.

use serde_json::json;

use crate::support::*;

impl Sandbox {
    /// Makes `host` the remote called `name`.
    pub fn reach(&self, name: &str, host: &Sandbox) {
        let mut add = self.command(&format!("remote add {name} -- GMCP link --registry"));
        Finished::of(add.arg(host.path("registry"))).ok();
    }

    #[cfg(unix)]
    fn reach_by_script(&self, script: &str) {
        self.gmcp("remote rm box");
        Finished::of(self.command("remote add box -- sh -c").args([script, GMCP])).ok();
    }
}

/// A client, and its remote `box` with one game.
fn pair() -> (Sandbox, Sandbox) {
    let (client, host) = (Sandbox::new(), Sandbox::new());
    client.reach("box", &host);
    host.sample("--name far --label role=x");
    (client, host)
}

#[test]
fn the_command_line_acts_on_the_host_and_never_on_a_game_here() {
    let (client, host) = pair();
    client.sample("--name near");
    let rows = client.json("ls --remote box");
    assert_eq!((&rows[0]["name"], &rows[0]["host"]), (&json!("far"), &json!("box")));
    assert!(rows[1].is_null());
    assert!(!rows.to_string().contains(host.ls()[0]["address"].as_str().unwrap()));
    Finished::of(client.command("stop --all").env("GMCP_REMOTE", "box")).fails(2, &["unset"]);
    Finished::of(client.command(r#"call set_score '{"score":7}'"#).env("GMCP_REMOTE", "box")).ok();
    assert_eq!(host.json("call state")["score"], 7);
    assert_eq!(client.json("call state")["score"], 0);
    assert!(client.gmcp("commands --remote box -l role=x").ok().contains("teleport"));
    client.gmcp("call --remote box -i near state").fails(3, &["NO_INSTANCE", "on box"]);
    assert_eq!(client.gmcp("logs --remote box").ok(), host.gmcp("logs").ok());
    assert!(client.gmcp("events --remote box").ok().contains("grant"));
    client.gmcp("doctor --remote box").ok();
    client.gmcp("stop --all --remote box").fails(2, &["this machine only"]);
    client.gmcp("ls --remote box --project .").fails(2, &["means nothing on another machine"]);
}

#[test]
fn a_screenshot_is_saved_on_the_clients_side() {
    let (client, _host) = pair();
    client.gmcp("call --remote box screenshot --image shot.png").ok();
    assert!(std::fs::read(client.path("work/shot.png")).unwrap().starts_with(b"\x89PNG"));
}

#[test]
fn a_remote_holder_keeps_local_clients_out_until_it_is_killed() {
    let (client, host) = pair();
    let (holder, grant) = client.hold("--remote box");
    assert!(grant["instances"][0]["address"].as_str().unwrap().ends_with(":0"));
    assert!(grant["instances"][0]["pid"].is_null());
    host.gmcp("call move --wait 0").fails(4, &["BUSY", " from "]);
    let lease = grant["lease"].as_str().unwrap();
    client.gmcp(&format!("call --remote box --lease {lease} move")).ok();
    kill(holder.pid());
    // Well within the TTL of two minutes.
    host.gmcp("call move --wait 60s").ok();
    client.gmcp(&format!("call --remote box --lease {lease} move")).fails(4, &["LEASE_LOST"]);
}

#[test]
fn a_detached_lease_outlasts_its_pipe() {
    let (client, host) = pair();
    let lease = client.acquire("--remote box");
    host.gmcp("call move --wait 0").fails(4, &["BUSY"]);
    client.gmcp(&format!("lease renew --remote box {lease}")).ok();
    client.gmcp(&format!("lease release --remote box {lease}")).ok();
    host.gmcp("call move --wait 0").ok();
}

#[cfg(unix)]
#[test]
fn only_the_clients_own_heartbeats_renew() {
    let (client, host) = pair();
    let (holder, _) = client.hold("--remote box --ttl 3s");
    host.gmcp("lease acquire --wait 5s").fails(4, &["BUSY"]);
    signal(holder.pid(), "STOP");
    host.gmcp("call move --wait 60s").ok();
    signal(holder.pid(), "CONT");
    holder.wait().fails(4, &["LEASE_LOST"]);
}

#[test]
fn a_program_under_exec_acts_as_the_holder_on_the_host() {
    let (client, host) = pair();
    client.gmcp(r#"exec --remote box -- GMCP call --wait 0 set_score '{"score":3}'"#).ok();
    assert_eq!(host.json("call state")["score"], 3);
    assert!(host.ls()[0]["lease"].is_null());
}

#[cfg(unix)]
#[test]
fn a_pipe_that_breaks_during_a_change_leaves_its_outcome_unknown() {
    let (client, host) = (Sandbox::new(), Sandbox::new());
    let game = host.fake("slow", |_, _| Some(()));
    let registry = host.path("registry");
    let registry = registry.display();
    client.reach_by_script(&format!(r#"echo $$ >pid; exec "$0" link --registry {registry}"#));
    let call = client.spawn("call --remote box --timeout 2m jump");
    wait_until("the game has it", || game.received("jump") == 1);
    kill(std::fs::read_to_string(client.path("work/pid")).unwrap().trim());
    call.wait().fails(5, &["OUTCOME_UNKNOWN", "may have run"]);
    assert_eq!(game.received("jump"), 1);
}

#[cfg(unix)]
#[test]
fn a_banner_breaks_nothing() {
    let (client, host) = pair();
    let registry = host.path("registry");
    for banner in [r"Welcome\r\n{\042a\042:1}\n", r"\377\033[1m no line end", r"\n\n"] {
        let link = format!(r#"exec "$0" link --registry {}"#, registry.display());
        client.reach_by_script(&format!("printf '{banner}'; echo motd >&2; {link}"));
        assert_eq!(client.json("ls --remote box")[0]["name"], "far");
    }
}

#[cfg(unix)]
#[test]
fn each_way_of_not_reaching_a_host_is_named_and_is_no_empty_list() {
    let client = Sandbox::new();
    let newer = r#"echo '{"jsonrpc":"2.0","params":{"link":2,"gmcp":"9.0.0"}}'; cat"#;
    for (script, code, words) in [
        ("echo Connection refused >&2; exit 255", "UNREACHABLE", "Connection refused"),
        ("PATH=/nowhere gmcp link", "UNREACHABLE", "box has no gmcp"),
        (newer, "PROTOCOL_ERROR", "9.0.0"),
    ] {
        client.reach_by_script(script);
        let listed = client.gmcp("ls --remote box");
        assert_ne!(listed.status, Some(0));
        assert!(listed.stderr.contains(code) && listed.stderr.contains(words), "{}", listed.stderr);
    }
    client.gmcp("ls --remote bax").fails(2, &["no remote \"bax\", only box"]);
}

#[test]
fn only_the_users_own_settings_name_a_command() {
    let client = Sandbox::new();
    client.write("work/remotes.toml", "[box]\ncommand = ['touch', 'ran']\n");
    client.gmcp("ls --remote box").fails(2, &["no remote"]);
    for address in ["ssh://-oProxyCommand=x", "'ssh://a;b'", "ssh://-l@host", "http://host"] {
        client.gmcp(&format!("remote add box {address}")).fails(2, &["no address"]);
        client.gmcp(&format!("ls --remote {address}")).fails(2, &["no address"]);
    }
}

#[test]
fn editing_the_remotes_keeps_what_a_person_wrote() {
    let client = Sandbox::new();
    let own = "\u{feff}# the big one\r\n[gpu]\r\nssh = \"ssh://me@gpu:2222\"\r\n";
    let file = client.write("config/remotes.toml", own);
    client.gmcp("remote add dev -- docker exec -i dev gmcp link").ok();
    client.gmcp("remote add dev ssh://dev").fails(2, &["already"]);
    assert!(client.gmcp("remote ls").ok().contains("ssh://me@gpu:2222"));
    client.gmcp("remote rm dev").ok();
    assert!(std::fs::read_to_string(&file).unwrap().contains("# the big one"));
    client.write("config/remotes.toml", "[gpu\n");
    client.gmcp("remote add dev ssh://dev").fails(2, &["remotes.toml", "line 1"]);
    assert_eq!(std::fs::read_to_string(file).unwrap(), "[gpu\n");
}

#[test]
fn a_hosts_own_choice_of_remote_does_not_send_a_visitor_on() {
    let (client, host) = (Sandbox::new(), Sandbox::new());
    host.sample("--name far");
    client.gmcp("remote add box -- GMCP link").ok();
    let mut list = client.command("--json ls");
    list.env("GMCP_REMOTE", "box").env("GMCP_REGISTRY_DIR", host.path("registry"));
    assert_eq!(Finished::of(&mut list).json()[0]["name"], "far");
}

#[test]
fn an_agent_drives_a_game_on_the_host() {
    let (client, host) = pair();
    let mut agent = Agent::of(&mut client.command("serve --remote box"), "visitor");
    assert_eq!(data(&agent.tool("instances_list", json!({})))["instances"][0]["host"], "box");
    data(&agent.tool("game_connect", json!({})));
    data(&agent.tool("lease_acquire", json!({})));
    assert!(host.ls()[0]["lease"]["holder"].as_str().unwrap().contains("visitor"));
    assert_eq!(data(&agent.command("set_score", json!({"score": 5})))["score"], 5);
    let shot = agent.tool("game_read", json!({"command": "screenshot"}));
    assert!(shot["content"].as_array().unwrap().iter().any(|it| it["type"] == "image"), "{shot}");
    assert_eq!(error_code(&agent.command("nothing", json!({}))), "COMMAND_FAILED");
    let path = json!({"project": host.path("work")});
    assert_eq!(error_code(&agent.tool("game_connect", path)), "INVALID_PARAMS");
    drop(agent);
    host.gmcp("call move --wait 60s").ok();
}

#[test]
fn pipelined_commands_keep_their_order_across_the_pipe() {
    let (client, host) = pair();
    let mut agent = Agent::of(&mut client.command("serve --remote box"), "visitor");
    let set = |score| json!({"command": "set_score", "args": {"score": score}});
    for round in 0..10 {
        let sent: Vec<_> =
            (0..5).map(|it| agent.start("game_command", set(round * 5 + it))).collect();
        sent.into_iter().for_each(|id| drop(data(&agent.result(id))));
        assert_eq!(host.json("call state")["score"], round * 5 + 4);
    }
}

#[cfg(unix)]
#[test]
fn after_a_break_each_holder_has_to_choose_its_game_again() {
    let (client, host) = pair();
    let registry = host.path("registry");
    let registry = registry.display();
    client.reach_by_script(&format!(r#"echo $$ >pid; exec "$0" link --registry {registry}"#));
    let mut agent = Agent::of(&mut client.command("serve --remote box"), "visitor");
    let mut tool = |tool, mut arguments: serde_json::Value, holder: &str| {
        arguments["holder"] = holder.into();
        agent.tool(tool, arguments)
    };
    for holder in ["x", "y"] {
        data(&tool("game_connect", json!({}), holder));
    }
    kill(std::fs::read_to_string(client.path("work/pid")).unwrap().trim());
    let state = || json!({"command": "state"});
    wait_until("the break", || error_code(&tool("game_read", state(), "y")) == "LEASE_LOST");
    data(&tool("game_connect", json!({}), "y"));
    error_code(&tool("game_connect", json!({"instance": "nothing"}), "x"));
    assert_eq!(error_code(&tool("game_command", json!({"command": "move"}), "x")), "LEASE_LOST");
    data(&tool("game_read", state(), "y"));
}

#[test]
fn only_a_project_that_the_link_was_given_has_its_profiles_started() {
    let (client, host) = (Sandbox::new(), Sandbox::new());
    client.reach("box", &host);
    client.profile(&[GMCP, "sample"], "");
    let mut agent = Agent::of(&mut client.command("serve --remote box"), "visitor");
    assert_eq!(error_code(&agent.tool("game_connect", json!({}))), "NO_INSTANCE");
    assert!(host.ls().is_empty());

    host.profile(&[GMCP, "sample"], "");
    let mut add = client.command("remote add named -- GMCP link --registry");
    Finished::of(add.arg(host.path("registry")).arg("--project").arg(host.path("work"))).ok();
    let mut agent = Agent::of(&mut client.command("serve --remote named"), "visitor");
    data(&agent.tool("game_connect", json!({})));
    assert_eq!(host.names(), ["pool"]);
}

#[test]
fn a_name_that_pools_of_two_projects_have_is_ambiguous() {
    let (client, host) = pair();
    host.sample("--name far --project ..");
    client.gmcp("lease acquire --remote box -i far").fails(3, &["AMBIGUOUS", "several projects"]);
    client.gmcp("lease acquire --remote box -l role=x").ok();
}

#[test]
fn a_program_learns_that_another_has_driven_its_game_between_two_leases() {
    let (client, host) = pair();
    let mut link = Link::of(&mut client.command("link --remote box"));
    let notices = [(); 2].map(|()| {
        host.gmcp("call reset").ok();
        let lease = link.ask("acquire", json!({}))["lease"].take();
        let answer = link.ask("call", json!({"command": "reset", "lease": lease}));
        link.ask("release", json!({"lease": lease}));
        answer["notices"].to_string()
    });
    assert!(notices[1].contains("drove far"), "{notices:?}");
}
