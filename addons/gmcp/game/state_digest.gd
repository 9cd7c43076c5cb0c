@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## A digest of a game's nodes: their names, places, texts and plain variables.

## In a larger tree, only the first so many count.
const MOST_NODES := 5000
## Of a longer array or dictionary, only the size counts.
const MOST_ITEMS := 64
## Others can hold objects, whose ids differ from run to run.
const PLAIN: Array[int] = [
	TYPE_BOOL,
	TYPE_INT,
	TYPE_FLOAT,
	TYPE_STRING,
	TYPE_STRING_NAME,
	TYPE_VECTOR2,
	TYPE_VECTOR2I,
	TYPE_VECTOR3,
	TYPE_VECTOR3I,
]
## A larger integer is likely to be an object's id, or a date in milliseconds.
const LARGEST_INT := 1 << 31

## For each script, by its id, the names of its variables that have no getter.
var _variables := {}


## [param peer_ids] differ from run to run, and count only by their order.
func of(root: Node, peer_ids: Array[int]) -> String:
	var facts := []
	var left: Array[Node] = [root]
	for _count in MOST_NODES:
		if left.is_empty():
			break
		var node: Node = left.pop_back()
		left.append_array(node.get_children())
		_describe(node, facts)
	for id in peer_ids:
		var name := "peer %d" % peer_ids.find(id)
		for at in facts.size():
			if facts[at] is String or facts[at] is StringName or is_same(facts[at], id):
				facts[at] = str(facts[at]).replace(str(id), name)
	return var_to_bytes(facts).hex_encode().md5_text().left(16)


func _describe(node: Node, facts: Array) -> void:
	facts.append(node.get_class() if "@" in node.name else str(node.name))
	if node is CanvasItem:
		facts.append(node.modulate)
	if node is Control:
		# What is hidden is often for debugging, and shows times.
		if node.is_visible_in_tree():
			facts.append_array([node.get_rect(), node.get("text")])
			facts.append(node.value if node is Range else null)
	elif node is Node2D or node is Node3D:
		facts.append_array([node.visible, node.transform])
	var script: Script = node.get_script()
	for name: StringName in _variables_of(script) if script else []:
		var value: Variant = node.get(name)
		if value is Array or value is Dictionary:
			facts.append(value.size())
			if value.size() <= MOST_ITEMS:
				facts.append_array((value if value is Array else value.values()).filter(_is_plain))
		elif _is_plain(value):
			facts.append(value)


static func _is_plain(value: Variant) -> bool:
	return typeof(value) in PLAIN and not (value is int and absi(value) >= LARGEST_INT)


## A getter is the game's code, which looking must not run.
func _variables_of(script: Script) -> Array:
	if not _variables.has(script.get_instance_id()):
		var methods := script.get_script_method_list().map(
			func(it: Dictionary) -> String: return it["name"]
		)
		var names := []
		for property in script.get_script_property_list():
			var name: String = property["name"]
			var has_getter := methods.has("@%s_getter" % name) or methods.has("get_" + name)
			if property["usage"] & PROPERTY_USAGE_SCRIPT_VARIABLE and not has_getter:
				names.append(StringName(name))
		names.sort_custom(func(a: StringName, b: StringName) -> bool: return str(a) < str(b))
		_variables[script.get_instance_id()] = names
	return _variables[script.get_instance_id()]
