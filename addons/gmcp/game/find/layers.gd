@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## What a player sees in front of what. hit_test.gd has the same for the mouse, which differs.

const Appearance := preload("appearance.gd")
const Boxes := preload("boxes.gd")
const GmcpHitTest := preload("hit_test.gd")
const Listeners := preload("listeners.gd")

const OPAQUE := 0.95


## Whether [param box], in the node's viewport, shows at a pixel of a screenshot.
static func shows_at(node: Node, box: Rect2, pixel: Vector2) -> bool:
	if not Boxes.viewport_to_pixels(node).determinant() or node == node.get_tree().root:
		return false
	var outer := GmcpHitTest.outer_of(node as Window) if node is Window else null
	if outer:
		var frame := Boxes.viewport_to_pixels(outer) * GmcpHitTest.frame_of(node as Window)
		return (node as Window).visible and frame.has_point(pixel)
	if not (Boxes.viewport_to_pixels(node) * box).has_point(pixel):
		return false
	var shown: Variant = Boxes.on_screen(node, box)
	if shown == null or not (Boxes.to_pixels(node) * (shown as Rect2)).has_point(pixel):
		return false
	return GmcpHitTest.is_in_a_window(node) and Appearance.is_visible(node)


## Of nodes that are all at one spot. A button or a body goes before its caption or its sprite.
static func frontmost(nodes: Array) -> Node:
	var solid := nodes.filter(_is_solid)
	var front: Node = null
	for node: Node in solid if solid else nodes:
		front = node if front == null or is_over(node, front) else front
	var above := front
	while above:
		if above is BaseButton or above is CollisionObject2D or above is CollisionObject3D:
			return above if above in nodes else front
		above = above.get_parent()
	return front


static func _is_solid(node: Node) -> bool:
	return not node is Control or paint_of(node as Control) > 0.0 or Listeners.has_handler(node)


## Whether [param front] is drawn after [param back].
static func is_over(front: Node, back: Node) -> bool:
	var ours := _depth(front)
	var theirs := _depth(back)
	return front.is_greater_than(back) if ours == theirs else ours > theirs


## How much the control hides of what is behind it: 0 for nothing, 1 for all, or between.
static func paint_of(control: Control) -> float:
	var alpha := 0.5
	if control is ColorRect:
		alpha = (control as ColorRect).color.a
	elif control is Panel or control is PanelContainer:
		var style := control.get_theme_stylebox("panel")
		if style is StyleBoxFlat:
			alpha = (style as StyleBoxFlat).bg_color.a if style.get("draw_center") else 0.0
		elif style is StyleBoxEmpty:
			alpha = 0.0
	elif control is TextureRect:
		alpha = alpha if (control as TextureRect).texture else 0.0
	elif Boxes.is_layout(control) and not control.has_method("_draw"):
		alpha = 0.0
	# A shader may show the screen behind it.
	alpha = minf(alpha, 0.5) if control.material else alpha
	return alpha * control.self_modulate.a * Appearance.opacity_of(control)


## Sorts from back to front, by viewport and then by layer and z_index, or by distance.
static func _depth(node: Node) -> Array:
	var depth := [-INF, -INF, 0.0]
	if node is CanvasItem:
		var layer := (node as CanvasItem).get_canvas_layer_node()
		depth = [0.0, float(layer.layer) if layer else 0.0, _z_of(node as CanvasItem)]
	elif node is Node3D and node.get_viewport().get_camera_3d():
		var eye := node.get_viewport().get_camera_3d().global_position
		# What is large, such as a floor, is behind what stands on it.
		var size: float = node.call("get_aabb").size.length() if node is VisualInstance3D else 0.0
		depth = [-1.0, 0.0, -eye.distance_to((node as Node3D).global_position) - size / 2.0]
	var viewport := node.get_viewport()
	var outer := GmcpHitTest.outer_of(viewport)
	if outer and viewport is Window:
		var place := float(outer.get_embedded_subwindows().find(viewport as Window))
		return _depth(outer).slice(0, -3) + [1.0, place, 0.0] + depth
	if viewport is Window and (viewport as Window).get_window_id() > 0:
		return [2.0, float((viewport as Window).get_window_id()), 0.0] + depth
	return _depth(viewport.get_parent()) + depth if outer else depth


static func _z_of(item: CanvasItem) -> float:
	var parent := GmcpHitTest.parent_of(item)
	return item.z_index + (_z_of(parent) if parent and item.z_as_relative else 0.0)
