//! Exported games, made with the real templates in the folder that `GODOT_TEMPLATES` names.

use super::*;

/// Exports the project as `out/NAME.x86_64`, with the template of `mode`.
fn export(sandbox: &Sandbox, name: &str, mode: &str, embeds: bool, left_out: &str) {
    let templates = std::env::var("GODOT_TEMPLATES")
        .expect("run with GODOT_TEMPLATES=$(scripts/get-godot --templates)");
    let preset = format!(
        "[preset.0]\nname=\"Game\"\nplatform=\"Linux\"\nexport_filter=\"all_resources\"\n\
         include_filter=\"\"\nexclude_filter=\"{left_out}\"\n[preset.0.options]\n\
         binary_format/architecture=\"x86_64\"\nbinary_format/embed_pck={embeds}\n\
         custom_template/{mode}=\"{templates}/godot-template-{mode}\"\n"
    );
    sandbox.write("work/export_presets.cfg", preset);
    std::fs::create_dir_all(sandbox.path("out")).unwrap();
    let path = sandbox.path(&format!("out/{name}.x86_64"));
    Finished::of(sandbox.by_hand().arg(format!("--export-{mode}")).arg("Game").arg(path)).ok();
}

#[test]
#[ignore = "needs Godot"]
fn a_debug_export_is_stepped_at_its_own_rate_and_never_imported() {
    let sandbox = sandbox_of(PROBE);
    let settings = sandbox.read("work/project.godot");
    sandbox
        .write("work/project.godot", settings + "[physics]\ncommon/physics_ticks_per_second=25\n");
    let script = "extends Node2D\nvar delta := 0.0\nvar drawn := randi()\n\
        func _process(passed): delta = passed\n";
    sandbox.write("work/probe.gd", script);
    export(&sandbox, "game", "debug", true, "");
    sandbox.write("work/new.gd", "class_name New\n");

    let options = "--detach --clock stepped --seed 7";
    let direct = sandbox.gmcp(&format!("run {options} --name a -- ../out/game.x86_64 --headless"));
    let mut as_engine = sandbox.command(&format!("run {options} --name b"));
    let as_engine = Finished::of(as_engine.env("GODOT_PATH", sandbox.path("out/game.x86_64")));
    let drawn = [("a", direct), ("b", as_engine)].map(|(name, run)| {
        assert!(!run.ok().is_empty() && !run.stderr.contains("import"), "{run:?}");
        sandbox.call(&format!("-i {name} step"), json!({"frames": 2}));
        let get = |property| {
            let args = json!({"path": ".", "property": property});
            sandbox.call(&format!("-i {name} node_get"), args)["value"].take()
        };
        assert!((get("delta").as_f64().unwrap() - 0.04).abs() < 1e-6);
        get("drawn")
    });
    assert_eq!(drawn[0], drawn[1]);
    let files = std::fs::read_dir(sandbox.path("registry/slots")).unwrap();
    assert_eq!(
        files.flatten().filter(|it| it.path().to_string_lossy().ends_with("godot.log")).count(),
        2
    );
}

#[test]
#[ignore = "needs Godot"]
fn an_export_that_would_not_answer_is_told_why() {
    let sandbox = sandbox_of(PROBE);
    let run = |name| sandbox.gmcp(&format!("run --detach -- ../out/{name}.x86_64 --headless"));
    export(&sandbox, "bare", "debug", false, "addons/gmcp/*");
    run("bare").fails(2, &["without the gmcp addon"]);
    export(&sandbox, "release", "release", false, "");
    run("release").fails(2, &["is a release export", "enable_in_release"]);
    sandbox.write("out/override.cfg", "[gmcp]\nruntime/enable_in_release=true\n");
    run("release").ok();
}
