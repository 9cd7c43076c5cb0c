//! gmcp's addon, in the process of the toolkit's stand-in and with the same open scene.
//!
//! Its command `toolkit {port}` moves the toolkit to that port, or switches it off with 0. While a
//! file `person` is beside the journal, a person is working.
//!
//! Quirks: `stepped` has that clock; `admits` knows `gmcp.admit`, and refuses to drop any edits;
//! `versioned` says which addon it is.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::toolkit::{attend, is_editor, show};
use crate::world::{act, listen, note, quirk, serve, variable};

static TOOLKIT_PORT: AtomicU16 = AtomicU16::new(0);
static HIGHEST_FENCE: AtomicU64 = AtomicU64::new(0);

fn launch() -> Value {
    let own = json!({"id": format!("addon{}", std::process::id()), "token": "secret", "port": 0});
    variable("GMCP_LAUNCH").map_or(own, |given| serde_json::from_str(&given).unwrap())
}

pub fn main(toolkit_port: Option<u16>) {
    toolkit_port.into_iter().for_each(move_toolkit);
    let launch = launch();
    let publish = |port: u64| {
        let control = json!({"protocol": "ndjson", "address": format!("127.0.0.1:{port}")});
        let entry = json!({
            "version": 1, "id": launch["id"], "name": "both", "token": launch["token"],
            "kind": if is_editor() { "editor" } else { "game" }, "pid": std::process::id(),
            "started_at": SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64(),
            "endpoints": {"control": control}, "project": std::env::current_dir().unwrap(),
            "addon_version": quirk("versioned").then_some("0.1.0"),
        });
        let folder = Path::new(&variable("GMCP_REGISTRY_DIR").unwrap()).join("instances");
        std::fs::create_dir_all(&folder).unwrap();
        let own = folder.join(format!("{}.json", launch["id"].as_str().unwrap()));
        let path = launch["report"].as_str().map_or(own, Into::into);
        std::fs::write(path.with_extension("draft"), entry.to_string()).unwrap();
        std::fs::rename(path.with_extension("draft"), path).unwrap();
    };
    // A launcher reads the report as soon as the port is open.
    let given = launch["port"].as_u64().unwrap();
    if given != 0 {
        publish(given);
    }
    let listener = listen(given as u16).unwrap();
    if given == 0 {
        publish(listener.local_addr().unwrap().port().into());
    }
    serve(listener, client);
}

fn move_toolkit(port: u16) {
    TOOLKIT_PORT.store(port, SeqCst);
    let Some(listener) = (port != 0).then(|| listen(port).unwrap()) else { return };
    listener.set_nonblocking(true).unwrap();
    std::thread::spawn(move || {
        while TOOLKIT_PORT.load(SeqCst) == port {
            let Ok((stream, _)) = listener.accept() else {
                std::thread::sleep(Duration::from_millis(5));
                continue;
            };
            stream.set_nonblocking(false).unwrap();
            std::thread::spawn(|| attend(stream));
        }
        drop(listener);
        note(format!("left {port}"));
    });
}

fn client(stream: TcpStream) -> Option<()> {
    for line in BufReader::new(&stream).lines() {
        let request: Value = serde_json::from_str(&line.ok()?).ok()?;
        let mut reply = match answer(&request) {
            Ok(data) => json!({"success": true, "data": data}),
            Err(code) => json!({"success": false, "code": code, "error": code, "ran": false}),
        };
        reply["id"] = request["id"].clone();
        (&stream).write_all(format!("{reply}\n").as_bytes()).ok()?;
    }
    None
}

fn answer(request: &Value) -> Result<Value, &'static str> {
    if request["token"] != launch()["token"] {
        return Err("UNAUTHORIZED");
    }
    if request["fence"].as_u64().is_some_and(|it| it < HIGHEST_FENCE.fetch_max(it, SeqCst)) {
        return Err("LEASE_LOST");
    }
    let args = &request["args"];
    let person = Path::new(&variable("STAND_IN_JOURNAL").unwrap()).with_file_name("person");
    Ok(match request["command"].as_str().unwrap() {
        "list_commands" => {
            let mut commands = vec![
                json!({"name": "edit"}),
                json!({"name": "script_read", "access": "read"}),
                json!({"name": "toolkit", "access": "read"}),
                json!({"name": "outrun", "access": "read"}),
            ];
            commands.extend(is_editor().then(|| json!({"name": "scene_open"})));
            json!({"gmcp": 1, "instance": launch()["id"], "commands": commands})
        }
        "gmcp.status" => json!({
            "scanning": quirk("scanning"), "scene": is_editor().then(|| show(None)),
            "person_working": person.exists(), "stepped": quirk("stepped"),
        }),
        "gmcp.admit" | "gmcp.leave" if quirk("admits") => {
            note(json!([request["command"], request["lease"], request["scene"], args]));
            if args["drops"].is_string() && args["force"] != true {
                return Err("OTHERS_WORK");
            }
            json!({})
        }
        "scene_open" => json!({"by": "addon", "scene": show(args["file_path"].as_str())}),
        "edit" => json!({"scene": show(None), "done": act(args).unwrap()}),
        "script_read" => json!({"by": "addon"}),
        "toolkit" => json!(move_toolkit(args["port"].as_u64().unwrap() as u16)),
        // As if a later lease had been here.
        "outrun" => json!(HIGHEST_FENCE.swap(u64::MAX, SeqCst)),
        _ => return Err("UNKNOWN_COMMAND"),
    })
}
