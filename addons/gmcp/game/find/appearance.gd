@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## What a person sees of a node: whether it shows, and the text on it.

## Of a node with its children: they draw nothing, nothing that a player sees, or something.
enum GmcpSight { NOTHING, UNSEEN, SEEN }

const Boxes := preload("boxes.gd")
const GmcpHitTest := preload("hit_test.gd")

## An alpha that nobody can see.
const CLEAR := 0.01
## In pixels. A control whose scale is 0 still has a trace of a size.
const THINNEST := 0.05


## As [method is_visible], or null for a node that has no look, such as a Timer.
static func visibility(node: Node) -> Variant:
	return is_visible(node) if _has_look(node) else null


## As a player would judge: it is shown, and some of it is on screen and not transparent.
static func is_visible(node: Node) -> bool:
	if not is_shown(node) or opacity_of(node) <= CLEAR:
		return false
	var sight := _sight(node, true)
	if sight != GmcpSight.NOTHING:
		return sight == GmcpSight.SEEN
	var place: Variant = Boxes.place(node)
	return place == null or Boxes.on_screen(node, place) != null


## Whether neither it nor anything that it is in is hidden.
static func is_shown(node: Node) -> bool:
	if not _has_look(node):
		return false
	var is_in_tree := node is CanvasItem or node is Node3D
	var shows: bool = node.call("is_visible_in_tree") if is_in_tree else node.get("visible")
	if node is TouchScreenButton and not DisplayServer.is_touchscreen_available():
		shows = shows and node.get("visibility_mode") == TouchScreenButton.VISIBILITY_ALWAYS
	return shows and _is_viewport_shown(node.get_viewport())


## The alpha that the node shares with its children.
static func opacity_of(node: Node) -> float:
	var alpha := 1.0
	var item := node as CanvasItem
	while item:
		# A group draws its children as its own picture.
		alpha *= item.modulate.a * (item.self_modulate.a if item is CanvasGroup else 1.0)
		item = GmcpHitTest.parent_of(item)
	var container := node.get_viewport().get_parent() as SubViewportContainer
	return alpha * opacity_of(container) * container.self_modulate.a if container else alpha


## Whether it draws something, with its children, and all of that is transparent.
static func is_transparent(node: Node) -> bool:
	if opacity_of(node) <= CLEAR:
		return true
	return Boxes.drawn(node) != null and is_clear(node) and not _has_paint(node)


## Whether what the node itself draws is transparent, whatever its children show.
static func is_clear(node: Node) -> bool:
	var alpha := opacity_of(node)
	if node is GeometryInstance3D:
		alpha *= 1.0 - (node as GeometryInstance3D).transparency
		alpha *= node.get("modulate").a if node is Label3D or node is SpriteBase3D else 1.0
	# A button that only hides its own face is a hotspot on the picture behind it.
	elif node is CanvasItem and not (node is BaseButton and not text_of(node)):
		alpha *= (node as CanvasItem).self_modulate.a
	if node is ColorRect and (node as ColorRect).material == null:
		alpha *= (node as ColorRect).color.a
	elif node is Label:
		alpha *= _ink_of(node as Label)
	if node is Label or node is RichTextLabel:
		alpha *= float(node.get("visible_characters") != 0 or not text_of(node))
	return alpha <= CLEAR


## For a node that is shown, and itself draws [param rect].
static func is_seen_at(node: Node, rect: Rect2) -> bool:
	var has_size := minf(rect.size.x, rect.size.y) > THINNEST
	return has_size and not is_clear(node) and Boxes.on_screen(node, rect) != null


## All that the node takes up in its viewport, as a Rect2, or null if it has no place. One that
## draws nothing itself takes up what its children do.
static func extent_of(node: Node) -> Variant:
	var rect: Variant = _drawn_extent(node)
	return Boxes.place(node) if rect == null else rect


## A String, or null for a node that shows no text.
static func text_of(node: Node) -> Variant:
	var text: String
	if node is RichTextLabel:
		text = (node as RichTextLabel).get_parsed_text()
	elif node is LineEdit:
		var field := node as LineEdit
		text = field.secret_character.repeat(field.text.length()) if field.secret else field.text
	elif node is SpinBox:
		return text_of((node as SpinBox).get_line_edit())
	elif node is TextEdit:
		text = (node as TextEdit).text
	elif node is Label or node is Label3D:
		text = node.atr(str(node.get("text")))
		text = text.to_upper() if node.get("uppercase") else text
	elif node is Button or node is LinkButton:
		text = node.atr(str(node.get("text")))
	elif _has_title(node):
		text = node.atr(str(node.get("title")))
	else:
		return _drawn_text(node as Control) if node is Control and node.get_script() else null
	return text.strip_edges()


