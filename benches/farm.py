"""The speed of remotes and the farm, each figure beside its baseline in one run.

    python benches/farm.py [--runs 5] [call] [grant] [requests] [suite]

It needs what python/tests/farm needs, and a release build of gmcp on the PATH.
"""

import contextlib
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "python/tests/farm"))

from rig import Rig, programs
from rig.etcd import Gateway, encoded
from rig.link import Link, Turn
from rig.network import Process
from rig.waiting import PATIENCE, until
from table import Row, print_table

SUITE = """
import pytest

@pytest.mark.parametrize("n", range(96))
def test_two_seconds_of_play(game, n):
    assert game.call("mutate", id=str(n), ms=2000) == str(n)
"""


@contextlib.contextmanager
def fresh_rig() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Rig(Path(folder))) as rig:
        yield rig
        rig.verdict()


def medians(rounds: int, *steps: Callable[[], object]) -> list[float]:
    """In milliseconds. The steps take turns, and the first tenth of the rounds is not counted."""
    times: list[list[float]] = [[] for _ in steps]
    for _ in range(rounds):
        for step, own in zip(steps, times, strict=True):
            began = time.perf_counter()
            step()
            own.append((time.perf_counter() - began) * 1000)
    return [median(own[rounds // 10 :]) for own in times]


def exchange(process: Process, line: str) -> str:
    """One line each way, with no thread between, so that the client adds little to either side."""
    stdin, stdout = process.popen.stdin, process.popen.stdout
    assert stdin and stdout
    stdin.write(line.encode() + b"\n")
    stdin.flush()
    while b'"id":1' not in (answer := stdout.readline()) or b'"progress"' in answer:
        assert answer, process.said()
    assert b'"error"' not in answer, answer
    return answer.decode()


def rpc(method: str, params: str) -> str:
    return f'{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{{{params}}}}}'


def acquire(link: Process, params: str = "") -> str:
    """Returns the handle, as a parameter."""
    found = re.search(r'"lease":"[^"]+"', exchange(link, rpc("acquire", f'"keep":true{params}')))
    assert found
    return found[0]


def call() -> list[Row]:
    with fresh_rig() as rig:
        box = rig.host("box")
        box.launch_witness("-n", "2")
        laptop = rig.client("laptop", remote=box)
        near, far = (it.start("gmcp", "link", piped=True) for it in (box, laptop))
        echo = laptop.start("ssh", "-T", "-i", rig.keys.folder / "echo", box.address, piped=True)
        here, there = (rpc("call", f'"command":"mutate",{acquire(it)}') for it in (near, far))
        remote, local, bare = medians(
            3000,
            lambda: exchange(far, there),
            lambda: exchange(near, here),
            lambda: exchange(echo, there),
        )
        baseline = "a local call and a bare round trip through that ssh"
        return [Row("a call over ssh", remote, baseline, local + bare, " ms", "at most 1.5×")]


def grant() -> list[Row]:
    with fresh_rig() as rig:
        rig.start_etcd()
        for n in range(4):
            rig.farm_host(f"host{n}", "-n", "2")
        laptop = rig.farm_client("laptop")
        link, etcd = laptop.start("gmcp", "link", piped=True), Gateway(rig.etcd.members[0], laptop)
        exchange(link, rpc("list", ""))
        lock = {"name": encoded("lock"), "lease": etcd.post("lease/grant", TTL=3600)["ID"]}

        def lock_and_unlock() -> None:
            etcd.post("lock/unlock", key=etcd.post("lock/lock", **lock)["key"])

        def acquire_and_release() -> None:
            exchange(link, rpc("release", acquire(link)))

        # In blocks, so that what the farm does after a release is not charged to etcd's lock.
        blocks = [
            medians(100, step)[0]
            for _ in range(5)
            for step in (acquire_and_release, lock_and_unlock)
        ]
        farm, own = median(blocks[::2]), median(blocks[1::2])
        what = "a farm's grant and release, on a warm link"
        return [Row(what, farm, "etcd's lock and unlock", own, " ms", "at most 5×")]


@dataclass
class Cost:
    """For each grant."""

    #: Every request that etcd got, but for those that go by the clock.
    requests: float
    #: Messages that etcd sent to watchers.
    watch_messages: float
    #: Games that hosts set aside for a ticket, those that lost a race included.
    offers: float
    #: Times that a host joined its own queue for a ticket.
    local_waits: float


def counters(rig: Rig) -> list[float]:
    metrics = rig.etcd.members[0].metrics().items()

    def total(name: str, counts: Callable[[str], bool]) -> float:
        return sum(value for key, value in metrics if key.startswith(name) and counts(key))

    def is_for_grants(key: str) -> bool:
        return not any(f'"{it}"' in key for it in ("LeaseKeepAlive", "Range", "Status"))

    return [
        total("grpc_server_msg_received_total", is_for_grants),
        total("grpc_server_msg_sent_total", lambda key: '"Watch"' in key),
    ]


def cost_of(rig: Rig, step: Callable[[], object], grants: int = 100) -> Cost:
    before, began = counters(rig), time.time()
    for _ in range(grants):
        step()
    requests, messages = (now - then for now, then in zip(counters(rig), before, strict=True))
    events = Counter(
        it["event"]
        for host in rig.hosts
        for it in host.journal()
        if it["at"] >= began and it.get("holder") == "the farm"
    )
    return Cost(*(it / grants for it in (requests, messages, events["grant"], events["wait"])))


class Queue:
    """Keeps every game held, and frees one at a time."""

    def __init__(self, rig: Rig, link: Link) -> None:
        self._rig, self._link = rig, link
        self._granted: SimpleQueue[Turn] = SimpleQueue()
        self._asked = 0
        self._held: list[Turn] = []
        self._waiting = 0

    def _ask(self) -> None:
        self._asked += 1
        turn = self._link.request(f"waiter {self._asked}", ttl_ms=60_000)
        turn.granted.add_done_callback(lambda _: self._granted.put(turn))

    def fill(self, waiters: int) -> None:
        free = len(self._rig.hosts) - len(self._held)
        for _ in range(free + waiters - self._waiting):
            self._ask()
        self._held += [self._granted.get(timeout=PATIENCE) for _ in range(free)]
        self._waiting = waiters
        until(lambda: len(self._rig.etcd.under("queue")) == waiters, "the queue to fill", 300)

    def hand_over(self) -> None:
        self._held.pop(0).play()
        self._held.append(self._granted.get(timeout=PATIENCE))
        self._ask()


def costs(hosts: int, waiters: list[int]) -> dict[int, Cost]:
    """By the number of waiters. With none, every game is free."""
    with fresh_rig() as rig:
        rig.start_etcd()
        for n in range(hosts):
            rig.farm_host(f"host{n}")
        link = rig.farm_client("runner").link()
        for host in rig.hosts:
            link.acquire("warming", labels={"on": host.name}).release()
        found = {0: cost_of(rig, lambda: link.acquire("alone").play())}
        queue = Queue(rig, link)
        for count in waiters:
            queue.fill(count)
            # A first round is not counted, since the burst that filled the queue runs into it.
            for _ in range(100):
                queue.hand_over()
            found[count] = cost_of(rig, queue.hand_over)
        return found


def requests() -> list[Row]:
    few, many = costs(4, [10, 1000]), costs(100, [10])
    rows = []
    for what, large, baseline, small in [
        ("100 free hosts", many[0], "4 hosts", few[0]),
        ("100 busy hosts, 10 waiters", many[10], "4 hosts", few[10]),
        ("4 busy hosts, 1,000 waiters", few[1000], "10 waiters", few[10]),
    ]:
        for name, figure, base, goal in [
            ("etcd requests", large.requests, small.requests, "no growth"),
            ("offers", large.offers, small.offers, "no herd"),
            ("waits on hosts", large.local_waits, small.local_waits, "no herd"),
            ("watch messages", large.watch_messages, small.watch_messages, "-"),
        ]:
            rows.append(Row(f"{name} for each grant: {what}", figure, baseline, base, "", goal))
    return rows


def suite_on(hosts: int) -> tuple[float, float]:
    """The seconds that pytest took, and those from the games' first mutation to their last."""
    with fresh_rig() as rig:
        rig.start_etcd()
        for n in range(hosts):
            rig.farm_host(f"host{n}", "-n", "2", "--reset", "reset")
        runner = rig.farm_client("runner")
        (runner.home / "test_play.py").write_text(SUITE)
        began = time.monotonic()
        runner.run(sys.executable, "-m", "pytest", "-n", str(2 * hosts), patience=600)
        took = time.monotonic() - began
        played = [it for host in rig.hosts for it in host.mutations() if it.id]
        return took, max(it.end or 0 for it in played) - min(it.start for it in played)


def suite() -> list[Row]:
    one, four = suite_on(1), suite_on(4)
    return [
        Row("96 tests of 2 s on 1 host", one[0], "4 hosts", four[0], " s", "at least 3.5×"),
        Row("the same, without pytest's start", one[1], "4 hosts", four[1], " s"),
    ]


if __name__ == "__main__":
    if reason := programs.lacking():
        sys.exit(reason)
    print_table(call, grant, requests, suite)
