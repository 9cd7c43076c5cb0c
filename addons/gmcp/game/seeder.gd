@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Seeds the global random number generator, and again once a scene's `_ready` may have undone that.

const VARIABLE := "GMCP_SEED"

## Both are an int, or null for no seed.
var _launch_seed: Variant
var _seed: Variant
## Scenes started since the last seeding, so that a level that is played twice differs.
var _scenes := 0


func _init() -> void:
	var text := OS.get_environment(VARIABLE)
	if text.is_valid_int():
		_launch_seed = text.to_int()
	elif text:
		push_error('gmcp: %s is "%s"; it must be an integer.' % [VARIABLE, text])
	restore()


func has_seed() -> bool:
	return _seed != null


func watch(tree: SceneTree) -> void:
	tree.root.child_entered_tree.connect(_on_root_child)


func use(value: int) -> void:
	_seed = value
	_scenes = 0
	seed(value)


## Starts the current seed's sequence again.
func rewind() -> void:
	if _seed != null:
		var value: int = _seed
		use(value)


## Goes back to the launch's seed, or to chance if it had none.
func restore() -> void:
	if _launch_seed != null:
		_seed = _launch_seed
		rewind()
	elif _seed != null:
		_seed = null
		randomize()


func _on_root_child(node: Node) -> void:
	if _seed == null or node != node.get_tree().current_scene:
		return
	# The old scene has run for part of a frame since a command asked for this one.
	_reseed("enter")
	if not node.ready.is_connected(_on_scene_ready):
		node.ready.connect(_on_scene_ready, CONNECT_ONE_SHOT)


func _on_scene_ready() -> void:
	_reseed("ready")
	_scenes += 1


func _reseed(moment: String) -> void:
	seed(hash([_seed, _scenes, moment]))
