@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The commands that take a query in place of a path.
##
## In find/, a query gives matches. wait_for holds them to a condition until a deadline. node_click
## aims at each with a hit test, clicks the one that is free, and checks the receipt.

const GmcpErrorLog := preload("../core/error_log.gd")
const Paging := preload("../core/paging.gd")
const GmcpReply := preload("../core/reply.gd")
const GmcpDevices := preload("devices.gd")
const Appearance := preload("find/appearance.gd")
const GmcpClickCommands := preload("find/click_commands.gd")
const GmcpQuery := preload("find/query.gd")
const GmcpWaitCommands := preload("find/wait_commands.gd")
const GmcpGameState := preload("game_state.gd")

var _game: GmcpGameState
var _host: Node
var _clicks: GmcpClickCommands
var _waits: GmcpWaitCommands


func _init(game: GmcpGameState, devices: GmcpDevices, errors: GmcpErrorLog) -> void:
	_game = game
	_clicks = GmcpClickCommands.new(game, devices)
	_waits = GmcpWaitCommands.new(game, errors)


func register(mcp: Node) -> void:
	_host = mcp
	mcp.register_command(
		"node_find",
		"List the nodes that match all of path, name, text, group and type, in the whole tree.",
		GmcpQuery.schema(Paging.with_list_arguments({}, 100)),
		_node_find,
		{"access": "read"}
	)
	_clicks.register(mcp)
	_waits.register(mcp)


func _node_find(args: Dictionary) -> GmcpReply:
	var query := GmcpQuery.new(_game, _host, args)
	var refusal := query.refusal()
	if refusal:
		return refusal
	var found := query.matches()
	var offset: int = mini(args["offset"], found.size())
	var rows := found.slice(offset, offset + args["limit"]).map(_describe)
	return GmcpReply.ok(Paging.list("nodes", rows, offset, found.size()))


static func _describe(hit: GmcpQuery.GmcpMatch) -> Dictionary:
	var row := {"path": hit.path, "name": hit.node.name, "type": hit.node.get_class()}
	if hit.text != null:
		row["text"] = hit.text
	var visibility: Variant = Appearance.visibility(hit.node)
	if visibility != null:
		row["visible"] = visibility
	return row
