@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## A description of nodes, and the search for them.

const Codec := preload("../../core/codec.gd")
const Properties := preload("../../core/properties.gd")
const GmcpReply := preload("../../core/reply.gd")
const Schema := preload("../../core/schema.gd")
const GmcpGameState := preload("../game_state.gd")
const QueryArguments := preload("../query_arguments.gd")
const Appearance := preload("appearance.gd")
const Boxes := preload("boxes.gd")
const GmcpCandidates := preload("candidates.gd")
const Equality := preload("equality.gd")
const Items := preload("items.gd")
const Layers := preload("layers.gd")
const Near := preload("near.gd")
const GmcpQuery := preload("query.gd")
const GmcpRefs := preload("refs.gd")
const Wording := preload("wording.gd")


## A node that matches, or the item of it that does.
class GmcpMatch:
	var node: Node
	var path: String
	## As in items.gd, or null for the node itself.
	var item: Variant
	var text: Variant
	## The query's `at`, as a Vector2, or null.
	var pixel: Variant


var _game: GmcpGameState
var _host: Node
var _filters: Dictionary
var _index: Variant
var _refusal: GmcpReply
var _asks_text: bool
var _asks_words: bool
var _pattern := RegEx.new()
var _within: GmcpQuery
var _candidates: GmcpCandidates
var _at_path: Array[Node] = []
var _has_searched := false


## [param host] is gmcp's own node, which no search finds.
func _init(game: GmcpGameState, host: Node, args: Dictionary) -> void:
	_game = game
	_host = host
	_filters = QueryArguments.among(args)
	_index = _filters.get("index")
	_filters.erase("index")
	_asks_text = _filters.keys().any(Near.OF_TEXT.has)
	_asks_words = _asks_text or _filters.has("tooltip")
	var name: String = _filters.get("name", "")
	_candidates = GmcpCandidates.new(game.tree, name, _filters.get("type", ""), _asks_words)
	_refusal = _prepare()


## What is wrong with a query that is the argument [param where], which no schema has checked.
static func misfit(args: Dictionary, where: String) -> GmcpReply:
	var error := Schema.check(args, QueryArguments.schema(), where)
	return GmcpReply.invalid(error) if error else null


## Why this is no usable query, or null.
func refusal() -> GmcpReply:
	if _refusal or not _filters.has("ref") or _by_ref():
		return _refusal if _refusal or _within == null else _within.refusal()
	var is_known := GmcpRefs.of(_game).is_known(_filters["ref"])
	var cause := "what ref %s named has gone" if is_known else "this game has given no ref %s"
	return GmcpReply.fail("NOT_FOUND", cause % _filters["ref"], "Take a new snapshot.")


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
		if key == "within":
			parts.append("within=(%s)" % _within.describe())
		else:
			parts.append("%s=%s" % [key, JSON.stringify(_filters[key])])
	if _index != null:
		parts.append("index=%d" % _index)
	return " ".join(parts)


## Says that nothing matches, and what comes close. It is slow, so call it once, on failure.
func describe_absence() -> String:
	if _filters.has("ref") and _by_ref().is_empty():
		return "no match, as what the ref named has gone"
	if _within and _within.matches().is_empty():
		return "for within, " + _within.describe_absence()
	var without_index := _search().size()
	if without_index > 0:
		return "no match (%d without the index)" % without_index
	for key: String in ["visible", "where", "within", "at"]:
		var wider := _filters.duplicate()
		if wider.erase(key) and wider:
			var found := GmcpQuery.new(_game, _host, wider).matches()
			if found:
				return "no match; without %s, %s" % [key, describe_several(found)]
	return "no match" + _describe_near()


func path_of(node: Node) -> String:
	return Codec.path_of(node, _game.scene_root())


static func describe_several(found: Array[GmcpMatch]) -> String:
	var paths := found.map(func(each: GmcpMatch) -> String: return each.path)
	var noun := "match" if found.size() == 1 else "matches"
	return "%d %s: %s" % [found.size(), noun, Wording.listed(paths)]


## The stepped clock holds such a node in the tree until the next frame.
static func is_being_freed(node: Node) -> bool:
	while node and not node.is_queued_for_deletion():
		node = node.get_parent()
	return node != null


