//! `gmcp init mcp`.

use serde_json::{Value, json};

use crate::support::*;

const VSCODE: (&str, &str) = ("vscode", "work/.vscode/mcp.json");
const GEMINI: (&str, &str) = ("gemini", "work/.gemini/settings.json");
const CODEX_ARGS: &str = r#"args = ["serve", "--brief", "--max-result", "39000"]"#;
const CODEX: (&str, &str) = ("codex", "work/.codex/config.toml");

fn read(sandbox: &Sandbox, file: &str) -> String {
    std::fs::read_to_string(sandbox.path(file)).unwrap()
}

/// `init mcp` for the default registry, of which it touches nothing.
fn init(sandbox: &Sandbox, client: &str, options: &str) -> Finished {
    let mut init = sandbox.command(&format!("init mcp --client {client} --command gmcp {options}"));
    Finished::of(init.env_remove("GMCP_REGISTRY_DIR"))
}

/// The file after `init mcp`, which a second run must leave alone.
#[track_caller]
fn edited((client, file): (&str, &str), before: &str, options: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write(file, before);
    let changed = || init(&sandbox, client, &format!("--json {options}")).json()["changed"].take();
    assert_eq!(changed(), true);
    let after = read(&sandbox, file);
    assert_eq!(changed(), false);
    assert_eq!(read(&sandbox, file), after);
    after
}

/// Without the long list of variables.
fn short(toml: &str) -> String {
    let (start, rest) = toml.split_once("env_vars = [").unwrap();
    format!("{start}{}", rest.split_once(']').unwrap().1.trim_start())
}

#[test]
fn each_client_gets_an_entry_that_starts_a_working_server() {
    let sandbox = Sandbox::new();
    sandbox.write("work/gmcp.toml", "");
    let game = sandbox.sample("");
    sandbox.write("other/gmcp.toml", "");
    let mut decoy = sandbox.command("run --detach --name decoy -- GMCP sample");
    Finished::of(decoy.current_dir(sandbox.path("other"))).ok();
    for (client, file, section) in [
        ("claude", ".mcp.json", "mcpServers"),
        ("cursor", ".cursor/mcp.json", "mcpServers"),
        ("vscode", ".vscode/mcp.json", "servers"),
        ("codex", ".codex/config.toml", "mcp_servers"),
        ("gemini", ".gemini/settings.json", "mcpServers"),
        ("lich", ".lich/config.json", "mcp_servers"),
    ] {
        let (words, file) = (format!("init mcp --client {client}"), format!("work/{file}"));
        let run = |words: &str| Finished::of(sandbox.command(words).env("PATH", ""));
        let printed = run(&format!("{words} --print"));
        assert!(!sandbox.path(&file).exists());
        run(&words).fails(0, &["a path of this machine"]);
        let text = read(&sandbox, &file);
        assert_eq!(printed.ok(), text);
        let config: Value = match client {
            "codex" => toml::from_str(&text).unwrap(),
            _ => serde_json::from_str(&text).unwrap(),
        };
        let entry = &config[section]["gmcp"];
        assert_eq!(entry["enabled"] == true, client == "lich");
        let mut serve = sandbox.program(entry["command"].as_str().unwrap());
        let args = entry["args"].as_array().unwrap().iter().flat_map(Value::as_str);
        let folder = sandbox.path("work").display().to_string();
        serve.args(args.map(|arg| arg.replace("${workspaceFolder}", &folder)));
        if matches!(client, "cursor" | "vscode") {
            serve.current_dir(sandbox.path("other"));
        }
        let mut agent = Agent::of(serve.env_remove("GMCP_REGISTRY_DIR"), client);
        assert_eq!(data(&agent.tool("game_connect", json!({})))["instance"]["id"], game["id"]);
    }
}

#[test]
fn the_command_is_the_bare_name_when_that_is_on_the_path() {
    let sandbox = Sandbox::new();
    let mut init = sandbox.command("init mcp --client claude --read-only --print");
    let printed = Finished::of(init.env("PATH", std::path::Path::new(GMCP).parent().unwrap()));
    let entry = &printed.json()["mcpServers"]["gmcp"];
    assert_eq!((&entry["command"], &entry["args"][1]), (&json!("gmcp"), &json!("--read-only")));
}

