//! The command line's manners, and the demo.

use crate::support::*;

#[test]
fn the_demo_ends_with_no_overlap_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let shown = sandbox.gmcp("demo");
    for words in ["demo-3", "Killed worker-", "Killed demo-2", "No turns overlapped."] {
        assert!(shown.ok().contains(words), "{shown:?}");
    }
    let left: Vec<_> =
        std::fs::read_dir(sandbox.path("")).unwrap().map(|it| it.unwrap().file_name()).collect();
    assert_eq!(left, ["work"]);
}

#[test]
fn an_empty_listing_says_where_it_looked_and_what_to_do() {
    let sandbox = Sandbox::new();
    let shown = sandbox.gmcp("registry ls");
    assert!(
        shown.ok().contains(sandbox.path("registry").to_str().unwrap())
            && shown.ok().contains("gmcp run")
    );
    assert_eq!(sandbox.gmcp("ls --json").ok(), "[]\n");
    sandbox.gmcp("registry wait --timeout 0s").fails(5, &["TIMEOUT"]);
}

#[test]
fn errors_are_json_on_stdout_when_asked() {
    let sandbox = Sandbox::new();
    for (words, status, code) in [
        ("call x", 3, "NO_INSTANCE"),
        ("call x '[1]'", 2, "INVALID_PARAMS"),
        ("call", 2, "INVALID_PARAMS"),
    ] {
        let failed = sandbox.gmcp(&format!("{words} --json"));
        failed.fails(status, &["error"]);
        let error = failed.stdout.parse::<serde_json::Value>().unwrap()["error"].take();
        assert!(
            error["code"] == code && error["message"].is_string() && error["hint"].is_string(),
            "{error}"
        );
    }
}

#[test]
fn a_bad_value_is_an_error_that_names_it() {
    let sandbox = Sandbox::new();
    let variables = [
        ("GMCP_LEASE_TTL", "8"),
        ("GMCP_LEASE_TTL", "0s"),
        ("GMCP_WATCHDOG_GRACE", "9999y"),
        ("COMMAND_TIMEOUT_MS", "10s"),
        ("GAME_PORT", "70000"),
        ("GODOT_MCP_LSP_HOST", "192.0.2.1"),
    ];
    for (name, value) in variables {
        Finished::of(sandbox.command("call x").env(name, value))
            .fails(2, &["INVALID_CONFIG", name, value]);
        Finished::of(sandbox.command("call x").env(name, "")).fails(3, &["NO_INSTANCE"]);
    }
    sandbox.gmcp("exec --wait soon -- x").fails(2, &["--wait", "soon"]);
    sandbox.gmcp("registry add --port 0 --pid 1").fails(2, &["--port"]);
    sandbox.gmcp("ls -l role").fails(2, &["KEY=VALUE"]);
    sandbox.write("file", "");
    sandbox.gmcp("ls --registry ../file").fails(2, &["not a folder"]);
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file_which_beats_the_default() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let ttl = |flag: &str, variable| {
        let mut hold = sandbox.command(&format!("lease hold {flag}"));
        Finished::of(hold.env("GMCP_LEASE_TTL", variable)).json()["ttl_ms"].take()
    };
    assert_eq!(ttl("", ""), 8000);
    sandbox.write("work/gmcp.toml", "\u{feff}lease_ttl = \"3s\"\r\n");
    assert_eq!([ttl("", ""), ttl("", "2s"), ttl("--ttl 1s", "2s")], [3000, 2000, 1000]);
}

#[test]
fn a_typo_in_the_file_stops_only_the_commands_that_need_it() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let handle = sandbox.acquire("");
    sandbox.write("work/gmcp.toml", "lease_tll = '3s'");
    sandbox.gmcp("call state").fails(2, &["INVALID_CONFIG", "lease_tll"]);
    let (renew, release) = (format!("lease renew {handle}"), format!("lease release {handle}"));
    for words in ["ls", "registry show", "logs", &renew, &release, "lease break", "stop"] {
        sandbox.gmcp(words).fails(0, &["warning", "gmcp.toml", "lease_tll"]);
    }
    assert!(sandbox.ls().is_empty());
}

#[test]
fn a_screenshot_is_saved_and_a_bad_destination_is_found_first() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let size = sandbox.json("call screenshot --image shot.png");
    let file = std::io::BufReader::new(std::fs::File::open(sandbox.path("work/shot.png")).unwrap());
    assert_eq!(png::Decoder::new(file).read_info().unwrap().info().width, size["width"]);
    sandbox.gmcp("call set_score '{\"score\":1}' --image nowhere/shot.png").fails(2, &["--image"]);
    assert_eq!(sandbox.json("call state")["writes"], 0);
}

#[test]
fn a_closed_pipe_is_no_panic() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    for words in ["ls", "commands", "call state", "--help", "lease acquire"] {
        let (_, writer) = std::io::pipe().unwrap();
        let ended = Finished::of(sandbox.command(words).stdout(writer));
        assert_eq!((ended.status, ended.stderr.as_str()), (Some(0), ""), "{words}");
    }
}
