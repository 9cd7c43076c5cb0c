"""The plugin's link: one for each process, through threads, forks, interruptions and its death."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from gmcp import Game, GmcpError
from gmcp._game import Process
from gmcp._link import Link
from gmcp._request import Request
from gmcp._route import Route

HELPERS = """
import json, os, psutil, signal, subprocess, threading, time

#: The link that a pool belongs to is started before any test is collected.
POOLS = [it.pid for it in psutil.Process().children()]

def gmcp(*words):
    return subprocess.check_output(["gmcp", "--json", *words], text=True)

def links():
    found = psutil.process_iter(["ppid", "cmdline"])
    own = [it for it in found if it.info["ppid"] == os.getpid()]
    own = [it for it in own if (it.info["cmdline"] or [])[1:2] == ["link"]]
    return [it for it in own if it.pid not in POOLS]

def until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)

def when(holds, act):
    threading.Thread(target=lambda: (until(holds), act()), daemon=True).start()

def time_out():
    "As pytest-timeout does."
    signal.pthread_kill(threading.main_thread().ident, signal.SIGALRM)

def score(game):
    return game.call("state")["score"], os.getpid(), len(links())

def on_alarm(*_):
    import pytest
    pytest.fail("timed out")

if os.name == "posix":
    signal.signal(signal.SIGALRM, on_alarm)
