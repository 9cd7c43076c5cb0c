"""What an engine error or a crash does to a test, and what the report then says."""

import xml.etree.ElementTree as ET

import pytest

MAIN = """extends Node

func play_later() -> void:
	play.call_deferred()

func play() -> void:
	$Musik.play()

func grumble() -> void:
	push_warning("only a warning")

func flood() -> void:
	for n in 600:
		push_error("again")

func leave() -> void:
	get_tree().quit()
"""
HEADER = """
import json, psutil, pytest, subprocess
from gmcp import expect

def break_it(game):
    game.find(".").call("play_later")
    game.step(frames=2)
"""
PLACE = "res://main.gd:7: "


def outcomes(file):
    """By test: what JUnit XML calls its outcome, and the message."""
    return {
        case.get("name"): [(it.tag, it.get("message")) for it in case]
        for case in ET.parse(file).iter("testcase")
    }


def test_an_engine_error_fails_the_test_that_caused_it_and_no_other(run_suite):
    suite = """
def test_alone(game):
    break_it(game)

def test_clean(game):
    game.find(".").call("grumble")
    assert game.errors() == []
    assert [it["message"] for it in game.errors(warnings=True)] == ["only a warning"]

def test_with_another_failure(game):
    break_it(game)
    assert 1 == 2

@pytest.mark.gmcp(errors="ignore")
def test_ignored(game):
    break_it(game)
    assert {(it["file"], it["line"]) for it in game.errors()} == {("res://main.gd", 7)}

def test_flood(game):
    game.find(".").call("flood")

@pytest.fixture
def untidy(game):
    yield
    break_it(game)

def test_teardown(untidy):
    pass

def test_skipped(game):
    break_it(game)
    pytest.skip()
"""
    run = run_suite({"main.gd": MAIN}, HEADER + suite)
    result = run("--junitxml=out.xml", "--basetemp=.kept")
    result.assert_outcomes(passed=3, failed=4, errors=1)
    found = outcomes("out.xml")
    assert found["test_clean"] == found["test_ignored"] == []
    for name in ("test_alone", "test_skipped", "test_with_another_failure"):
        [(outcome, message)] = found[name]
        assert outcome == "failure" and PLACE in message.split("\n")[0]
    assert "assert 1 == 2" in message
    assert found["test_flood"] == [("failure", "Failed: res://main.gd:14: again (600 times)")]
    [(outcome, message)] = found["test_teardown"]
    assert outcome == "error" and PLACE in message
    pytest.LineMatcher(ET.parse("out.xml").find(".//failure").text.splitlines()).fnmatch_lines(
        ['*node_call(*"play_later"*', "*engine errors*", "    res://main.gd:7 in play", "files: *"]
    )
    with open(".kept/gmcp/test_game.py-test_alone/default-1/errors.txt") as errors:
        assert errors.read().startswith(PLACE)
    result.stdout.no_fnmatch_line("All traceback entries are hidden*")


def test_a_game_that_ends_unasked_fails_its_test(run_suite):
    suite = """
def test_killed(game):
    [row] = json.loads(subprocess.check_output(["gmcp", "ls", "--json"]))
    psutil.Process(row["pid"]).kill()

def test_quits(game):
    game.find(".").call("leave")

def test_asked(game):
    main = game.with_options(expect_exit=True).find(".")
    expect(main).to_exist()
    assert (main.count(), main.get("name")) == (1, "Main")
    main.call("leave")

def test_error_before_quitting(game):
    break_it(game)
    game.call("quit")
"""
    run_suite({"main.gd": MAIN}, HEADER + suite)("--junitxml=out.xml").assert_outcomes(
        passed=1, failed=3
    )
    found = outcomes("out.xml")
    assert found["test_asked"] == []
    for name, cause in [
        ("test_killed", "crashed"),
        ("test_quits", "use game.with_options(expect_exit=True)"),
        ("test_error_before_quitting", PLACE),
    ]:
        [(outcome, message)] = found[name]
        assert outcome == "failure" and cause in message


def test_a_written_profile_sums_errors_up_across_workers(run_suite):
    suite = """
@pytest.mark.parametrize("n", range(3))
def test_warned(game, n):
    break_it(game)

def test_clean(game):
    game.step()

@pytest.mark.gmcp(errors="fail")
def test_strict(game):
    break_it(game)
"""
    result = run_suite({"main.gd": MAIN}, HEADER + suite, profile='errors = "warn"')("-n2")
    result.assert_outcomes(passed=4, failed=1)
    result.stdout.fnmatch_lines(
        ["*= gmcp: faults in the games of 3 tests =*", f"{PLACE}*", "    in *warned* and 2 more"]
    )


def test_an_error_at_start_up_fails_every_test_with_no_profile(run_suite):
    main = "extends Node\nfunc _init():\n\tpush_error('no save file')"
    suite = "def test_first(game): pass\ndef test_second(game): pass"
    result = run_suite({"main.gd": main}, suite, profile=None)()
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["res://main.gd:3: no save file (at start-up)"] * 2)


def test_a_game_that_hangs_as_its_lease_begins_fails_its_test(run_suite, monkeypatch):
    main = """extends Node
func _ready():
	Gmcp.command_received.connect(hang)
func hang(command, _args):
	if command == "get_errors":
		OS.delay_msec(600_000)
"""
    run = run_suite({"main.gd": main}, "def test_it(game): pass")
    monkeypatch.setenv("COMMAND_TIMEOUT_MS", "1000")
    result = run()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["the game has hung: default-1 *"])


def test_markers_allow_errors_and_set_the_clock_and_the_seed(run_suite):
    main = MAIN + "\nfunc roll() -> int:\n\treturn randi()\n"
    suite = """
pytestmark = pytest.mark.gmcp(allow_errors=["Musik"])
rolls = []

@pytest.mark.gmcp(allow_errors=["null (value|instance)"])
def test_allowed(game):
    break_it(game)

def test_not_allowed(game):
    game.find(".").call("flood")

@pytest.mark.parametrize("n", range(2))
@pytest.mark.gmcp(clock="stepped", seed=7)
def test_seeded(game, n):
    rolls.append(game.find(".").call("roll"))
    assert rolls[0] == rolls[-1]
"""
    result = run_suite({"main.gd": main}, HEADER + suite)()
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["FAILED *test_not_allowed*"])


def test_a_games_text_stays_text_and_hints_have_pythons_names(run_suite):
    main = "extends Node\nfunc say(text):\n\tpush_error(text)\n\teditor_description = text"
    suite = """
def test_it(game):
    game.find(".").call("say", chr(27) + "[2J" + chr(0x9B))
    expect(game.find(".")).to_have("editor_description", "", timeout=0)
"""
    result = run_suite({"main.gd": main}, HEADER + suite)("--color=no")
    result.stdout.fnmatch_lines(["*hint: find(…).count() *, and timeout= allows more time."])
    assert not {"\x1b", "\x9b"} & set(result.stdout.str())
