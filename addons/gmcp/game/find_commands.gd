@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## node_find, the simplest of the commands that take a query in place of a path.
##
## In find/, a query gives matches. wait_for holds them to a condition until a deadline. node_click
## aims at each with a hit test, clicks the one that is free, and checks the receipt.

const Paging := preload("../core/paging.gd")
const GmcpReply := preload("../core/reply.gd")
const Appearance := preload("find/appearance.gd")
const GmcpQuery := preload("find/query.gd")
const GmcpGameState := preload("game_state.gd")

var _game: GmcpGameState
var _host: Node


func _init(game: GmcpGameState, host: Node) -> void:
	_game = game
	_host = host


func node_find(args: Dictionary) -> GmcpReply:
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
