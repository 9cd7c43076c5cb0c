"""The conformance suite passes the Rust and Python sides, and fails an instance with a fault.

addon/test_protocol.py runs it on the addon.
"""

import subprocess
import sys
from pathlib import Path

import pytest

GAMES = Path(__file__).parent / "games"
COUNTER = ("--read", "count", "--write", "add", "--slow", "wait", "--quit", "quit")
SAMPLE = ("--read", "state", "--write", 'set_score {"score":7}', "--quit", "quit")

# A fault, the check that has to find it, and what that says.
FAULTS = [
    ("no_token", "token", "not UNAUTHORIZED"),
    ("token_prefix", "token", "the token with more after it"),
    ("first_token_only", "token_each_request", "a second request"),
    ("constant_token", "identity", "two runs had one token"),
    ("no_fence", "fence", "not LEASE_LOST"),
    ("fence_per_connection", "fence_shared", "on an open connection"),
    ("fence_before_token", "token_before_fence", "LEASE_LOST"),
    ("runs_refused", "refused_never_runs", "a write with a lower fence ran"),
    ("no_busy", "busy", "not BUSY"),
    ("knows_all", "unknown_command", "it succeeded"),
    ("cuts_ids", "ids", "came back as"),
    ("latin_1", "non_ascii", "came back as"),
    ("no_framing", "pipelined_lines", "unanswered"),
    ("skips_garbage", "http", "stayed open"),
    ("milliseconds", "entry", "started_at"),
    ("readable", "permissions", "mode 0755"),
    ("unlocked", "lock", "the lock is free"),
    ("leaves_entry", "clean_up", "it left"),
    ("ignores_launch", "launch", "it published itself"),
]
# These show only as a wait that runs out.
SILENT_FAULTS = [
    ("one_connection", "connections"),
    ("child_keeps_lock", "death"),
    ("none", "republish"),
]

needs_faulty = pytest.mark.unix("faulty.py locks and forks")


def faulty(fault):
    return "--", sys.executable, GAMES / "faulty.py", fault


def test_the_python_side_passes_every_check(conformance):
    run = conformance(*COUNTER, "--", sys.executable, GAMES / "counter.py")
    assert (run.status, run.named("FAIL"), run.named("SKIP").keys()) == (0, {}, run.impossible)
    assert len(run.named("PASS")) == 36 - len(run.impossible)


def test_the_rust_side_passes(conformance):
    run = conformance(*SAMPLE, "--slow", 'wait {"ms":600000}', "--", "gmcp", "sample")
    assert (run.status, run.named("FAIL")) == (0, {})
    assert run.named("SKIP").keys() <= {"prompts"} | run.impossible


@needs_faulty
def test_the_faulty_instance_passes_those_checks_without_its_faults(conformance):
    checks = {it[1] for it in FAULTS + SILENT_FAULTS} - {"republish"}
    run = conformance(*COUNTER, *(f"--only={it}" for it in checks), *faulty("none"))
    assert (run.status, run.named("FAIL"), run.named("PASS").keys()) == (0, {}, checks)


@pytest.mark.parametrize(("fault", "check", "words"), FAULTS)
@needs_faulty
def test_a_fault_fails_its_check(conformance, fault, check, words):
    run = conformance(*COUNTER, "--only", check, *faulty(fault))
    assert run.status == 1
    assert words in run.named("FAIL")[check]


@pytest.mark.parametrize(("fault", "check"), SILENT_FAULTS)
@needs_faulty
def test_a_wait_that_runs_out_fails_its_check(conformance, fault, check):
    run = conformance("--timeout", "1.5", "--only", check, *faulty(fault))
    assert run.status == 1
    assert "1.5 s" in run.named("FAIL")[check]


@needs_faulty
def test_a_check_without_its_command_is_skipped_with_the_reason(conformance):
    run = conformance("--only=busy", "--only=clean_up", "--only=fence", *faulty("no_busy"))
    assert run.named("SKIP") == {"busy": "it needs --slow", "clean_up": "it needs --quit"}
    assert (run.status, run.summary) == (0, "1 passed, 0 failed, 2 skipped")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ([sys.executable, "-c", "exit('no display')"], "status 1; its last line was 'no display'"),
        (["./no-such-game"], "cannot start ./no-such-game"),
    ],
)
def test_a_game_that_does_not_start_passes_nothing(conformance, command, words):
    run = conformance("--", *command)
    assert (run.status, run.named("PASS")) == (1, {})
    assert words in run.named("FAIL")["entry"]
    assert run.named("SKIP")["token"] == "it did not publish itself"


def test_a_letter_that_the_code_page_lacks_is_spelt_out(conformance, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert r"cannot start ./\u5c71" in conformance("--", "./山").named("FAIL")["entry"]


def test_a_bad_call_is_a_usage_error():
    words = [sys.executable, "-m", "gmcp.conformance", "--write", "add [1]", "--", "game"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "give a name and a JSON object" in done.stderr
