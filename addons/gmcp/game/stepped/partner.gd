@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The connection over which a game has another game of its lease run a frame.

const JsonLine := preload("../../net/json_line.gd")

const NEWLINE := 10

var id: String
## That of its ENet host, by its last answer, or 0.
var udp_port := 0
## Whether it has been asked for a frame, and has not answered.
var is_running := false
## Whether it has ended, or has passed to another lease.
var has_left := false

var _peer := StreamPeerTCP.new()
var _host: String
var _port: int
var _envelope: Dictionary
var _unsent := PackedByteArray()
var _received := PackedByteArray()


## [param given] is one of the `partners` of `gmcp.partners`.
func _init(given: Dictionary, fence: int) -> void:
	id = given["id"]
	_envelope = {"command": "gmcp.frame", "token": given["token"], "fence": fence}
	_envelope["lease"] = "explicit"
	_host = given["host"]
	_port = given["port"]


## [param present] has the UDP port of each of the lease's games that still runs, by its id.
func ask_for_frame(present: Dictionary) -> void:
	if _peer.get_status() == StreamPeerTCP.STATUS_NONE:
		_peer.connect_to_host(_host, _port)
	_unsent = JsonLine.encode(_envelope.merged({"id": 0, "args": {"present": present}}))
	is_running = true


func poll() -> void:
	_peer.poll()
	if _peer.get_status() == StreamPeerTCP.STATUS_CONNECTING:
		return
	if _peer.get_status() != StreamPeerTCP.STATUS_CONNECTED:
		has_left = true
	elif _unsent:
		_peer.set_no_delay(true)
		has_left = _peer.put_data(_unsent) != OK
		_unsent = PackedByteArray()
	elif _peer.get_available_bytes() > 0:
		_received.append_array(_peer.get_partial_data(_peer.get_available_bytes())[1])
	if NEWLINE in _received:
		var reply: Variant = JSON.parse_string(_received.get_string_from_utf8())
		has_left = not (reply is Dictionary and reply.get("success"))
		udp_port = 0 if has_left else reply["data"].get("port", 0)
		_received.clear()
		is_running = false
	is_running = is_running and not has_left
