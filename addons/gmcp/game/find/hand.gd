@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The mouse, a finger and the keys, at work in the game's window or in another of the system's.
##
## Points are in the viewport of that window.

const GmcpDevices := preload("../devices.gd")
const Events := preload("../input_events.gd")
const GmcpPointer := preload("../pointer.gd")

## Godot starts a drag on one motion, and finds where it may drop on a later one.
const DRAG_MOTIONS := 8

var _devices: GmcpDevices
var _pointer: GmcpPointer
var _window: Window
var _is_finger: bool


func _init(devices: GmcpDevices, window: Window, is_finger: bool) -> void:
	_devices = devices
	_pointer = devices.state.pointer
	_window = window
	_is_finger = is_finger


## A finger does not hover.
func move_to(point: Vector2) -> void:
	if not _is_finger:
		_devices.send(_move.bind(_in_window(point)))


func click(point: Vector2, button: MouseButton, double: bool) -> void:
	var steps: Array = [] if _is_finger else [_move.bind(_in_window(point))]
	steps += _devices.tap(_press(point, button, false), 1)
	if double:
		steps += [1] + _devices.tap(_press(point, button, true), 1)
	await _devices.perform(steps)


## [param before_release] is called while the button is still down.
func drag(from: Vector2, to: Vector2, button: MouseButton, before_release: Callable) -> void:
	var events := _press(from, button, false)
	var steps: Array = [] if _is_finger else [_move.bind(_in_window(from))]
	steps += [_devices.state.press.bind(events), 1]
	for motion in range(1, DRAG_MOTIONS + 1):
		var point := _in_window(from.lerp(to, float(motion) / DRAG_MOTIONS))
		steps += [_devices.state.move_finger.bind(0, point) if _is_finger else _move.bind(point), 1]
	await _devices.perform(steps + [before_release, _devices.state.release.bind(events)])


func type_text(text: String) -> void:
	var steps := []
	for character in text:
		var press := _devices.tap(_addressed(Events.typed(character)), 0)
		steps += press.filter(func(step: Variant) -> bool: return step is Callable)
	await _devices.perform(steps)


func tap_key(key: Key) -> void:
	await _devices.perform(_devices.tap(_addressed(Events.chord(key)), 1))


func _in_window(point: Vector2) -> Vector2:
	return _window.get_final_transform() * point


func _press(point: Vector2, button: MouseButton, second: bool) -> Array[InputEvent]:
	if _is_finger:
		return _addressed(Events.touch(0, _in_window(point), second))
	return _addressed(Events.mouse_button(button, second))


func _addressed(events: Array[InputEvent]) -> Array[InputEvent]:
	for event in events:
		event.set(
			"window_id", maxi(_window.get_window_id(), 0) if is_instance_valid(_window) else 0
		)
	return events


func _move(to: Vector2) -> void:
	if not is_instance_valid(_window) or _window.get_window_id() <= 0:
		_devices.state.move_mouse(to)
		return
	# Between the system's windows, Godot goes by the system's pointer to tell what is hovered.
	var motion := InputEventMouseMotion.new()
	Events.set_distance(motion, to - _pointer.position)
	if GmcpPointer.is_warp_allowed():
		_pointer.remember_home()
		_warp(_window.position + Vector2i(to.round()))
	_pointer.position = to
	motion.window_id = _window.get_window_id()
	motion.position = to
	motion.global_position = to
	motion.button_mask = Input.get_mouse_button_mask()
	Input.parse_input_event(motion)
	Input.flush_buffered_events()


## A warp counts from the window that last had the focus, which only its outcome tells.
static func _warp(on_screen: Vector2i) -> void:
	if DisplayServer.mouse_get_position() != on_screen:
		DisplayServer.warp_mouse(Vector2i.ZERO)
		DisplayServer.warp_mouse(on_screen - DisplayServer.mouse_get_position())
