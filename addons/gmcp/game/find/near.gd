@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## What comes close to a query that matches nothing.

const Appearance := preload("appearance.gd")
const Items := preload("items.gd")
const Wording := preload("wording.gd")

const OF_TEXT: Array[String] = ["text", "contains", "matches"]


## To end a message, or "". [param all] has the nodes that were searched.
static func describe(filters: Dictionary, all: Array) -> String:
	for key: String in ["path", "name", "text", "contains", "matches", "tooltip", "group"]:
		if not filters.has(key):
			continue
		var wanted: String = filters[key].get_file() if key == "path" else filters[key]
		var known := _known(key, all)
		if wanted.strip_edges() in known:
			continue
		var near := Wording.nearest(wanted, known)
		if near or key not in OF_TEXT:
			return near
		var seen := _known(key, all.filter(_shows_text))
		if seen:
			return "; on screen: " + Wording.listed(seen.map(Wording.quoted))
		return "; no text is on screen"
	return ""


static func _shows_text(node: Node) -> bool:
	return (node is Control or node is Label3D or node is Window) and Appearance.is_visible(node)


## The values that the filter [param key] could have had.
static func _known(key: String, nodes: Array) -> Array:
	var values := {}
	for node: Node in nodes:
		var own: Array = [node.name]
		if key == "group":
			own = node.get_groups()
		elif key == "tooltip":
			own = [Items.tooltip_of(node, null)]
		elif key in OF_TEXT:
			own = [Appearance.text_of(node), Appearance.placeholder_of(node)]
			own += Items.list(node).map(func(part: Array) -> String: return part[1])
		for value: Variant in own:
			if value and not (key == "group" and str(value).begins_with("_")):
				values[str(value)] = true
	return values.keys()
