"""The plugin, with its games behind a pipe."""

import pytest


@pytest.fixture
def box(machine, tmp_path, monkeypatch, suite):
    """Runs gmcp on the remote, which has a registry of its own."""
    monkeypatch.setenv("GMCP_CONFIG_DIR", str(tmp_path / "config"))
    registry = f"--registry={tmp_path / 'box'}"
    machine.gmcp("remote", "add", "box", "--", "gmcp", "link", registry)
    monkeypatch.setenv("GMCP_REMOTE", "box")
    yield lambda *words: machine.gmcp(registry, *words)
    machine.gmcp(registry, "stop", "--all", "--force")


def test_a_suite_uses_the_hosts_games_of_its_profile_and_starts_none(suite, machine, box):
    box("run", "--detach", "client")
    box("run", "--detach", "--count=2", "server")
    run = suite(
        """
        @pytest.mark.parametrize("score", range(6))
        def test_it(game, score):
            assert (game.host, game.pid, game.name[:6]) == ("box", None, "server")
            assert game.call("set_score", score=score)["score"] == score
        """
    )
    result = run("--gmcp-profile=server", "-n2")
    result.assert_outcomes(passed=6)
    result.stdout.fnmatch_lines(["gmcp: using the games named server on box"])
    assert not (machine.registry / "journal.jsonl").exists()


def test_a_failure_has_its_screenshot_on_this_machine(suite, box, pytester):
    box("run", "--detach")
    result = suite("def test_it(game): assert game.call('state')['score'] == 1")()
    result.assert_outcomes(failed=1)
    [picture] = pytester.path.rglob("screenshot.png")
    assert picture.read_bytes().startswith(b"\x89PNG")
    result.stdout.no_fnmatch_line("no log*")


def test_a_flag_for_starting_games_is_refused(suite, box):
    result = suite("def test_it(game): pass")("--gmcp-pool=1", "--gmcp-seed=1")
    result.stderr.fnmatch_lines(["*on another machine it starts none*gmcp run --seed=1*"])