#[test]
fn comments_order_indents_line_ends_and_the_bom_stay() {
    let json = |gmcp: &str| {
        format!(
            "// mine\n{{\n\t\"z\": 1.50,\n\t\"servers\": {{\n\t\t\"b\": {{}}, /* why */\n\
             {gmcp}\t}},\n\t\"a\": \"\\u00e9 é\",\n}}"
        )
    };
    let entry = "\t\t\"gmcp\": {\n\t\t\t\"type\": \"stdio\",\n\t\t\t\"command\": \"gmcp\",\n\
                 \t\t\t\"args\": [\"serve\", \"--brief\", \"--project\", \"${workspaceFolder}\"]\n\
                 \t\t},\n";
    let toml = "a.x = 1 # mine\nb = 0x10\na.y = 2\n\n[mcp_servers.b]\nurl = 'u'\n[z]\n# last";
    let table = format!("\n\n[mcp_servers.gmcp]\ncommand = \"gmcp\"\n{CODEX_ARGS}\n");
    for (bom, line_end) in [("", "\n"), ("\u{feff}", "\r\n")] {
        let saved = |text: &str| format!("{bom}{}", text.replace('\n', line_end));
        assert_eq!(edited(VSCODE, &saved(&json("")), ""), saved(&json(entry)));
        assert_eq!(short(&edited(CODEX, &saved(toml), "")), saved(&format!("{toml}{table}")));
    }
    let inline = edited(CODEX, "mcp_servers = { b = { url = 'u' } } # mine\r\n", "");
    assert!(inline.contains("b = { url = 'u' }") && inline.ends_with("} # mine\r\n"), "{inline}");
    assert!(edited(VSCODE, "// only a comment", "").starts_with("// only a comment\n{"));
}

#[test]
fn an_entry_that_differs_is_overwritten_only_by_force_and_keeps_its_other_keys() {
    let json = r#"{"servers": {"gmcp": {"type": "http", "url": "u", "env": {"A": "1"}}}}"#;
    let toml = "[mcp_servers.gmcp]\n# above\ncommand = 'old' # beside\nenv.A = '1'\n";
    for ((client, file), before) in [(VSCODE, json), (CODEX, toml)] {
        let sandbox = Sandbox::new();
        sandbox.write(file, before);
        sandbox.gmcp(&format!("init mcp --client {client}")).fails(2, &["different", "--force"]);
        assert_eq!(read(&sandbox, file), before);
    }
    let after: Value = serde_json::from_str(&edited(VSCODE, json, "--force")).unwrap();
    let args = ["serve", "--brief", "--project", "${workspaceFolder}"];
    let entry = json!({"type": "stdio", "env": {"A": "1"}, "command": "gmcp", "args": args});
    assert_eq!(after["servers"]["gmcp"], entry);
    let after = toml.replace("'old'", "\"gmcp\"") + CODEX_ARGS + "\n";
    assert_eq!(short(&edited(CODEX, toml, "--force")), after);
}

