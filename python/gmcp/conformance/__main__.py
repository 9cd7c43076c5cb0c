"""The command line of the conformance suite."""

import argparse
import io
import json
import signal
import sys
import tempfile
from pathlib import Path

from gmcp.conformance._subject import Call, Subject
from gmcp.conformance._suite import CHECKS, run

_CALLS = {
    "read": "a command whose result changes only through --write",
    "write": "a mutation that changes the result of --read",
    "slow": "a mutation that stays pending, for longer than --timeout, while the game goes on",
    "quit": "a command that ends the game",
}


def main() -> int:
    options = _parser().parse_args()
    calls = {name: call for name in _CALLS if (call := getattr(options, name))}
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows has a code page, which may lack a letter of a path.
        sys.stdout.reconfigure(errors="backslashreplace")
    # The game is in a session of its own, and would outlive this process.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="gmcp-", ignore_cleanup_errors=True) as scratch:
        subject = Subject(options.command, calls, options.timeout, Path(scratch))
        try:
            counts = run(subject, options.only or CHECKS)
        except KeyboardInterrupt:
            return 130
        finally:
            subject.stop()
    print(f"{counts['PASS']} passed, {counts['FAIL']} failed, {counts['SKIP']} skipped")
    return 1 if counts["FAIL"] else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m gmcp.conformance",
        usage="%(prog)s [options] -- COMMAND...",
        description="Checks a game against gmcp's extended protocol, in a scratch registry.",
        epilog="A CALL is a command's name and any arguments: 'set_score {\"score\":7}'. "
        "A check that needs one that is not given is skipped.",
    )
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="starts the game")
    for name, meaning in _CALLS.items():
        parser.add_argument(f"--{name}", type=_call, metavar="CALL", help=meaning)
    parser.add_argument(
        "--only", action="append", choices=CHECKS, metavar="CHECK", help="may be repeated"
    )
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=30.0,
        metavar="SECONDS",
        help="the longest wait for a start or a reply (default: 30)",
    )
    return parser


def _call(text: str) -> Call:
    command, _, rest = text.strip().partition(" ")
    try:
        args = json.loads(rest or "{}")
    except ValueError:
        args = None
    if not command or not isinstance(args, dict):
        raise argparse.ArgumentTypeError("give a name and a JSON object, as in 'move {\"x\":1}'")
    return Call(command, args)


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = 0
    if not 0 < seconds <= 86400:
        raise argparse.ArgumentTypeError("give a number of seconds, above 0 and up to 86400")
    return seconds


if __name__ == "__main__":
    sys.exit(main())
