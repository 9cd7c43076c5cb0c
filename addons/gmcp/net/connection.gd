@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## One client's socket: whole lines in, whole messages out, and never a wait.

const JsonLine := preload("json_line.gd")
const GmcpToken := preload("token.gd")
const GmcpReply := preload("../core/reply.gd")

const CHUNK_BYTES := 1 << 18
const NEWLINE := 10
const POLLS_PER_CHECK := 16

var number: int
var opened_ms := Time.get_ticks_msec()
## Whether the token has been seen in what it sent, though perhaps in no whole request yet.
var knows_token := false
var authorized := false
## How many of its requests have a handler running.
var running := 0
## Requests that were read and have not been dispatched.
var inbox: Array[Dictionary] = []

var _peer: StreamPeerTCP
var _incoming := PackedByteArray()
## Where the next line starts in that, and how far its end has been looked for.
var _start := 0
var _searched := 0
var _outgoing: Array[PackedByteArray] = []
## How much of the first outgoing message has been sent.
var _sent := 0
var _closing := false


func _init(peer: StreamPeerTCP, connection_number: int) -> void:
	_peer = peer
	number = connection_number
	peer.set_no_delay(true)


func is_open() -> bool:
	return _peer.get_status() == StreamPeerTCP.STATUS_CONNECTED


## Whether this poll can pass the connection by. Clients keep idle connections open for hours, so
## one costs a single system call a poll, and a hang-up is looked for only now and then.
func is_quiet(polls: int) -> bool:
	if polls % POLLS_PER_CHECK == 0 or running > 0 or inbox or _outgoing or not is_open():
		return false
	return _peer.get_available_bytes() == 0


func buffered_bytes() -> int:
	return _incoming.size()


## Takes in what has arrived, for [method next_line].
func receive(token: GmcpToken) -> void:
	_peer.poll()
	_flush()
	# A client that does not read its replies gets no more of them queued.
	if not is_open() or _closing or _outgoing:
		return
	var available := _peer.get_available_bytes()
	if available > 0:
		var before := _incoming.size()
		_incoming.append_array(_peer.get_partial_data(available)[1])
		knows_token = knows_token or token.is_in(_incoming, before)


## The next whole line, or null.
func next_line() -> Variant:
	var end := _incoming.find(NEWLINE, _searched) if _searched < _incoming.size() else -1
	if (end if end >= 0 else _incoming.size()) - _start > JsonLine.MAX_BYTES:
		reject(null, GmcpReply.refuse("INVALID_PARAMS", "the request is over the limit of 64 MiB"))
		return null
	if end < 0:
		if _start > 0:
			_incoming = _incoming.slice(_start)
		_start = 0
		_searched = _incoming.size()
		return null
	var line := _incoming.slice(_start, end)
	_start = end + 1
	_searched = _start
	return line


func send(message: Dictionary) -> void:
	var bytes := JsonLine.encode(message)
	if bytes.size() > JsonLine.MAX_BYTES:
		bytes = JsonLine.encode(GmcpReply.too_large().to_message(message["id"]))
	_outgoing.append(bytes)
	_flush()


## Sends a last reply, then closes.
func reject(id: Variant, reply: GmcpReply) -> void:
	_closing = true
	_drop_input()
	send(reply.to_message(id))


func close() -> void:
	_drop_input()
	_peer.disconnect_from_host()


func _drop_input() -> void:
	inbox.clear()
	_incoming = PackedByteArray()
	_start = 0
	_searched = 0


func _flush() -> void:
	while _outgoing and is_open():
		var chunk := _outgoing[0].slice(_sent, _sent + CHUNK_BYTES)
		var accepted: int = _peer.put_partial_data(chunk)[1]
		if accepted == 0:
			return
		_sent += accepted
		if _sent == _outgoing[0].size():
			_outgoing.pop_front()
			_sent = 0
	if _closing:
		close()
