"""One client's socket: whole lines in, whole messages out, and never a wait."""

import socket
import time
from collections import deque
from collections.abc import Callable

from gmcp.instance._requests import MAX_BYTES, has_token

_CHUNK_BYTES = 256 << 10
#: A game may have given SIGPIPE its default action back, which is to end the process.
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


class Connection:
    def __init__(
        self, peer: socket.socket, token: bytes, after_send: Callable[["Connection"], None]
    ) -> None:
        self.socket = peer
        self.opened_at = time.monotonic()
        #: Whether the token has been seen in what it sent, though perhaps in no whole request yet.
        self.knows_token = False
        self.authorized = False
        #: False once the client has gone, or has been hung up on.
        self.is_open = True
        self._token = token
        self._after_send = after_send
        self._closing = False
        self._incoming = bytearray()
        #: Where the first line ends, or -1.
        self._line_end = -1
        self._outgoing: deque[memoryview] = deque()

    @property
    def is_sending(self) -> bool:
        return bool(self._outgoing)

    @property
    def buffered_bytes(self) -> int:
        return len(self._incoming)

    def take_turn(self) -> bytes | None:
        """Sends or receives one chunk at most, and gives the next line if that is complete.

        Nothing is read from a client that has replies or lines waiting, so it costs the game one
        line and its replies however much it sends.
        """
        if self._outgoing:
            self.flush()
            return None
        if self.is_open and self._line_end < 0:
            self._receive()
        if not self.has_line():
            return None
        line = bytes(memoryview(self._incoming)[: self._line_end])
        del self._incoming[: self._line_end + 1]
        self._find_line_end(0)
        return line

    def has_line(self) -> bool:
        return self.is_open and self._line_end >= 0 and not self._outgoing

    def send(self, line: bytes) -> None:
        if self.is_open:
            self._outgoing.append(memoryview(line))
            self.flush()
            self._after_send(self)

    def hang_up(self) -> None:
        """Ends the connection once its replies are sent."""
        self._closing = True
        self._incoming.clear()
        self._line_end = -1
        self.flush()

    def flush(self) -> None:
        try:
            if self._outgoing:
                sent = self.socket.send(self._outgoing[0][:_CHUNK_BYTES], _NO_SIGPIPE)
                self._outgoing[0] = self._outgoing[0][sent:]
                if not self._outgoing[0]:
                    self._outgoing.popleft()
        except BlockingIOError:
            pass
        except OSError:
            self._end()
        if self._closing and not self._outgoing:
            self._end()

    def close(self) -> None:
        self._end()
        self.socket.close()

    def _receive(self) -> None:
        try:
            chunk = self.socket.recv(_CHUNK_BYTES)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        if not chunk:
            self._end()
            return
        searched = len(self._incoming)
        self._incoming += chunk
        if not self.knows_token:
            news = self._incoming[max(0, searched - len(self._token) - 1) :]
            self.knows_token = has_token(news, self._token)
        self._find_line_end(searched)

    def _find_line_end(self, start: int) -> None:
        self._line_end = self._incoming.find(b"\n", start)
        if self._line_end < 0 and len(self._incoming) > MAX_BYTES:
            # Handed on as it is, to be refused for its length.
            self._line_end = len(self._incoming)

    def _end(self) -> None:
        self.is_open = False
        self._incoming.clear()
        self._outgoing.clear()
