@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The nodes of a name or a type, or those that can show text.
##
## A wait searches twice a frame. So the tree is walked once, and then only its changes are heard.

## Nothing announces that a node has a new script, so each look tries this many of the others again.
const RETRIED := 64

var _tree: SceneTree
var _name: String
var _type: String
var _is_script: bool
var _needs_text: bool
## As a set, which may still have nodes that have gone or changed. Null before the first look.
var _ids: Variant
var _retry_from: Node


## An empty [param name] or [param type] is any.
func _init(tree: SceneTree, name: String, type: String, needs_text: bool) -> void:
	_tree = tree
	_name = name
	_type = type
	_is_script = type != "" and not ClassDB.class_exists(type)
	_needs_text = needs_text


## In the order of the tree only the first time.
func nodes() -> Array[Node]:
	if _ids == null:
		_walk()
	elif _is_script:
		_retry()
	var found: Array[Node] = []
	for id: int in _ids.keys():
		var node := instance_from_id(id) as Node
		if node and node.is_inside_tree():
			found.append(node)
		else:
			_ids.erase(id)
	return found


func fits(node: Node) -> bool:
	if _name and node.name != _name:
		return false
	if not _is_script:
		return _type.is_empty() or node.is_class(_type)
	var script: Script = node.get_script()
	while script and script.get_global_name() != _type:
		script = script.get_base_script()
	return script != null


func _walk() -> void:
	_ids = {}
	_consider(_tree.root)
	var native := _type if _type and not _is_script else "Node"
	for node in _tree.root.find_children(_name, native, true, false):
		# The same as _consider does, but a call for each of 50,000 nodes would take several frames.
		if _needs_text and not (node is Control or node is Label3D or node is Window):
			continue
		if not _is_script or node.get_script():
			_consider(node)
	_tree.node_added.connect(_consider)
	_tree.node_renamed.connect(_consider)


func _consider(node: Node) -> void:
	if (not _needs_text or node is Control or node is Label3D or node is Window) and fits(node):
		_ids[node.get_instance_id()] = true


func _retry() -> void:
	var is_there := is_instance_valid(_retry_from) and _retry_from.is_inside_tree()
	var node: Node = _retry_from if is_there else _tree.root
	for _step in RETRIED:
		if node.get_script():
			_consider(node)
		if node.get_child_count(true) > 0:
			node = node.get_child(0, true)
			continue
		while node.get_parent() and node == node.get_parent().get_child(-1, true):
			node = node.get_parent()
		if node.get_parent():
			node = node.get_parent().get_child(node.get_index(true) + 1, true)
	_retry_from = node
