@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The rectangles that nodes take up. Where a function returns a Variant, it is a Rect2 or null.

const GmcpHitTest := preload("hit_test.gd")

## Far outside any viewport, for what is behind the camera.
const OUT_OF_SIGHT := Rect2(-1e6, -1e6, 1, 1)


## What the node itself draws, in its viewport.
static func drawn(node: Node) -> Variant:
	if node is Window:
		return (node as Window).get_visible_rect()
	if node is GeometryInstance3D:
		var box := (node as GeometryInstance3D).get_aabb()
		return _projected(node as Node3D, box) if box.has_surface() else null
	if not node is CanvasItem:
		return null
	var rect := local(node as CanvasItem)
	if rect.has_area() or (node is Control and not is_layout(node as Control)):
		return (node as CanvasItem).get_global_transform_with_canvas() * rect
	return null


## Where a node that draws nothing is in its viewport: its collision shapes, or else its origin.
static func place(node: Node) -> Variant:
	var rect: Variant = null
	if node is CollisionObject2D or node is CollisionObject3D:
		for id: int in node.call("get_shape_owners"):
			for i: int in node.call("shape_owner_get_shape_count", id):
				rect = merged(rect, _of_shape(node, id, i))
	return rect if rect != null else origin(node)


## A rectangle without a size.
static func origin(node: Node) -> Variant:
	if node is Node3D:
		return _projected(node as Node3D, AABB())
	if node is CanvasItem:
		return Rect2((node as CanvasItem).get_global_transform_with_canvas().origin, Vector2.ZERO)
	return null


## What the item itself draws, in its own coordinates.
static func local(item: CanvasItem) -> Rect2:
	var rect := Rect2()
	if item is Control:
		rect.size = (item as Control).size
	elif item is Sprite2D:
		rect = (item as Sprite2D).get_rect() if (item as Sprite2D).texture else rect
	elif item is AnimatedSprite2D:
		rect = _of_frame(item as AnimatedSprite2D)
	elif item is Polygon2D:
		rect = _around((item as Polygon2D).polygon)
		rect.position += (item as Polygon2D).offset
	elif item is TouchScreenButton:
		rect = _of_touch_button(item as TouchScreenButton)
	elif item is TileMapLayer and (item as TileMapLayer).tile_set:
		var cells := (item as TileMapLayer).get_used_rect()
		var tile := (item as TileMapLayer).tile_set.tile_size
		rect = Rect2(cells.position * tile, cells.size * tile)
	elif item is Line2D or item.has_method("_draw"):
		rect = RenderingServer.debug_canvas_item_get_rect(item.get_canvas_item())
	return rect


## Whether [param inner] is drawn where [param outer] is, and is not a HUD that it only holds.
static func goes_with(inner: Node, outer: Node) -> bool:
	if outer is Node3D:
		return inner is Node3D and inner.get_viewport() == outer.get_viewport()
	if outer is CanvasItem:
		return inner is CanvasItem and inner.call("get_canvas") == outer.call("get_canvas")
	return inner is CanvasItem or inner is Node3D


## Whether the control is of a class that only holds others.
static func is_layout(control: Control) -> bool:
	return control.get_class() == "Control" or control is Container


## The part of [param rect], which is in the node's viewport, that is neither clipped nor off
## screen. It is in the coordinates of the outermost viewport.
static func on_screen(node: Node, rect: Rect2) -> Variant:
	var viewport := node.get_viewport()
	var bounds: Array[Rect2] = [viewport.get_visible_rect()]
	var above := GmcpHitTest.parent_of(node as CanvasItem) if node is CanvasItem else null
	while above:
		if above is Control and (above as Control).clip_contents:
			bounds.append(above.get_global_transform_with_canvas() * local(above))
		above = GmcpHitTest.parent_of(above)
	for bound in bounds:
		if not (bound.intersects(rect) if rect.has_area() else bound.has_point(rect.position)):
			return null
		rect = rect.intersection(bound) if rect.has_area() else rect
	var outer := GmcpHitTest.outer_of(viewport)
	if outer == null:
		return rect
	var holder := outer if viewport is Window else viewport.get_parent()
	return on_screen(holder, GmcpHitTest.to_outer(viewport) * rect)


