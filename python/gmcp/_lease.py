"""A lease, which the link renews for as long as this process lives."""

import inspect
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from gmcp._baselines import Baselines
from gmcp._cli import GmcpError
from gmcp._game import Game, Process
from gmcp._link import note
from gmcp._protocol import Acquire, Grant
from gmcp._request import Request
from gmcp._route import Route
from gmcp._time import millis

Labels = Mapping[str, str]


def request(
    *,
    count: int | None = None,
    labels: Labels | None = None,
    needs: Sequence[Labels] = (),
    instance: str | None = None,
    kind: str | None = None,
    wait: float | None = None,
    ttl: float | None = None,
    resources: Collection[str] = (),
    saves: str | os.PathLike[str] | None = None,
    errors: str | None = None,
    allow_errors: Collection[str] = (),
    clock: str | None = None,
    seed: int | None = None,
) -> Acquire:
    """The arguments of the `gmcp` marker, as parameters of `acquire`."""
    if count is not None and needs:
        raise TypeError("it takes count or needs, not both")
    return {
        "resources": list(resources),
        "count": None if count is None else _count(f"{count}"),
        "instance": None if instance is None else f"{instance}",
        "kind": None if kind is None else f"{kind}".lower(),
        "wait_ms": millis("wait", wait, least=0),
        "ttl_ms": millis("ttl", ttl),
        "labels": _labels(labels or {}),
        "saves": None if saves is None else os.fspath(saves),
        "needs": [{"labels": _need(need)} for need in needs],
        "errors": errors,
        "allow_errors": list(allow_errors),
        "clock": clock,
        "seed": seed,
    }


def texts(key: str, given: Collection[str]) -> list[str]:
    is_list = isinstance(given, Collection) and not isinstance(given, str)
    if not is_list or not all(isinstance(it, str | int) for it in given):
        raise TypeError(f'{key} are a list of strings such as ["one"], not {given!r}')
    return [f"{it}" for it in given]


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise TypeError(f"count is a number above 0, not {text}")
    return int(text)


def _labels(labels: Labels) -> dict[str, str]:
    """As the command line reads them, so that `{"team": 1}` finds `--label team=1`."""
    if not isinstance(labels, Mapping):
        raise TypeError(f'labels are a dict such as {{"role": "server"}}, not {labels!r}')
    texts = {f"{key}".strip(): f"{value}".strip() for key, value in labels.items()}
    if "" in texts:
        raise GmcpError("INVALID_PARAMS", f"a label has no key: {labels!r}")
    return texts


def _need(need: Labels) -> dict[str, str]:
    labels = _labels(need)
    if not labels:
        raise TypeError('one of the needs is empty; give it a label, as in {"role": "client"}')
    pairs = [f"{key}={value}" for key, value in labels.items()]
    if any("," in pair for pair in pairs):
        raise GmcpError("INVALID_PARAMS", f"a label in needs has a comma: {pairs}")
    return labels


class Lease:
    def __init__(self, route: Route, asked: Acquire, baselines: Baselines, pause: float) -> None:
        """Waits for its turn."""
        labels = route.scope["labels"] | asked["labels"]
        request = Request("acquire", {**route.scope, "keep": True, **asked, "labels": labels})
        self._start = asked.get("start")
        self.is_detached = asked.get("detached", False)
        self._link, self._pid = route.link(), os.getpid()
        try:
            grant: Grant = self._link.ask(request)
            for notice in grant["notices"]:
                note(notice)
        except BaseException:
            self._link.withdraw(request)
            raise
        self.handle = grant["lease"]
        self.games = [
            Game(it["name"], it["fence"], self.handle, route, Process(it), baselines, pause)
            for it in grant["instances"]
        ]

    def begin_with(self, start: Callable[[Game], object]) -> None:
        """Runs `start` on each game that does not have it behind it."""
        __tracebackhide__ = True
        for game in self.games:
            if not game._process.granted.get("started"):
                result = start(game)
                if inspect.iscoroutine(result) or inspect.isgenerator(result):
                    result.close()
                    raise TypeError("start must be a plain function, without async or yield")
                if self._start:
                    self._ask("keep_start", instance=game.id, start=self._start)

    def verdict(self, report: Path, *, failed: bool) -> Any:
        """The faults that are new since the last verdict, and on a failure the evidence."""
        if self._is_inherited():
            return {"failures": [], "warnings": [], "reports": []}
        return self._ask("verdict", report=f"{report}", failed=failed)

    def release(self) -> None:
        """Raises `GmcpError` if the lease had been lost."""
        if self._is_inherited():
            return
        try:
            self._ask("release")
        finally:
            loss = self._link.lost.pop(self.handle, None)
        # The answer does not tell of a loss if the game has ended since.
        if loss:
            raise loss

    def _is_inherited(self) -> bool:
        """A forked child that runs on into the teardown leaves the lease to its parent."""
        return os.getpid() != self._pid

    def _ask(self, method: str, **params: Any) -> Any:
        try:
            return self._link.ask(Request(method, {"lease": self.handle, **params}))
        except GmcpError:
            if not self._link.ended:
                raise
            message = f"the lease ended with its link: {self._link.ended.message}"
            raise GmcpError("LEASE_LOST", message) from None
