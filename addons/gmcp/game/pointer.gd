@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Where the mouse is, in window pixels, and the window that it moves in.
##
## In a window, Godot answers get_mouse_position() by asking the system, whatever events it has
## seen. Only moving the system's pointer changes that, which is done where it is nobody's.

const Events := preload("input_events.gd")

const WARP_VARIABLE := "GMCP_WARP_POINTER"
const ECHO_LIMIT_MS := 1000

var position := Vector2.ZERO
## Whether a client has put it anywhere.
var is_placed := false

var _root: Window
var _is_headless := DisplayServer.get_name() == "headless"
var _may_warp := is_warp_allowed()
## Where it was before a client moved it, or infinite if none has.
var _home := Vector2.INF


func _init(root: Window) -> void:
	_root = root


func from_viewport(point: Vector2) -> Vector2:
	return _root.get_final_transform() * point


func is_captured() -> bool:
	return Input.mouse_mode == Input.MOUSE_MODE_CAPTURED


## Whether a game that polls the mouse's position gets another than its events had.
func is_stale() -> bool:
	return is_placed and not is_captured() and _polled().distance_to(position) > 2


## Call before the first input that Godot may take for the mouse's, which a touch is too.
func remember_home() -> void:
	if not _home.is_finite():
		_home = _polled()


func move(to: Vector2, relative: Vector2) -> void:
	remember_home()
	is_placed = true
	position = to
	if _warp() and _adopt_echo(relative):
		return
	var motion := InputEventMouseMotion.new()
	_describe(motion, relative)
	Input.parse_input_event(motion)
	Input.flush_buffered_events()


## Goes back to where it was at first, and hovers over nothing. No node gets a motion.
func forget() -> void:
	if not _home.is_finite():
		return
	var was_disabled := _root.gui_disable_input
	_root.gui_disable_input = true
	move(_home, Vector2.ZERO)
	_root.gui_disable_input = was_disabled
	_home = Vector2.INF
	position = Vector2.ZERO
	is_placed = false


func _polled() -> Vector2:
	return from_viewport(_root.get_mouse_position())


func _describe(motion: InputEventMouseMotion, relative: Vector2) -> void:
	motion.position = position
	motion.global_position = position
	Events.set_distance(motion, relative)
	motion.button_mask = Input.get_mouse_button_mask()
	motion.pressure = 1.0 if motion.button_mask & MOUSE_BUTTON_MASK_LEFT else 0.0
	Events.apply_modifiers(motion)


## Whether the system's pointer moved to a new place in the window.
func _warp() -> bool:
	if _is_headless or not _may_warp or is_captured():
		return false
	var before := DisplayServer.mouse_get_position()
	DisplayServer.warp_mouse(Vector2i(position.round()))
	var after := DisplayServer.mouse_get_position()
	return after != before and Rect2i(_root.position, _root.size).has_point(after)


## The system reports a warp as a motion, late and without the keys and buttons that are held here.
## That event cannot be dropped, so it is awaited and corrected before any node gets it.
func _adopt_echo(relative: Vector2) -> bool:
	var echoes: Array[InputEvent] = []
	var adopt := func(event: InputEvent) -> void:
		if event is InputEventMouseMotion:
			echoes.append(event)
			_describe(event as InputEventMouseMotion, relative)
			_emulate_drag(relative)
	_root.window_input.connect(adopt)
	var deadline := Time.get_ticks_msec() + ECHO_LIMIT_MS
	while echoes.is_empty() and Time.get_ticks_msec() < deadline:
		OS.delay_usec(200)
		DisplayServer.process_events()
	_root.window_input.disconnect(adopt)
	return not echoes.is_empty()


## Godot does this for a motion that has the button from the start.
func _emulate_drag(relative: Vector2) -> void:
	if Input.emulate_touch_from_mouse and Input.is_mouse_button_pressed(MOUSE_BUTTON_LEFT):
		var drag := Events.finger_motion(0, position, relative)
		drag.device = InputEvent.DEVICE_ID_EMULATION
		_root.push_input(drag)


static func is_warp_allowed() -> bool:
	if OS.get_environment(WARP_VARIABLE):
		return OS.get_environment(WARP_VARIABLE) == "1"
	if DisplayServer.get_name() != "X11":
		return false
	# The Xvfb of `--display virtual` has its secret in the registry, and writes no lock file.
	if OS.get_environment("XAUTHORITY").match("*/slots/*.xauthority"):
		return true
	var display := OS.get_environment("DISPLAY")
	if not display.begins_with(":"):
		return false
	var lock := "/tmp/.X%s-lock" % display.substr(1).get_slice(".", 0)
	var server := _process_status(str(_first_line(lock).to_int()))
	var own := _process_status("self")
	# An xvfb-run of this game alone is the parent of both. Games that share one share its pointer.
	return server.size() > 3 and own.size() > 3 and server[1] == "(Xvfb)" and server[3] == own[3]


## The id, name, state and parent, and more.
static func _process_status(id: String) -> PackedStringArray:
	return _first_line("/proc/%s/stat" % id).split(" ")


static func _first_line(path: String) -> String:
	var file := FileAccess.open(path, FileAccess.READ)
	return file.get_line().strip_edges() if file else ""
