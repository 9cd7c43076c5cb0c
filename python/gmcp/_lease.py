"""A lease, which the link renews for as long as this process lives."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from gmcp._cli import GmcpError
from gmcp._game import Game
from gmcp._link import Link, note
from gmcp._protocol import Acquire, Grant, Granted
from gmcp._record import Record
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
) -> Acquire:
    """The arguments of the `gmcp` marker, as parameters of `acquire`."""
    if count is not None and needs:
        raise TypeError("it takes count or needs, not both")
    return {
        "resources": names(resources),
        "count": None if count is None else _count(f"{count}"),
        "instance": None if instance is None else f"{instance}",
        "kind": None if kind is None else f"{kind}".lower(),
        "wait_ms": millis("wait", wait, least=0),
        "ttl_ms": millis("ttl", ttl),
        "labels": _labels(labels or {}),
        "saves": None if saves is None else os.fspath(saves),
        "needs": [{"labels": _need(need)} for need in needs],
    }


def names(resources: Collection[str]) -> list[str]:
    if isinstance(resources, str) or not isinstance(resources, Collection):
        raise TypeError(f'resources are a list such as ["udp-8910"], not {resources!r}')
    return [f"{name}" for name in resources]


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        message = f"invalid value {text!r} for '--count <N>': it is not a number above 0"
        raise GmcpError("INVALID_PARAMS", message)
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


@contextmanager
def hold(route: Route, holder: str, asked: Acquire) -> Iterator[list[Game]]:
    """Waits for a lease. Leaving releases it, and raises `GmcpError` if it had been lost."""
    __tracebackhide__ = True
    labels = route.scope.get("labels", {}) | asked["labels"]
    params: Acquire = {**asked, "labels": labels, "holder": holder, "keep": True}
    link, acquire, pid = route.link(), Request("acquire", {**route.scope, **params}), os.getpid()
    try:
        grant: Grant = link.ask(acquire)
        for notice in grant["notices"]:
            note(notice)
        yield [_game(granted, grant["lease"], route) for granted in grant["instances"]]
        # A forked child that runs on into the teardown leaves the lease to its parent.
        if os.getpid() == pid:
            _release(link, grant["lease"])
    except BaseException:
        link.withdraw(acquire)
        raise


def _game(granted: Granted, lease: str, route: Route) -> Game:
    record = Record(granted, on_errors=granted.get("errors"))
    return Game(granted["name"], granted["fence"], lease, route, record)


def _release(link: Link, lease: str) -> None:
    __tracebackhide__ = True
    try:
        link.ask(Request("release", {"lease": lease}))
    except GmcpError:
        if link.ended:
            message = f"the lease ended with its link: {link.ended.message}"
            raise GmcpError("LEASE_LOST", message) from None
        link.lost.pop(lease, None)
        raise
    # The answer does not tell of a loss if the game has ended since.
    if loss := link.lost.pop(lease, None):
        raise loss
