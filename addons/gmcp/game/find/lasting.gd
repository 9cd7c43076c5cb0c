@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Rewrites the queries in a command's arguments so that they hold in another run: by text and name,
## in place of refs and of paths with names that Godot has made up.

const GmcpGameState := preload("../game_state.gd")
const Items := preload("items.gd")
const GmcpQuery := preload("query.gd")

## The arguments that can have queries in them: of what is acted on, and of what is read later.
const ACTING: Array[String] = ["inputs", "click", "fill", "hover", "drag", "to", "mask"]
const READING: Array[String] = ["wait", "until", "report", "query", "any_of", "within"]
const LONGEST_TEXT := 60

var _game: GmcpGameState
var _host: Node
## Games name nodes after these, which are drawn anew in each run.
var _peer_ids: Array[int]


func _init(game: GmcpGameState, host: Node, peer_ids: Array[int]) -> void:
	_peer_ids = peer_ids
	_game = game
	_host = host


## [param by_words] is false where the text may yet change.
func rewrite(args: Variant, by_words: bool) -> Variant:
	if args is Array:
		return args.map(rewrite.bind(by_words))
	if not args is Dictionary:
		return args
	var result: Dictionary = args.duplicate()
	for key: String in ACTING + READING:
		if result.has(key):
			result[key] = rewrite(result[key], by_words and key in ACTING)
	var key := "ref" if args.has("ref") else ""
	for other: String in ["path", "name"]:
		key = other if not key and _is_made_up(str(args.get(other))) else key
	var found := _find({key: args[key]}) if key and args[key] is String else []
	var query := (
		_query_for(found[0], by_words or found[0].item != null) if found.size() == 1 else {}
	)
	if query and not query.keys().any(func(it: String) -> bool: return it != key and args.has(it)):
		result.erase(key)
		result = query.merged(result)
	return result


## The plainest that finds it and nothing else, or empty.
func _query_for(hit: GmcpQuery.GmcpMatch, by_words: bool) -> Dictionary:
	var node := hit.node
	var own: Array[Dictionary] = []
	if by_words and hit.text and hit.text.length() <= LONGEST_TEXT:
		own.append({"text": hit.text})
	if hit.item == null and not _is_made_up(node.name):
		own.append({"name": str(node.name)})
	if by_words and Items.tooltip_of(node, hit.item):
		own.append({"tooltip": Items.tooltip_of(node, hit.item)})
	if by_words and own.is_empty() and node is BaseButton:
		for label: Label in node.find_children("", "Label", true, false):
			var found := _find({"text": label.text}) if label.text else []
			if found.size() == 1 and found[0].node == label and label.is_visible_in_tree():
				return {"text": label.text}
	var queries := own.duplicate()
	if hit.item == null and not _is_made_up(hit.path):
		queries.append({"path": hit.path})
	if hit.item == null:
		var script: Script = node.get_script()
		var type := str(script.get_global_name()) if script else ""
		own.append({"type": type if type else node.get_class()})
	var within := _holder_of(node if hit.item != null else node.get_parent())
	for query in own:
		queries.append(query.merged({"within": within}) if within else query)
	for query: Dictionary in queries:
		if _find(query).size() == 1 and _place_of(hit, query) == 0:
			return query
	for query: Dictionary in queries.slice(-own.size()) if own else []:
		if _place_of(hit, query) >= 0:
			return query.merged({"index": _place_of(hit, query)})
	return {}


## A query for the nearest node from [param node] up that has a name of its own, or empty.
func _holder_of(node: Node) -> Dictionary:
	while node and node != _game.tree.root:
		if not _is_made_up(node.name) and _find({"name": str(node.name)}).size() == 1:
			return {"name": str(node.name)}
		node = node.get_parent()
	return {}


func _is_made_up(name: String) -> bool:
	return "@" in name or _peer_ids.any(func(id: int) -> bool: return str(id) in name)


func _place_of(hit: GmcpQuery.GmcpMatch, query: Dictionary) -> int:
	return _find(query).find_custom(
		func(it: GmcpQuery.GmcpMatch) -> bool:
			return it.node == hit.node and is_same(it.item, hit.item)
	)


func _find(args: Dictionary) -> Array:
	var query := GmcpQuery.new(_game, _host, args)
	return [] if query.refusal() else query.matches()
