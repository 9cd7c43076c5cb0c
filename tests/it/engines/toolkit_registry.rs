//! Finding the toolkit's editors and games, from the entry files that it was recorded to write.

use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::{Bench, spare_port};
use crate::support::{Background, Finished, kill};

const HASH: &str = "5b0ca1eb8975";
const EDITOR: &str = "editor-plus-game/entries/5b0ca1eb8975.json";
const GAME: &str = "editor-plus-game/entries/5b0ca1eb8975.runtime.json";
const LONE_GAME: &str = "runtime-only/entries/c76a77192aa8.runtime.json";
pub const DATA: &str = if cfg!(windows) { "." } else { ".local/share" };

fn usual_token(user_dir: &str, hash: &str) -> String {
    format!("{DATA}/{user_dir}/addons/godot_mcp_toolkit/project_instance_{hash}/mcp_token")
}

/// Starts the stand-in without gmcp, and leaves the `recorded` entry file as if it had written it.
fn start(bench: &Bench, recorded: &str, token: &str) -> (Background, PathBuf) {
    let (port, token) = (spare_port(), bench.path(token));
    std::fs::create_dir_all(token.parent().unwrap()).unwrap();
    let is_editor = !recorded.contains(".runtime");
    let mut command = bench.staged(bench.program(bench.path.join("godot")), "");
    command.args(is_editor.then_some("--editor")).env("GODOT_MCP_TOKEN_PATH", &token);
    command.envs(
        ["GODOT_MCP_EDITOR_PORT", "GODOT_MCP_RUNTIME_PORT"].map(|pin| (pin, port.to_string())),
    );
    let engine = Background::of(&mut command);
    bench.await_event(&format!("listening {port}"));

    let recordings =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings/toolkit/registry");
    let recorded = recordings.join(recorded);
    let mut entry: Value = serde_json::from_slice(&std::fs::read(&recorded).unwrap()).unwrap();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let port_key = if is_editor { "port" } else { "runtime_port" };
    for (key, number) in
        [("pid", engine.pid().into()), ("started_at", now), (port_key, port.into())]
    {
        // Each number keeps its recorded form, whole or float.
        entry[key] = if entry[key].is_f64() { json!(number as f64) } else { json!(number) };
    }
    entry["_key"] = json!(bench.path("work"));
    if is_editor {
        entry["token_path"] = json!(token);
    }
    let name = recorded.file_name().unwrap().to_str().unwrap();
    (engine, bench.write(&format!("{DATA}/godot-mcp-toolkit/entries/{name}"), entry.to_string()))
}

fn rewrite(file: &Path, key: &str, value: Value) {
    let mut entry: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    entry[key] = value;
    std::fs::write(file, entry.to_string()).unwrap();
}

#[test]
fn an_editor_and_its_game_appear_by_themselves_and_nothing_is_written_there() {
    let bench = Bench::new();
    let (editor, file) = start(&bench, EDITOR, "elsewhere/token");
    let (game, _) = start(&bench, GAME, "elsewhere/token");
    let snapshot = || {
        let folders = file.ancestors().skip(1).take(2);
        let items = folders.flat_map(|folder| folder.read_dir().unwrap()).map(Result::unwrap);
        Vec::from_iter(items.map(|it| (it.path(), it.metadata().unwrap().modified().unwrap())))
    };
    let before = snapshot();
    for (kind, process) in [("editor", &editor), ("game", &game)] {
        let row = bench.json(&format!("ls --kind {kind}"))[0].take();
        assert_eq!((&row["name"], &row["pid"]), (&json!("Alpha"), &json!(process.pid())));
        assert_eq!(bench.json(&format!("call --kind {kind} execute.code"))["pid"], process.pid());
    }
    assert_eq!(bench.gmcp("registry resolve --endpoint lsp").ok(), "127.0.0.1:16605\n");
    drop((editor, game));
    assert_eq!((bench.ls().len(), snapshot()), (0, before));
}

