@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## What a snapshot calls a control or an item: its role, its name and its states.

const Appearance := preload("appearance.gd")
const Items := preload("items.gd")
const Listeners := preload("listeners.gd")
const TreeItems := preload("tree_items.gd")
const Wording := preload("wording.gd")

const LONGEST_TEXT := 400
const LONGEST_NAME := 60
## By class, the more special first.
const ROLES := {
	"CheckBox": "checkbox",
	"CheckButton": "checkbox",
	"OptionButton": "combobox",
	"LinkButton": "link",
	"BaseButton": "button",
	"FoldableContainer": "button",
	"LineEdit": "textbox",
	"TextEdit": "textbox",
	"SpinBox": "spinbox",
	"Slider": "slider",
	"GraphElement": "clickable",
	"ProgressBar": "progress",
	"TextureProgressBar": "progress",
}
const ITEM_ROLES := {
	"TabBar": "tab",
	"MenuBar": "menuitem",
	"PopupMenu": "menuitem",
	"ItemList": "option",
	"RichTextLabel": "link",
}
## The roles of what is only read.
const READ: Array[String] = ["text", "progress", "scroll", "window"]


## Empty for a node that is neither read nor pressed.
static func of_node(node: Node) -> String:
	if node is Window:
		return "window" if node.get_parent() else ""
	if node is Label3D:
		return "text" if Appearance.text_of(node) else ""
	# These are listed by their items.
	if not node is Control or node is TabBar or node is MenuBar or node is ItemList or node is Tree:
		return ""
	for type: String in ROLES:
		if node.is_class(type):
			var is_radio: bool = ROLES[type] == "checkbox" and node.get("button_group") != null
			return "radio" if is_radio else ROLES[type]
	if node is ScrollContainer:
		return "scroll" if _more(node as ScrollContainer) else ""
	var is_inviting: bool = node.mouse_default_cursor_shape == Control.CURSOR_POINTING_HAND
	is_inviting = is_inviting or (node.get_class() == "Control" and Appearance.text_of(node))
	if Listeners.has_handler(node) or (is_inviting and Listeners.is_handled_above(node)):
		return "clickable"
	return "text" if Appearance.text_of(node) else ""


## Empty for one that shows nothing.
static func of_item(node: Node, part: Array) -> String:
	var item: Variant = part[0]
	if node is PopupMenu and (node as PopupMenu).is_item_separator(item):
		return "text" if part[1] else ""
	if node is Tree and item[2] == TreeItems.CELL:
		var row: TreeItem = item[0]
		var is_blank: bool = part[1] == "" and row.get_icon(item[1]) == null
		return "" if is_blank and not row.is_editable(item[1]) else "treeitem"
	for type: String in ITEM_ROLES:
		if node.is_class(type) and not item is Array:
			return ITEM_ROLES[type]
	return "button"


## [param caption] is the text of the labels on it.
static func name_of(node: Node, role: String, caption: String) -> String:
	var text: Variant = Appearance.text_of(node)
	if role in ["textbox", "spinbox"]:
		text = node.atr(str(node.get("placeholder_text"))) if role == "textbox" else ""
	if text or caption:
		return quoted(text if text else caption, LONGEST_TEXT)
	var tooltip := Items.tooltip_of(node, null)
	# Godot has this from 4.5.
	var spoken: Variant = node.get("accessibility_name")
	var name: String = tooltip if tooltip else node.atr(spoken) if spoken else own_name(node)
	return quoted(name, LONGEST_NAME)


static func name_of_item(node: Node, part: Array) -> String:
	return quoted(part[1] if part[1] else Items.tooltip_of(node, part[0]), LONGEST_TEXT)


## Its name or, where Godot made that up, the file of its picture or script. A name that is only
## its class gets its parent's too.
static func own_name(node: Node) -> String:
	if node.name == node.get_class() and node.get_parent():
		return "%s/%s" % [own_name(node.get_parent()), node.name]
	if not node.name.begins_with("@"):
		return node.name
	for property: String in ["icon", "texture_normal", "texture", "script"]:
		var resource: Variant = node.get(property)
		if resource is Resource and resource.resource_path and "::" not in resource.resource_path:
			return resource.resource_path.get_file().get_basename()
	return node.get_class()


static func states_of(node: Node, role: String) -> PackedStringArray:
	var states: PackedStringArray = []
	if node is BaseButton and node.get("button_pressed") and role != "combobox":
		states.append("checked" if role in ["checkbox", "radio"] else "pressed")
	elif node is Range:
		states.append("value=" + number((node as Range).value))
		if role != "spinbox":
			states.append("range=%s..%s" % [number(node.min_value), number(node.max_value)])
	elif role == "textbox" and Appearance.text_of(node):
		states.append("value=" + Wording.quoted(Appearance.text_of(node), LONGEST_TEXT))
	elif role == "scroll":
		states.append("more=" + ",".join(_more(node as ScrollContainer)))
	elif node.is_class("FoldableContainer"):
		states.append("collapsed" if node.get("folded") else "expanded")
	if role in ["textbox", "spinbox"] and not node.get("editable"):
		states.append("readonly")
	if node is Control and (node as Control).has_focus():
		states.append("focused")
	return states


static func states_of_item(node: Node, item: Variant) -> PackedStringArray:
	var states := {}
	if node is TabBar and item is int:
		states["selected"] = (node as TabBar).current_tab == item
	elif node is ItemList:
		states["selected"] = (node as ItemList).is_selected(item)
	elif node is PopupMenu:
		states["checked"] = (node as PopupMenu).is_item_checked(item)
		states["focused"] = (node as PopupMenu).get_focused_item() == item
	elif node is Tree and item[2] == TreeItems.CELL:
		states["selected"] = (item[0] as TreeItem).is_selected(item[1])
		states["checked"] = (item[0] as TreeItem).is_checked(item[1])
	return PackedStringArray(states.keys().filter(func(it: String) -> bool: return states[it]))


static func quoted(text: String, longest: int) -> String:
	return Wording.quoted(Appearance.one_line(text), longest)


static func number(value: float, decimals: int = 3) -> String:
	var text := String.num(value, decimals).trim_suffix(".0")
	return "0" if text == "-0" else text


## The directions in which there is more to scroll to.
static func _more(scroller: ScrollContainer) -> PackedStringArray:
	var directions: PackedStringArray = []
	var bars := [scroller.get_v_scroll_bar(), scroller.get_h_scroll_bar()]
	for axis in 2:
		var bar: ScrollBar = bars[axis]
		if bar.value > bar.min_value:
			directions.append(["up", "left"][axis])
		if bar.value + bar.page < bar.max_value - 1.0:
			directions.append(["down", "right"][axis])
	return directions
