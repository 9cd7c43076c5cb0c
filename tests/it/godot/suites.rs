//! `gmcp test`, in the real engine, with stand-ins for GUT and gdUnit4. No test runs the real ones.

use super::*;

const PASSES: &str = "func test_it(): pass";
/// Notes its process, and goes on until the test has made `go`.
const WAITS: &str = "func test_it():
\tvar home := OS.get_environment('HOME')
\tDirAccess.make_dir_recursive_absolute('%s/pids/%d' % [home, OS.get_process_id()])
\twhile not FileAccess.file_exists(home + '/go'): OS.delay_msec(20)";

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("work/project.godot", "config_version=5\n[application]\nconfig/name=\"suite\"\n");
    sandbox
}

/// A project with the stand-in for GUT, and these scripts in `test`.
fn gut(scripts: &[(&str, &str)]) -> Sandbox {
    let sandbox = project();
    sandbox.write("work/addons/gut/gut_cmdln.gd", include_str!("stand_ins/gut.gd"));
    sandbox.write("work/addons/gut/test.gd", "class_name GutTest\n");
    sandbox.write("work/.gutconfig.json", r#"{"dirs": ["res://test/",], "prefix": null}"#);
    for (name, code) in scripts {
        sandbox.write(&format!("work/test/test_{name}.gd"), format!("extends GutTest\n{code}\n"));
    }
    sandbox
}

/// A project with the stand-in for gdUnit4, and a suite that passes at each of `paths`.
fn gdunit(paths: &[&str]) -> Sandbox {
    let sandbox = project();
    sandbox.write("work/addons/gdUnit4/bin/GdUnitCmdTool.gd", include_str!("stand_ins/gdunit.gd"));
    sandbox.write("work/addons/gdUnit4/src/GdUnitTestSuite.gd", "class_name GdUnitTestSuite");
    for path in paths {
        sandbox.write(&format!("work/{path}"), format!("extends GdUnitTestSuite\n{PASSES}"));
    }
    sandbox
}

fn gmcp(sandbox: &Sandbox, words: &str) -> Command {
    let mut command = sandbox.command(words);
    command.env("GODOT_PATH", godot());
    command
}

/// A line for each test of a run that ends with `status`.
#[track_caller]
fn outcomes(sandbox: &Sandbox, words: &str, status: i32) -> Vec<String> {
    let run = Finished::of(&mut gmcp(sandbox, &format!("--json test {words}")));
    run.fails(status, &[]);
    let mut lines = Vec::new();
    for script in run.stdout.parse::<Value>().unwrap()["scripts"].as_array().unwrap() {
        for test in script["tests"].as_array().unwrap() {
            let fault = &test["faults"][0];
            let said = fault["message"].as_str().and_then(|it| it.split([';', '\n']).next());
            let failed = said.map(|said| format!("{}:{} {said}", fault["file"], fault["line"]));
            let outcome = failed.unwrap_or_else(|| test["outcome"].to_string());
            lines.push(format!("{} {} {outcome}", script["script"], test["name"]).replace('"', ""));
        }
    }
    lines
}

fn pids(sandbox: &Sandbox) -> Vec<String> {
    let found = std::fs::read_dir(sandbox.path("pids")).into_iter().flatten();
    found.map(|it| it.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_project_without_a_framework_or_with_bad_settings_is_refused() {
    Sandbox::new().gmcp("test").fails(2, &["not a Godot project"]);
    project().gmcp("test").fails(2, &["neither GUT nor gdUnit4"]);
    let sandbox = gut(&[]);
    sandbox.gmcp("test -n 0").fails(2, &["--count"]);
    for config in ["{", r#"{"dirs": "res://test"}"#] {
        sandbox.write("work/.gutconfig.json", config);
        sandbox.gmcp("test").fails(2, &[".gutconfig.json"]);
    }
}

#[test]
#[ignore = "needs Godot"]
fn a_gut_suite_is_reported_with_its_files_and_lines() {
    let sandbox = gut(&[
        ("a,=&b", PASSES),
        ("fails", "func test_it(): return ['[[1]]> <2', 7]\nfunc test_error(): return ['oh', -1]"),
        ("inner", "class TestIn extends GutTest:\n\tfunc test_it(): pass"),
        ("setup", "func before_all(): return ['early', 2]\nfunc test_it(): pass"),
        ("skipped", "func should_skip_script(): return 'not today'\nfunc test_it(): pass"),
    ]);
    sandbox.write("work/test/test_helper.gd", "extends RefCounted\n");
    sandbox.write("work/test/deep/test_deep.gd", format!("extends GutTest\n{PASSES}"));
    let expected = [
        "test/test_a,=&b.gd test_it passed",
        "test/test_fails.gd test_it test/test_fails.gd:7 [[1]]> <2",
        "test/test_fails.gd test_error test/test_fails.gd:3 oh",
        "test/test_inner.gd TestIn.test_it passed",
        "test/test_setup.gd test_it passed",
        "test/test_setup.gd (script) test/test_setup.gd:2 before_all, after_all or a pending test \
         has failed",
        "test/test_skipped.gd (script) skipped",
    ];
    assert_eq!(outcomes(&sandbox, "-n 2 --junit ../out/junit.xml", 1), expected);
    let junit = sandbox.read("out/junit.xml");
    assert!(junit.contains(r#"tests="7" failures="3" errors="0" skipped="1""#), "{junit}");
    assert!(junit.contains("a,=&amp;b") && junit.contains(".gd:7: [[1]]&gt; &lt;2"), "{junit}");
    assert!(sandbox.read("work/.godot/gmcp/test-times.json").contains("test/test_inner.gd"));

    let shown = Finished::of(&mut gmcp(&sandbox, "test test/deep res://test/test_fails.gd"));
    shown.fails(1, &["[2/2] test/"]);
    assert!(shown.stdout.contains("FAILED test/test_fails.gd:7 test_it\n"), "{shown:?}");
    assert!(shown.stdout.contains("1 passed, 2 failed, 0 skipped in 2 scripts"), "{shown:?}");
    for (path, fault) in
        [("addons", "found no GUT tests"), ("none", "not exist"), ("..", "outside")]
    {
        Finished::of(&mut gmcp(&sandbox, &format!("test {path}"))).fails(2, &[fault]);
    }
}

#[test]
#[ignore = "needs Godot"]
fn a_script_that_breaks_its_process_fails_by_name_and_the_rest_still_run() {
    let sandbox = gut(&[
        ("a", PASSES),
        ("broken", "\nfunc test_it(): nothing()"),
        ("crashes", "func test_it(): OS.kill(OS.get_process_id())"),
        ("empty", ""),
        ("z", PASSES),
    ]);
    let found = outcomes(&sandbox, "-n 1", 1);
    let expected = [
        "test/test_a.gd test_it passed",
        "test/test_broken.gd (script) test/test_broken.gd:3 it does not compile",
        "test/test_crashes.gd (script) test/test_crashes.gd:null its process ",
        "test/test_empty.gd (script) test/test_empty.gd:null it reported no tests",
        "test/test_z.gd test_it passed",
    ];
    let is_as_expected = found.iter().zip(expected).all(|(found, it)| found.starts_with(it));
    assert!(found.len() == 5 && is_as_expected, "{found:#?}");

    sandbox.write(
        "work/addons/gut/gut_cmdln.gd",
        "extends SceneTree\nfunc _init(): load('res://addons/gut/bad.gd')",
    );
    sandbox.write("work/addons/gut/bad.gd", "func (");
    Finished::of(&mut gmcp(&sandbox, "test")).fails(1, &["GUT cannot run: addons/gut/bad.gd:1"]);
}

#[test]
#[ignore = "needs Godot"]
fn a_bad_exit_status_fails_the_run_even_if_no_script_causes_it_alone() {
    let sandbox = gut(&[
        ("a", "func test_it(): Engine.set_meta('left', 3)"),
        ("b", "func test_it(): Engine.set_meta('status', Engine.get_meta('left', 0))"),
    ]);
    let found = outcomes(&sandbox, "-n 1", 1);
    assert!(found[1].ends_with("test/test_b.gd exited with status 3 after its tests"), "{found:?}");
    assert_eq!(found.iter().filter(|it| it.ends_with("passed")).count(), 2);
}

#[test]
#[ignore = "needs Godot"]
fn each_process_has_its_own_saves_counts_against_the_cap_and_is_listed() {
    let saves = format!(
        "{WAITS}\n\tif FileAccess.file_exists('user://seen'): return ['shared', 1]\n\
         \tFileAccess.open('user://seen', FileAccess.WRITE)"
    );
    let sandbox = gut(&[("a", &saves), ("b", &saves), ("c", &saves)]);
    // With the addon, they would otherwise be games that anybody may take.
    sandbox.gmcp("init godot").ok();
    let mut run = Background::of(gmcp(&sandbox, "test -n 3").env("GMCP_MAX_INSTANCES", "2"));
    run.await_stderr("has room for 2 of 3");
    wait_until("two scripts", || pids(&sandbox).len() == 2);
    let rows = sandbox.ls();
    let is_ours =
        |it: &Value| it["kind"] == "test" && pids(&sandbox).contains(&it["pid"].to_string());
    assert!(rows.len() == 2 && rows.iter().all(is_ours), "{rows:?}");
    sandbox.write("go", "");
    assert!(run.wait().ok().contains("3 passed"));
    assert!(
        sandbox.ls().is_empty()
            && !sandbox.path(".local/share/godot/app_userdata/suite/seen").exists()
    );
    Finished::of(gmcp(&sandbox, "test").env("GMCP_MAX_INSTANCES", "0")).fails(4, &["cap of 0"]);
}

#[cfg(unix)]
#[test]
#[ignore = "needs Godot"]
fn an_interrupt_or_a_stop_leaves_nothing_running() {
    let sandbox = gut(&[("a", WAITS), ("b", WAITS)]);
    let is_over = |run: Background, status| {
        run.wait().fails(status, &[]);
        assert!(!pids(&sandbox).iter().any(is_running));
        assert_eq!(std::fs::read_dir(sandbox.path("registry/slots")).unwrap().count(), 0);
    };
    let start = |total| {
        let run = Background::of(&mut gmcp(&sandbox, "test -n 2"));
        wait_until("the scripts", || pids(&sandbox).len() == total);
        run
    };
    let run = Background::of(&mut gmcp(&sandbox, "test"));
    sandbox.await_row("the import", |it| it["kind"] == "import");
    signal(run.pid(), "INT");
    is_over(run, 130);

    let run = start(2);
    signal(run.pid(), "INT");
    is_over(run, 130);
    let run = start(4);
    sandbox.gmcp(&format!("stop -i {}", id_of(&sandbox.ls()[0]))).ok();
    is_over(run, 1);
}

#[test]
#[ignore = "needs Godot"]
fn a_gdunit_suite_is_found_by_its_settings_and_what_its_file_leaves_out_is_reported() {
    let sandbox = project();
    let settings = "[gdunit4]\nsettings/test/test_lookup_folder=\"spec\"\n";
    sandbox.write("work/project.godot", sandbox.read("work/project.godot") + settings);
    for (path, code) in [
        ("addons/gdUnit4/bin/GdUnitCmdTool.gd", include_str!("stand_ins/gdunit.gd")),
        ("addons/gdUnit4/src/GdUnitTestSuite.gd", "class_name GdUnitTestSuite"),
        (
            "a/spec/base.gd",
            "class_name Base extends GdUnitTestSuite\nfunc test_b(): return ['no', 2]",
        ),
        ("a/spec/heir.gd", "extends Base\nfunc test_flaky(): return ['once', 2]"),
        ("spec/helper.gd", "func test_data(): pass"),
        (
            "spec/orphans.gd",
            "extends GdUnitTestSuite\nfunc test_it(): Engine.set_meta('status', 101)",
        ),
        ("spec/typo.gd", "extends GdUnitTestSuit\nfunc test_it(): pass"),
        ("test/elsewhere.gd", "extends GdUnitTestSuite\nfunc test_it(): pass"),
    ] {
        sandbox.write(&format!("work/{path}"), code);
    }
    let expected = [
        "a/spec/base.gd test_b a/spec/base.gd:2 no",
        "a/spec/heir.gd test_flaky passed",
        "a/spec/heir.gd test_b a/spec/base.gd:2 no",
        "spec/orphans.gd test_it passed",
        "spec/typo.gd (script) spec/typo.gd:1 it does not compile",
    ];
    assert_eq!(outcomes(&sandbox, "-n 2", 1), expected);
    Finished::of(&mut gmcp(&sandbox, "test spec/orphans.gd")).fails(0, &["orphan nodes"]);
}

#[test]
#[ignore = "needs Godot"]
fn an_addons_tests_do_not_hide_the_projects_own() {
    let sandbox = gdunit(&["addons/other/test/its.gd", "tests/own.gd"]);
    let expected = ["addons/other/test/its.gd test_it passed", "tests/own.gd test_it passed"];
    assert_eq!(outcomes(&sandbox, "-n 1", 0), expected);
}

#[test]
#[ignore = "needs Godot"]
fn a_csharp_suite_that_was_not_run_fails() {
    let sandbox = gdunit(&["test/a.gd"]);
    sandbox.write("work/test/B.cs", "[TestSuite]\npublic class B {}");
    let found = outcomes(&sandbox, "-n 1", 1);
    assert!(found[0].starts_with("test/B.cs (script) "), "{found:#?}");
}

#[test]
#[ignore = "needs Godot"]
fn a_gut_test_that_asserts_nothing_has_not_passed() {
    let sandbox = gut(&[("a", "func test_risky(): pass")]);
    assert_eq!(outcomes(&sandbox, "", 0), ["test/test_a.gd test_risky skipped"]);
}

#[test]
#[ignore = "needs Godot"]
fn a_gdunit_suite_may_have_a_dot_in_its_name() {
    let found = outcomes(&gdunit(&["test/door.test.gd"]), "", 0);
    assert_eq!(found, ["test/door.test.gd test_it passed"]);
}

#[test]
#[ignore = "needs Godot"]
fn a_run_that_skips_every_script_has_found_no_tests() {
    let sandbox = gut(&[("a", "func should_skip_script(): return 'no'\nfunc test_it(): pass")]);
    Finished::of(&mut gmcp(&sandbox, "test")).fails(2, &["found no GUT tests"]);
}

#[test]
#[ignore = "needs Godot"]
#[cfg(target_os = "linux")]
fn the_import_leaves_the_real_saves_alone() {
    let sandbox = gut(&[("a", PASSES)]);
    let autoload = "[autoload]\nSave=\"*res://save.gd\"\n[application]\n\
        config/use_custom_user_dir=true\nconfig/custom_user_dir_name.linux = \"mine\"\n";
    sandbox.write("work/project.godot", sandbox.read("work/project.godot") + autoload);
    let code = "@tool\nextends Node\nfunc _ready(): FileAccess.open('user://save', 2)";
    sandbox.write("work/save.gd", code);
    sandbox.write("real/mine/save", "mine");
    Finished::of(gmcp(&sandbox, "test").env("XDG_DATA_HOME", sandbox.path("real"))).ok();
    assert_eq!(sandbox.read("real/mine/save"), "mine");
}

mod long {
    use super::*;

    #[test]
    #[ignore = "needs Godot"]
    fn a_script_that_hangs_is_ended_and_the_rest_still_run() {
        let sandbox = gut(&[("a", PASSES), ("hangs", WAITS), ("z", PASSES)]);
        let expected = [
            "test/test_a.gd test_it passed",
            "test/test_hangs.gd (script) test/test_hangs.gd:null its process hung, and was ended \
             after 20s",
            "test/test_z.gd test_it passed",
        ];
        assert_eq!(outcomes(&sandbox, "-n 1 --timeout 20s", 1), expected);
        assert!(matches!(pids(&sandbox).as_slice(), [only] if !is_running(only)));
    }
}

#[cfg(unix)]
#[test]
fn a_flatpak_is_refused_since_it_would_use_the_real_saves() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = gut(&[("it", PASSES)]);
    let launcher =
        sandbox.write("bin/godot", "#!/bin/sh\nexit 9 # flatpak run org.godotengine.Godot");
    std::fs::set_permissions(&launcher, PermissionsExt::from_mode(0o755)).unwrap();
    Finished::of(sandbox.command("test").env("GODOT_PATH", launcher))
        .fails(2, &["your real saves"]);
}