"""


@pytest.fixture(autouse=True)
def helpers(pytester):
    pytester.makepyfile(helpers=HELPERS)


def test_each_worker_starts_one_process_for_all_its_leases_and_calls(suite, pytester):
    run = suite("""
        import sys

        started = []
        sys.addaudithook(lambda event, args: event == "subprocess.Popen" and started.append(args))

        @pytest.mark.parametrize("n", range(8))
        def test_it(game, n):
            game.call("move", dx=1)
            game.screenshot()
            game.log()
            assert [words[1:] for _, words, *_ in started] == [["link"]]
    """)
    run("-n2", "--gmcp-pool=2").assert_outcomes(passed=8)


def test_threads_get_their_own_answers_and_do_not_wait_for_each_other(suite):
    run = suite("""
        from concurrent.futures import ThreadPoolExecutor
        from helpers import *

        def test_answers(game):
            def set_score(n):
                return game.call("set_score", score=n)["score"]

            with ThreadPoolExecutor(100) as threads:
                assert list(threads.map(set_score, range(300))) == list(range(300))
            assert game.call("state")["writes"] == 300

        @pytest.mark.gmcp(count=2, errors="ignore")
        def test_beside_a_long_call(games):
            with ThreadPoolExecutor() as threads:
                long = threads.submit(games[0].call, "wait", ms=3_600_000)
                until(lambda: "wait {" in games[0].log())
                assert games[1].call("move", dx=1)["x"] == 2
                assert games[0].call("state")["x"] == 1
                with pytest.raises(GmcpError, match="INVALID_PARAMS"):
                    games[1].call("move", dx=float("nan"))
                assert games[1].call("state")["x"] == 2
                assert not long.done()
                [row] = json.loads(gmcp("ls", "-i", games[0].id))
                psutil.Process(row["pid"]).kill()
                assert long.exception().code == "OUTCOME_UNKNOWN"
    """)
    run("--gmcp-pool=2").assert_outcomes(passed=2)


def test_another_process_drives_the_game_through_a_link_of_its_own(suite):
    run = suite("""
        import multiprocessing, pickle
        from helpers import *

        @pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
        def test_pickled(game, method):
            assert pickle.loads(pickle.dumps(game)) == game
            game.call("set_score", score=7)
            with multiprocessing.get_context(method).Pool(1) as pool:
                seen, pid, own_links = pool.apply(score, [game])
            assert (seen, own_links) == (7, 1) and pid != os.getpid()
            assert score(game) == (7, os.getpid(), 1)
    """)
    run("--gmcp-pool=1").assert_outcomes(passed=len(multiprocessing.get_all_start_methods()))


@pytest.mark.unix("it forks")
def test_a_forked_child_does_not_keep_the_lease(suite):
    run = suite("""
        import multiprocessing
        from helpers import *

        children = []

        def test_a_child_outlives_its_test(game):
            def drive():
                game.call("set_score", score=8)
                signal.pause()

            children.append(multiprocessing.get_context("fork").Process(target=drive, daemon=True))
            children[0].start()
            until(lambda: game.call("state")["score"] == 8)

        def test_the_lease_was_released(game):
            assert children[0].is_alive() and game.call("state")["score"] == 0
    """)
    run("--gmcp-pool=1").assert_outcomes(passed=2)


@pytest.mark.unix("it forks")
def test_a_forked_child_that_runs_the_teardown_leaves_the_lease_alone(suite, machine):
    run = suite("""
        def test_it(game):
            game.call("set_score", score=9)
            if child := os.fork():
                os.waitpid(child, 0)
                assert game.call("move", dx=1)["score"] == 9
    """)
    machine.gmcp("run", "--detach")
    result = run()
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*= 1 passed*", "*= 1 passed*"])


@pytest.mark.unix("it sends a signal")
def test_a_timeout_ends_a_call_at_once_and_one_that_was_waiting_never_runs(suite):
    run = suite("""
        import sys
        from helpers import *

        seen = []

        def test_sent(game):
            seen.extend(links())
            when(lambda: "wait {" in game.log(), time_out)
            with pytest.raises(pytest.fail.Exception):
                game.call("wait", ms=3_600_000)
            assert game.call("state")["writes"] == 0

        def test_waiting(game, monkeypatch):
            assert links() == seen
            words = ["gmcp", "call", "--lease", game.lease, "wait", '{"ms":3600000}']
            with subprocess.Popen(words) as other:
                until(lambda: "wait {" in game.log())
                with monkeypatch.context() as patch, pytest.raises(pytest.fail.Exception):
                    patch.setattr(sys.stderr, "write", on_alarm)
                    game.call("set_score", score=5)
                # It would wait for a mutation of the same holder that was still queued.
                assert game.call("state")["score"] == 0
                other.kill()
    """)
    run("--gmcp-pool=2").assert_outcomes(passed=2)


@pytest.mark.unix("it sends a signal")
def test_a_timeout_in_the_queue_leaves_no_lease_and_the_link_goes_on(suite, machine, pytester):
    run = suite("""
        from helpers import *

        seen = []

        def test_queued(request, capsys):
            when(lambda: "gmcp: waiting" in capsys.readouterr().err, time_out)
            with pytest.raises(pytest.fail.Exception, match="timed out"):
                request.getfixturevalue("game")
            seen.extend(links())
            gmcp("lease", "break")

        @pytest.mark.gmcp(wait=60)
        def test_next(game):
            assert links() == seen != []
    """)
    machine.gmcp("run", "--detach")
    machine.gmcp("lease", "acquire", "--ttl=1h")
    run().assert_outcomes(passed=2)


@pytest.mark.unix("it sends a signal")
def test_ctrl_c_waits_for_no_game_and_leaves_the_link_to_the_cleanup(suite, machine):
    suite("""
        from helpers import *

        @pytest.fixture
        def tidy(game):
            yield
            pathlib.Path("x").write_text(str(game.call("state")["x"]))

        def test_long(game, tidy):
            game.call("move", dx=1)
            when(lambda: "wait {" in game.log(), lambda: os.killpg(0, signal.SIGINT))
            signal.signal(signal.SIGINT, signal.default_int_handler)
            game.call("wait", ms=3_600_000)
    """)
    command = [sys.executable, "-m", "pytest", "--gmcp-pool=1"]
    ended = subprocess.run(command, start_new_session=True, check=False)
    assert (ended.returncode, Path("x").read_text()) == (pytest.ExitCode.INTERRUPTED, "2")
    assert machine.processes() == []


def test_a_killed_link_fails_its_calls_and_the_next_test_gets_another(suite):
    run = suite("""
        from helpers import *

        seen = []

        def test_killed(game):
            seen.extend(links())
            when(lambda: "wait {" in game.log(), seen[0].kill)
            with pytest.raises(GmcpError, match="OUTCOME_UNKNOWN.*gmcp link ended"):
                game.call("wait", ms=3_600_000)
            assert game.log().count("wait {") == 1

        def test_next(game):
            assert game.call("move", dx=1)["x"] == 2
            assert len(links()) == 1 and links() != seen
    """)
    result = run("--gmcp-pool=1")
    result.assert_outcomes(passed=2, errors=1)
    result.stdout.fnmatch_lines(["LEASE_LOST: the lease ended with its link*"])


def test_the_game_of_a_killed_worker_is_replaced(suite):
    run = suite("""
        def test_killed(game):
            pathlib.Path("used").write_text(game.id)
            os.kill(os.getpid(), 9)

        def test_next(game):
            assert game.id != pathlib.Path("used").read_text()
    """)
    run("--gmcp-pool=1", "-n1").assert_outcomes(passed=1, failed=1)


def test_bad_values_are_refused_before_anything_runs(suite):
    run = suite("""
        import functools

        def nested(depth):
            return functools.reduce(lambda inner, _: [inner], range(depth), 0)

        def test_refused(game):
            for bad in [
                lambda: game.call("move", dx=float("nan")),
                lambda: game.call("move", dx=1, more=nested(200)),
                lambda: game.call("move", dx=1, more=10**400),
                lambda: game.call("move", dx=1, more=chr(0xD800)),
                lambda: game.call("move", dx=1, more="x" * (64 << 20)),
                lambda: game.with_options(timeout=0.0001).call("move", dx=1),
                lambda: game.screenshot("missing/a.png"),
                lambda: game.screenshot("."),
            ]:
                with pytest.raises(GmcpError, match="INVALID_PARAMS"):
                    bad()
            with pytest.raises(TypeError, match="timeout is a number of seconds"):
                game.with_options(timeout=-1).call("move", dx=1)
            game.call("state")
            while "state {" not in game.log():
                time.sleep(0.02)
            assert "move {" not in game.log() and "screenshot {" not in game.log()

        def test_relative(game, tmp_path, monkeypatch):
            monkeypatch.chdir(tmp_path)
            assert game.screenshot("a.png") == (tmp_path / "a.png").read_bytes()
    """)
    run("--gmcp-pool=1").assert_outcomes(passed=2)


def test_a_test_that_holds_the_gil_keeps_its_lease(suite):
    run = suite("""
        import ctypes

        @pytest.mark.gmcp(ttl=2)
        def test_it(game):
            # A call through PyDLL keeps the GIL, here while a rival waits for longer than the TTL.
            libc = ctypes.PyDLL("msvcrt" if os.name == "nt" else None)
            status = libc.system(b"gmcp lease acquire --wait 5s 2>rival")
            assert status != 0 and "held by test_it" in pathlib.Path("rival").read_text()
            game.call("move", dx=1)
    """)
    run("--gmcp-pool=1").assert_outcomes(passed=1)


def test_a_link_that_cannot_start_gives_its_cause(suite, pytester):
    run = suite("def test_it(game): pass")
    pytester.makefile(".toml", gmcp="oops = 1")
    run().stdout.fnmatch_lines(["INVALID_CONFIG: *", "*1 error*"])


@pytest.fixture
def scripted():
    """Starts a stand-in for `gmcp link`, for what the real one cannot be made to do on cue."""
    started = []

    def start(script, version=1):
        hello = json.dumps({"method": "hello", "params": {"link": version}})
        source = f"""
