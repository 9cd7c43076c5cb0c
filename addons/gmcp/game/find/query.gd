@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## A description of nodes, and the search for them.

const Codec := preload("../../core/codec.gd")
const Properties := preload("../../core/properties.gd")
const GmcpReply := preload("../../core/reply.gd")
const GmcpGameState := preload("../game_state.gd")
const Appearance := preload("appearance.gd")
const Items := preload("items.gd")

const FILTERS: Array[String] = ["path", "name", "text", "group", "type"]
const MOST_NAMED := 5
const LEAST_SIMILARITY := 0.4


## A node that matches, or the item of it that has the text.
class GmcpMatch:
	var node: Node
	var path: String
	## As in items.gd, or null for the node itself.
	var item: Variant
	var text: Variant


var _game: GmcpGameState
var _host: Node
var _filters := {}
var _index: Variant


## [param host] is gmcp's own node, which no search finds.
func _init(game: GmcpGameState, host: Node, args: Dictionary) -> void:
	_game = game
	_host = host
	_index = args.get("index")
	for key in FILTERS:
		if args.has(key):
			_filters[key] = str(args[key]).strip_edges() if key == "text" else args[key]


## Why this is no usable query, or null.
func refusal() -> GmcpReply:
	if _filters.is_empty():
		return GmcpReply.invalid("the query is empty", "Give any of %s." % ", ".join(FILTERS))
	for key: String in _filters:
		if key != "text" and _filters[key] == "":
			return GmcpReply.invalid("%s is empty" % key, "Give it a value, or leave it out.")
	if Properties.is_malformed(str(_filters.get("path"))):
		return Properties.malformed(_filters["path"])
	# A misspelt type would otherwise satisfy every wait for something to be gone.
	if _filters.has("type") and not ClassDB.class_exists(_filters["type"]):
		var known := Array(ClassDB.get_inheriters_from_class("Node"))
		for global in ProjectSettings.get_global_class_list():
			known.append(str(global["class"]))
		if _filters["type"] not in known:
			var cause := 'neither Godot nor the project has a class "%s"' % _filters["type"]
			return GmcpReply.invalid(cause + _nearest(_filters["type"], known))
	return null


## In the order of the tree.
func matches() -> Array[GmcpMatch]:
	var found := _search()
	if _index == null:
		return found
	var chosen: Array[GmcpMatch] = []
	if _index >= -found.size() and _index < found.size():
		chosen.append(found[_index])
	return chosen


func describe() -> String:
	var parts: PackedStringArray = []
	for key: String in _filters:
		parts.append("%s=%s" % [key, JSON.stringify(_filters[key])])
	if _index != null:
		parts.append("index=%d" % _index)
	return " ".join(parts)


## Says that nothing matches, and what comes close. It is slow, so call it once, on failure.
func describe_absence() -> String:
	var without_index := _search().size()
	if without_index > 0:
		return "no match (%d without the index)" % without_index
	for key: String in _filters:
		var known := _known(key)
		var wanted: String = _filters[key].get_file() if key == "path" else _filters[key]
		if key == "path" and _game.find_node(_filters[key]) == null:
			var named := _everything().filter(func(node: Node) -> bool: return node.name == wanted)
			if named:
				return "no match; near: " + _listed(named.map(path_of))
		if key != "type" and wanted not in known:
			return "no match" + _nearest(wanted, known, key == "text")
	return "no match"


func path_of(node: Node) -> String:
	return Codec.path_of(node, _game.scene_root())


static func describe_several(found: Array[GmcpMatch]) -> String:
	var paths := found.map(func(each: GmcpMatch) -> String: return each.path)
	return "%d %s: %s" % [found.size(), "match" if found.size() == 1 else "matches", _listed(paths)]


func _search() -> Array[GmcpMatch]:
	var found: Array[GmcpMatch] = []
	for node in _candidates():
		if not _passes(node):
			continue
		var text: Variant = Appearance.text_of(node)
		var parts := _parts_with_text(node, text) if _filters.has("text") else [[null, text]]
		if parts.is_empty() or not _is_searched(node):
			continue
		for part: Array in parts:
			var hit := GmcpMatch.new()
			hit.node = node
			hit.path = path_of(node)
			hit.item = part[0]
			hit.text = part[1]
			found.append(hit)
	return found


