//! What an agent types and reads: arguments as words, descriptions, snapshots and pictures.

use std::io::Write;

use base64::Engine;
use serde_json::{Value, json};

use crate::support::*;

const SCREEN: &str = "- button \"Start\" [ref=e3]\n- text \"Score\"";

/// A game whose commands give their arguments back, but for those that give a screen or a picture.
fn game(sandbox: &Sandbox, more_commands: usize) -> Fake {
    let listing = move || {
        let properties = json!({
            "text": {"type": "string", "description": "What to type."},
            "button": {"type": "string", "enum": ["left", "right"]},
            "value": {},
        });
        let command = |name: String| {
            json!({"name": name, "description": "Types", "access": "read",
                "args": {"text": {"type": "string"}, "button": {"optional": true},
                    "value": {"optional": true}},
                "schema": {"type": "object", "properties": properties, "required": ["text"]}})
        };
        let names = (0..more_commands).map(|n| format!("fill{n}")).chain(["fill".into()]);
        json!({"commands": Vec::from_iter(names.map(command))})
    };
    sandbox.fake_listing("game", listing, |request, stream| {
        let data = match request["command"].as_str()? {
            "snapshot" => json!({"text": SCREEN}),
            "act" => json!({"frames": 2, "snapshot": SCREEN}),
            "screenshot" => {
                let reply = json!({"id": request["id"], "success": true, "image": png(3136, 20)});
                return writeln!(stream, "{reply}").ok();
            }
            _ => request["args"].clone(),
        };
        Fake::reply(request, stream, data)
    })
}

fn png(width: u32, height: u32) -> String {
    let mut file = Vec::new();
    let mut writer = png::Encoder::new(&mut file, width, height).write_header().unwrap();
    writer.write_image_data(&vec![7; (width * height) as usize]).unwrap();
    drop(writer);
    base64::prelude::BASE64_STANDARD.encode(file)
}

fn width_of(result: &Value) -> u32 {
    let file =
        base64::prelude::BASE64_STANDARD.decode(result["content"][1]["data"].as_str().unwrap());
    png::Decoder::new(std::io::Cursor::new(file.unwrap())).read_info().unwrap().info().width
}

#[test]
fn words_become_arguments_of_the_declared_types() {
    let sandbox = Sandbox::new();
    let game = game(&sandbox, 0);
    assert_eq!(sandbox.json("call fill text=007 value=7"), json!({"text": "007", "value": 7}));
    assert_eq!(
        sandbox.json(r#"call fill '{"a":"b=c"}' text=1.10 value='[1,"x"]' at=a=b empty="#),
        json!({"a": "b=c", "text": "1.10", "value": [1, "x"], "at": "a=b", "empty": ""})
    );
    for (words, cause) in [
        ("text=New game", "not KEY=VALUE"),
        ("text=a text=b", "twice"),
        (r#"'{"text":"a"}' text=b"#, "twice"),
        ("value={x:1}", "not JSON"),
        ("=1", "not a JSON object"),
    ] {
        sandbox.gmcp(&format!("call fill {words}")).fails(2, &[cause]);
    }
    assert_eq!(game.received("fill"), 2);
}

#[test]
fn one_command_is_described_in_full_with_an_example_that_runs() {
    let sandbox = Sandbox::new();
    let _game = game(&sandbox, 0);
    let said = sandbox.gmcp("commands fill").ok().to_owned();
    assert!(said.contains("string, required. What to type."), "{said}");
    assert!(said.contains(r#"enum ["left","right"]"#), "{said}");
    let example = said.lines().last().unwrap().trim().strip_prefix("gmcp ").unwrap();
    assert_eq!(sandbox.json(example), json!({"text": "TEXT"}));
    assert_eq!(sandbox.json("commands fill")["schema"]["required"], json!(["text"]));
    sandbox.gmcp("commands fil").fails(2, &["it has fill"]);
}

#[test]
fn an_agent_is_told_each_argument_once_and_of_many_commands_only_the_names() {
    let sandbox = Sandbox::new();
    let _game = game(&sandbox, 30);
    let mut agent = sandbox.agent("agent");
    let short = json!({"name": "fill0", "access": "read", "description": "Types",
        "args": "text button? value?"});
    assert_eq!(data(&agent.tool("commands_list", json!({})))["commands"][0], short);
    assert_eq!(data(&agent.tool("game_connect", json!({})))["commands"][0], short);
    let one = data(&agent.tool("commands_list", json!({"filter": "fill"})))["commands"].to_string();
    assert!(one.contains("What to type.") && one.matches("\"button\"").count() == 1, "{one}");
}

#[test]
fn a_snapshot_is_read_as_lines_and_a_script_still_gets_json() {
    let sandbox = Sandbox::new();
    let _game = game(&sandbox, 0);
    let mut agent = sandbox.agent("agent");
    assert_eq!(texts(&agent.command("snapshot", json!({}))), ["{}", SCREEN]);
    assert_eq!(texts(&agent.command("act", json!({}))), [r#"{"frames":2}"#, SCREEN]);
    assert_eq!(data(&agent.command("fill", json!({"text": SCREEN})))["text"], SCREEN);
    drop(agent);
    assert_eq!(sandbox.gmcp("call --text snapshot").ok(), format!("{SCREEN}\n"));
    assert_eq!(sandbox.gmcp("call --text act").ok(), format!("{{\"frames\":2}}\n{SCREEN}\n"));
    assert_eq!(sandbox.gmcp("call snapshot").json()["text"], SCREEN);
}

#[test]
fn a_picture_is_scaled_for_an_agent_unless_it_asks_otherwise() {
    let sandbox = Sandbox::new();
    let _game = game(&sandbox, 0);
    let mut agent = sandbox.agent("agent");
    let scaled = agent.command("screenshot", json!({}));
    assert!(width_of(&scaled) == 1568 && texts(&scaled)[1].contains("by 2.000"), "{scaled}");
    assert_eq!(width_of(&agent.command("screenshot", json!({"scale": 1}))), 3136);
    let whole = agent.tool("game_command", json!({"command": "screenshot", "full_image": true}));
    assert_eq!(width_of(&whole), 3136);
}

#[test]
fn the_guide_and_the_server_teach_one_loop_and_the_guides_commands_exist() {
    let sandbox = Sandbox::new();
    let guide = sandbox.gmcp("guide").ok().to_owned();
    let mut server = sandbox.spawn("serve");
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {},
        "clientInfo": {"name": "agent", "version": "1"}});
    server.send(
        &json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}).to_string(),
    );
    let taught = server.json_line()["result"]["instructions"].as_str().unwrap().to_owned();
    let shared = taught.split("\n\n").find(|part| part.contains("`snapshot`")).unwrap();
    assert!(guide.contains(shared) && shared.contains("`act`") && taught.len() <= 2048);
    let commands = Vec::from_iter(guide.lines().filter_map(|line| line.strip_prefix("    gmcp ")));
    assert!(commands.len() > 10);
    for command in commands {
        // An option that does not exist is an error before --help is reached.
        sandbox.gmcp(&format!("{} --help", command.split('#').next().unwrap())).ok();
    }
}
