"""One `gmcp link` process, which any thread may ask.

Threads of its own do all the reading and writing. A test's timeout or Ctrl-C is raised at any point
in the main thread, where it would leave half a line in a pipe.
"""

import contextlib
import io
import json
import subprocess
import sys
import threading
from collections import deque
from queue import Empty, SimpleQueue
from typing import Any

from gmcp._cli import GmcpError
from gmcp._request import Request
from gmcp._text import printable, reword

_VERSION = 1
#: In seconds. On Windows, Ctrl-C is not seen during a wait.
_WAKE_EVERY = 0.2


def note(line: str) -> None:
    sys.stderr.write(f"gmcp: {printable(line)}\n")


def _error(data: dict[str, Any]) -> GmcpError:
    hint = data.get("hint")
    return GmcpError(data["code"], data["message"], hint and reword(hint))


class Link:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        #: Why it has ended, once it has.
        self.ended: GmcpError | None = None
        #: What became of each lease that passed to another client.
        self.lost: dict[str, GmcpError] = {}
        self._process = process
        self._outbox: SimpleQueue[Request | None] = SimpleQueue()
        self._unanswered: dict[int, Request] = {}
        self._warnings: deque[str] = deque()
        self._reader = threading.Thread(target=self._read, name="gmcp stdout", daemon=True)
        self._reader.start()

    def ask(self, request: Request) -> Any:
        """Returns the result, or raises `GmcpError`. An interrupted request is withdrawn."""
        __tracebackhide__ = True
        try:
            self._outbox.put(request)
            while not request.news.empty() or (request.answer is None and self.ended is None):
                with contextlib.suppress(Empty):
                    if progress := request.news.get(timeout=_WAKE_EVERY):
                        note(progress)
                self._warn()
            self._warn()
        except BaseException:
            self.withdraw(request)
            raise
        if request.answer is None:
            assert self.ended is not None
            raise request.unanswered(self.ended)
        if "error" in request.answer:
            for notice in request.answer["error"]["data"].get("notices", ()):
                note(notice)
            raise _error(request.answer["error"]["data"])
        return request.answer["result"]

    def withdraw(self, request: Request) -> None:
        """Cancels it, and gives back a lease that it got or yet gets. This never waits."""
        # Set before the answer is looked at, so that this thread or the reader sees both.
        request.is_withdrawn = True
        if request.answer is not None:
            self._give_back(request)
        elif request.method != "release":
            self._outbox.put(Request("cancel", {"id": request.id}))

    def close(self) -> None:
        self._outbox.put(None)
        self._reader.join(5)
        if self._reader.is_alive():
            self._process.kill()
        self._warn()

    def disown(self) -> None:
        """For a forked child, whose copies of the pipes would keep the parent's link open."""
        self.ended = GmcpError("IO_ERROR", "this gmcp link belongs to the parent process")
        for pipe in (self._process.stdin, self._process.stdout, self._process.stderr):
            assert pipe is not None
            pipe.close()
        self._warnings.clear()
        # Or Popen warns of a child that nobody has waited for.
        self._process.returncode = 0

    def _give_back(self, request: Request) -> None:
        if request.method == "acquire" and request.answer and "result" in request.answer:
            self._outbox.put(Request("release", {"lease": request.answer["result"]["lease"]}))

    def _warn(self) -> None:
        """Passes the link's stderr on from the thread that asks, and so to its test's capture."""
        while self._warnings:
            with contextlib.suppress(IndexError):
                sys.stderr.write(self._warnings.popleft())

    def _write(self) -> None:
        assert self._process.stdin is not None
        # The reader reports a link that has gone.
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            while request := self._outbox.get():
                if request.is_withdrawn and request.method != "release":
                    continue
                self._unanswered[request.id] = request
                request.is_written = True
                rest = memoryview(request.line)
                while rest:
                    rest = rest[pipe.write(rest) :]

    def _collect_warnings(self) -> None:
        assert isinstance(self._process.stderr, io.RawIOBase)
        with io.BufferedReader(self._process.stderr) as lines:
            for line in lines:
                self._warnings.append(printable(line.decode(errors="replace")))

    def _read(self) -> None:
        assert isinstance(self._process.stdout, io.RawIOBase) and self._process.stdin is not None
        writer = threading.Thread(target=self._write, name="gmcp stdin", daemon=True)
        collector = threading.Thread(target=self._collect_warnings, name="gmcp stderr", daemon=True)
        collector.start()
        fault = None
        with io.BufferedReader(self._process.stdout, 1 << 16) as lines:
            try:
                # A line without its end was cut short by the link's death.
                messages = (json.loads(line) for line in lines if line.endswith(b"\n"))
                if first := next(messages, None):
                    self._check_hello(first)
                    writer.start()
                for message in messages:
                    self._receive(message)
            except GmcpError as error:
                fault = error
            except Exception as cause:  # noqa: BLE001 - whatever it is, the callers must not hang
                fault = GmcpError("IO_ERROR", f"cannot read from gmcp link: {cause!r}")
        if fault:
            self._process.kill()
        if writer.ident is None:
            self._process.stdin.close()
        self._outbox.put(None)
        status = self._process.wait()
        collector.join(1)
        self.ended = fault or GmcpError("IO_ERROR", f"gmcp link ended with status {status}")
        for request in self._unanswered.copy().values():
            request.news.put(None)

    def _check_hello(self, first: dict[str, Any]) -> None:
        if "error" in first:
            raise _error(first["error"]["data"])
        version = first["params"]["link"]
        if version != _VERSION:
            message = f"the gmcp program speaks link version {version}, and the plugin {_VERSION}"
            raise GmcpError("IO_ERROR", message, "install both from the same wheel")

    def _receive(self, message: dict[str, Any]) -> None:
        method, params = message.get("method"), message.get("params", {})
        if method == "progress" and (request := self._unanswered.get(params["id"])):
            request.news.put(params["message"])
        elif method == "lost":
            self.lost[params["lease"]] = _error(params["error"])
        elif method is None:
            self._settle(message["id"], message)

    def _settle(self, number: int, answer: dict[str, Any]) -> None:
        if request := self._unanswered.pop(number, None):
            request.answer = answer
            if request.is_withdrawn:
                self._give_back(request)
            request.news.put(None)
