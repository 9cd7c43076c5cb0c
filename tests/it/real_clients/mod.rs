//! Codex and Gemini CLI themselves, with a scripted model. Each test runs in network and PID
//! namespaces of its own, with a scratch home and no key. `docs/platforms.md` has the command.

mod codex;
mod gemini;
mod model;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::sandboxed::blames_the_sandbox;
use crate::support::*;
use model::Model;

const INSTALL: &str = "GMCP_TEST_CLIENTS";
const ISOLATED: &str = "GMCP_TEST_ISOLATED";

/// What gmcp and its game must get from the user's environment. Nothing here uses their values.
const DESKTOP: [(&str, &str); 5] = [
    ("DISPLAY", "unused:77"),
    ("XAUTHORITY", "/unused/cookie"),
    ("GODOT_PATH", "/unused/godot"),
    ("SSH_AUTH_SOCK", "/unused/agent"),
    ("GMCP_FARM_KEY", "/unused/key.pem"),
];

trait Client {
    /// For `init mcp --client`, and of its program.
    const NAME: &str;
    /// One turn against the model at `url`, with every tool approved.
    fn command(sandbox: &Sandbox, url: &str) -> Command;
    /// The events of the model's reply: a tool call, or else its last word.
    fn reply(number: usize, call: Option<&(&str, Value)>) -> Vec<Value>;
    /// A tool's arguments, as the model is told of them.
    fn schema(request: &Value, tool: &str) -> Option<Value>;
    /// What the model is shown of the last call.
    fn last_result(request: &Value) -> Value;
}