## Returns what is wrong with the filters, or null.
func _prepare() -> GmcpReply:
	if _filters.is_empty():
		var keys := ", ".join(QueryArguments.KEYS.keys().slice(0, -1))
		return GmcpReply.invalid("the query is empty", "Give any of %s." % keys)
	for key: String in _filters:
		if key not in ["text", "visible"] and _filters[key].is_empty():
			return GmcpReply.invalid("%s is empty" % key, "Give it a value, or leave it out.")
	if ":" in _filters.get("path", ""):
		return Properties.not_a_node(_filters["path"])
	for path: Variant in _filters.get("where", {}):
		if Properties.is_malformed(str(path)):
			return Properties.malformed(str(path))
	var cause := _unknown_type()
	if _filters.has("at") and _filters["at"].size() != 2:
		cause = "at must be [x, y]"
	if _filters.has("matches") and _pattern.compile(_filters["matches"], false) != OK:
		cause = "matches is no regular expression: " + Wording.quoted(_filters["matches"])
	if cause or not _filters.has("within"):
		return GmcpReply.invalid(cause) if cause else null
	var error := misfit(_filters["within"], "within")
	if error == null:
		_within = GmcpQuery.new(_game, _host, _filters["within"])
	return error


## A misspelt type would otherwise satisfy every wait for something to be gone.
func _unknown_type() -> String:
	var type: String = _filters.get("type", "Node")
	if ClassDB.class_exists(type):
		return ""
	var known := Array(ClassDB.get_inheriters_from_class("Node"))
	for global in ProjectSettings.get_global_class_list():
		known.append(str(global["class"]))
	if type in known:
		return ""
	return 'neither Godot nor the project has a class "%s"%s' % [type, Wording.nearest(type, known)]


func _search() -> Array[GmcpMatch]:
	var holders := {}
	if _within:
		for holder in _within.matches():
			holders[holder.node] = true
	_at_path = _follow_path(holders.keys())
	var parts := {}
	for node in _nodes():
		var own := _parts_of(node)
		if own and _passes(node) and (_within == null or _is_within(node, own[0][0], holders)):
			parts[node] = own
	var nodes := parts.keys()
	if _has_searched or _at_path.size() > 1:
		nodes.sort_custom(func(one: Node, other: Node) -> bool: return other.is_greater_than(one))
	_has_searched = true
	var found: Array[GmcpMatch] = []
	for node: Node in nodes:
		for part: Array in parts[node]:
			var hit := GmcpMatch.new()
			hit.node = node
			hit.path = path_of(node)
			hit.item = part[0]
			hit.text = part[1]
			if not _filters.has("visible") or _is_seen(hit) == _filters["visible"]:
				found.append(hit)
	return _in_front(found) if _filters.has("at") else found


## Where the path leads from the scene's root, and from each of [param holders].
func _follow_path(holders: Array) -> Array[Node]:
	if not _filters.has("path"):
		return []
	var path: String = _filters["path"]
	var ends := {_game.find_node(path): true}
	for holder: Node in holders:
		ends[holder.get_node_or_null(path)] = true
	return Array(ends.keys().filter(is_instance_valid), TYPE_OBJECT, &"Node", null)


func _nodes() -> Array[Node]:
	var nodes: Array[Node] = []
	if _filters.has("ref"):
		nodes.assign(_by_ref().slice(0, 1))
	elif _filters.has("path"):
		nodes = _at_path
	elif _filters.has("group"):
		nodes = _game.tree.get_nodes_in_group(_filters["group"])
	else:
		nodes = _candidates.nodes()
	return nodes


func _by_ref() -> Array:
	var found := GmcpRefs.of(_game).find(_filters["ref"])
	return [] if found and is_being_freed(found[0]) else found


func _passes(node: Node) -> bool:
	if _filters.has("group") and not node.is_in_group(_filters["group"]):
		return false
	if _filters.has("path") and node not in _at_path:
		return false
	if not _candidates.fits(node):
		return false
	for property: Variant in _filters.get("where", {}):
		var value: Variant = node.get_indexed(str(property))
		if not Equality.holds(value, _filters["where"][property]):
			return false
		if typeof(value) == TYPE_NIL and Properties.read(node, str(property)).code:
			return false
	return _is_searched(node)


## An item is within its own node too.
static func _is_within(node: Node, item: Variant, holders: Dictionary) -> bool:
	var above := node.get_parent() if item == null else node
	while above and not holders.has(above):
		above = above.get_parent()
	return above != null


