@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The parts of a node that a person reads and clicks, but that are no nodes.
##
## An item of a tab bar, a menu or a list is its index, and a tab's cross is [index]. A link is its
## first character, a window's cross is 0, and tree_items.gd has those of a tree.

const Boxes := preload("boxes.gd")
const Layouts := preload("layouts.gd")
const Links := preload("links.gd")
const TreeItems := preload("tree_items.gd")


## Each as [item, text].
static func list(node: Node) -> Array[Array]:
	var items: Array[Array] = []
	if node is TabBar:
		items = _tabs(node as TabBar)
	elif node is MenuBar:
		var bar := node as MenuBar
		for i in bar.get_menu_count():
			if not bar.is_menu_hidden(i):
				items.append([i, bar.atr(bar.get_menu_title(i))])
	elif node is PopupMenu or node is ItemList:
		for i: int in node.get("item_count"):
			items.append([i, node.atr(str(node.call("get_item_text", i)))])
	elif node is Tree:
		items = TreeItems.list(node as Tree)
	elif node is RichTextLabel:
		for link in Links.of(node as RichTextLabel):
			items.append([link.start, link.text])
	elif node is Window and (node as Window).is_embedded() and not (node as Window).borderless:
		items.append([0, ""])
	for item in items:
		item[1] = str(item[1]).strip_edges()
	return items


## The item, with ids in place of objects.
static func key_of(item: Variant) -> Variant:
	if item is Array and item[0] is TreeItem:
		return [item[0].get_instance_id()] + item.slice(1)
	return item


## Of the item or, for null, of the node. A cross or an arrow has one that says what it does.
static func tooltip_of(node: Node, item: Variant) -> String:
	var tooltip := ""
	if item == null:
		tooltip = (node as Control).tooltip_text if node is Control else ""
	elif node is Tree:
		return TreeItems.tooltip_of(node as Tree, item).strip_edges()
	elif item is Array:
		return "Close " + node.atr((node as TabBar).get_tab_title(item[0]))
	elif node is TabBar:
		tooltip = (node as TabBar).get_tab_tooltip(item)
	elif node is MenuBar:
		tooltip = (node as MenuBar).get_menu_tooltip(item)
	elif node is PopupMenu or node is ItemList:
		tooltip = node.call("get_item_tooltip", item)
	elif node is Window:
		return ("Close " + node.atr((node as Window).title)).strip_edges()
	return node.atr(tooltip).strip_edges() if tooltip else ""


static func is_disabled(node: Node, item: Variant) -> bool:
	if node is TabBar:
		return node.call("is_tab_disabled", item[0] if item is Array else item)
	if node is MenuBar:
		return node.call("is_menu_disabled", item)
	if node is Tree:
		return TreeItems.is_disabled(item)
	if node is PopupMenu and node.call("is_item_separator", item):
		return true
	return (node is PopupMenu or node is ItemList) and node.call("is_item_disabled", item)


## In the node's own coordinates, and empty for an item that is scrolled away.
static func rect_of(node: Node, item: Variant) -> Rect2:
	var rect := Rect2()
	if node is TabBar:
		rect = _tab_rect(node as TabBar, item)
	elif node is MenuBar:
		rect = Layouts.menu_title(node as MenuBar, item)
	elif node is Tree:
		rect = TreeItems.rect_of(node as Tree, item)
	elif node is PopupMenu:
		rect = Layouts.menu_entry(node as PopupMenu, item)
	elif node is Window:
		rect = Layouts.window_bar(node as Window, true)
	elif node is ItemList:
		rect = _entry_rect(node as ItemList, item)
	else:
		for link in Links.of(node as RichTextLabel):
			rect = link.rect if link.start == item else rect
	return rect


## In the node's viewport, as a Rect2. Null for an item that is scrolled away, and for no item.
static func box_of(node: Node, item: Variant) -> Variant:
	var rect := Rect2() if item == null else rect_of(node, item)
	if not rect.has_area():
		return null
	return (node as Control).get_global_transform_with_canvas() * rect if node is Control else rect


## True for no item.
static func is_in_view(node: Node, item: Variant) -> bool:
	if item == null or (node is Window and not node is PopupMenu):
		return true
	var box: Variant = box_of(node, item)
	return box != null and Boxes.on_screen(node, box) != null


## The node's signal that a left click on the item brings, or "" if no one signal is sure to come.
static func signal_of(node: Node, item: Variant) -> String:
	if node is Tree:
		return TreeItems.signal_of(item)
	if node is TabBar:
		return "tab_close_pressed" if item is Array else "tab_clicked"
	if node is RichTextLabel:
		return "meta_clicked"
	return "close_requested" if node is Window and not node is PopupMenu else ""


static func scroll_to(node: Node, item: Variant) -> void:
	if node is TabBar:
		(node as TabBar).ensure_tab_visible(item[0] if item is Array else item)
	elif node is Tree and item[0]:
		(node as Tree).scroll_to_item(item[0], true)
	elif node is PopupMenu:
		(node as PopupMenu).scroll_to_item(item)
	elif node is ItemList:
		var entries := node as ItemList
		entries.get_v_scroll_bar().value = entries.get_item_rect(item).position.y
	elif node is RichTextLabel:
		Links.scroll_to(node as RichTextLabel, item)


static func _tabs(tabs: TabBar) -> Array[Array]:
	var items: Array[Array] = []
	var policy := tabs.tab_close_display_policy
	for i in tabs.tab_count:
		if tabs.is_tab_hidden(i):
			continue
		items.append([i, tabs.atr(tabs.get_tab_title(i))])
		var is_active := policy == TabBar.CLOSE_BUTTON_SHOW_ACTIVE_ONLY and i == tabs.current_tab
		if is_active or policy == TabBar.CLOSE_BUTTON_SHOW_ALWAYS:
			items.append([[i], ""])
	return items


static func _tab_rect(tabs: TabBar, item: Variant) -> Rect2:
	var index: int = item[0] if item is Array else item
	var rect := tabs.get_tab_rect(index)
	if tabs.get_tab_idx_at_point(rect.get_center()) != index:
		return Rect2()
	return Layouts.tab_cross(tabs, rect) if item is Array else rect


static func _entry_rect(entries: ItemList, index: int) -> Rect2:
	var rect := entries.get_item_rect(index, false)
	rect.position.y -= entries.get_v_scroll_bar().value
	rect = rect.intersection(Rect2(Vector2.ZERO, entries.size))
	return rect if entries.get_item_at_position(rect.get_center(), true) == index else Rect2()