/// Runs `test` where only loopback exists, by starting this very test again there.
fn isolated(test: fn()) {
    if std::env::var_os(ISOLATED).is_some() {
        return test();
    }
    let mut again = Command::new("unshare");
    again.args(["-Urnpf", "--mount-proc", "--kill-child", "sh", "-c"]);
    // The shell stays, to reap the orphans.
    again.arg(r#"ip link set lo up && "$0" --ignored --exact "$1"; exit $?"#);
    again.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    let ran = Finished::of(again.env(ISOLATED, "1"));
    assert!(ran.stdout.contains("ok. 1 passed"), "{}{}", ran.stdout, ran.stderr);
}

/// An installed client, with this gmcp on its `PATH`.
fn program(sandbox: &Sandbox, name: &str) -> Command {
    let install = PathBuf::from(std::env::var_os(INSTALL).expect(INSTALL));
    let mut client = sandbox.program(install.join("node_modules/.bin").join(name));
    client.env("PATH", path_with_gmcp()).envs(DESKTOP);
    client
}

fn path_with_gmcp() -> String {
    format!("{}:{}", Path::new(GMCP).parent().unwrap().display(), std::env::var("PATH").unwrap())
}

/// Has the model make `calls` in `folder`. Gives its first request, and what it saw of each call.
fn converse<C: Client>(
    sandbox: &Sandbox,
    folder: &str,
    calls: &[(&str, Value)],
) -> (Value, Vec<Value>) {
    let model = Model::replying((0..=calls.len()).map(|at| C::reply(at, calls.get(at))).collect());
    let ran = Finished::of(C::command(sandbox, &model.url).current_dir(sandbox.path(folder)));
    assert_eq!(ran.ok().trim(), "done");
    let requests = model.requests();
    (requests[0].clone(), requests[1..].iter().map(C::last_result).collect())
}

/// The first JSON object in any text of `seen`, which each client wraps in its own way.
fn data_in(seen: &Value) -> Option<Value> {
    match seen {
        Value::String(text) => {
            serde_json::Deserializer::from_str(&text[text.find('{')?..]).into_iter().next()?.ok()
        }
        Value::Array(items) => items.iter().find_map(data_in),
        Value::Object(fields) => fields.values().find_map(data_in),
        _ => None,
    }
}

#[track_caller]
fn data_of(seen: &Value) -> Value {
    data_in(seen).filter(|it| it.get("error").is_none()).unwrap_or_else(|| panic!("{seen}"))
}

/// A repository with a game in `game` and the client's entry, and its worktree `second`.
fn check_out_twice<C: Client>(sandbox: &Sandbox) {
    let script = "env > environment; for n in $(seq 100); do printf '%0600d\\n' $n; done; \
                  exec gmcp sample";
    let command = json!(["sh", "-c", script]);
    sandbox.write("work/game/gmcp.toml", format!("[profiles.default]\ncommand = {command}\n"));
    sandbox.write("work/game/art/notes.txt", "");
    // The entry names no registry, so the server finds the game only if the variable reaches it.
    let mut init = sandbox.command(&format!("init mcp --client {} --json", C::NAME));
    let done = Finished::of(init.env("PATH", path_with_gmcp()).env_remove("GMCP_REGISTRY_DIR"));
    let entry = std::fs::read_to_string(done.json()["file"].as_str().unwrap()).unwrap();
    assert!(!entry.contains("\"/"), "{entry}");
    let git = "git init -q && git add . && git -c user.name=t -c user.email=t@localhost commit \
               -qm game && git worktree add -q ../second";
    Finished::of(sandbox.program("sh").args(["-c", git])).ok();
}

fn drives_the_game_of_each_worktree<C: Client>(first_folders: &[&str]) {
    let sandbox = Sandbox::new();
    check_out_twice::<C>(&sandbox);
    let mut run = sandbox.command("--json run --detach --name first -- GMCP sample");
    let first = Finished::of(run.current_dir(sandbox.path("work/game"))).json()[0].take();
    let connect = ("game_connect", json!({}));
    let set = |score| ("game_command", json!({"command": "set_score", "args": {"score": score}}));

    for folder in first_folders {
        let (_, seen) = converse::<C>(&sandbox, folder, &[connect.clone(), set(1)]);
        assert_eq!(data_of(&seen[0])["instance"]["id"], first["id"]);
        assert_eq!(data_of(&seen[1])["score"], 1);
    }

    let picture = ("game_command", json!({"command": "screenshot"}));
    let calls = [connect, set(2), picture, ("game_logs", json!({"offset": 0}))];
    let (request, seen) = converse::<C>(&sandbox, "second", &calls);
    assert_ne!(data_of(&seen[0])["instance"]["id"], first["id"]);
    assert!(data_of(&seen[0]).to_string().len() < 3000);
    assert_eq!((&data_of(&seen[1])["score"], &data_of(&seen[1])["writes"]), (&json!(2), &json!(1)));
    assert!(seen[2].to_string().contains("image/png"), "{}", seen[2]);
    // A result that the client had cut would not parse.
    data_of(&seen[3]);
    assert_eq!(sandbox.json("call -i first state")["score"], 1);
    let environment = std::fs::read_to_string(sandbox.path("second/game/environment")).unwrap();
    for (name, value) in DESKTOP {
        assert!(environment.contains(&format!("{name}={value}\n")), "{name}: {environment}");
    }

    let tools = sandbox.agent("lister").request("tools/list", json!({}));
    for tool in tools["tools"].as_array().unwrap() {
        let (name, ours) = (tool["name"].as_str().unwrap(), &tool["inputSchema"]);
        let shown = C::schema(&request, name).unwrap_or_else(|| panic!("{name} was dropped"));
        assert_eq!(shown["required"], ours["required"], "{name}");
        for (argument, property) in ours["properties"].as_object().unwrap() {
            for (key, value) in property.as_object().unwrap() {
                assert_eq!(&shown["properties"][argument][key], value, "{name} {argument}");
            }
        }
    }
}

#[test]
#[ignore = "needs Codex: GMCP_TEST_CLIENTS"]
fn codex_drives_the_game_of_each_worktree() {
    isolated(|| drives_the_game_of_each_worktree::<codex::Codex>(&["work", "work/game/art"]));
}

#[test]
#[ignore = "needs Gemini CLI: GMCP_TEST_CLIENTS"]
fn gemini_drives_the_game_of_each_worktree() {
    isolated(|| drives_the_game_of_each_worktree::<gemini::Gemini>(&["work"]));
}

#[test]
#[ignore = "needs Codex: GMCP_TEST_CLIENTS"]
fn doctor_names_the_real_sandbox_of_codex() {
    isolated(|| {
        let sandbox = Sandbox::new();
        sandbox.sample("");
        let inside = |words: &str| {
            let mut codex = program(&sandbox, "codex");
            codex.args(["sandbox", "--", GMCP]).args(words.split(' '));
            codex
        };
        assert!(blames_the_sandbox(&mut inside("doctor --json")).contains("Codex's sandbox"));
        assert_eq!(Finished::of(&mut inside("ls --json")).json()[0]["name"], "sample");
        let call = Finished::of(&mut inside("call reset"));
        assert!(call.stderr.contains("Codex's sandbox"), "{call:#?}");
    });
}