## The node itself or its items, each as [item, text], if they have the words that are asked for.
func _parts_of(node: Node) -> Array:
	var text: Variant = Appearance.text_of(node)
	var named: Variant = _by_ref()[1] if _filters.has("ref") else null
	if named != null:
		return [named].filter(_has_words.bind(node))
	if not _asks_words:
		return [[null, text]]
	var prompt := Appearance.placeholder_of(node)
	if prompt and _has_words([null, prompt], node):
		return [[null, text]]
	var has_words := _has_words([null, text], node)
	if node is RichTextLabel:
		return _parts_of_rich_text(node, text, has_words)
	if has_words:
		return [] if _shows_text_for_parent(node, text) else [[null, text]]
	return [] if _filters.has("ref") else Items.list(node).filter(_has_words.bind(node))


## Looking for links is slow, so it is done only in a text that has the words somewhere.
func _parts_of_rich_text(label: Node, text: String, has_words: bool) -> Array:
	var is_in_part := _filters.has("text") and Appearance.reads_in(text, _filters["text"])
	var links := Items.list(label).filter(_has_words.bind(label)) if has_words or is_in_part else []
	if has_words:
		# A click on the label is then meant for that link.
		return [[links[0][0] if links.size() == 1 else null, text]]
	return links


func _has_words(part: Array, node: Node) -> bool:
	var text: Variant = part[1]
	if _asks_text and text == null:
		return false
	if _filters.has("text") and not Appearance.reads_as(text, _filters["text"]):
		return false
	if _filters.has("contains") and not Appearance.reads_in(text, _filters["contains"]):
		return false
	if _filters.has("matches") and _pattern.search(text) == null:
		return false
	if not _filters.has("tooltip"):
		return true
	return Appearance.reads_as(Items.tooltip_of(node, part[0]), _filters["tooltip"])


static func _is_seen(hit: GmcpMatch) -> bool:
	return Appearance.is_visible(hit.node) and Items.is_in_view(hit.node, hit.item)


func _in_front(found: Array[GmcpMatch]) -> Array[GmcpMatch]:
	var pixel := Vector2(_filters["at"][0], _filters["at"][1])
	var there := {}
	for hit in found:
		var box: Variant = Items.box_of(hit.node, hit.item)
		if box == null:
			box = Boxes.drawn(hit.node)
		if box == null:
			box = Boxes.place(hit.node)
		if box != null and Layers.shows_at(hit.node, box, pixel):
			hit.pixel = pixel
			there[hit.node] = hit
	var front: Array[GmcpMatch] = []
	if there:
		front.append(there[Layers.frontmost(there.keys())])
	return front


## A SpinBox's field, or the label in a graph node's title, would be a second match of one text.
func _shows_text_for_parent(node: Node, text: Variant) -> bool:
	if _filters.has("path") or _filters.has("ref") or not _asks_text:
		return false
	while _is_internal(node):
		node = node.get_parent()
		if node is Control and Appearance.text_of(node) == text:
			return node is SpinBox or node is GraphElement
	return false


## Godot builds its controls from internal nodes. A person reads some, such as a dialog's buttons,
## but a count of timers or labels should not include them.
func _is_searched(node: Node) -> bool:
	if node == _host or _host.is_ancestor_of(node) or is_being_freed(node):
		return false
	if _filters.has("path") or _filters.has("ref") or _filters.has("group"):
		return true
	if not _is_internal(node):
		return true
	var is_used := node is Window or (node is LineEdit and not node.get_parent() is SpinBox)
	return (_asks_words or _filters.has("at") or is_used) and Appearance.is_shown(node)


static func _is_internal(node: Node) -> bool:
	while node.get_parent() and node.owner == null:
		var parent := node.get_parent()
		var has_internal := parent.get_child_count(true) > parent.get_child_count()
		if has_internal and node not in parent.get_children():
			return true
		node = parent
	return false


func _describe_near() -> String:
	var all := _game.tree.root.find_children("*", "", true, false).filter(_is_searched)
	if _filters.has("path") and _game.find_node(_filters["path"]) == null:
		var last: String = _filters["path"].get_file()
		var named := all.filter(func(node: Node) -> bool: return node.name == last)
		if named:
			return "; near: " + Wording.listed(named.map(path_of))
	return Near.describe(_filters, all)
