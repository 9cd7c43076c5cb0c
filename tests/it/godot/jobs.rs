//! The process that builds and imports, with shell scripts as stand-ins for Godot and for dotnet.
//! No test runs the real dotnet, or a .NET build of Godot.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// An import of the one class in `a.gd`, which ends once the test has made `go`.
const IMPORT: &str = r#"
class=$(cut -d' ' -f2 "$4/a.gd")
echo $$ >>"$HOME/imports"
until [ -e "$HOME/go" ]; do sleep 0.02; done
[ -e "$HOME/idle" ] && exit 0
mkdir -p "$4/.godot/editor" && cd "$4/.godot" && touch editor/filesystem_cache10
printf '[{\n"base": &"RefCounted",\n"class": &"%s",\n"path": "res://a.gd"\n}]' "$class" \
    >global_script_class_cache.cfg"#;

fn script(sandbox: &Sandbox, name: &str, body: &str) {
    let draft = sandbox.write("draft", format!("#!/bin/sh\n{body}\n"));
    std::fs::set_permissions(&draft, PermissionsExt::from_mode(0o700)).unwrap();
    // Not in this process, whose other threads' children would inherit the open file.
    Finished::of(Command::new("cp").arg(draft).arg(sandbox.path(name))).ok();
}

fn project() -> Sandbox {
    let sandbox = sandbox_of(PROBE);
    std::fs::remove_file(sandbox.path("work/slow_loader.gd")).unwrap();
    sandbox.write("work/a.gd", "class_name A\n");
    let body = format!("[ \"$2\" = --import ] || exec '{GMCP}' sample\n{IMPORT}");
    script(&sandbox, "godot-mono", &body);
    sandbox
}

fn gmcp(sandbox: &Sandbox, words: &str) -> Command {
    let mut command = sandbox.command(words);
    command.env("GODOT_PATH", sandbox.path("godot-mono"));
    command.env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("").display()));
    command
}

fn lines(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let text = std::fs::read_to_string(sandbox.path(file)).unwrap_or_default();
    text.lines().map(Into::into).collect()
}

/// Leaves an import running that nobody waits for, and returns the stand-in's pid.
fn abandoned_import(sandbox: &Sandbox) -> String {
    let mut agent = Agent::of(&mut gmcp(sandbox, "serve"), "agent");
    eventually("an import", || {
        let refused = agent.tool("game_connect", json!({"timeout_ms": 500}));
        assert!(texts(&refused)[0].contains("the import goes on"), "{refused}");
        lines(sandbox, "imports").pop()
    })
}

#[test]
fn an_import_outlives_its_call_and_is_listed_but_never_on_offer() {
    let sandbox = project();
    abandoned_import(&sandbox);
    let row = sandbox.await_row("the import", |_| true);
    assert_eq!((&row["kind"], &row["project"]), (&json!("import"), &json!(sandbox.path("work"))));
    assert!(sandbox.gmcp("ls").ok().contains("importing"));
    assert_eq!(sandbox.json("ls --kind game"), json!([]));
    for request in ["call -i import get_state", "lease acquire -i import --wait 0"] {
        let refused = sandbox.gmcp(request);
        assert!(refused.stderr.contains("no live instance"), "{refused:?}");
    }
    let retry = Background::of(&mut gmcp(&sandbox, "run --detach"));
    sandbox.write("go", "");
    retry.wait().ok();
    assert_eq!((lines(&sandbox, "imports").len(), sandbox.names()), (1, vec!["default".into()]));
}

#[test]
fn stopping_all_or_deleting_the_project_ends_an_import() {
    let sandbox = project();
    let import = abandoned_import(&sandbox);
    assert!(sandbox.gmcp("stop --all").ok().contains("import"));
    assert!(sandbox.ls().is_empty() && !sandbox.path("work/.godot/gmcp/scratch").exists());
    wait_until("the import to end", || !is_running(&import));

    std::fs::remove_file(sandbox.path("imports")).unwrap();
    let import = abandoned_import(&sandbox);
    std::fs::rename(sandbox.path("work"), sandbox.path("gone")).unwrap();
    wait_until("the import to end", || !is_running(&import));
}

#[test]
fn a_class_that_is_saved_during_an_import_is_imported_before_the_game_starts() {
    let sandbox = project();
    let run = Background::of(&mut gmcp(&sandbox, "run --detach"));
    wait_until("an import", || !lines(&sandbox, "imports").is_empty());
    sandbox.write("work/a.gd", "class_name Renamed\n");
    sandbox.write("go", "");
    run.wait().ok();
    assert!(sandbox.read("work/.godot/global_script_class_cache.cfg").contains("Renamed"));
}

#[test]
fn an_import_that_did_nothing_fails_whatever_its_status_and_a_later_call_hears_of_it() {
    let sandbox = project();
    abandoned_import(&sandbox);
    sandbox.write("idle", "");
    sandbox.write("go", "");
    wait_until("the import to end", || sandbox.ls().is_empty());
    let tries = lines(&sandbox, "imports").len();
    Finished::of(&mut gmcp(&sandbox, "run --detach")).fails(1, &["status 0", "res://a.gd"]);
    assert_eq!(lines(&sandbox, "imports").len(), tries);
    std::fs::remove_file(sandbox.path("idle")).unwrap();
    Finished::of(&mut gmcp(&sandbox, "run --detach")).ok();
}

#[test]
fn csharp_is_built_by_a_stand_in_once_for_each_change_and_fails_with_its_message() {
    let sandbox = project();
    sandbox.write("go", "");
    sandbox.write("work/game.csproj", "<Project/>");
    sandbox.write("work/Player.cs", "class Player {}");
    let dotnet = r#"echo "$1, imported: $(ls "$HOME/imports")" >>"$HOME/builds"
        grep -q '}' Player.cs ||
            { echo 'Player.cs(1,9): error CS1513: } expected'; echo; exit 1; }"#;
    script(&sandbox, "dotnet", dotnet);
    let run = |options| Background::of(&mut gmcp(&sandbox, &format!("run --detach {options}")));
    [run("-n 2"), run("--name other")].into_iter().for_each(|it| _ = it.wait().ok());
    run("--name unchanged").wait().ok();
    assert_eq!(lines(&sandbox, "builds"), ["build, imported: "]);

    sandbox.write("work/Player.cs", "class Player {");
    run("--name broken").wait().fails(1, &["Player.cs(1,9): error CS1513"]);
    sandbox.write("work/Player.cs", "class Player { }");
    run("--name mended").wait().ok();
    assert_eq!((lines(&sandbox, "builds").len(), lines(&sandbox, "imports").len()), (3, 1));
}