#[test]
fn a_file_that_cannot_be_understood_is_refused_with_the_cause_and_left_alone() {
    let (deep, huge) = ("[".repeat(100_000), " ".repeat(2 << 20));
    let cases: [(_, &[u8], _); 9] = [
        (VSCODE, b"{\n\"a\": 1\n\"b\": 2}", "line "),
        (VSCODE, b"[]", "not an object"),
        (VSCODE, br#"{"servers": []}"#, "\"servers\" is not an object"),
        (VSCODE, br#"{"servers": {}, "servers": {}}"#, "twice"),
        (VSCODE, b"\xff\xfe{\0}\0", "not UTF-8"),
        (VSCODE, deep.as_bytes(), "depth"),
        (VSCODE, huge.as_bytes(), "over the limit"),
        (CODEX, b"a = 1\nb = \n", "line 2"),
        (CODEX, b"mcp_servers = 2026-01-01", "not a table"),
    ];
    for ((client, file), before, cause) in cases {
        let sandbox = Sandbox::new();
        let path = sandbox.write(file, before);
        sandbox.gmcp(&format!("init mcp --client {client}")).fails(2, &[cause, "--print"]);
        assert!(std::fs::read(path).unwrap() == before);
    }
    let sandbox = Sandbox::new();
    sandbox.gmcp("init mcp --client claude --project nowhere").fails(2, &["not a folder"]);
    sandbox.gmcp("init mcp --client lich --command 'a b/gmcp'").fails(2, &["space"]);
}

#[test]
fn the_keys_that_belong_to_a_url_go_with_it() {
    let before = "[mcp_servers.gmcp]\nurl = 'u'\nbearer_token_env_var = 'T'\nenabled = true\n\
                  env_http_headers.A = 'B'\n[mcp_servers.gmcp.http_headers]\nC = 'd'\n";
    let after = format!("[mcp_servers.gmcp]\nenabled = true\ncommand = \"gmcp\"\n{CODEX_ARGS}\n");
    assert_eq!(short(&edited(CODEX, before, "--force")), after);
    let before = r#"{"mcpServers": {"gmcp": {"httpUrl": "u"}}}"#;
    assert!(!edited(GEMINI, before, "--force").contains("httpUrl"));
    let before = r#"{"servers": {"gmcp": {"url": "u", "headers": {"A": "b"}}}}"#;
    assert!(!edited(VSCODE, before, "--force").contains("headers"));
}

#[cfg(unix)]
#[test]
fn a_link_stays_a_link_even_if_its_file_does_not_exist_yet() {
    let sandbox = Sandbox::new();
    let link = sandbox.path("work/.mcp.json");
    std::os::unix::fs::symlink("../shared.json", &link).unwrap();
    for options in ["", "--read-only --force"] {
        sandbox.gmcp(&format!("init mcp --client claude {options}")).ok();
        assert!(link.is_symlink() && read(&sandbox, "shared.json").contains("serve"));
    }
}

#[test]
fn an_entry_to_commit_names_no_path_and_passes_on_what_games_need() {
    let sandbox = Sandbox::new();
    for (client, options) in [
        ("claude", r#""--brief"]"#),
        ("cursor", r#""--brief", "--project", "${workspaceFolder}"]"#),
        ("vscode", r#""--brief", "--project", "${workspaceFolder}"]"#),
        ("codex", r#""--brief", "--max-result", "39000"]"#),
        ("gemini", r#""--brief", "--project", ".", "--max-result", "39000"]"#),
        ("lich", r#""--brief", "--project", ".", "--max-result", "19000"]"#),
    ] {
        let printed = init(&sandbox, client, "--print");
        assert!(printed.ok().contains(&format!(r#"["serve", {options}"#)), "{printed:#?}");
        assert_eq!(init(&sandbox, client, "").stderr, "");
    }
    let codex = read(&sandbox, CODEX.1);
    for name in ["DISPLAY", "XAUTHORITY", "GODOT_PATH", "REDOT_PATH", "GMCP_REGISTRY_DIR"] {
        assert!(codex.contains(&format!("\"{name}\"")), "{codex}");
    }
    assert!(!codex.contains("PROJECT_PATH"), "{codex}");
    assert!(read(&sandbox, GEMINI.1).contains("${XAUTHORITY:-"));
}

#[test]
fn a_client_that_filters_the_environment_passes_on_each_setting_and_the_ssh_agent() {
    let sandbox = Sandbox::new();
    let codex: Value = toml::from_str(init(&sandbox, "codex", "--print").ok()).unwrap();
    let codex = codex["mcp_servers"]["gmcp"]["env_vars"].as_array().unwrap();
    let gemini = init(&sandbox, "gemini", "--print").json()["mcpServers"]["gmcp"]["env"].take();
    let table = include_str!("../../docs/settings.md").split_once("| setting |").unwrap().1;
    // Only the command line has a name.
    let settings = table.split('`').filter(|it| it.starts_with("GMCP_") && *it != "GMCP_HOLDER");
    let settings = Vec::from_iter(settings);
    assert!(settings.contains(&"GMCP_FARM_KEY"));
    for name in settings.into_iter().chain(["SSH_AUTH_SOCK", "GODOT_PATH", "GODOT_MCP_TOKEN_PATH"])
    {
        assert!(codex.contains(&json!(name)), "{name}");
        assert_eq!(gemini[name], format!("${{{name}:-}}"));
    }

    // As Gemini CLI starts it when none of them is set.
    let (game, mut serve) = (sandbox.sample(""), sandbox.command("serve --registry ../registry"));
    serve.envs(gemini.as_object().unwrap().keys().map(|name| (name, "")));
    let connected = Agent::of(&mut serve, "gemini").tool("game_connect", json!({}));
    assert_eq!(data(&connected)["instance"]["id"], game["id"]);
}

#[test]
fn an_earlier_entry_is_upgraded_and_keeps_what_its_user_added() {
    let vscode = |args: &str, rest: &str| {
        let entry = format!(r#""type": "stdio", "command": "gmcp", "args": [{args}]{rest}"#);
        format!(r#"{{"servers": {{"gmcp": {{{entry}}}}}}}"#)
    };
    let pinned = r#", "--brief", "--project", "${workspaceFolder}""#;
    for (args, rest, added) in [
        (r#""serve""#, "", pinned),
        (r#""-v", /* why */ "serve", "--read-only", "--registry", "r""#, "", pinned),
        (r#""serve", "--project=game""#, "", r#", "--brief""#),
        (r#""serve""#, r#", "env": {"GAME_PROJECT_PATH": "game"}"#, r#", "--brief""#),
        (r#""serve""#, r#", "cwd": "game""#, r#", "--brief""#),
    ] {
        let after = vscode(&format!("{args}{added}"), rest);
        assert_eq!(edited(VSCODE, &vscode(args, rest), ""), after);
    }

    let before = "[mcp_servers.gmcp]\ncommand = 'gmcp'\nargs = ['serve', '--max-result', '9000']\n\
                  env_vars = [\n  { name = 'DISPLAY' },\n  'MINE' # why\n]\ntool_timeout_sec = 90\n";
    let after = edited(CODEX, before, "");
    let parts =
        ["'9000', \"--brief\"]", "'MINE', # why\n  \"GODOT_PATH\",\n", "\"\n]\ntool_timeout"];
    assert!(parts.iter().all(|part| after.contains(part)), "{after}");
    assert_eq!(after.matches("DISPLAY").count(), 2, "one is Wayland's: {after}");

    let before = r#"{"mcpServers": {"gmcp": {"command": "gmcp", "env": {/* why */ "A": "1"}}}}"#;
    let after = edited(GEMINI, before, "");
    assert!(["why", r#""A": "1""#, "XAUTHORITY"].iter().all(|it| after.contains(it)), "{after}");
}

#[test]
fn an_upgrade_keeps_a_path_to_this_program_and_refuses_another_program_or_registry() {
    let sandbox = Sandbox::new();
    let upgrade = |command: &str, args: &[&str]| {
        let entry = json!({"mcpServers": {"gmcp": {"command": command, "args": args}}});
        sandbox.write("work/.mcp.json", entry.to_string());
        let folder = std::path::Path::new(GMCP).parent().unwrap();
        Finished::of(sandbox.command("init mcp --client claude").env("PATH", folder))
    };
    assert!(upgrade(GMCP, &["serve"]).ok().starts_with("Updated"));
    assert!(read(&sandbox, "work/.mcp.json").contains(&json!(GMCP).to_string()));
    upgrade("old/gmcp", &["serve"]).fails(2, &["different \"command\""]);
    for args in [&["serve", "--registry", "other"][..], &["serve", "--http", "0"], &["link"]] {
        upgrade("gmcp", args).fails(2, &["different \"args\""]);
    }
}
