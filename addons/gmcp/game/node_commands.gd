@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## A game's commands on nodes.

const Coercion := preload("../core/coercion.gd")
const Coroutines := preload("../core/coroutines.gd")
const GmcpErrorLog := preload("../core/error_log.gd")
const GmcpNodeReads := preload("../core/node_reads.gd")
const Properties := preload("../core/properties.gd")
const GmcpReply := preload("../core/reply.gd")
const Schema := preload("../core/schema.gd")
const GmcpGameState := preload("game_state.gd")

var _game: GmcpGameState
var _errors: GmcpErrorLog
var _reads: GmcpNodeReads


func _init(game: GmcpGameState, errors: GmcpErrorLog) -> void:
	_game = game
	_errors = errors
	_reads = GmcpNodeReads.new(game)


func register(mcp: Node) -> void:
	_reads.register(mcp)
	mcp.register_command(
		"node_set", "Set a property of a node.", GmcpNodeReads.set_schema(), _node_set
	)
	var call_arguments := {
		"path": GmcpNodeReads.PATH,
		"method": Schema.field("string", "The method's name."),
		"args": Schema.field("array", "Its arguments, in order.", {"items": {}, "default": []}),
	}
	mcp.register_command(
		"node_call",
		"Call a method of a node, wait for it if it awaits, and return its result.",
		Schema.object(call_arguments, ["path", "method"]),
		_node_call
	)


func _node_set(args: Dictionary) -> GmcpReply:
	var node := _game.find_node(args["path"])
	if node == null:
		return GmcpNodeReads.no_node(_game, args["path"])
	var first_error := _errors.total()
	var failure := Properties.assign_all(node, {args["property"]: args["value"]})
	var setter_error := _errors.script_error(first_error)
	if setter_error:
		return GmcpReply.fail("SCRIPT_ERROR", setter_error)
	return failure if failure else GmcpReply.ok({"value": node.get_indexed(args["property"])})


func _node_call(args: Dictionary) -> GmcpReply:
	var node := _game.find_node(args["path"])
	if node == null:
		return GmcpNodeReads.no_node(_game, args["path"])
	var method: String = args["method"]
	if not node.has_method(method):
		return GmcpReply.fail("NOT_FOUND", '%s has no method "%s"' % [args["path"], method])
	var typed := _typed_arguments(node, method, args["args"])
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
static func _typed_arguments(node: Node, method: String, values: Array) -> GmcpReply:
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
