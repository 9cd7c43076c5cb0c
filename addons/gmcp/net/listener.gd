@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Gets a listening socket by the port plan, without ever holding up a frame.

const GmcpPortPlan := preload("port_plan.gd")
const GmcpProblems := preload("../core/problems.gd")

const HOST := "127.0.0.1"
const RETRY_MS := 250
## About three seconds: enough for a predecessor on the same port to finish exiting.
const PIN_ATTEMPTS := 12

var socket := TCPServer.new()
## 0 until it listens.
var port := 0

var _plan: GmcpPortPlan
var _problems: GmcpProblems
var _attempts := 0
var _next_attempt_ms := 0
var _gave_up := false


func _init(kind: String, launcher_port: int, problems: GmcpProblems) -> void:
	_plan = GmcpPortPlan.new(kind, launcher_port)
	_problems = problems
	if _plan.error:
		_give_up(_plan.error)
	elif _plan.note:
		print("gmcp: " + _plan.note)


## Whether the environment allows no port at all.
func is_misconfigured() -> bool:
	return _plan.error != ""


## For a socket that has been stopped.
func move_to(launcher_port: int) -> void:
	_plan.first = launcher_port
	_plan.last = launcher_port
	port = 0
	_attempts = 0
	_next_attempt_ms = 0
	poll()


## Call it every frame until there is a port.
func poll() -> void:
	if _gave_up or Time.get_ticks_msec() < _next_attempt_ms:
		return
	_attempts += 1
	_next_attempt_ms = Time.get_ticks_msec() + RETRY_MS
	for candidate in range(_plan.first, _plan.last + 1):
		if _listen(candidate):
			return
	match _plan.source:
		GmcpPortPlan.Source.DEFAULT_BAND:
			if not _listen(0):
				_give_up("cannot listen on any port of %s." % HOST)
		GmcpPortPlan.Source.USER_BAND:
			_problems.warn(
				"port",
				(
					"ports %d to %d (%s_MIN and _MAX) are all in use; still trying."
					% [_plan.first, _plan.last, _plan.variable]
				)
			)
		GmcpPortPlan.Source.PIN when _attempts >= PIN_ATTEMPTS:
			_give_up(
				(
					"cannot listen on port %d, which %s pins. Free that port or change the pin."
					% [_plan.first, _plan.variable]
				)
			)
		GmcpPortPlan.Source.LAUNCHER when _attempts >= PIN_ATTEMPTS:
			_give_up("cannot listen on port %d, which `gmcp run` chose." % _plan.first)


func _listen(candidate: int) -> bool:
	if socket.listen(candidate, HOST) != OK:
		return false
	port = socket.get_local_port()
	_problems.clear("port")
	return true


func _give_up(cause: String) -> void:
	_gave_up = true
	_problems.report("port", cause + " Clients cannot reach this process.")
