"""A lease, held by `gmcp lease hold` for as long as this process keeps its stdin open."""

import json
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from gmcp._cli import Cli, GmcpError, failure
from gmcp._game import Game, duration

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
) -> list[str]:
    """The arguments of the `gmcp` marker, as options of `gmcp lease hold`."""
    if count is not None and needs:
        raise TypeError("it takes count or needs, not both")
    options = {
        "count": count,
        "instance": instance,
        "kind": kind,
        "wait": None if wait is None else duration("wait", wait),
        "ttl": None if ttl is None else duration("ttl", ttl),
    }
    words = [f"--{name}={value}" for name, value in options.items() if value is not None]
    words += [f"--label={label}" for label in _pairs(labels or {})]
    for need in map(_pairs, needs):
        if not need:
            raise TypeError('one of the needs is empty; give it a label, as in {"role": "client"}')
        if any("," in label for label in need):
            raise GmcpError("INVALID_PARAMS", f"a label in needs has a comma: {need}")
        words.append(f"--need=1:{','.join(need)}")
    return words


def _pairs(labels: Labels) -> list[str]:
    if not isinstance(labels, Mapping):
        raise TypeError(f'labels are a dict such as {{"role": "server"}}, not {labels!r}')
    return [f"{key}={value}" for key, value in labels.items()]


@contextmanager
def hold(cli: Cli, holder: str, scope: Sequence[str], words: Sequence[str]) -> Iterator[list[Game]]:
    """Waits for a lease. Leaving releases it, and raises `GmcpError` if it had been lost."""
    __tracebackhide__ = True
    with cli.start("lease", "hold", f"--as={holder}", *scope, *words) as process:
        assert process.stdout is not None
        try:
            line = process.stdout.readline()
            grant = json.loads(line or "{}")
            if "lease" not in grant:
                raise failure(line, process.wait())
            yield [
                Game(
                    it["id"], it["name"], it["address"], it["fence"], grant["lease"], cli, (*scope,)
                )
                for it in grant["instances"]
            ]
        except BaseException:
            # A closed stdin would not end its wait in the queue.
            process.terminate()
            raise
        try:
            loss, _ = process.communicate(timeout=5)
        except subprocess.TimeoutExpired:
            # A process that the test forked keeps the pipe open.
            process.terminate()
            loss, _ = process.communicate()
    if loss:
        raise failure(loss, process.returncode)
