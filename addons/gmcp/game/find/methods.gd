@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Calls a method of the game for a wait, which needs the result at once.

const Coroutines := preload("../../core/coroutines.gd")
const GmcpErrorLog := preload("../../core/error_log.gd")
const GmcpReply := preload("../../core/reply.gd")
const NodeCommands := preload("../node_commands.gd")


## The result, as the reply's data.
static func call_now(node: Node, method: String, values: Array, errors: GmcpErrorLog) -> GmcpReply:
	if not node.has_method(method):
		return GmcpReply.fail("NOT_FOUND", '%s has no method "%s"' % [node.name, method])
	var typed := NodeCommands.typed_arguments(node, method, values)
	if typed.code:
		return typed
	var first_error := errors.total()
	var results := Coroutines.begin(node.callv.bind(typed.data), method)
	var error := errors.script_error(first_error)
	if error:
		return GmcpReply.fail("SCRIPT_ERROR", error)
	error = errors.engine_error(first_error, "callv")
	if error or results.is_empty():
		return GmcpReply.fail("COMMAND_FAILED", error if error else "cannot call " + method)
	if Coroutines.is_pending(results):
		var cause := (
			"%s awaits, so a wait cannot call it at each look. It was started once" % method
		)
		return GmcpReply.invalid(cause, "node_call waits for such a method.")
	return GmcpReply.ok(results[0])
