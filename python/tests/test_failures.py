"""What the plugin says of a failed test or a lost game, against the sample game."""

import re
import signal
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest


def test_a_failure_is_reported_with_its_own_log_and_a_screenshot(suite):
    run = suite("""
        @pytest.mark.parametrize("score", [111, 222])
        def test_score(game, score):
            game.call("set_score", score=score)
            while f":{score}" not in game.log():
                time.sleep(0.02)
            assert score == 111
    """)
    result = run("--gmcp-pool=1", "-n1")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*- gmcp: default-1 (*) log -*", 'set_score {"score":222}'])
    result.stdout.no_fnmatch_line('set_score {"score":111}')
    picture = re.search(r"^screenshot: (.*)$", result.stdout.str(), re.MULTILINE)[1]
    assert Path(picture).read_bytes().startswith(b"\x89PNG")


def test_a_crash_fails_one_test_whose_report_has_the_log(suite):
    run = suite("""
        import json, psutil

        def test_crash(game):
            game.call("set_score", score=333)
            [row] = json.loads(subprocess.check_output(["gmcp", "ls", "--json"]))
            psutil.Process(row["pid"]).kill()
            while "exited with status" not in game.log():
                time.sleep(0.02)
            game.call("state")

        def test_next(game):
            assert game.call("state")["score"] == 0
    """)
    result = run("--gmcp-pool=1")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*INSTANCE_GONE*", 'set_score {"score":333}', "no screenshot: *"])


def test_a_failure_reaches_junit_with_its_last_calls_and_has_files_under_its_name(suite, pytester):
    run = suite("""
        @pytest.mark.parametrize("name", ["a/b", "a:b"])
        def test_score(game, name):
            for n in range(40):
                game.with_options(timeout=60).call("set_score", score=n)
            game.call("fly", to=name, far="x" * 100_000)
    """)
    run("--gmcp-pool=1", "-n1", "--junitxml=out.xml", "--basetemp=kept").assert_outcomes(failed=2)
    text = ET.parse("out.xml").find(".//failure").text
    pytest.LineMatcher(text.splitlines()).fnmatch_lines(
        [
            "(11 earlier calls)",
            '*s set_score(score=39) -> {*"score":39*',
            '*s fly(to="a/b", far="xx* -> *no command*',
            'set_score {"score":0}',
            "screenshot: *test_suite.py-test_score*",
        ]
    )
    assert "score=10)" not in text and "get_errors" not in text
    first, second = pytester.path.glob("kept/*/gmcp/test_suite.py-test_score*/default-1")
    assert {it.name for it in first.iterdir()} == {
        "calls.txt",
        "game.log",
        "record.html",
        "record.jsonl",
        "screenshot.png",
    }
    calls = (second / "calls.txt").read_text()
    assert calls.count("\n") == 41 and len(calls) < 20_000


def test_a_game_that_cannot_report_errors_is_not_asked_but_its_end_is_noticed(suite):
    run = suite("""
        import json, psutil

        def kill(game):
            def rows():
                return json.loads(subprocess.check_output(["gmcp", "ls", "--json"]))

            psutil.Process(next(it["pid"] for it in rows() if it["id"] == game.id)).kill()
            while game.id in [it["id"] for it in rows()]:
                time.sleep(0.02)

        def test_lives(game):
            with pytest.raises(GmcpError, match="cannot report its errors"):
                game.errors()
            game.call("state")
            while "state {" not in game.log():
                time.sleep(0.02)
            assert "get_errors" not in game.log()

        def test_asked(game):
            game.with_options(expect_exit=True).call("quit")

        def test_killed(game):
            kill(game)

        @pytest.mark.gmcp(errors="fail")
        def test_strict(game):
            kill(game)
    """)
    result = run("--gmcp-pool=1", "-n1")
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(
        [
            "*= gmcp: faults in the games of 1 test =*",
            "*cannot report*errors*",
            "FAILED test_suite.py::test_killed - *",
            "FAILED test_suite.py::test_strict - *",
        ]
    )


def test_each_attempt_keeps_its_own_files(suite, pytester):
    run = suite("""
        from gmcp import expect

        attempts = []

        def test_flaky(game):
            attempts.append(1)
            game.call("set_score", score=700 + len(attempts))
            expect(game).to_match_screenshot("board")
    """)
    assert run("--gmcp-pool=1", "--reruns=1", "--basetemp=kept").ret == 1
    calls = "".join(it.read_text() for it in Path("kept").rglob("calls.txt"))
    assert sorted(re.findall(r"score=(70.)", calls)) == ["701", "702"]
    assert len(list(Path("kept").rglob("board*-actual.png"))) == 2


