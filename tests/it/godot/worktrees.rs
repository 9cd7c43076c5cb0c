//! A new git worktree, whose import starts from that of another checkout.

use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use super::*;

fn icon(width: u32) -> String {
    format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="8"/>"#)
}

fn git(sandbox: &Sandbox, words: &str) {
    let mut git = sandbox.program("git");
    git.args(["-c", "user.name=me", "-c", "user.email=me@example.com"]);
    Finished::of(git.args(words.split(' '))).ok();
}

/// Each file's date and number of links.
fn files_in(folder: &Path) -> BTreeMap<PathBuf, (i64, i64, u64)> {
    let all = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
    let state = |it: std::fs::Metadata| (it.mtime(), it.mtime_nsec(), it.nlink());
    all.map(|it| (it.path().into(), state(it.metadata().unwrap()))).collect()
}

/// Starts the game of `checkout`. Gives what gmcp said, and the width of the icon in that game.
fn start(sandbox: &Sandbox, checkout: &str) -> (String, Value) {
    let mut run = sandbox.command(&format!("run --detach --timeout 5m --project ../{checkout}"));
    let run = Finished::of(run.env("GODOT_PATH", sandbox.path("godot")));
    run.ok();
    let width = json!({"path": ".", "property": "width"});
    let width = sandbox.call(&format!("--project ../{checkout} node_get"), width)["value"].take();
    sandbox.gmcp(&format!("stop --all --project ../{checkout}")).ok();
    (run.stderr, width)
}

#[test]
#[ignore = "needs Godot"]
fn a_new_worktree_imports_only_what_differs_and_leaves_the_other_checkout_alone() {
    let sandbox = sandbox_of(PROBE);
    let engine = format!(
        "#!/bin/sh\n[ \"$2\" = --import ] && echo >>\"$HOME/imports\"\n\
         [ \"$2\" = --version ] && exec cat \"$HOME/version\"\nexec '{}' \"$@\"\n",
        godot()
    );
    let draft = sandbox.write("draft", engine);
    std::fs::set_permissions(&draft, PermissionsExt::from_mode(0o700)).unwrap();
    // Not in this process, whose other threads' children would inherit the open file.
    Finished::of(Command::new("cp").arg(draft).arg(sandbox.path("godot"))).ok();
    sandbox.write("version", "4.6\n");
    sandbox.write("work/icon.svg", icon(8));
    sandbox.write("work/other.svg", icon(1));
    sandbox.write("work/text.csv", "keys,en\nHELLO,Hello\n");
    sandbox.write("work/art.gd", "class_name Art\nconst ICON = preload('icon.svg')\n");
    let script = "extends Node2D\nconst TEXT = preload('text.en.translation')\n\
        var width := Art.ICON.get_width()\n";
    sandbox.write("work/probe.gd", script);
    ["init -q", "add -A", "commit -qm game"].iter().for_each(|words| git(&sandbox, words));
    for name in ["same", "edited", "upgraded"] {
        git(&sandbox, &format!("worktree add -q ../{name}"));
    }
    assert_eq!(start(&sandbox, "work").1, 8);
    let (lender, imports) = (files_in(&sandbox.path("work")), sandbox.read("imports"));

    let (said, width) = start(&sandbox, "same");
    assert!(said.contains("copied the whole import") && width == 8, "{said}");
    assert_eq!(sandbox.read("imports"), imports);
    assert!(!start(&sandbox, "same").0.contains("import"));

    sandbox.write("edited/icon.svg", icon(9));
    let (said, width) = start(&sandbox, "edited");
    assert!(said.contains("copied 2 of its imported assets") && width == 9, "{said}");

    sandbox.write("version", "4.7\n");
    let (said, width) = start(&sandbox, "upgraded");
    assert!(!said.contains("copied") && width == 8, "{said}");
    assert_eq!(files_in(&sandbox.path("work")), lender);
}