## A wait searches twice a frame, so the engine narrows the search where it can.
func _candidates() -> Array[Node]:
	var root := _game.tree.root
	var nodes: Array[Node] = []
	if _filters.has("path"):
		var node := _game.find_node(_filters["path"])
		if node:
			nodes.append(node)
		return nodes
	if _filters.has("group"):
		return _game.tree.get_nodes_in_group(_filters["group"])
	var type: String = _filters.get("type", "")
	nodes.append(root)
	nodes.append_array(
		root.find_children(
			_filters.get("name", "*"), type if ClassDB.class_exists(type) else "", true, false
		)
	)
	return nodes


func _passes(node: Node) -> bool:
	if _filters.has("name") and node.name != _filters["name"]:
		return false
	if _filters.has("group") and not node.is_in_group(_filters["group"]):
		return false
	if not _filters.has("type") or node.is_class(_filters["type"]):
		return true
	var script: Script = node.get_script()
	while script and script.get_global_name() != _filters["type"]:
		script = script.get_base_script()
	return script != null


func _parts_with_text(node: Node, text: Variant) -> Array:
	var wanted: String = _filters["text"]
	if wanted and Appearance.reads_as(Appearance.placeholder_of(node), wanted):
		return [[null, text]]
	if Appearance.reads_as(text, wanted):
		return [] if _shows_text_for_parent(node, text) else [[null, text]]
	return Items.list(node).filter(
		func(part: Array) -> bool: return Appearance.reads_as(part[1], wanted)
	)


## A SpinBox's field, or the label in a graph node's title, would be a second match of one text.
func _shows_text_for_parent(node: Node, text: String) -> bool:
	if _filters.has("path"):
		return false
	while _is_internal(node):
		node = node.get_parent()
		if node is Control and Appearance.text_of(node) == text:
			return node is SpinBox or node is GraphElement
	return false


## Godot builds its controls from internal nodes. A person reads some, such as a dialog's buttons,
## but a count of timers or labels should not include them.
func _is_searched(node: Node) -> bool:
	if node == _host or _host.is_ancestor_of(node) or _is_being_freed(node):
		return false
	if _filters.has("path") or _filters.has("group") or not _is_internal(node):
		return true
	return (_filters.has("text") or node is Window) and Appearance.is_visible(node)


## The stepped clock holds such a node in the tree until the next frame.
static func _is_being_freed(node: Node) -> bool:
	while node and not node.is_queued_for_deletion():
		node = node.get_parent()
	return node != null


static func _is_internal(node: Node) -> bool:
	while node.get_parent() and node.owner == null:
		var parent := node.get_parent()
		var has_internal := parent.get_child_count(true) > parent.get_child_count()
		if has_internal and node not in parent.get_children():
			return true
		node = parent
	return false


func _everything() -> Array[Node]:
	return _game.tree.root.find_children("*", "", true, false).filter(_is_searched)


## The values that the filter [param key] could have had.
func _known(key: String) -> Array:
	var values := {}
	for node in _everything():
		var own: Array = [node.name]
		if key == "group":
			own = node.get_groups()
		elif key == "text":
			own = [Appearance.text_of(node), Appearance.placeholder_of(node)]
			own += Items.list(node).map(func(part: Array) -> String: return part[1])
		for value: Variant in own:
			if value and not (key == "group" and str(value).begins_with("_")):
				values[str(value)] = true
	return values.keys()


## With [param or_any], it names some of [param known] even if none is near.
static func _nearest(wanted: String, known: Array, or_any: bool = false) -> String:
	var lower := wanted.to_lower()
	var scored := []
	for value: String in known:
		var score := value.to_lower().similarity(lower) + (1.0 if value.containsn(lower) else 0.0)
		if score >= LEAST_SIMILARITY:
			scored.append([-score, value])
	scored.sort()
	var near := scored.map(func(pair: Array) -> String: return pair[1])
	if near:
		return "; near: " + _listed(near.slice(0, MOST_NAMED).map(_quoted))
	return "; there is: " + _listed(known.map(_quoted)) if or_any and known else ""


static func _quoted(text: String) -> String:
	return JSON.stringify(text if text.length() <= 60 else text.left(60) + "...")


static func _listed(names: Array) -> String:
	var more := names.size() - MOST_NAMED
	return ", ".join(names.slice(0, MOST_NAMED)) + (" and %d more" % more if more > 0 else "")