def test_a_failed_teardown_of_another_fixture_has_the_evidence(suite):
    run = suite("""
        @pytest.fixture
        def untidy(game):
            yield
            assert game.call("set_score", score=5)["score"] == 6

        def test_it(untidy):
            pass
    """)
    result = run("--gmcp-pool=1")
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*s set_score(score=5) -> *", "screenshot: *"])


CRASH = """
        import psutil

        def crash(game):
            process = psutil.Process(game.pid)
            process.kill()
            process.wait()
"""


def test_no_skip_or_xfail_excuses_a_failing_verdict(suite):
    tests = """
        def test_subtest(game, subtests):
            crash(game)
            with subtests.test("gamepad"):
                pytest.skip()

        def test_skip(game):
            crash(game)
            pytest.skip()

        def test_xfail(game):
            crash(game)
            pytest.xfail()

        @pytest.mark.xfail
        @pytest.mark.parametrize("holds", [True, False])
        def test_marked(game, holds):
            crash(game)
            assert holds

        def test_clean_skip(game):
            pytest.skip()

        @pytest.mark.xfail
        def test_clean_xfail(game):
            assert False
    """
    result = suite(CRASH + tests)("--gmcp-pool=1", "-n1", "--junitxml=out.xml")
    outcomes = result.parseoutcomes()
    assert (outcomes["failed"], outcomes["xfailed"], outcomes.get("passed")) == (5, 1, None)
    assert ["files: " in it.text for it in ET.parse("out.xml").iter("failure")] == [True] * 5


@pytest.mark.unix("it sends SIGINT")
def test_ctrl_c_loses_no_report(suite, machine):
    tests = """
        def test_earlier():
            assert False, "EARLIER" + " FAILURE"

        def test_stuck(game):
            game.call("set_score", score=4)
            crash(game)
            pathlib.Path("stuck").touch()
            time.sleep(3600)
    """
    suite(CRASH + tests)
    with subprocess.Popen(
        [sys.executable, "-m", "pytest", "--gmcp-pool=1", "--junitxml=out.xml"],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as run:
        machine.wait_until(Path("stuck").exists)
        run.send_signal(signal.SIGINT)
        shown = pytest.LineMatcher(run.communicate()[0].splitlines())
    assert run.returncode == pytest.ExitCode.INTERRUPTED and Path("out.xml").exists()
    shown.fnmatch_lines(["*EARLIER FAILURE", "*test_stuck was interrupted*", "*(score=4)*"])


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_two_pictures_cannot_both_become_one_baseline(suite, workers):
    run = suite("""
        from gmcp import expect

        @pytest.mark.parametrize("dx", [0, 1])
        def test_differing(game, dx):
            game.call("move", dx=dx)
            expect(game).to_match_screenshot("board")

        @pytest.mark.parametrize("n", range(2))
        def test_alike(game, n):
            expect(game).to_match_screenshot("start")
    """)
    # The second time, one of the two matches the baseline that is there.
    for _ in range(2):
        result = run("--gmcp-pool=2", "--gmcp-update-screenshots", workers)
        result.assert_outcomes(passed=3, failed=1)
        result.stdout.fnmatch_lines(["*test_differing* has another picture of that name*"])


def test_a_games_text_cannot_act_on_the_terminal(suite):
    run = suite("def test_it(game): game.call(chr(27) + '[2J' + chr(0x9B))")
    result = run("--color=no", "--tb=short")
    result.assert_outcomes(failed=1)
    assert "[2J" in result.stdout.str() and not re.search("[\x1b\x9b]", result.stdout.str())


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_code_page_that_lacks_a_letter_spoils_only_that_letter(suite, monkeypatch, workers):
    suite("""
        def test_it(game):
            game.call("set_score", score=5)
            game.call("fly", to="é山")
    """)
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    command = [sys.executable, "-m", "pytest", "--gmcp-pool=1", workers]
    done = subprocess.run(command, capture_output=True, encoding="cp1252", check=False)
    assert done.returncode == pytest.ExitCode.TESTS_FAILED
    [call] = [it for it in done.stdout.splitlines() if "s fly(to=" in it]
    assert r'fly(to="é\u5c71")' in call and "set_score(" not in call
