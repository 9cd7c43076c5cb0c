@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The short names that a snapshot gives to nodes and items.
##
## A ref is a digest of where the node is and what it reads. So two identical runs give the same
## refs, while a ref from another run or game is unknown here, as a serial number would not be.

const GmcpGameState := preload("../game_state.gd")
const Items := preload("items.gd")

const GmcpRefs := preload("refs.gd")
const META := &"refs"
const FEWEST_DIGITS := 6

## By ref: the node's id and, for an item, its key and its twins. None is used again.
var _targets := {}
## The reverse.
var _refs := {}


static func of(game: GmcpGameState) -> GmcpRefs:
	if not game.has_meta(META):
		var refs := GmcpRefs.new()
		game.set_meta(META, refs)
		game.undoing.connect(refs._on_undoing.bind(weakref(game)))
	return game.get_meta(META)


## [param part] is as in [method Items.list], or null. [param text] is what it is called.
func give(node: Node, part: Variant, text: String) -> String:
	var target := [node.get_instance_id()]
	if part:
		target += [_key_of(node, part), _twins_of(node, part)]
	if not _refs.has(target):
		var identity := "%s\n%s\n%s" % [_place_of(node), node.get_class(), text]
		var span := 10 ** maxi(FEWEST_DIGITS, str(_targets.size()).length() + 2)
		var ref := ""
		while ref.is_empty() or _targets.has(ref):
			ref = "e%d" % (identity.md5_text().left(15).hex_to_int() % span)
			identity += str(_targets.size())
		_targets[ref] = target
		_refs[target] = ref
	return _refs[target]


func is_known(ref: String) -> bool:
	return _targets.has(ref)


## The node, and its item as in [method Items.list] or null. Empty if either has gone.
func find(ref: String) -> Array:
	var target: Array = _targets.get(ref, [0])
	var node := instance_from_id(target[0]) as Node if is_instance_id_valid(target[0]) else null
	if node == null or not node.is_inside_tree():
		return []
	if target.size() == 1:
		return [node, null]
	for part in Items.list(node):
		if _key_of(node, part) == target[1]:
			return [node, part] if _twins_of(node, part) == target[2] else []
	return []


## After a pool's reset the game is as good as new, and has to give the refs that a new one would.
func _on_undoing(game: WeakRef) -> void:
	if game.get_ref().is_resetting:
		_targets.clear()
		_refs.clear()


## With its words, as the items of a list that is filled anew have the old ones' numbers.
static func _key_of(node: Node, part: Array) -> Array:
	return [Items.key_of(part[0]), part[1] if part[1] else Items.tooltip_of(node, part[0])]


## A digest of where the items with the same words are. When those move, one may have taken the
## number of another. Rows of a tree have ids, and links stay where they are.
static func _twins_of(node: Node, part: Array) -> int:
	if not (node is ItemList or node is PopupMenu or node is TabBar):
		return 0
	var words: String = _key_of(node, part)[1]
	var twins := []
	for other in Items.list(node):
		if other[1] == part[1] and _key_of(node, other)[1] == words:
			twins.append(other[0])
	return twins.hash()


## A path without the names that Godot makes up, which depend on all that has run before.
static func _place_of(node: Node) -> String:
	var place := ""
	while node:
		var is_made_up := node.name.begins_with("@")
		place = "/%s%s" % [str(node.get_index(true)) if is_made_up else str(node.name), place]
		node = node.get_parent()
	return place
