"""Checks of how requests travel: ids, lines, connections and limits."""

from gmcp.conformance._client import MAX_BYTES, Client, encode
from gmcp.conformance._subject import Subject
from gmcp.conformance._verdicts import Failed, require, shown

_NOT_ASCII = "é ß 日本語 🎮 \u2028 \u0085"


def ids(subject: Subject) -> None:
    """A reply carries the id of its request"""
    client = subject.connect()
    for id in ("7f3a", "0012", "1e5", 'a "quoted" \\ id', "line\nbreak\t\x01\x0b", "x" * 1000, 7):
        client.data("gmcp.status", id=id)
        client.ask("no_such_command", id=id)


def further_fields(subject: Subject) -> None:
    """The other fields of a request, known or not, are accepted"""
    client = subject.connect()
    who = {"id": "c1", "name": "conformance"}
    client.data("gmcp.status", fence=subject.new_fence(), lease="explicit", client=who)
    client.data("gmcp.status", from_a_later_release={"a": [1]})
    client.data("gmcp.status", args=...)


def non_ascii(subject: Subject) -> None:
    """Text outside ASCII survives, as UTF-8 and as escapes"""
    client = subject.connect()
    for escaped in (False, True):
        request = client.request("gmcp.status", id=_NOT_ASCII)
        client.send(encode(request, escaped=escaped))
        client.reply_to(request)


def split_lines(subject: Subject) -> None:
    """A line may come in pieces, cut even inside a character"""
    client, other = subject.connect(), subject.connect()
    request = client.request("gmcp.status", id=_NOT_ASCII)
    line = encode(request)
    inside = line.index("🎮".encode()) + 2
    for piece in (line[:1], line[1:inside], line[inside:-1], line[-1:]):
        client.send(piece)
        # A round trip gives it the time to read this piece alone.
        other.data("gmcp.status")
    require(client.reply_to(request)["success"], "the request failed")


def pipelined_lines(subject: Subject) -> None:
    """Each of 100 requests in one write is answered once"""
    client = subject.connect()
    requests = [client.request("gmcp.status") for _ in range(100)]
    client.send(b"".join(map(encode, requests)))
    owed = [it["id"] for it in requests]
    while owed:
        reply = client.read()
        if reply is None:
            raise Failed(f"it hung up with {len(owed)} requests unanswered")
        require(reply["success"] and reply.get("id") in owed, f"it sent {shown(reply)}")
        owed.remove(reply["id"])
    client.data("gmcp.status")


def connections(subject: Subject) -> None:
    """It serves 16 connections at once, beside a silent one and half a line"""
    subject.connect()
    subject.connect().send(b'{"id":"half')
    clients = []
    for _ in range(16):
        clients.append(subject.connect())
        clients[-1].data("list_commands")
    requests = [it.request("gmcp.status") for it in clients]
    for client, request in zip(clients, requests, strict=True):
        client.send(encode(request))
    for client, request in zip(clients[::-1], requests[::-1], strict=True):
        client.reply_to(request)


def hang_ups(subject: Subject) -> None:
    """It outlives clients that leave early"""
    for length in (0, 20, None):
        client = subject.connect()
        client.send((encode(client.request("list_commands")) * 5)[:length])
        client.close()
    _require_alive(subject, client.token)


def stalled_client(subject: Subject) -> None:
    """A client that reads none of its replies holds up no other"""
    stalled, other = subject.connect(), subject.connect()
    # The ids come back, so these replies are more than the sockets' buffers hold.
    line = encode(stalled.request("gmcp.status", id="x" * (1 << 20)))
    for _ in range(24):
        has_room = stalled.offer(line)
        other.data("gmcp.status")
        if not has_room:
            break
    other.data("gmcp.status")


def malformed(subject: Subject) -> None:
    """A line that is not a JSON object ends the connection"""
    for line in (b"not json", b'{"id":"1","command":', b"[1]", b'"text"', b"null", b"\xff\xfe{"):
        client = subject.connect()
        client.data("gmcp.status")
        client.send(line + b"\n")
        client.require_closed(shown(line))
    _require_alive(subject, client.token)


def http(subject: Subject) -> None:
    """An HTTP request ends the connection"""
    client = subject.connect()
    client.send(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: text/plain\r\n\r\n")
    client.require_closed("an HTTP request")


def wrong_types(subject: Subject) -> None:
    """A field of the wrong type gets an error or ends the connection"""
    mistakes: dict[str, object] = {"command": 5, "args": [1], "fence": "1", "token": 5}
    for field, value in mistakes.items():
        client = subject.connect()
        client.send(encode(client.request("gmcp.status") | {field: value}))
        reply = client.read()
        require(not (reply and reply["success"]), f"it accepted {shown(value)} as {field}")
    _require_alive(subject, client.token)


def depth(subject: Subject) -> None:
    """A request of 128 levels is served, and it outlives one of 100,000"""
    client = subject.connect()
    client.send(_nested(client, 128))
    reply = client.read()
    require(reply and reply["success"], f"128 levels got {shown(reply)}")
    client.send(_nested(client, 100_000))
    client.read()
    _require_alive(subject, client.token)


def length(subject: Subject) -> None:
    """A request of 64 MiB is served, and a longer one is not"""
    client = subject.connect()
    client.send(_padded(client, MAX_BYTES))
    reply = client.read()
    require(reply and reply["success"], f"64 MiB got {shown(reply)}")
    client.send(_padded(client, MAX_BYTES + 1))
    reply = client.read()
    require(not (reply and reply["success"]), "it served a request of 64 MiB and one byte")
    _require_alive(subject, client.token)


def token_last(subject: Subject) -> None:
    """The token may come last, even in a long first request"""
    client = subject.connect()
    request = client.request("gmcp.status", args={"long": "x" * (1 << 20)})
    request["token"] = request.pop("token")
    client.send(encode(request))
    require(client.reply_to(request)["success"], "the request failed")


def _nested(client: Client, levels: int) -> bytes:
    """The request and its `args` are the first two levels."""
    line = encode(client.request("gmcp.status", args={"deep": "HERE"}))
    return line.replace(b'"HERE"', b"[" * (levels - 2) + b"]" * (levels - 2))


def _padded(client: Client, length: int) -> bytes:
    """`length` does not count the line's end."""
    line = encode(client.request("gmcp.status", args={"long": "HERE"}))
    return line.replace(b"HERE", b"x" * (length - len(line) + len(b"HERE\n")))


def _require_alive(subject: Subject, token: str) -> None:
    client = subject.connect()
    require(client.token == token, "it ended")
    client.data("gmcp.status")
