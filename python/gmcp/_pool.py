"""The games that one pytest session starts for itself."""

import argparse
import os
import secrets
import sys

from gmcp._cli import Cli, GmcpError


def count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of games above 0")
    return int(text)


def profile(text: str) -> tuple[str, int | None]:
    name, counted, copies = text.partition("=")
    return name, count(copies) if counted else None


def seed(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


class Pool:
    """Its games are private to a label of their own, so that no agent or other session gets one."""

    def __init__(self, cli: Cli, project: str | None) -> None:
        self._cli = cli
        token = secrets.token_hex(4)
        self.scope = {"project": project, "labels": {"pytest": token}}
        self.label = f"pytest={token}"
        self._options = [f"--label={self.label}", *([f"--project={project}"] if project else [])]

    def start(self, profile: str, copies: int | None, flags: list[str]) -> list[str]:
        """Returns the games' names once all are live. They end with this process at the latest."""
        words = ["run", "--detach", "--restart", "--private", "--for-tests"]
        words += [f"--owner={os.getpid()}"]
        words += self._options + flags
        if copies is not None:
            words.append(f"--count={copies}")
        [rows] = self._cli.run(*words, profile, tell=True)
        return [row["name"] for row in rows]

    def warnings(self) -> list[str]:
        """What may have spoilt a test, each thing once."""
        try:
            events = self._cli.run("events", *self._options)
        except GmcpError as error:
            return [error.message]
        return list(dict.fromkeys(it["detail"] for it in events if it["event"] == "warning"))

    def stop(self) -> None:
        try:
            self._cli.run("stop", "--all", "--force", *self._options, tell=True)
        except GmcpError as error:
            print(f"gmcp: the games are left to end after pytest: {error}", file=sys.stderr)
