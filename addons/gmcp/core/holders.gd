@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Notices from the fences of requests when the holder changes, and tells the engine and its errors.

const GmcpEngineState := preload("engine_state.gd")
const GmcpErrorLog := preload("error_log.gd")

var _engine: GmcpEngineState
var _errors: GmcpErrorLog
var _fence := -1
## "explicit", "reset", or empty for an implicit lease.
var _lease := ""
var _passes_on := false


func _init(engine: GmcpEngineState, errors: GmcpErrorLog) -> void:
	_engine = engine
	_errors = errors


## In a fork: the next holder goes on where the template's was, if that had one.
func pass_on() -> void:
	_passes_on = _fence >= 0


## Takes the fence and the kind of lease of a request that is not stale.
func note(fence: int, lease: String) -> void:
	if fence <= _fence:
		return
	if _passes_on:
		_passes_on = false
		_fence = fence
		return
	# Implicit leases build on each other, as one `gmcp call` does on the last.
	var undoes := lease != "" or _lease != ""
	_fence = fence
	_lease = lease
	if lease:
		_engine.stands_still = false
	_errors.begin_holder(lease == "reset", lease != "")
	_engine.begin_holder(undoes, lease == "reset")
