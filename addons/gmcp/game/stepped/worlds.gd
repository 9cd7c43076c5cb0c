@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Gives the root new worlds between two scenes. A physics space that has held bodies pairs up the
## next ones in another order than a new space does, and they then fall differently.

const DIMENSIONS: Array[String] = ["2D", "3D"]
## Nodes that do not wholly follow their viewport into another world.
const ROOTED := {
	"2D":
	[
		"Camera2D",
		"CanvasModulate",
		"Joint2D",
		"Light2D",
		"LightOccluder2D",
		"NavigationAgent2D",
		"NavigationLink2D",
		"NavigationObstacle2D",
		"NavigationRegion2D",
		"TileMapLayer",
	],
	"3D":
	[
		"Camera3D",
		"GridMap",
		"Joint3D",
		"NavigationAgent3D",
		"NavigationLink3D",
		"NavigationObstacle3D",
		"NavigationRegion3D",
		"WorldEnvironment",
	],
}
## What an autoload may have set up once. The names are those of the servers' constants and methods.
const SPACE_PARAMETERS: Array[String] = ["GRAVITY", "GRAVITY_VECTOR", "LINEAR_DAMP", "ANGULAR_DAMP"]
const MAP_PARAMETERS: Array[String] = [
	"cell_height",
	"cell_size",
	"edge_connection_margin",
	"link_connection_radius",
	"merge_rasterizer_cell_scale",
	"up",
	"use_edge_connections",
]


## Null if this build of the engine lacks it.
static func server(name: String) -> Object:
	return Engine.get_singleton(name) if Engine.has_singleton(name) else null


static func renew(root: Window) -> void:
	var kept := root.find_children("*", "", true, false)
	for dimension in DIMENSIONS:
		var property := "world_" + dimension.to_lower()
		var old: Resource = root.get(property)
		if old == null or _is_in_use(old, dimension, kept):
			continue
		var world := old.duplicate()
		_copy_parameters(old, world, dimension)
		root.set(property, world)


## Whether a node that outlives the scene would be left behind in [param world].
static func _is_in_use(world: Resource, dimension: String, kept: Array[Node]) -> bool:
	var parts: Array = [world]
	for part: String in ["space", "navigation_map", "canvas", "scenario"]:
		if part in world:
			parts.append(world.get(part))
	for node in kept:
		for type: String in ROOTED[dimension]:
			if node.is_class(type):
				return true
		if node is Viewport and node.get("world_" + dimension.to_lower()) == world:
			return true
		if node.get_script() and _refers_to(node, parts, "PhysicsDirectSpaceState" + dimension):
			return true
	return false


static func _refers_to(node: Node, parts: Array, state_class: String) -> bool:
	var script: Script = node.get_script()
	for property in script.get_script_property_list():
		if property["type"] not in [TYPE_NIL, TYPE_OBJECT, TYPE_RID]:
			continue
		# A getter is the game's code, which may count on a scene. It also keeps no value.
		if node.has_method("@%s_getter" % property["name"]):
			continue
		var value: Variant = node.get(property["name"])
		if value in parts or (is_instance_valid(value) and value.is_class(state_class)):
			return true
	return false


static func _copy_parameters(from: Resource, to: Resource, dimension: String) -> void:
	var physics := server("PhysicsServer" + dimension)
	if physics:
		for parameter in SPACE_PARAMETERS:
			var key := ClassDB.class_get_integer_constant(
				"PhysicsServer" + dimension, "AREA_PARAM_" + parameter
			)
			physics.area_set_param(to.space, key, physics.area_get_param(from.space, key))
	var navigation := server("NavigationServer" + dimension)
	for parameter in MAP_PARAMETERS:
		if navigation and navigation.has_method("map_get_" + parameter):
			var value: Variant = navigation.call("map_get_" + parameter, from.navigation_map)
			navigation.call("map_set_" + parameter, to.navigation_map, value)
