@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Gives a headless game's windows the sizes that they would have on a screen.

## What a window's max_size is where Godot draws.
const LARGEST_WINDOW := Vector2i(16384, 16384)

## By the id of each window that is about to pop up.
var _sizes: Dictionary[int, Vector2i] = {}


## Godot makes the root 64 pixels square, which moves or hides most of a game.
func _init(tree: SceneTree) -> void:
	tree.root.size = Vector2i(_project_size("width"), _project_size("height"))
	tree.node_added.connect(_on_node_added)


static func _project_size(side: String) -> int:
	var size := "display/window/size/"
	var override: int = ProjectSettings.get_setting_with_override(
		size + "window_%s_override" % side
	)
	if override > 0:
		return override
	return ProjectSettings.get_setting_with_override(size + "viewport_" + side)


func _on_node_added(node: Node) -> void:
	var window := node as Window
	if window is Popup:
		# With a max_size of 0, a tooltip at the screen's edge is pushed under the pointer.
		if window.theme_type_variation == &"TooltipPanel" and not window.max_size:
			window.max_size = LARGEST_WINDOW
	elif window and not window.about_to_popup.is_connected(_note_size.bind(window)):
		window.about_to_popup.connect(_note_size.bind(window))
		window.visibility_changed.connect(_restore_size.bind(window))


func _note_size(window: Window) -> void:
	_sizes[window.get_instance_id()] = window.size


## Godot shrinks a dialog to fit the screen, whose size is 0. The size that was asked for is lost,
## but a dialog that was centred has the place that goes with it.
func _restore_size(window: Window) -> void:
	var size: Vector2i = _sizes.get(window.get_instance_id(), window.size)
	_sizes.erase(window.get_instance_id())
	if size.min(window.size) == size:
		return
	if window.initial_position != Window.WINDOW_INITIAL_POSITION_ABSOLUTE:
		window.position += Vector2i((window.size - size) / 2.0)
	else:
		var around := Vector2i(window.get_tree().root.get_visible_rect().size)
		var centred := around - 2 * window.position
		if centred.distance_to(size) > 2.0 and centred.min(window.size) == window.size:
			size = centred
	window.size = size