#[test]
fn a_lone_games_token_is_found_by_godots_rules() {
    for (settings, user_dir) in [
        ("config/name=\"Alpha\"", "godot/app_userdata/Alpha"),
        ("config/name = \" Q: \\\"é\\\"/2. \" ; a comment", "godot/app_userdata/Q- -é--2"),
        ("", "godot/app_userdata/[unnamed project]"),
        ("config/name=\"A\"\r\nconfig/use_custom_user_dir=true", "A"),
        (
            "config/name=\"A\"\nconfig/use_custom_user_dir=true\n\
             config/custom_user_dir_name=\"x/y\"",
            "x/y",
        ),
    ] {
        let bench = Bench::new();
        bench.write(
            "work/project.godot",
            format!("\u{feff}[application]\r\n{settings}\r\n[other]\nconfig/name=\"B\""),
        );
        let (game, _) = start(&bench, LONE_GAME, &usual_token(user_dir, "c76a77192aa8"));
        assert_eq!(bench.json("call execute.code")["pid"], game.pid(), "{settings}");
    }
}

#[test]
fn a_games_token_elsewhere_is_named_by_the_toolkits_variable() {
    let bench = Bench::new();
    let _game = start(&bench, LONE_GAME, "moved");
    bench.gmcp("call echo").fails(3, &["mcp_token", "GODOT_MCP_TOKEN_PATH"]);
    Finished::of(bench.command("call echo").env("GODOT_MCP_TOKEN_PATH", bench.path("moved"))).ok();
}

#[test]
fn a_game_keeps_its_id_and_lease_when_its_file_is_overwritten_or_removed() {
    let bench = Bench::new();
    let token = usual_token("godot/app_userdata/Alpha", HASH);
    let (first, _) = start(&bench, GAME, &token);
    let (id, lease) = (bench.ls()[0]["id"].take(), bench.acquire(""));
    let (_second, file) = start(&bench, GAME, &token);
    assert_eq!(bench.ls().len(), 2);
    std::fs::remove_file(file).unwrap();
    let answer = bench.json(&format!("call -i {id} --lease {lease} execute.code"));
    assert_eq!(answer["pid"], first.pid());
    kill(first.pid());
    let rows = bench.ls();
    assert!(rows.len() == 1 && rows[0]["id"] != id, "{rows:?}");
}

#[test]
fn an_entry_older_than_the_process_with_its_pid_is_not_listed() {
    let bench = Bench::new();
    let (_stranger, file) = start(&bench, "editor-only/entries/5b0ca1eb8975.json", "token");
    rewrite(&file, "started_at", json!(1_700_000_000));
    assert_eq!(bench.ls().len(), 0);
}

#[test]
fn a_changed_entry_is_followed_and_a_damaged_one_is_named() {
    let bench = Bench::new();
    let (_editor, file) = start(&bench, EDITOR, "token");
    let id = bench.ls()[0]["id"].take();
    rewrite(&file, "lsp_port", json!(16700.0));
    assert_eq!(bench.ls()[0]["endpoints"]["lsp"]["address"], "127.0.0.1:16700");
    std::fs::write(&file, "{\"_key\":").unwrap();
    let listed = bench.gmcp("--json ls");
    assert!(listed.json()[0]["id"] == id && listed.stderr.contains(HASH), "{listed:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn the_folder_under_xdg_data_home_is_read_too() {
    let bench = Bench::new();
    let _editor = start(&bench, EDITOR, "token");
    std::fs::rename(bench.path(DATA), bench.path("xdg")).unwrap();
    assert_eq!(bench.ls().len(), 0);
    let listed = Finished::of(bench.command("--json ls").env("XDG_DATA_HOME", bench.path("xdg")));
    assert_eq!(listed.json()[0]["kind"], "editor");
}

#[test]
fn a_game_with_saves_of_its_own_is_found_in_the_data_folder_that_it_has_published() {
    let bench = Bench::new();
    let (game, file) = start(&bench, LONE_GAME, "token");
    bench.write(
        "own/godot-mcp-toolkit/entries/c76a77192aa8.runtime.json",
        std::fs::read(&file).unwrap(),
    );
    std::fs::remove_file(file).unwrap();
    assert_eq!(bench.ls().len(), 0);
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    let entry = json!({
        "version": 1, "id": "addon", "pid": game.pid(), "started_at": now,
        "endpoints": {"control": {"protocol": "ndjson", "address": "127.0.0.1:1"}},
        "data_dir": bench.path("own"),
    });
    bench.write("registry/instances/addon.json", entry.to_string());
    let rows = bench.ls();
    assert_eq!((rows.len(), rows[0]["aliases"].as_array().map(Vec::len)), (1, Some(1)));
}
