//! `gmcp init mcp`.

use serde_json::{Value, json};

use crate::support::*;

const VSCODE: (&str, &str) = ("vscode", "work/.vscode/mcp.json");
const CODEX: (&str, &str) = ("codex", "work/.codex/config.toml");

fn read(sandbox: &Sandbox, file: &str) -> String {
    std::fs::read_to_string(sandbox.path(file)).unwrap()
}

/// The file after `init mcp`, with the arguments that name the sandbox's registry taken out.
#[track_caller]
fn edited((client, file): (&str, &str), before: &str, options: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write(file, before);
    let words = format!("init mcp --client {client} --command gmcp {options}");
    assert_eq!(sandbox.json(&words)["changed"], true);
    let after = read(&sandbox, file);
    assert_eq!(sandbox.json(&words)["changed"], false);
    assert_eq!(read(&sandbox, file), after);
    let (start, rest) = after.split_once(", \"--registry\", ").unwrap();
    format!("{start}{}", &rest[rest.find(']').unwrap()..])
}

#[test]
fn each_client_gets_an_entry_that_starts_a_working_server() {
    let sandbox = Sandbox::new();
    let game = sandbox.sample("");
    for (client, file, section) in [
        ("claude", ".mcp.json", "mcpServers"),
        ("cursor", ".cursor/mcp.json", "mcpServers"),
        ("vscode", ".vscode/mcp.json", "servers"),
        ("codex", ".codex/config.toml", "mcp_servers"),
        ("lich", ".lich/config.json", "mcp_servers"),
    ] {
        let (words, file) = (format!("init mcp --client {client}"), format!("work/{file}"));
        let run = |words: &str| Finished::of(sandbox.command(words).env("PATH", ""));
        let printed = run(&format!("{words} --print"));
        assert!(!sandbox.path(&file).exists());
        run(&words).ok();
        let text = read(&sandbox, &file);
        assert_eq!(printed.ok(), text);
        let config: Value = match client {
            "codex" => toml::from_str(&text).unwrap(),
            _ => serde_json::from_str(&text).unwrap(),
        };
        let entry = &config[section]["gmcp"];
        assert_eq!(entry["enabled"] == true, client == "lich");
        let mut serve = sandbox.program(entry["command"].as_str().unwrap());
        serve.args(entry["args"].as_array().unwrap().iter().flat_map(Value::as_str));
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
                 \t\t\t\"args\": [\"serve\"]\n\t\t},\n";
    let toml = "a.x = 1 # mine\nb = 0x10\na.y = 2\n\n[mcp_servers.b]\nurl = 'u'\n[z]\n# last";
    let table = "\n\n[mcp_servers.gmcp]\ncommand = \"gmcp\"\nargs = [\"serve\"]\n";
    for (bom, line_end) in [("", "\n"), ("\u{feff}", "\r\n")] {
        let saved = |text: &str| format!("{bom}{}", text.replace('\n', line_end));
        assert_eq!(edited(VSCODE, &saved(&json("")), ""), saved(&json(entry)));
        assert_eq!(edited(CODEX, &saved(toml), ""), saved(&format!("{toml}{table}")));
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
    let entry = json!({"type": "stdio", "env": {"A": "1"}, "command": "gmcp", "args": ["serve"]});
    assert_eq!(after["servers"]["gmcp"], entry);
    let after = toml.replace("'old'", "\"gmcp\"") + "args = [\"serve\"]\n";
    assert_eq!(edited(CODEX, toml, "--force"), after);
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
    let after = "[mcp_servers.gmcp]\nenabled = true\ncommand = \"gmcp\"\nargs = [\"serve\"]\n";
    assert_eq!(edited(CODEX, before, "--force"), after);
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
