"""One request to the link, from its line to its answer."""

import itertools
import json
from collections.abc import Mapping
from queue import SimpleQueue
from typing import Any

from gmcp._cli import GmcpError

_ids = itertools.count(1)
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_LINE_LIMIT = 64 << 20


class Request:
    def __init__(self, method: str, params: Mapping[str, object]) -> None:
        __tracebackhide__ = True
        self.id = next(_ids)
        self.method = method
        # The link would refuse these two without an id, which no request would take as its own.
        try:
            text = _encode({"jsonrpc": "2.0", "id": self.id, "method": method, "params": params})
        except ValueError as cause:
            raise GmcpError("INVALID_PARAMS", f"the arguments are not JSON: {cause}") from None
        if len(text) >= _LINE_LIMIT:
            message = "a message is over the limit of 64 MiB"
            raise GmcpError("INVALID_PARAMS", message, "send less at a time")
        self.line = f"{text}\n".encode()
        self.is_written = False
        self.is_withdrawn = False
        self.answer: dict[str, Any] | None = None
        #: What it waits for, and then `None` once there is no more to wait for.
        self.news: SimpleQueue[str | None] = SimpleQueue()

    def unanswered(self, cause: GmcpError) -> GmcpError:
        """Its error, if the link ends for `cause` before it answers."""
        if self.method == "call" and self.is_written:
            message = f"the command was sent once and may have run: {cause.message}"
            hint = "look at the game's state before sending it again"
            return GmcpError("OUTCOME_UNKNOWN", message, hint)
        # A copy, because each raise adds to an exception's traceback.
        return GmcpError(cause.code, cause.message, cause.hint)
