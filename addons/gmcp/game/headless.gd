@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Gives a headless game's windows the sizes that they would have on a screen.

## What a window's max_size is where Godot draws.
const LARGEST_WINDOW := Vector2i(16384, 16384)

## By the id of each window that is popping up, the rectangles that it has had since.
var _rects: Dictionary[int, Array] = {}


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
	elif window and not window.about_to_popup.is_connected(_begin.bind(window)):
		window.about_to_popup.connect(_begin.bind(window))
		window.size_changed.connect(_note.bind(window))
		window.visibility_changed.connect(_restore_size.bind(window))


func _begin(window: Window) -> void:
	_rects[window.get_instance_id()] = []
	_note(window)


func _note(window: Window) -> void:
	if window.get_instance_id() in _rects:
		_rects[window.get_instance_id()].append(Rect2i(window.position, window.size))


## Godot gives a dialog the size that was asked for, moves it, and then shrinks it to fit the
## screen, whose size is 0.
func _restore_size(window: Window) -> void:
	if window.get_instance_id() not in _rects:
		return
	var rects := _rects[window.get_instance_id()]
	_rects.erase(window.get_instance_id())
	var before: Rect2i = rects[0]
	var least := Rect2i(window.position, window.size)
	var is_centred := window.initial_position != Window.WINDOW_INITIAL_POSITION_ABSOLUTE
	var has_moved := before.position != least.position
	if is_centred:
		has_moved = before.get_center().distance_to(least.get_center()) > 2.0
	var size := least.size
	for rect: Rect2i in rects:
		var is_before_move := has_moved and rect.position == before.position
		if is_before_move or rect.size.min(least.size) != rect.size:
			size = rect.size.max(least.size)
	if is_centred:
		window.position += Vector2i((window.size - size) / 2.0)
	window.size = size
