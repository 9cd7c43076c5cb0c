@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Leaves the lease's errors in the registry as the game ends, when nobody can ask for them.

const GmcpErrorLog := preload("../core/error_log.gd")
const GmcpIdentity := preload("../core/identity.gd")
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
var _identity: GmcpIdentity
## Empty if there is none.
var _registry := Registry.folder()


func _init(identity: GmcpIdentity, errors: GmcpErrorLog) -> void:
	_identity = identity
	_errors = errors


## The tree is freed after every node, and so after whatever those log as they go.
func leave_to(tree: SceneTree) -> void:
	var farewell := GmcpFarewell.new()
	# Unlike a method, a lambda keeps its object alive.
	farewell.action = func() -> void:
		write(false)
		_errors.detach()
	tree.set_meta(&"gmcp_farewell", farewell)


func write(has_crashed: bool) -> void:
	if _registry and _errors.is_watched:
		var words := {"crashed": has_crashed, "errors": _errors.since(0, "ending")}
		var path := _registry.path_join("endings/%s.errors.json" % _identity.id)
		Publisher.write(path, JsonLine.encode(words))
