@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Leaves the lease's errors in the registry as the game ends, when nobody can ask for them.

const GmcpErrorLog := preload("../core/error_log.gd")
const Publisher := preload("../core/publisher.gd")
const Registry := preload("../core/registry.gd")
const JsonLine := preload("../net/json_line.gd")


## Calls a function as it is freed.
class GmcpFarewell:
	var action: Callable

	func _notification(what: int) -> void:
		if what == NOTIFICATION_PREDELETE:
			action.call()


var _errors: GmcpErrorLog
## Empty if there is no registry.
var _path := ""


func _init(instance: String, errors: GmcpErrorLog) -> void:
	_errors = errors
	if Registry.folder():
		_path = Registry.folder().path_join("endings/%s.errors.json" % instance)


## The tree is freed after every node, and so after whatever those log as they go.
func leave_to(tree: SceneTree) -> void:
	var farewell := GmcpFarewell.new()
	# Unlike a method, a lambda keeps its object alive.
	farewell.action = func() -> void:
		write(false)
		_errors.detach()
	tree.set_meta(&"gmcp_farewell", farewell)


func write(has_crashed: bool) -> void:
	if _path and _errors.is_watched:
		var words := {"crashed": has_crashed, "errors": _errors.since(0, "ending")}
		Publisher.write(_path, JsonLine.encode(words))
