"""Reading one request from a line."""

import hmac
import json
import re
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from gmcp.instance._outcomes import Refusal
from gmcp.instance._schema import check

MAX_BYTES = 64 << 20
MAX_DEPTH = 128
#: Up to this depth a line is parsed all the same, so that its refusal can carry its id.
_PARSED_DEPTH = 512
#: A longer line is parsed only if the token is somewhere in it, since parsing stalls the game.
_PARSED_WITHOUT_TOKEN = 4 << 10

#: As signed bytes, an opening bracket becomes 1 and a closing one -1.
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'[{]}"')
_ENVELOPE = {
    "properties": {
        "command": {"type": "string"},
        "args": {"type": ["object", "null"]},
        "fence": {"type": ["integer", "null"], "minimum": 0},
        "scene": {"type": ["string", "null"]},
        "force": {"type": ["boolean", "null"]},
    },
    "required": ["command"],
}


@dataclass(frozen=True)
class Request:
    id: object
    command: str
    args: dict[str, Any]
    fence: int | None
    scene: str | None
    force: bool


class Rejected(Exception):
    """A line that is not served. Without a `refusal` it gets no answer."""

    def __init__(self, id: object, refusal: Refusal | None, *, hang_up: bool) -> None:
        self.id = id
        self.refusal = refusal
        self.hang_up = hang_up


def has_token(unparsed: bytes | bytearray, token: bytes) -> bool:
    """Unlike `in`, this takes a time that says nothing about the token."""
    candidates = re.findall(b'"([^"]{%d})(?=")' % len(token), unparsed)
    return any(hmac.compare_digest(it, token) for it in candidates)


def parse(line: bytes, token: bytes, *, knows_token: bool) -> Request:
    """Raises `Rejected` unless the line is a well-formed request with the token."""
    if len(line) > MAX_BYTES:
        raise Rejected(None, _over("64 MiB"), hang_up=True)
    if len(line) > _PARSED_WITHOUT_TOKEN and not knows_token:
        raise Rejected(None, _unauthorized(), hang_up=True)
    depth = _depth(line)
    if depth > _PARSED_DEPTH:
        raise Rejected(None, _over(f"{MAX_DEPTH} levels"), hang_up=True)
    try:
        fields = _DECODER.decode(line.decode())
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise Rejected(None, None, hang_up=True)
    id, given = fields.get("id"), fields.get("token")
    if not isinstance(given, str) or not hmac.compare_digest(given.encode(errors="replace"), token):
        raise Rejected(id, _unauthorized(), hang_up=True)
    if depth > MAX_DEPTH:
        raise Rejected(id, _over(f"{MAX_DEPTH} levels"), hang_up=False)
    try:
        check(fields, _ENVELOPE, "request")
    except Refusal as refusal:
        raise Rejected(id, refusal, hang_up=False) from None
    return Request(
        id=id,
        command=fields["command"],
        args=fields.get("args") or {},
        fence=fields.get("fence"),
        scene=fields.get("scene"),
        force=bool(fields.get("force")),
    )


def _depth(line: bytes) -> int:
    """Measured before parsing: under a raised recursion limit, the parser overflows the stack."""
    # Without these two escapes, every quote opens or closes a string.
    marks = line.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _NOT_STRUCTURE)
    outside_strings = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    return max(accumulate(memoryview(outside_strings).cast("b")), default=0)


def _over(limit: str) -> Refusal:
    return Refusal("INVALID_PARAMS", f"the request is over the limit of {limit}", "send less")


def _unauthorized() -> Refusal:
    hint = "use the token in this instance's registry entry"
    return Refusal("UNAUTHORIZED", "the token is wrong or missing", hint)


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_no_constant)
