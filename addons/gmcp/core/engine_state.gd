@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## What the protocol needs to know about the process it serves. The defaults are a game's.

const GmcpCancellation := preload("cancellation.gd")
const GmcpCoroutines := preload("coroutines.gd")

## The `client` of the request whose handler is running, which is empty if it named none. Null
## outside a handler, and once that has awaited. Another plugin's admitted command counts as one.
var client: Variant
## That of the request whose handler is running. Null outside a handler, and once that has awaited.
var cancellation: GmcpCancellation
## If set, takes the arguments of `gmcp.admit` and returns the reply that refuses them, or null.
var guard: Callable
## Whether frames pass only while a command needs them.
var is_stepped := false
## Whether the game stands still, from its launch and from each reset, until it is needed.
var waits := false
## Whether a client has asked that, under the real clock, frames pass only as under the stepped one.
var stands_still := false
## The same for `pause`, which ends with its holder. The tree's own pause is left to the game.
var is_paused := false
var coroutines := GmcpCoroutines.new()


func kind() -> String:
	return "game"


## Called once a frame, before any request is read.
func poll() -> void:
	pass


## Whether frames pass only while a command needs them, for any reason.
func is_still() -> bool:
	return is_stepped or stands_still or is_paused


## Whether commands can work yet. The instance is not published before.
func is_ready() -> bool:
	return true


## A new holder's first request has arrived. The arguments say whether what earlier ones did
## through gmcp is to be undone, and whether it is a pool's reset.
func begin_holder(_undoes: bool, _is_reset: bool) -> void:
	pass


## Whether that undoing still needs frames. Commands wait for it.
func is_undoing() -> bool:
	return false


## The frames that have passed under the stepped clock, in milliseconds, or 0 under the real one.
func stepped_ms() -> float:
	return 0.0


## Begins to end as if its window had been closed, and tells whether it does.
func close() -> bool:
	return false


## Whether a person has asked that nothing be changed.
func is_person_working() -> bool:
	return false


func is_scanning() -> bool:
	return false


## Whether this frame is run from inside a save or an import.
func is_pumping() -> bool:
	return false


## The path of the scene being edited, or null.
func edited_scene() -> Variant:
	return null


## The node that relative node paths start from, or null.
func scene_root() -> Node:
	return null


## The node that [param path] names, or null.
func find_node(_path: String) -> Node:
	return null


func labels() -> Dictionary:
	return {}


## The endpoints to publish beside the control port.
func endpoints() -> Dictionary:
	return {}
