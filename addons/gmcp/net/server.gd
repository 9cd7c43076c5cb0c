@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Accepts connections, turns away those without the token, and feeds the dispatcher.
##
## [method poll] is entered again, from within itself, whenever a handler pumps the main loop.

signal client_connected(client: int)
signal client_disconnected(client: int)

const GmcpConnection := preload("connection.gd")
const JsonReader := preload("json_reader.gd")
const GmcpToken := preload("token.gd")
const GmcpDispatcher := preload("../core/dispatcher.gd")
const GmcpReply := preload("../core/reply.gd")

const FIRST_REQUEST_WITHIN_MS := 30_000
## A longer line is parsed only if the token is in it, since parsing takes 100 times its size.
const PARSED_WITHOUT_TOKEN := 4 << 10
## For all that have not shown the token, together. It may come last in a line of 64 MiB.
const BUFFERED_WITHOUT_TOKEN := 128 << 20

var _token: GmcpToken
var _dispatcher: GmcpDispatcher
var _connections: Array[GmcpConnection] = []
var _accepted := 0
var _polls := 0


func _init(token: String, dispatcher: GmcpDispatcher) -> void:
	use_token(token)
	_dispatcher = dispatcher
	dispatcher.listen = _read


func use_token(token: String) -> void:
	_token = GmcpToken.new(token)


func client_count() -> int:
	return _connections.filter(func(each: GmcpConnection) -> bool: return each.authorized).size()


## Serves what has arrived, and tells whether any of it came from a client with the token.
func poll(socket: TCPServer) -> bool:
	while socket.is_connection_available():
		var peer := socket.take_connection()
		if peer == null:
			break
		_accepted += 1
		_connections.append(GmcpConnection.new(peer, _accepted))
	var active := false
	_polls += 1
	for connection: GmcpConnection in _connections.duplicate():
		if connection.is_quiet(_polls):
			continue
		active = _read(connection) or active
		_serve(connection)
		if not connection.is_open():
			_drop(connection)
	return active


func close() -> void:
	for connection in _connections:
		connection.close()
	_connections.clear()


func _read(connection: GmcpConnection) -> bool:
	var before := connection.buffered_bytes()
	connection.receive(_token)
	if not connection.knows_token and connection.buffered_bytes() > before:
		_make_room()
	var has_taken := false
	var line: Variant = connection.next_line()
	while line != null:
		has_taken = _take(connection, line)
		line = connection.next_line()
	var age_ms := Time.get_ticks_msec() - connection.opened_ms
	if not connection.authorized and age_ms > FIRST_REQUEST_WITHIN_MS:
		connection.close()
	if not connection.is_open():
		_dispatcher.cancel_all(connection)
	return has_taken


## The oldest go, so that those who stall cannot keep a newcomer out.
func _make_room() -> void:
	var total := 0
	for index in range(_connections.size() - 1, -1, -1):
		var connection := _connections[index]
		if not connection.knows_token and connection.buffered_bytes() > 0:
			total += connection.buffered_bytes()
			if total > BUFFERED_WITHOUT_TOKEN:
				connection.close()


## Queues the request on a line, or ends the connection and returns false.
func _take(connection: GmcpConnection, line: PackedByteArray) -> bool:
	var parser := JsonReader.new()
	var is_parsed := connection.knows_token or line.size() <= PARSED_WITHOUT_TOKEN
	var request: Variant = parser.decode(line) if is_parsed else {}
	if request == null:
		connection.close()
		return false
	if not _token.matches(request.get("token")):
		var hint := "Use the token in this instance's registry entry."
		var refusal := GmcpReply.refuse("UNAUTHORIZED", "the token is wrong or missing", hint)
		connection.reject(request.get("id"), refusal)
		return false
	if not connection.authorized:
		connection.authorized = true
		connection.knows_token = true
		client_connected.emit(connection.number)
	if parser.too_deep:
		var cause := "the request is over the limit of %d levels" % JsonReader.MAX_DEPTH
		connection.send(GmcpReply.refuse("INVALID_PARAMS", cause).to_message(request.get("id")))
	elif str(request.get("command")) == "gmcp.cancel":
		_dispatcher.cancel(connection, request)
	else:
		connection.inbox.append(request)
	return true


## What a client left waiting when it hung up never runs.
func _serve(connection: GmcpConnection) -> void:
	var index := 0
	while index < connection.inbox.size() and connection.is_open():
		if _dispatcher.must_wait(connection.inbox[index]):
			index += 1
			continue
		var request: Dictionary = connection.inbox.pop_at(index)
		_dispatcher.holding = _connections.any(_is_waiting)
		_dispatcher.dispatch(connection, request)
		index = 0


func _is_waiting(connection: GmcpConnection) -> bool:
	return connection.is_open() and connection.inbox.any(_dispatcher.must_wait)


func _drop(connection: GmcpConnection) -> void:
	if connection in _connections:
		_connections.erase(connection)
		_dispatcher.cancel_all(connection)
		if connection.authorized:
			client_disconnected.emit(connection.number)
