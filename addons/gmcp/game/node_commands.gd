@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## A game's commands on nodes.

const Coercion := preload("../core/coercion.gd")
const Coroutines := preload("../core/coroutines.gd")
const GmcpErrorLog := preload("../core/error_log.gd")
const Lazy := preload("../core/lazy.gd")
const GmcpNodeReads := preload("../core/node_reads.gd")
const Properties := preload("../core/properties.gd")
const GmcpReply := preload("../core/reply.gd")
const Schema := preload("../core/schema.gd")
const Deadline := preload("find/deadline.gd")
const GmcpGameState := preload("game_state.gd")
const QueryArguments := preload("query_arguments.gd")

var _game: GmcpGameState
var _errors: GmcpErrorLog
var _reads: GmcpNodeReads
var _finder: Callable


## [param finder] loads find_commands.gd and returns its object, or null.
func _init(game: GmcpGameState, errors: GmcpErrorLog, finder: Callable) -> void:
	_finder = finder
	_game = game
	_errors = errors
	_reads = GmcpNodeReads.new(game)


func register(mcp: Node) -> void:
	_reads.register(mcp)
	# In place of the one that the editor has too, which takes only a path.
	mcp.register_command(
		"node_get",
		"Read one property of a node, or all of them. Takes a query, as node_find does.",
		_schema({"property": GmcpNodeReads.PROPERTY}, []),
		_on_node.bind(_reads.read),
		{"access": "read"}
	)
	var set_arguments := {"property": GmcpNodeReads.PROPERTY, "value": GmcpNodeReads.VALUE}
	mcp.register_command(
		"node_set",
		"Set a property of a node. Takes a query.",
		_schema(set_arguments, set_arguments.keys()),
		_on_node.bind(_node_set)
	)
	var call_arguments := {
		"method": Schema.field("string", "The method's name."),
		"args": Schema.field("array", "Its arguments, in order.", {"items": {}, "default": []}),
	}
	mcp.register_command(
		"node_call",
		"Call a method of a node, wait for it if it awaits, and return its result. Takes a query.",
		_schema(call_arguments, ["method"]),
		_on_node.bind(_node_call)
	)


static func _schema(more: Dictionary, required: Array) -> Dictionary:
	var wait := "How long to wait for one match: 5000, or not at all for a path alone."
	var timeout := Schema.field("integer", wait, {"minimum": 0, "maximum": Deadline.MAX_MS})
	return QueryArguments.schema(more.merged({"timeout_ms": timeout}), required)


## Gives the one match to [param action] in the step in which it was found.
func _on_node(args: Dictionary, action: Callable) -> GmcpReply:
	# This spares a game the compiling of the code for queries.
	if QueryArguments.among(args).keys() == ["path"]:
		var node := _game.find_node(args["path"])
		if node:
			return await action.call(node, args)
		if not args.has("timeout_ms"):
			return GmcpNodeReads.no_node(_game, args["path"])
	var finder: RefCounted = _finder.call()
	if finder == null:
		return GmcpReply.fail("COMMAND_FAILED", "cannot load the code for queries", Lazy.HINT)
	var found: GmcpReply = await finder.one_node(args)
	return found if found.code else await action.call(found.data, args)


func _node_set(node: Node, args: Dictionary) -> GmcpReply:
	var first_error := _errors.total()
	var failure := Properties.assign_all(node, {args["property"]: args["value"]})
	var setter_error := _errors.script_error(first_error)
	if setter_error:
		return GmcpReply.fail("SCRIPT_ERROR", setter_error)
	return failure if failure else GmcpReply.ok({"value": node.get_indexed(args["property"])})


func _node_call(node: Node, args: Dictionary) -> GmcpReply:
	var method: String = args["method"]
	if not node.has_method(method):
		var path: String = args.get("path", node.name)
		return GmcpReply.fail("NOT_FOUND", '%s has no method "%s"' % [path, method])
	var typed := typed_arguments(node, method, args["args"])
	if typed.code:
		return typed
	var script: Script = node.get_script()
	var first_error := _errors.total()
	var outcome := []
	_game.coroutines.start(_call.bind(node, method, typed.data, outcome))
	# A call that the engine refuses returns null, as if the method had.
	var refusal := _errors.engine_error(first_error, "callv")
	# Awaiting the method itself would never end if its node were freed meanwhile.
	while outcome.is_empty() and is_instance_valid(node) and not _game.frames.have_ended:
		await _game.frames.next()
	var error := _errors.script_error(first_error, script) if script else ""
	if error:
		return GmcpReply.fail("SCRIPT_ERROR", error)
	if refusal or outcome.is_empty():
		var freed := "the node was freed before %s returned" % method
		return GmcpReply.fail("COMMAND_FAILED", refusal if refusal else freed)
	return GmcpReply.ok({"value": outcome[0]})


func _call(node: Node, method: String, values: Array, outcome: Array) -> void:
	var results := Coroutines.begin(node.callv.bind(values), method)
	if Coroutines.is_pending(results):
		results = [await results.pop_back()]
	outcome.append_array(results)


## The values in the types of the method's parameters, as the reply's data.
static func typed_arguments(node: Node, method: String, values: Array) -> GmcpReply:
	var declared := {"args": [], "default_args": [], "flags": METHOD_FLAG_VARARG}
	for candidate in node.get_method_list():
		if candidate["name"] == method:
			declared = candidate
	var parameters: Array = declared["args"]
	var least: int = parameters.size() - declared["default_args"].size()
	var takes_more: bool = declared["flags"] & METHOD_FLAG_VARARG != 0
	if values.size() < least or (values.size() > parameters.size() and not takes_more):
		var names := parameters.map(func(each: Dictionary) -> String: return each["name"])
		var signature := "%s(%s)" % [method, ", ".join(names)]
		return GmcpReply.invalid("%s cannot take %d arguments" % [signature, values.size()])
	var typed := values.duplicate()
	for i in mini(values.size(), parameters.size()):
		var coercion := Coercion.new()
		typed[i] = coercion.to_declared(values[i], parameters[i])
		if coercion.error:
			return GmcpReply.invalid("%s, %s: %s" % [method, parameters[i]["name"], coercion.error])
	return GmcpReply.ok(typed)
