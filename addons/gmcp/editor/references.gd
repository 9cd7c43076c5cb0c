@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Finds what a scene's nodes, animations and resources hold that leads to one of its nodes.

const Stored := preload("stored.gd")


## A saved property whose value may have nodes or node paths in it.
class GmcpSite:
	## The node that has the property, or the resource with it.
	var node: Node
	var holder: Object
	var property: String
	## Where its paths start.
	var base: Node
	var label: String

	func value() -> Variant:
		return holder.get(property)


## The sites outside [param top] that lead to it, or to a node below it.
static func to_branch(root: Node, top: Node) -> Array[GmcpSite]:
	var members := Stored.nodes(top)
	var found: Array[GmcpSite] = []
	for site in _sites(root):
		var is_member := func(target: Node) -> bool: return target in members
		if site.node not in members and _targets(site.value(), site.base).any(is_member):
			found.append(site)
	return found


## The sites with a path that spells out a node's name, each with its value for [param new_name].
static func renamed(root: Node, node: Node, new_name: String) -> Dictionary:
	return _rewritten(root, node, {str(node.name): new_name, "%" + node.name: "%" + new_name})


## The sites that find a node by its unique name.
static func by_unique_name(root: Node, node: Node) -> Array:
	return _rewritten(root, node, {"%" + node.name: "."}).keys()


## A value with null in place of the nodes from [param top] down.
static func without_branch(value: Variant, top: Node) -> Variant:
	var drop := func(item: Variant) -> Variant:
		return null if item is Node and (item == top or top.is_ancestor_of(item)) else item
	return _mapped(value, drop)


static func labels(sites: Array) -> String:
	var unique := {}
	for site: GmcpSite in sites:
		unique[site.label] = true
	return ", ".join(unique.keys())


static func _sites(root: Node) -> Array[GmcpSite]:
	var sites: Array[GmcpSite] = []
	for node in Stored.nodes(root):
		var path := str(root.get_path_to(node))
		var values := Stored.values(node)
		for property: String in values:
			var value: Variant = values[property]
			var label := "%s:%s" % [path, property]
			if not is_instance_valid(value) or value is Node:
				_add(sites, node, node, property, node, label)
			elif value is ViewportTexture:
				_add(sites, node, value, "viewport_path", node.owner if node.owner else node, label)
			elif value is SceneReplicationConfig and node is MultiplayerSynchronizer:
				var base := node.get_node_or_null(node.root_path)
				for i: int in value.get_properties().size():
					_add(sites, node, value, "properties/%d/path" % i, base, label)
		if node is AnimationMixer:
			_add_tracks(sites, node as AnimationMixer, path)
	return sites


static func _add_tracks(sites: Array[GmcpSite], mixer: AnimationMixer, path: String) -> void:
	var base := mixer.get_node_or_null(mixer.root_node)
	for title in mixer.get_animation_list():
		var animation := mixer.get_animation(title)
		var label := 'the animation "%s" of %s' % [title, path]
		for track in animation.get_track_count():
			_add(sites, mixer, animation, "tracks/%d/path" % track, base, label)


static func _add(
	sites: Array[GmcpSite], node: Node, holder: Object, property: String, base: Node, label: String
) -> void:
	var types := [TYPE_NODE_PATH, TYPE_OBJECT, TYPE_ARRAY, TYPE_DICTIONARY]
	if base and typeof(holder.get(property)) in types:
		var site := GmcpSite.new()
		site.node = node
		site.holder = holder
		site.property = property
		site.base = base
		site.label = label
		sites.append(site)


## The nodes in a value, and every node that its paths pass.
static func _targets(value: Variant, base: Node) -> Array:
	var targets := []
	var collect := func(item: Variant) -> Variant:
		if item is NodePath:
			targets.append_array(walk(item, base))
		elif item is Node:
			targets.append(item)
		return item
	_mapped(value, collect)
	return targets


## The node that each name of a path leads to, as far as there is one.
static func walk(path: NodePath, base: Node) -> Array[Node]:
	var passed: Array[Node] = []
	var here := base
	for i: int in 0 if path.is_absolute() else path.get_name_count():
		here = here.get_node_or_null(str(path.get_name(i)))
		if here == null:
			break
		passed.append(here)
	return passed


static func _rewritten(root: Node, node: Node, spellings: Dictionary) -> Dictionary:
	var values := {}
	for site in _sites(root):
		var value: Variant = _mapped(site.value(), _respelled.bind(site.base, node, spellings))
		if not Stored.is_alike(value, site.value()):
			values[site] = value
	return values


static func _respelled(item: Variant, base: Node, node: Node, spellings: Dictionary) -> Variant:
	var passed: Array = walk(item, base) if item is NodePath else []
	if node not in passed:
		return item
	var parts := str(item).split(":", true, 1)
	var names := parts[0].split("/", false)
	for i in passed.size():
		if passed[i] == node:
			names[i] = spellings.get(names[i], names[i])
	parts[0] = "/".join(names)
	return NodePath(":".join(parts))


## A copy, of the same type, with [param change] applied to all that is no container.
static func _mapped(value: Variant, change: Callable) -> Variant:
	if typeof(value) == TYPE_ARRAY:
		var items: Array = value.duplicate()
		for i in items.size():
			items[i] = _mapped(items[i], change)
		return items
	if typeof(value) == TYPE_DICTIONARY:
		var fields: Dictionary = value.duplicate()
		fields.clear()
		for key: Variant in value:
			fields[_mapped(key, change)] = _mapped(value[key], change)
		return fields
	var is_freed := typeof(value) == TYPE_OBJECT and not is_instance_valid(value)
	return null if is_freed else change.call(value)
