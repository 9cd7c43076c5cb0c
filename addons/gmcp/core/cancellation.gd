@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Tells a handler that awaits whether its caller still wants it to act.

signal requested

## Whether the call is under the game's lease. Only then may a read change the game or run it.
var is_holders := false
## Whether it comes from someone who only looks on, as the console does.
var is_bystanders := false
## Set by a handler that only watches, and so is no reason for a held game to run.
var is_passive := false

## Reads what the caller has sent since the last frame.
var _listen: Callable
var _is_requested := false


func _init(listen: Callable) -> void:
	_listen = listen


## Whether the caller has cancelled, timed out or died. Ask after a wait, just before acting.
func is_requested() -> bool:
	if not _is_requested and _listen.is_valid():
		_listen.call()
	return _is_requested


func request() -> void:
	if not _is_requested:
		_is_requested = true
		requested.emit()