## From the outermost viewport around [param node] to the pixels of a screenshot.
static func to_pixels(node: Node) -> Transform2D:
	var outermost := GmcpHitTest.outermost(node.get_viewport())
	var root := node.get_tree().root
	if outermost == root or not outermost is Window:
		return outermost.get_stretch_transform()
	var offset := (outermost as Window).position - root.position
	var in_root := outermost.get_final_transform().translated(offset)
	return pixels_to_window(root).affine_inverse() * in_root


## From a screenshot, through the game's coordinates, to the main window with its black bars.
static func pixels_to_window(root: Window) -> Transform2D:
	return root.get_final_transform() * root.get_stretch_transform().affine_inverse()


## From the viewport of [param node] to the pixels of a screenshot.
static func viewport_to_pixels(node: Node) -> Transform2D:
	return to_pixels(node) * GmcpHitTest.to_outermost(node.get_viewport())


## In the pixels of a screenshot.
static func of_window(window: Window) -> Rect2:
	return viewport_to_pixels(window) * window.get_visible_rect()


## As [x, y, width, height].
static func rounded(rect: Rect2) -> Array[int]:
	var corner := Vector2i(rect.position.round())
	var size := Vector2i(rect.end.round()) - corner
	return [corner.x, corner.y, size.x, size.y]


static func merged(one: Variant, other: Variant) -> Variant:
	if one == null or other == null:
		return other if one == null else one
	return (one as Rect2).merge(other)


static func _of_shape(body: Node, id: int, index: int) -> Rect2:
	var shape: Resource = body.call("shape_owner_get_shape", id, index)
	var placed: Variant = body.call("shape_owner_get_transform", id)
	if shape is Shape3D:
		return _projected(body as Node3D, placed * (shape as Shape3D).get_debug_mesh().get_aabb())
	var to_viewport := (body as Node2D).get_global_transform_with_canvas()
	return to_viewport * placed * (shape as Shape2D).get_rect()


static func _of_frame(sprite: AnimatedSprite2D) -> Rect2:
	var frames := sprite.sprite_frames
	if frames == null or not frames.has_animation(sprite.animation):
		return Rect2()
	var texture := frames.get_frame_texture(sprite.animation, sprite.frame)
	var size := texture.get_size() if texture else Vector2.ZERO
	return Rect2(sprite.offset - (size / 2.0 if sprite.centered else Vector2.ZERO), size)


static func _of_touch_button(button: TouchScreenButton) -> Rect2:
	var size := button.texture_normal.get_size() if button.texture_normal else Vector2.ZERO
	if button.shape == null:
		return Rect2(Vector2.ZERO, size)
	var rect := button.shape.get_rect()
	if button.shape_centered:
		rect.position += (size if button.texture_normal else rect.size) / 2.0
	return rect


static func _around(points: PackedVector2Array) -> Rect2:
	var rect := Rect2(points[0], Vector2.ZERO) if points else Rect2()
	for point in points:
		rect = rect.expand(point)
	return rect


## [param box] is in the node's own coordinates.
static func _projected(node: Node3D, box: AABB) -> Rect2:
	var camera := node.get_viewport().get_camera_3d()
	if camera == null:
		return OUT_OF_SIGHT
	var eye := camera.get_camera_transform()
	var near := Plane(-eye.basis.z, eye.origin - eye.basis.z * camera.near)
	var ahead: Array[Vector3] = []
	var behind: Array[Vector3] = []
	for i in 8:
		var corner := node.global_transform * box.get_endpoint(i)
		(ahead if near.is_point_over(corner) else behind).append(corner)
	if ahead.all(
		func(it: Vector3) -> bool: return not behind and near.distance_to(it) > camera.far
	):
		return OUT_OF_SIGHT
	var points := PackedVector2Array()
	for corner in ahead:
		points.append(camera.unproject_position(corner))
		# A floor reaches behind the camera, and is cut off where it passes that.
		for other in behind:
			var cut: Variant = near.intersects_segment(corner, other)
			if cut != null:
				points.append(camera.unproject_position(cut))
	return _around(points)
