@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The commands that only look: node_find and snapshot, and the search for node_get and its like.
##
## In find/, a query gives matches. wait_for holds them to a condition until a deadline. node_click
## aims at each with a hit test, clicks the one that is free, and checks the receipt. A snapshot
## lists what the same aim finds free.

const Lazy := preload("../core/lazy.gd")
const NodeReads := preload("../core/node_reads.gd")
const Paging := preload("../core/paging.gd")
const Properties := preload("../core/properties.gd")
const GmcpReply := preload("../core/reply.gd")
const Appearance := preload("find/appearance.gd")
const Boxes := preload("find/boxes.gd")
const GmcpDeadline := preload("find/deadline.gd")
const Items := preload("find/items.gd")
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
	var rows := []
	for hit: GmcpQuery.GmcpMatch in found.slice(offset, offset + args["limit"]):
		var row := _describe(hit)
		for property: String in args.get("properties", []):
			var read := Properties.read(hit.node, property)
			if read.code:
				return GmcpReply.fail(read.code, "%s: %s" % [hit.path, read.message], read.hint)
			row.get_or_add("properties", {})[property] = read.data
		rows.append(row)
	return GmcpReply.ok(Paging.list("nodes", rows, offset, found.size()))


func snapshot(args: Dictionary) -> GmcpReply:
	var top := _game.find_node(args["path"]) if args.has("path") else null
	if top == null and args.has("path"):
		return NodeReads.no_node(_game, args["path"])
	var script := Lazy.script_at("game/find/snapshot.gd")
	if script == null:
		return GmcpReply.fail("COMMAND_FAILED", "cannot load the code of snapshot", Lazy.HINT)
	if _game.cancellation and _game.cancellation.is_bystanders:
		return GmcpReply.ok(script.new(_game, _host).glance(args["limit"]))
	return GmcpReply.ok({"text": script.new(_game, _host).take(top, args["limit"])})


## Waits for the one match of the query in [param args]. The data is its node.
func one_node(args: Dictionary) -> GmcpReply:
	var query := GmcpQuery.new(_game, _host, args)
	if query.refusal():
		return query.refusal()
	var timeout_ms: int = args.get("timeout_ms", GmcpDeadline.TIMEOUT["default"])
	# Only the holder's wait makes the game's time pass, so another's would never end.
	if _game.is_stepped and not _game.cancellation.is_holders:
		timeout_ms = 0
	var deadline := GmcpDeadline.new(_game, timeout_ms)
	var found := query.matches()
	while found.size() != 1 and not deadline.is_over():
		await deadline.next_frame()
		found = query.matches()
	if found.size() == 1 and deadline.may_act():
		return GmcpReply.ok(found[0].node)
	var seen := GmcpQuery.describe_several(found) if found else query.describe_absence()
	return deadline.failure("one match of " + query.describe(), seen, found.size() > 1)


static func _describe(hit: GmcpQuery.GmcpMatch) -> Dictionary:
	var row := {"path": hit.path, "name": hit.node.name, "type": hit.node.get_class()}
	if hit.text != null:
		row["text"] = hit.text
	var visibility: Variant = Appearance.visibility(hit.node)
	if visibility != null:
		row["visible"] = visibility and Items.is_in_view(hit.node, hit.item)
	var is_item := hit.item != null
	var rect: Variant = (
		Items.box_of(hit.node, hit.item) if is_item else Appearance.extent_of(hit.node)
	)
	if rect != null and rect != Boxes.OUT_OF_SIGHT:
		row["box"] = Boxes.rounded(Boxes.viewport_to_pixels(hit.node) * (rect as Rect2))
	return row
