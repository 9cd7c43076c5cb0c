@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Where a node is in its viewport, as the points worth trying for a click, best first.

const Appearance := preload("appearance.gd")
const Boxes := preload("boxes.gd")

## Fractions of a width or a height.
const STOPS: Array[float] = [0.5, 0.3, 0.7, 0.08, 0.92]


static func spread(rect: Rect2, to_viewport: Transform2D) -> PackedVector2Array:
	var points := PackedVector2Array()
	if rect.has_area() and to_viewport.determinant() != 0.0:
		for y in STOPS:
			for x in STOPS:
				points.append(to_viewport * (rect.position + rect.size * Vector2(x, y)))
	return points


## For a Node2D or a Node3D. One without a shape takes that of its first child with one.
static func of_world_node(node: Node) -> PackedVector2Array:
	var points := _of_2d(node as Node2D) if node is Node2D else _of_3d(node as Node3D)
	for child in node.get_children():
		if points.is_empty() and (child is Node2D or child is Node3D):
			points = of_world_node(child) if Appearance.is_shown(child) else points
	return points


## The areas and bodies that the engine's picking would find at a point of [param viewport].
static func picked(viewport: Viewport, point: Vector2) -> Array[Node]:
	var found := picked_2d(viewport, point, null)
	for layer: CanvasLayer in viewport.find_children("", "CanvasLayer", true, false):
		found += picked_2d(viewport, point, layer)
	var solid := picked_3d(viewport, point) if viewport.get_camera_3d() else null
	if solid:
		found.append(solid)
	return found


static func picked_2d(viewport: Viewport, point: Vector2, layer: CanvasLayer) -> Array[Node]:
	var probe := PhysicsPointQueryParameters2D.new()
	probe.collide_with_areas = true
	var placed := layer.get_final_transform() if layer else viewport.canvas_transform
	probe.position = placed.affine_inverse() * point
	probe.canvas_instance_id = layer.get_instance_id() if layer else 0
	var found: Array[Node] = []
	for hit in viewport.find_world_2d().direct_space_state.intersect_point(probe, 64):
		if hit["collider"] is CollisionObject2D and hit["collider"].input_pickable:
			found.append(hit["collider"])
	return found


## The nearest pickable 3D object at a point of [param viewport], or null.
static func picked_3d(viewport: Viewport, point: Vector2) -> Node:
	var camera := viewport.get_camera_3d()
	var from := camera.project_ray_origin(point)
	var ray := PhysicsRayQueryParameters3D.create(
		from, from + camera.project_ray_normal(point) * camera.far
	)
	ray.collide_with_areas = true
	var space := camera.get_world_3d().direct_space_state
	var hit := space.intersect_ray(ray)
	while hit and is_same(hit["collider"].get("input_ray_pickable"), false):
		ray.exclude += [hit["rid"]] as Array[RID]
		hit = space.intersect_ray(ray)
	return hit["collider"] as Node if hit else null


static func _of_2d(node: Node2D) -> PackedVector2Array:
	var to_viewport := node.get_global_transform_with_canvas()
	if node is CollisionObject2D:
		var body := node as CollisionObject2D
		var points := PackedVector2Array()
		for id in body.get_shape_owners():
			var placed := to_viewport * body.shape_owner_get_transform(id)
			for i in body.shape_owner_get_shape_count(id):
				points += spread(body.shape_owner_get_shape(id, i).get_rect(), placed)
		return points
	if node is Polygon2D:
		return _of_polygon(node as Polygon2D, to_viewport)
	return spread(Boxes.local(node), to_viewport)


static func _of_polygon(shape: Polygon2D, to_viewport: Transform2D) -> PackedVector2Array:
	var points := PackedVector2Array()
	var corners := Geometry2D.triangulate_polygon(shape.polygon)
	for first in range(0, corners.size(), 3):
		var sum := Vector2.ZERO
		for corner in corners.slice(first, first + 3):
			sum += shape.polygon[corner]
		points.append(to_viewport * (sum / 3.0 + shape.offset))
	return points


static func _of_3d(node: Node3D) -> PackedVector2Array:
	var boxes: Array[AABB] = []
	if node is CollisionObject3D:
		var body := node as CollisionObject3D
		for id in body.get_shape_owners():
			for i in body.shape_owner_get_shape_count(id):
				var box := body.shape_owner_get_shape(id, i).get_debug_mesh().get_aabb()
				boxes.append(body.shape_owner_get_transform(id) * box)
	elif node is GeometryInstance3D:
		boxes.append((node as GeometryInstance3D).get_aabb())
	var camera := node.get_viewport().get_camera_3d()
	var points := PackedVector2Array()
	for box in boxes:
		# The middle, and half way from there to each corner.
		for i in range(-1, 8):
			var local := box.get_center().lerp(box.get_endpoint(maxi(i, 0)), 0.5 if i >= 0 else 0.0)
			var spot := node.global_transform * local
			var is_seen := camera != null and not camera.is_position_behind(spot)
			points.append(camera.unproject_position(spot) if is_seen else -Vector2.ONE)
	return points
