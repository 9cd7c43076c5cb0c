@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Parts whose place Godot does not tell, laid out here as it lays them out.


static func menu_title(bar: MenuBar, menu: int) -> Rect2:
	var font := bar.get_theme_font("font")
	var font_size := bar.get_theme_font_size("font_size")
	var padding := bar.get_theme_stylebox("normal").get_minimum_size()
	var rect := Rect2()
	var left := 0.0
	for i in menu + 1:
		if not bar.is_menu_hidden(i):
			var title := bar.atr(bar.get_menu_title(i))
			var size := font.get_string_size(title, HORIZONTAL_ALIGNMENT_LEFT, -1, font_size)
			rect = Rect2(Vector2(left, 0), size + padding)
			left = rect.end.x + bar.get_theme_constant("h_separation")
	if bar.is_layout_rtl():
		rect.position.x = bar.size.x - rect.end.x
	return rect


## In the menu's viewport, and empty if it is scrolled away.
static func menu_entry(menu: PopupMenu, entry: int) -> Rect2:
	var scroller: ScrollContainer = menu.find_children("", "ScrollContainer", true, false)[0]
	var top := -float(scroller.scroll_vertical)
	for earlier in entry:
		top += _entry_height(menu, earlier)
	var rect := Rect2(0, top, scroller.size.x, _entry_height(menu, entry))
	var is_in_view := rect.get_center().y > 0 and rect.get_center().y < scroller.size.y
	return scroller.get_global_transform_with_canvas() * rect if is_in_view else Rect2()


## [param tab] is where the whole tab is.
static func tab_cross(tabs: TabBar, tab: Rect2) -> Rect2:
	var size := tabs.get_theme_icon("close").get_size()
	size += tabs.get_theme_stylebox("button_highlight").get_minimum_size()
	var margin := tabs.get_theme_stylebox("tab_selected").get_margin(SIDE_RIGHT)
	var left := tab.position.x + margin if tabs.is_layout_rtl() else tab.end.x - margin - size.x
	return Rect2(Vector2(left, tab.get_center().y - size.y / 2.0), size)


## An embedded window's title bar, or the cross on it, in the window's own viewport.
static func window_bar(window: Window, only_cross: bool) -> Rect2:
	var height := window.get_theme_constant("title_height")
	var rect := Rect2(0, -height, window.size.x, height)
	var cross := Vector2(
		window.size.x - window.get_theme_constant("close_h_offset"),
		-window.get_theme_constant("close_v_offset")
	)
	rect.size.x = cross.x
	if only_cross:
		rect = Rect2(cross, window.get_theme_icon("close").get_size())
	return window.get_final_transform().affine_inverse() * rect


## The part of a control that a click on it is meant for: its title bar or dragger, or all of it.
static func handle(control: Control) -> Rect2:
	if control is GraphNode or control is GraphFrame:
		return (control.call("get_titlebar_hbox") as Control).get_rect()
	for child in control.get_children(true) if control is SplitContainer else []:
		if child.is_class("SplitContainerDragger") and (child as Control).visible:
			return (child as Control).get_rect()
	var rect := Rect2(Vector2.ZERO, control.size)
	if control.is_class("FoldableContainer") and not control.get("folded"):
		var font := control.get_theme_font("font")
		rect.size.y = font.get_height(control.get_theme_font_size("font_size"))
		rect.size.y += control.get_theme_stylebox("title_panel").get_minimum_size().y
		if control.get("title_position") != 0:
			rect.position.y = control.size.y - rect.size.y
	return rect


static func _entry_height(menu: PopupMenu, entry: int) -> float:
	var height := menu.get_theme_font("font").get_height(menu.get_theme_font_size("font_size"))
	if menu.is_item_separator(entry) and menu.get_item_text(entry).is_empty():
		height = menu.get_theme_stylebox("separator").get_minimum_size().y
	elif menu.is_item_checkable(entry):
		height = maxf(height, menu.get_theme_icon("checked").get_height())
	var icon := menu.get_item_icon(entry)
	if icon:
		var widest: float = icon.get_width()
		for limit: int in [
			menu.get_theme_constant("icon_max_width"), menu.get_item_icon_max_width(entry)
		]:
			widest = minf(widest, limit) if limit > 0 else widest
		height = maxf(height, icon.get_height() * widest / maxi(icon.get_width(), 1))
	return ceilf(height) + menu.get_theme_constant("v_separation")
