@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Sends presses, releases and motions at once, and remembers what is held.

const Events := preload("input_events.gd")
const GmcpPointer := preload("pointer.gd")

var pointer: GmcpPointer

var _root: Window
## The event that pressed each key, button, axis or finger, by its source, oldest first.
var _held := {}
## The events that hold each action.
var _actions := {}


func _init(root: Window) -> void:
	_root = root
	pointer = GmcpPointer.new(root)


func press(events: Array[InputEvent]) -> void:
	for event in events:
		_held[Events.source(event)] = event
		_send(event, true)


func release(events: Array[InputEvent]) -> void:
	for i in range(events.size() - 1, -1, -1):
		_held.erase(Events.source(events[i]))
		_send(events[i], false)


## Leaves out the modifiers that are down already, so that a tap does not release them.
func still_needed(events: Array[InputEvent]) -> Array[InputEvent]:
	var needed: Array[InputEvent] = []
	for event in events:
		if event == events.back() or not _held.has(Events.source(event)):
			needed.append(event)
	return needed


## An action is released by the binding that pressed it, which depends on its strength.
func press_action(action: String, events: Array[InputEvent]) -> void:
	var before: Array[InputEvent] = _actions.get(action, events)
	_actions[action] = events
	press(events)
	if Events.source(before.back()) != Events.source(events.back()):
		release(before)


func release_action(action: String, otherwise: Array[InputEvent]) -> void:
	var events: Array[InputEvent] = _actions.get(action, otherwise)
	_actions.erase(action)
	release(events)


## The event that put this finger down, with its present position. Null if it is up.
func finger(index: int) -> InputEventScreenTouch:
	return _held.get(Events.source(Events.touch(index, Vector2.ZERO)[0]))


func move_finger(index: int, to: Vector2) -> void:
	var touch := finger(index)
	var relative := to - touch.position
	touch.position = to
	# Godot replaces a drag's speed with one by real time, so it is put back before a node gets it.
	var restore := func(event: InputEvent) -> void:
		if event.get("relative") == relative:
			Events.set_distance(event, relative)
	_root.window_input.connect(restore)
	_deliver(Events.finger_motion(index, to, relative))
	_root.window_input.disconnect(restore)


## The first motion comes from nowhere, so it has no length that would turn a camera.
func move_mouse(to: Vector2) -> void:
	var from := pointer.position if pointer.is_placed else to
	pointer.move(to, to - from)


## The pointer stops at the window's edge and the motion does not, as when the mouse is captured.
func move_mouse_by(relative: Vector2, window: Vector2) -> void:
	var from := pointer.position if pointer.is_placed else (window / 2).floor()
	var to := (from + relative).clamp(Vector2.ZERO, window - Vector2.ONE)
	pointer.move((window / 2).floor() if pointer.is_captured() else to, relative)


func release_all() -> void:
	if _held:
		# As when a list scrolls under a finger: a Button that is down is not pressed by its release.
		_root.propagate_notification(Control.NOTIFICATION_SCROLL_BEGIN)
		_root.propagate_notification(Control.NOTIFICATION_SCROLL_END)
		if _root.gui_is_dragging():
			_root.gui_cancel_drag()
	var events: Array[InputEvent] = []
	events.assign(_held.values())
	for event in events:
		if event is InputEventScreenTouch:
			(event as InputEventScreenTouch).canceled = true
	release(events)
	_actions.clear()
	pointer.forget()


func _send(template: InputEvent, pressed: bool) -> void:
	var event: InputEvent = template.duplicate()
	if event is InputEventJoypadMotion:
		if not pressed:
			(event as InputEventJoypadMotion).axis_value = 0.0
	else:
		event.set("pressed", pressed)
	var touch := event as InputEventScreenTouch
	if touch:
		pointer.remember_home()
		touch.double_tap = touch.double_tap and pressed
	var click := event as InputEventMouseButton
	if click:
		var bit := 1 << (click.button_index - 1)
		var mask := Input.get_mouse_button_mask()
		click.button_mask = mask | bit if pressed else mask & ~bit
		click.double_click = click.double_click and pressed
		click.position = pointer.position
		click.global_position = pointer.position
	_deliver(event)


static func _deliver(event: InputEvent) -> void:
	if event is InputEventWithModifiers:
		Events.apply_modifiers(event as InputEventWithModifiers)
	Input.parse_input_event(event)
	Input.flush_buffered_events()
