@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Admits one mutation at a time, and no request from an earlier lease.

const MIN_PATIENCE_MS := 300_000
const GRACE_MS := 60_000
## Kept on the engine, so that switching the plugin off and on does not readmit an old lease.
const HIGHEST_META := &"gmcp_highest_fence"

var _highest: int = Engine.get_meta(HIGHEST_META, 0)
var _mutations := 0
## The ticket of the pending mutation, or 0.
var _pending := 0
var _deadline_ms := 0


## Takes a request's fence, and tells whether it is current.
func take(fence: int) -> bool:
	if not is_current(fence):
		return false
	_highest = fence
	if Engine.is_editor_hint():
		Engine.set_meta(HIGHEST_META, fence)
	return true


func is_current(fence: int) -> bool:
	return fence >= _highest


func is_busy() -> bool:
	return _pending != 0 and Time.get_ticks_msec() < _deadline_ms


## Starts a mutation, and returns the ticket that ends it.
func begin(timeout_ms: int) -> int:
	_mutations += 1
	_pending = _mutations
	_deadline_ms = Time.get_ticks_msec() + maxi(timeout_ms, MIN_PATIENCE_MS) + GRACE_MS
	return _pending


## A mutation that was given up on and ends late must not free its successor's place.
func end(ticket: int) -> void:
	if _pending == ticket:
		_pending = 0


func give_up() -> void:
	_pending = 0
