"""Accepts connections on loopback, and gives each a turn at having a request served."""

import contextlib
import selectors
import socket
import sys
import time
from collections import OrderedDict
from collections.abc import Callable

from gmcp.instance import _replies
from gmcp.instance._connection import Connection
from gmcp.instance._outcomes import PublishError
from gmcp.instance._requests import Rejected, Request, parse

HOST = "127.0.0.1"
_FIRST_REQUEST_WITHIN = 30.0
#: `select` takes 512 sockets on Windows. Further clients wait to be accepted.
_MOST_CONNECTIONS = 500 if sys.platform == "win32" else sys.maxsize
_ACCEPTS_PER_TURN = 16
#: For all that have not shown the token, together. It may come last in a line of 64 MiB.
_BUFFERED_WITHOUT_TOKEN = 128 << 20


class Server:
    def __init__(
        self, port: int, token: str, dispatch: Callable[[Connection, Request], None]
    ) -> None:
        try:
            self._listener = socket.create_server((HOST, port), backlog=socket.SOMAXCONN)
        except OSError as cause:
            message = f"cannot listen on {HOST}:{port}: {cause}. Free that port, or choose another"
            raise PublishError(message) from None
        self._listener.setblocking(False)
        # Wine 8 names a socket's holder, as `gmcp run` needs, only once that has used an option.
        self._listener.getsockopt(socket.IPPROTO_IP, socket.IP_TTL)
        self.port: int = self._listener.getsockname()[1]
        self._token = token.encode()
        self._dispatch = dispatch
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._is_accepting = True
        self._connections: set[Connection] = set()
        #: Those with something to do, in the order of their turns. It lasts from frame to frame,
        #: so that a client that the time did not reach is first in the next.
        self._due: OrderedDict[Connection, None] = OrderedDict()

    def serve(self, wait: float, budget: float) -> None:
        """Waits up to `wait` seconds for work, and gives turns until `budget` more have passed."""
        self._look(wait)
        deadline = time.perf_counter() + budget
        while self._due:
            for connection in list(self._due):
                self._due.pop(connection, None)
                self._give_turn(connection)
                if time.perf_counter() >= deadline:
                    return
            self._look(0)

    def tidy(self) -> None:
        """Drops clients that never showed the token, and accepts again after a failure."""
        opened_by = time.monotonic() - _FIRST_REQUEST_WITHIN
        for connection in list(self._connections):
            if not connection.authorized and connection.opened_at < opened_by:
                self._drop(connection)
        if not self._is_accepting:
            self._selector.register(self._listener, selectors.EVENT_READ)
            self._is_accepting = True

    def finish_sending(self, within: float) -> None:
        """The answer to `quit` may still be on its way out."""
        deadline = time.monotonic() + within
        self._stop_accepting()
        while (left := deadline - time.monotonic()) > 0:
            for connection in [it for it in self._connections if not it.is_sending]:
                self._drop(connection)
            if not self._connections:
                return
            for key, _ in self._selector.select(left):
                key.data.flush()

    def close(self) -> None:
        """Only closes descriptors, so a forked child can call it without harming its parent."""
        for connection in self._connections:
            connection.close()
        self._connections.clear()
        self._due.clear()
        self._listener.close()
        # A kqueue does not survive a fork.
        with contextlib.suppress(OSError):
            self._selector.close()

    def _look(self, wait: float) -> None:
        if not self._connections and not self._is_accepting:
            # Windows cannot select on nothing.
            time.sleep(wait)
            return
        for key, _ in self._selector.select(0 if self._due else wait):
            if key.data is None:
                self._accept()
            else:
                self._due[key.data] = None

    def _accept(self) -> None:
        for _ in range(_ACCEPTS_PER_TURN):
            if len(self._connections) >= _MOST_CONNECTIONS:
                self._stop_accepting()
                return
            try:
                peer = self._listener.accept()[0]
            except (BlockingIOError, ConnectionError):
                return
            except OSError:
                # Out of descriptors, most likely. Trying again at once would spin.
                self._stop_accepting()
                return
            peer.setblocking(False)
            with contextlib.suppress(OSError):
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection = Connection(peer, self._token, self._watch)
            self._selector.register(peer, selectors.EVENT_READ, connection)
            self._connections.add(connection)
            self._due[connection] = None

    def _stop_accepting(self) -> None:
        if self._is_accepting:
            self._selector.unregister(self._listener)
            self._is_accepting = False

    def _give_turn(self, connection: Connection) -> None:
        try:
            line = connection.take_turn()
            if line and not line.isspace():
                self._serve_line(connection, line)
            if not connection.knows_token and connection.buffered_bytes:
                self._make_room()
        finally:
            self._watch(connection)

    def _make_room(self) -> None:
        """The oldest go, so that those who stall cannot keep a newcomer out."""
        strangers = [it for it in self._connections if not it.knows_token and it.buffered_bytes]
        total = 0
        for connection in sorted(strangers, key=lambda it: it.opened_at, reverse=True):
            total += connection.buffered_bytes
            if total > _BUFFERED_WITHOUT_TOKEN:
                self._drop(connection)

    def _serve_line(self, connection: Connection, line: bytes) -> None:
        try:
            request = parse(line, self._token, knows_token=connection.knows_token)
        except Rejected as rejected:
            if rejected.refusal:
                connection.send(_replies.failure(rejected.id, rejected.refusal))
            if rejected.hang_up:
                connection.hang_up()
            else:
                connection.authorized = connection.knows_token = True
        else:
            connection.authorized = connection.knows_token = True
            self._dispatch(connection, request)

    def _watch(self, connection: Connection) -> None:
        """Waits for what the connection needs next. A reply may come outside its turn."""
        if connection not in self._connections:
            return
        if not connection.is_open:
            self._drop(connection)
            return
        event = selectors.EVENT_WRITE if connection.is_sending else selectors.EVENT_READ
        self._selector.modify(connection.socket, event, connection)
        if connection.has_line():
            self._due[connection] = None

    def _drop(self, connection: Connection) -> None:
        self._connections.remove(connection)
        self._due.pop(connection, None)
        self._selector.unregister(connection.socket)
        connection.close()
