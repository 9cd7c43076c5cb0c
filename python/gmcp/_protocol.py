"""The parts of the link's messages that this package uses. A test compares them with gmcp's own."""

from typing import Any, TypedDict


class Acquire(TypedDict, total=False):
    instance: str | None
    project: str | None
    kind: str | None
    labels: dict[str, str]
    count: int | None
    needs: list[dict[str, dict[str, str]]]
    resources: list[str]
    holder: str
    wait_ms: int | None
    ttl_ms: int | None
    saves: str | None
    any_build: bool
    errors: str | None
    allow_errors: list[str]
    clock: str | None
    seed: int | None
    start: str | None
    keep: bool
    detached: bool


class Granted(TypedDict, total=False):
    id: str
    name: str
    address: str
    pid: int
    host: str
    fence: int
    ports: dict[str, int]
    display: str
    started: bool


class Grant(TypedDict):
    lease: str
    instances: list[Granted]
    notices: list[str]


class Call(TypedDict):
    lease: str
    instance: str
    command: str
    args: dict[str, Any]
    wait_ms: int | None
    timeout_ms: int | None
    scene: str | None
    expect_exit: bool


class Answer(TypedDict):
    data: Any
    images: list[dict[str, str]]
    notices: list[str]
