"""The plugin, against the sample game."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


def test_workers_share_one_pool_which_is_gone_afterwards(suite, machine, pytester):
    run = suite("""
        @pytest.mark.parametrize("n", range(12))
        def test_alone(game, n):
            assert game.call("state")["writes"] == 0
            game.call("set_score", score=n)
            assert game.call("state")["score"] == n
            pathlib.Path(game.id + ".seen").touch()
    """)
    result = run("-n", "4", "--gmcp-pool", "2")
    assert machine.processes() == []
    result.assert_outcomes(passed=12)
    result.stdout.fnmatch_lines(["gmcp: started default-1, default-2"])
    assert len(list(pytester.path.glob("*.seen"))) <= 2


def test_it_does_nothing_where_it_is_not_used(suite, machine, pytester):
    run = suite("""
        @pytest.fixture
        def game():
            return "chess"

        def test_own_fixture(game):
            assert game == "go"
    """)
    pytester.makefile(".toml", gmcp="not toml")
    result = run()
    result.assert_outcomes(failed=1)
    result.stdout.no_fnmatch_line("*gmcp:*")
    assert run("--collect-only", "--gmcp-pool", "2").ret == 0
    assert not machine.registry.exists()


def test_running_games_are_used_without_a_pool_and_left_alone_with_one(suite, machine):
    run = suite("def test_score(game): assert game.call('move')['score'] == 7")
    [own] = machine.gmcp("run", "--detach", "server")
    machine.gmcp("call", "set_score", '{"score":7}')
    run().assert_outcomes(passed=1)
    run("--gmcp-pool", "1", "--gmcp-profile", "server").assert_outcomes(failed=1)
    assert [row["id"] for row in machine.gmcp("ls")] == [own["id"]]


def test_the_project_can_be_elsewhere(suite, pytester):
    run = suite("""
        def test_moved(game, monkeypatch):
            monkeypatch.chdir("game")
            monkeypatch.setenv("GMCP_REGISTRY_DIR", "elsewhere")
            assert game.call("move", dx=1)["x"] == 2
    """)
    (pytester.path / "gmcp.toml").rename(pytester.mkdir("game") / "gmcp.toml")
    run("--gmcp-pool=1", "--gmcp-project=game", "-n1").assert_outcomes(passed=1)


def test_a_marker_asks_for_several_games_or_for_labels(suite):
    run = suite("""
        CLIENT, SERVER = {"role": "client"}, {"role": "server"}

        @pytest.mark.gmcp(needs=[CLIENT, SERVER, CLIENT])
        def test_mixed(games, game):
            assert [it.name[:6] for it in games] == ["client", "server", "client"]
            assert game == games[0] != games[2]
            games[1].call("set_score", score=5)
            assert [it.call("state")["score"] for it in games] == [0, 5, 0]

        @pytest.mark.gmcp(labels=CLIENT)
        class TestClients:
            @pytest.mark.gmcp(count=2)
            def test_two(self, games):
                assert sorted(it.name for it in games) == ["client-1", "client-2"]

        @pytest.mark.gmcp(count=2)
        class TestPairs:
            @pytest.mark.gmcp(needs=[SERVER])
            def test_nearer_marker(self, games):
                assert [it.name for it in games] == ["server-1"]
    """)
    profiles = ("--gmcp-profile=server=1", "--gmcp-profile=client", "--gmcp-pool=2")
    run(*profiles).assert_outcomes(passed=3)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ("count=2", "*2 instances are needed*"),
        ("count=0", "INVALID_PARAMS*count is a number above 0*"),
        ("2", "*only keywords*"),
        ("cuont=2", "*marker*'cuont'*"),
        ("labels='a=b'", "*labels are a dict*"),
        ("needs=[{'a': 'b,c=d'}]", "*has a comma*"),
        ("needs=[{'a': 'b'}, {}]", "*one of the needs is empty*"),
        ("count=2, needs=[{'a': 'b'}]", "*count or needs, not both*"),
        ("ttl=0.0001", "INVALID_PARAMS*less than 1ms*"),
        ("errors='warm'", "INVALID_PARAMS*warm*"),
        ("allow_errors='a'", "*allow_errors are a list*"),
        ("allow_errors=['(']", "INVALID_PARAMS*"),
        ("clock='fast'", "INVALID_PARAMS*fast*"),
        ("kind='toy'", "INVALID_PARAMS*toy*"),
        ("wait='5s'", "*wait is a number of seconds*'5s'*"),
    ],
)
def test_a_marker_that_cannot_be_met_is_an_error_with_its_cause(suite, asked, cause):
    result = suite(f"@pytest.mark.gmcp({asked})\ndef test_it(game): pass")("--gmcp-pool=1")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([cause])


def test_a_pool_that_cannot_start_is_an_error_and_leaves_nothing(suite, machine):
    run = suite("def test_it(game): pass")
    result = run("--gmcp-profile=server", "--gmcp-profile=broken")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*LAUNCH_FAILED*", "*--no-such-option*"])
    machine.wait_until(lambda: not machine.processes())
    run("--gmcp-pool=0").stderr.fnmatch_lines(["*not a number of games*"])


def test_a_label_that_no_game_of_the_pool_has_is_an_error(suite):
    run = suite("@pytest.mark.gmcp(labels={'role': 'judge'})\ndef test_it(game): pass")
    result = run("--gmcp-profile=server")
    result.stdout.fnmatch_lines(["NO_INSTANCE: *"])


def test_a_misspelt_reset_is_in_the_summary(suite):
    run = suite("def test_first(game): pass\ndef test_second(game): pass")
    result = run("--gmcp-profile=misspelt", "-n1")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(['gmcp: warning: the reset "rest" failed: *'])


def test_a_profile_without_a_reset_gives_each_test_a_new_game(suite):
    run = suite("@pytest.mark.parametrize('n', range(2))\ndef test_it(game, n): os.mkdir(game.id)")
    result = run("--gmcp-profile=server")
    result.assert_outcomes(passed=2)
    result.stdout.no_fnmatch_line("gmcp: warning:*")


def test_the_pool_is_stopped_although_its_file_was_spoilt_meanwhile(suite, machine):
    run = suite("def test_it(game): pathlib.Path('gmcp.toml').write_text('oops = 1')")
    result = run("--gmcp-pool=1")
    assert (result.ret, machine.processes()) == (0, [])


def test_calls_raise_errors_with_codes_and_take_options(suite):
    run = suite("""
        def test_calls(game, tmp_path):
            with pytest.raises(GmcpError, match="is a wall") as refusal:
                game.call("teleport", x=0, y=0)
            assert refusal.value.code == "INVALID_PARAMS"
            with pytest.raises(GmcpError, match="no command .--help é"):
                game.call("--help é")
            assert game.screenshot().startswith(b"\\x89PNG")
            assert game.screenshot(tmp_path / "a.png") == (tmp_path / "a.png").read_bytes()
            assert game.lease not in repr(game)
            game.with_options(expect_exit=True).call("quit")

        def test_timeout(game):
            with pytest.raises(GmcpError, match="OUTCOME_UNKNOWN"):
                hasty = game.with_options(timeout=0.05).with_options(expect_exit=False)
                hasty.call("wait", ms=30_000)
    """)
    run("--gmcp-pool=2").assert_outcomes(passed=2)


def test_a_lost_lease_is_an_error_even_without_a_later_call(suite):
    run = suite("""
        def test_robbed(game):
            subprocess.run(["gmcp", "lease", "break"], check=True)
    """)
    result = run("--gmcp-pool=1")
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["LEASE_LOST: *lease break*"])


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_the_pool_stops_when_pytest_is_killed(suite, machine, pytester, workers):
    suite("""
        def test_long(game):
            pathlib.Path("started").touch()
            time.sleep(3600)
    """)
    command = [sys.executable, "-m", "pytest", "--gmcp-pool=2", workers]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as controller:
        try:
            machine.wait_until(Path("started").exists)
            assert len(machine.gmcp("ls")) == 2
        finally:
            controller.kill()
    machine.wait_until(lambda: not machine.processes())


def test_a_sessions_games_are_private_and_have_their_ports(suite, pytester):
    run = suite("""
        def test_private(game):
            call, outside = ["gmcp", "call", "state"], os.environ | {"GMCP_OWNER_OF": ""}
            other = subprocess.run(call, capture_output=True, text=True, env=outside)
            assert "NO_INSTANCE" in other.stderr and "private" in other.stderr
            subprocess.run(call, check=True)
            for named in (["--lease", game.lease], ["-i", game.id], ["-i", game.name]):
                subprocess.run(["gmcp", "call", *named, "state"], check=True, env=outside)
            assert list(game.ports) == ["net"] and game.display is None
    """)
    profile = '[profiles.default]\ncommand = ["gmcp", "sample"]\nports = ["net"]\n'
    pytester.makefile(".toml", gmcp=profile + "count = 0\nmax = 2")
    run("--gmcp-profile", "default").assert_outcomes(passed=1)


def test_tests_that_name_a_resource_never_run_together(suite):
    run = suite("""
        pytestmark = pytest.mark.gmcp(resources=["port"])

        @pytest.mark.parametrize("n", range(8))
        def test_hosting(game, n):
            os.mkdir("in-use")
            game.call("wait", ms=100)
            os.rmdir("in-use")

        @pytest.mark.gmcp(resources=["gpu"])
        def test_with_its_modules_too(game):
            rows = subprocess.check_output(["gmcp", "ls", "--json", "-i", game.id], text=True)
            assert '"resources":["gpu","port"]' in rows

        @pytest.mark.gmcp(resources="gpu")
        def test_no_list(game):
            pass
    """)
    result = run("-n", "4", "--gmcp-pool", "4")
    result.assert_outcomes(passed=9, errors=1)
    result.stdout.fnmatch_lines(["*resources are a list*"])


def test_a_pool_of_processes_without_an_endpoint(suite, pytester):
    run = suite("""
        import psutil

        @pytest.mark.parametrize("n", range(3))
        def test_fresh(game, n):
            assert psutil.Process(game.pid).cmdline()[-1] == "import time; time.sleep(600)"
            os.mkdir(f"{game.pid}-{psutil.Process(game.pid).create_time()}")

        def test_no_commands(game):
            game.call("state")
    """)
    command = [sys.executable, "-c", "import time; time.sleep(600)"]
    profile = f'command = {json.dumps(command)}\nprotocol = "none"\nreset = "relaunch"'
    pytester.makefile(".toml", gmcp="[profiles.default]\n" + profile)
    result = run("--gmcp-pool", "1")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["*takes no commands*"])
