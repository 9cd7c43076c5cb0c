@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The items of a Tree, each as [row, column, part]. A part from 0 up is a button in that cell.

const CELL := -1
const ARROW := -2
## Its row is null.
const TITLE := -3


## Each as [item, text], of the rows that are neither hidden nor folded away.
static func list(tree: Tree) -> Array[Array]:
	var items: Array[Array] = []
	for column in tree.columns if tree.column_titles_visible else 0:
		items.append([[null, column, TITLE], tree.atr(tree.get_column_title(column))])
	var row := tree.get_root()
	if row and tree.hide_root:
		row = row.get_next_visible()
	while row:
		if row.get_first_child() and not row.disable_folding and not tree.hide_folding:
			items.append([[row, 0, ARROW], ""])
		for column in tree.columns:
			items.append([[row, column, CELL], tree.atr(row.get_text(column))])
			for button in row.get_button_count(column):
				items.append([[row, column, button], ""])
		row = row.get_next_visible()
	return items


static func tooltip_of(tree: Tree, item: Array) -> String:
	var row: TreeItem = item[0]
	match item[2]:
		TITLE:
			return ""
		CELL:
			return tree.atr(row.get_tooltip_text(item[1]))
		ARROW:
			return ("Expand " if row.collapsed else "Collapse ") + tree.atr(row.get_text(0))
	return tree.atr(row.get_button_tooltip_text(item[1], item[2]))


static func is_disabled(item: Array) -> bool:
	var row: TreeItem = item[0]
	if item[2] == CELL:
		return not row.is_selectable(item[1]) and not row.is_editable(item[1])
	return item[2] >= 0 and row.is_button_disabled(item[1], item[2])


static func rect_of(tree: Tree, item: Array) -> Rect2:
	var row: TreeItem = item[0]
	if row == null:
		return _title_rect(tree, item[1])
	var rect := tree.get_item_area_rect(row, item[1], maxi(item[2], -1))
	if item[2] == ARROW:
		var indent := tree.get_theme_constant("item_margin")
		var depth := -1 if tree.hide_root else 0
		var above := row.get_parent()
		while above:
			depth += 1
			above = above.get_parent()
		rect = Rect2(_left_of(tree, 0) + depth * indent, rect.position.y, indent, rect.size.y)
	return rect if tree.get_item_at_position(rect.get_center()) == row else Rect2()


## The signal that a click on the item brings, or "" if that depends on how the tree selects.
static func signal_of(item: Array) -> String:
	var names := {CELL: "", ARROW: "item_collapsed", TITLE: "column_title_clicked"}
	return names.get(item[2], "button_clicked")


static func _title_rect(tree: Tree, column: int) -> Rect2:
	var font := tree.get_theme_font("title_button_font")
	var height := font.get_height(tree.get_theme_font_size("title_button_font_size"))
	height += tree.get_theme_stylebox("title_button_normal").get_minimum_size().y
	var top := tree.get_theme_stylebox("panel").get_offset().y
	return Rect2(_left_of(tree, column), top, tree.get_column_width(column), height)


static func _left_of(tree: Tree, column: int) -> float:
	var left := tree.get_theme_stylebox("panel").get_offset().x - tree.get_scroll().x
	for earlier in column:
		left += tree.get_column_width(earlier)
	return left