import json, sys
def read(): return json.loads(input())
def answer(request, **result): print(json.dumps({{"id": request["id"], "result": result}}))
print({hello!r})
{script}
sys.stdin.read()
"""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(Link(subprocess.Popen([sys.executable, "-uc", source], bufsize=0, **pipes)))
        return started[-1]

    yield start
    for link in started:
        link.close()


@pytest.mark.unix("it sends a signal")
def test_a_lease_that_is_granted_as_its_request_is_cancelled_is_given_back(scripted):
    def time_out(*_):
        raise TimeoutError

    link = scripted(f"""
import os
acquire = read()
os.kill({os.getpid()}, {int(signal.SIGUSR1)})
assert read()["params"] == {{"id": acquire["id"]}}
answer(acquire, lease="late")
both = {{it["method"]: it for it in (read(), read())}}
answer(both["list"], released=both["release"]["params"])
""")
    earlier = signal.signal(signal.SIGUSR1, time_out)
    try:
        with pytest.raises(TimeoutError):
            link.ask(Request("acquire", {}))
    finally:
        signal.signal(signal.SIGUSR1, earlier)
    assert link.ask(Request("list", {})) == {"released": {"lease": "late"}}


def test_another_version_is_refused_before_anything_is_sent(scripted):
    with pytest.raises(GmcpError, match="IO_ERROR: .*link version 2"):
        scripted("", version=2).ask(Request("call", {}))


def test_a_screenshot_without_an_image_is_an_error(scripted, monkeypatch, capsys):
    link = scripted("answer(read(), data=1, images=[], notices=['mind the gap'])")
    monkeypatch.setattr(Route, "link", lambda _: link)
    with pytest.raises(GmcpError, match="COMMAND_FAILED.*no image"):
        Game("name", 1, "lease", Route(None, {}), Process({"id": "id"})).screenshot()
    assert capsys.readouterr().err == "gmcp: mind the gap\n"


def test_warnings_reach_the_stderr_of_the_moment(scripted, capsys, machine):
    link = scripted("""
print("x" * 100_000, "beware", file=sys.stderr)
for line in sys.stdin: answer(json.loads(line))
""")
    machine.wait_until(
        lambda: link.ask(Request("list", {})) == {} and "beware" in capsys.readouterr().err
    )
