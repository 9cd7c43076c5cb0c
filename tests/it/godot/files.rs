//! `save_read` and `script_read`: pages, caps and paths.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::*;

fn set(sandbox: &Sandbox, name: &str, value: u32) {
    sandbox.call("setting", json!({"name": name, "value": value}));
}

#[test]
#[ignore = "needs Godot"]
fn a_binary_file_is_read_in_pages_under_the_current_cap() {
    let sandbox = sandbox_of(PROBE);
    sandbox.launch("--path .");
    let bytes: Vec<u8> = (0..=255).cycle().take(1000).collect();
    sandbox.write("work/save.bin", &bytes);
    let read = sandbox
        .attempt("--all-pages save_read", json!({"path": "res://save.bin", "max_bytes": 400}));
    let pages: Vec<Value> =
        read.ok().lines().map(|page| serde_json::from_str(page).unwrap()).collect();
    let column = |name: &str| Value::from_iter(pages.iter().map(|page| page[name].clone()));
    assert_eq!(column("returned"), json!([400, 400, 200]));
    assert_eq!(column("next_offset"), json!([400, 800, null]));
    assert_eq!(column("total_bytes"), json!([1000, 1000, 1000]));
    let decode = |page: &Value| BASE64_STANDARD.decode(page["base64"].as_str().unwrap()).unwrap();
    assert_eq!(Vec::from_iter(pages.iter().flat_map(decode)), bytes);

    sandbox.write("work/text", "aé");
    let page = sandbox.call("save_read", json!({"path": "text", "max_bytes": 2, "as_text": true}));
    assert_eq!((&page["text"], &page["next_offset"]), (&json!("a"), &json!(1)));

    sandbox.write("work/large", vec![0; 300 << 10]);
    let (whole, too_much) =
        (json!({"path": "large"}), json!({"path": "large", "max_bytes": 1 << 20}));
    sandbox.attempt("save_read", whole.clone()).fails(1, &["FILE_TOO_LARGE", "hint"]);
    sandbox.attempt("save_read", too_much.clone()).fails(2, &["INVALID_PARAMS", "262144"]);
    set(&sandbox, "mcp_toolkit/limits/save_read_cap_kb", 64);
    sandbox.attempt("save_read", too_much).fails(2, &["65536"]);
    set(&sandbox, "gmcp/limits/save_read_cap_kb", 512);
    assert_eq!(sandbox.call("save_read", whole.clone())["returned"], 300 << 10);
    set(&sandbox, "gmcp/limits/save_read_cap_kb", 63);
    sandbox.attempt("save_read", whole).fails(1, &["gmcp/limits/save_read_cap_kb", "64 to 4096"]);
}

#[test]
#[ignore = "needs Godot"]
fn paths_stay_inside_the_project_and_its_user_data() {
    let sandbox = sandbox_of(COIN_RUN);
    sandbox.launch("--path .");
    let saved = sandbox.call("save", json!({}))["path"].take();
    let text = sandbox.call("save_read", json!({"path": saved, "as_text": true}))["text"].take();
    assert!(text.as_str().unwrap().starts_with("[coin_run]"));
    let outside = sandbox.write("outside.txt", "not the game's");
    #[cfg(unix)]
    std::os::unix::fs::symlink("..", sandbox.path("work/up")).unwrap();
    let paths =
        ["res://../outside.txt", "../outside.txt", "user://../x", outside.to_str().unwrap()];
    for path in paths.into_iter().chain(cfg!(unix).then_some("res://up/outside.txt")) {
        sandbox.attempt("save_read", json!({"path": path})).fails(1, &["PATH_DENIED"]);
    }
}

#[test]
#[ignore = "needs Godot"]
fn a_script_is_read_by_lines() {
    let sandbox = sandbox_of(PROBE);
    let mut launch = sandbox.launcher("", "--editor --path .");
    Finished::of(launch.env("GODOT_MCP_SCRIPT_READ_LIMIT", "3000")).ok();
    let lines = |range: std::ops::RangeInclusive<u32>| {
        String::from_iter(range.map(|n| format!("# é {n:04}\n")))
    };
    sandbox.write("work/long.gd", lines(1..=520));
    let read = |start: u32, end: u32| {
        let range = json!({"file_path": "res://long.gd", "start_line": start, "end_line": end});
        sandbox.attempt("script_read", range)
    };
    let last = json!({
        "file_path": "res://long.gd", "start_line": 401, "content": lines(401..=520),
        "total_lines": 520, "returned": 120, "has_more": false,
    });
    assert_eq!(read(401, 600).json(), last);
    let first = read(1, 200).json();
    assert!(first["next_start_line"] == 201 && first["hint"].is_string(), "{first}");
    read(1, 301).fails(2, &["INVALID_PARAMS", "3000"]);
    read(9, 8).fails(2, &["before"]);
    sandbox
        .attempt("script_read", json!({"file_path": "long.gd"}))
        .fails(1, &["FILE_TOO_LARGE", "start_line"]);

    for (key, value, sizes) in
        [("start_line", 1, vec![300, 220]), ("end_line", 200, vec![200, 200, 120])]
    {
        let all =
            sandbox.attempt("--all-pages script_read", json!({"file_path": "long.gd", key: value}));
        let returned = |page| serde_json::from_str::<Value>(page).unwrap()["returned"].take();
        assert_eq!(Vec::from_iter(all.ok().lines().map(returned)), sizes);
    }
    for (text, total) in [("", 0), ("a", 1), ("a\n", 1), ("\u{feff}a\r\n\r\nb", 3)] {
        sandbox.write("work/short.txt", text);
        let whole = sandbox.call("script_read", json!({"file_path": "short.txt"}));
        assert_eq!([&whole["total_lines"], &whole["returned"]], [total, total]);
        assert_eq!(whole["content"], text.trim_start_matches('\u{feff}'));
        assert_eq!(whole["has_more"], false);
    }
}