## Whether a person would read [param shown] as [param wanted], wherever its lines break.
static func reads_as(shown: Variant, wanted: String) -> bool:
	return shown != null and (shown == wanted or _words(shown) == _words(wanted))


## The same, for any part of [param shown].
static func reads_in(shown: String, wanted: String) -> bool:
	return wanted in shown or (wanted.strip_edges() and one_line(wanted) in one_line(shown))


static func one_line(text: String) -> String:
	return " ".join(_words(text))


## The prompt that an empty field shows, or "".
static func placeholder_of(node: Node) -> String:
	if (node is LineEdit or node is TextEdit) and node.get("text") == "":
		return node.atr(str(node.get("placeholder_text"))).strip_edges()
	return ""


static func _has_look(node: Node) -> bool:
	return node is CanvasItem or node is Node3D or node is CanvasLayer or node is Window


## The alpha of its letters, or of their outline if that shows more.
static func _ink_of(label: Label) -> float:
	var settings := label.label_settings
	var fill := settings.font_color if settings else label.get_theme_color("font_color")
	var edge := settings.outline_color if settings else label.get_theme_color("font_outline_color")
	var width := settings.outline_size if settings else label.get_theme_constant("outline_size")
	return maxf(fill.a, edge.a if width > 0 else 0.0)


static func _sight(node: Node, is_parent_shown: bool) -> GmcpSight:
	var shows: bool = is_parent_shown and node.get("visible")
	var sight := GmcpSight.NOTHING
	var rect: Variant = Boxes.drawn(node)
	if rect != null:
		if shows and is_seen_at(node, rect):
			return GmcpSight.SEEN
		sight = GmcpSight.UNSEEN
	for child in node.get_children(true):
		if sight == GmcpSight.SEEN or (sight == GmcpSight.UNSEEN and not shows):
			break
		if Boxes.goes_with(child, node):
			sight = maxi(sight, _sight(child, shows)) as GmcpSight
	return sight


static func _has_paint(node: Node) -> bool:
	for child in node.get_children(true):
		if Boxes.goes_with(child, node) and child.get("visible"):
			if (Boxes.drawn(child) != null and not is_clear(child)) or _has_paint(child):
				return true
	return false


static func _drawn_extent(node: Node) -> Variant:
	var rect: Variant = Boxes.drawn(node)
	if rect == null:
		for child in node.get_children():
			if Boxes.goes_with(child, node) and child.get("visible"):
				var part: Variant = _drawn_extent(child)
				rect = rect if is_same(part, Boxes.OUT_OF_SIGHT) else Boxes.merged(rect, part)
	return rect


static func _words(text: String) -> PackedStringArray:
	return text.replace("\n", " ").replace("\r", " ").replace("\t", " ").split(" ", false)


## A control that a script draws is taken at its word, if it has `get_text()` or `text` as Godot's
## do. The text of a label in it stays that label's alone.
static func _drawn_text(control: Control) -> Variant:
	var has_getter := control.has_method("get_text")
	has_getter = has_getter and control.get_method_argument_count("get_text") == 0
	if not (has_getter or control.has_method("_draw")) or not is_shown(control):
		return null
	if not control.is_node_ready():
		return null
	var text: Variant = control.call("get_text") if has_getter else control.get("text")
	if not text is String:
		return null
	for inner in control.find_children("", "Control", true, false):
		if inner.get("text") is String and inner.get("text") == text:
			return null
	return text.strip_edges()


static func _has_title(node: Node) -> bool:
	if node is Window:
		return node.get_parent() != null and not (node as Window).borderless
	return node is GraphNode or node is GraphFrame or node.is_class("FoldableContainer")


static func _is_viewport_shown(viewport: Viewport) -> bool:
	if viewport is Window:
		return (viewport as Window).visible
	var container := viewport.get_parent() as SubViewportContainer
	return container == null or is_shown(container)
