@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Starts functions that await a project's code, which may still not have returned at exit.
##
## Godot frees the locals of a suspended function only if something else still holds that function
## when its object is freed. Otherwise it reports them as leaked.

const STATE_CLASS := "GDScriptFunctionState"

var _suspended: Array[Object] = []


## Makes a call without waiting. The result is in an array, which is empty if the call failed.
static func begin(function: Callable, argument: Variant) -> Array:
	return [argument].map(function)


## Whether what [method begin] gave is a coroutine's promise, to be awaited. Nothing else may be,
## because `await` would also wait for a Signal that a function returns.
static func is_pending(results: Array) -> bool:
	return results and is_instance_valid(results[0]) and results[0].get_class() == STATE_CLASS


func start(function: Callable) -> void:
	# A script may not take the result of a call that it does not await, but `map` may.
	var results := [null].map(function.unbind(1))
	if results[0] != null:
		_suspended.assign(_suspended.filter(_is_suspended))
		_suspended.append(results[0])


## Has [param tree], which is freed after every node, hold them and whatever they await.
func leave_to(tree: SceneTree) -> void:
	var held := _suspended.filter(_is_suspended)
	var index := 0
	while index < held.size():
		var state: Object = held[index]
		index += 1
		for connection in state.get_incoming_connections():
			var awaited: Signal = connection["signal"]
			if awaited.get_object().get_class() == state.get_class():
				held.append(awaited.get_object())
	if held:
		tree.set_meta(&"gmcp_suspended", held)


static func _is_suspended(state: Object) -> bool:
	return not state.get_incoming_connections().is_empty()
