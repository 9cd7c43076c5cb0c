@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Builds what a device would send. A press is a list of events, such as Ctrl and then A.
##
## The keyboard has the US layout, so that a test means the same on every machine.

const Arguments := preload("input_arguments.gd")

const MODIFIERS := {
	KEY_CTRL: KEY_MASK_CTRL,
	KEY_SHIFT: KEY_MASK_SHIFT,
	KEY_ALT: KEY_MASK_ALT,
	KEY_META: KEY_MASK_META,
}
const PLAIN := Arguments.SIGNS + "abcdefghijklmnopqrstuvwxyz"
const SHIFTED := Arguments.SHIFTED_SIGNS + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
const KEYPAD := {
	KEY_KP_ADD: "+",
	KEY_KP_SUBTRACT: "-",
	KEY_KP_MULTIPLY: "*",
	KEY_KP_DIVIDE: "/",
	KEY_KP_PERIOD: "."
}
const CONTROL_CHARACTERS := {"\n": KEY_ENTER, "\t": KEY_TAB}


## [param code] is a key, with the masks of its modifiers.
static func chord(code: int) -> Array[InputEvent]:
	var events: Array[InputEvent] = []
	var last := code & KEY_CODE_MASK
	for modifier: int in MODIFIERS:
		if code & MODIFIERS[modifier] and modifier != last:
			events.append(_key(modifier))
	events.append(_key(last))
	return events


static func typed(character: String) -> Array[InputEvent]:
	if CONTROL_CHARACTERS.has(character):
		return chord(CONTROL_CHARACTERS[character])
	var shifted := SHIFTED.find(character)
	if shifted >= 0:
		return chord(PLAIN[shifted].to_upper().unicode_at(0) | KEY_MASK_SHIFT)
	var key := _key(character.to_upper().unicode_at(0))
	key.unicode = character.unicode_at(0)
	if key.unicode > KEY_ASCIITILDE:
		key.physical_keycode = KEY_NONE
	return [key]


static func mouse_button(button: MouseButton, double := false) -> Array[InputEvent]:
	var event := InputEventMouseButton.new()
	event.button_index = button
	event.double_click = double
	return [event]


static func touch(finger: int, position: Vector2, double := false) -> Array[InputEvent]:
	var event := InputEventScreenTouch.new()
	event.index = finger
	event.position = position
	event.double_tap = double
	return [event]


static func finger_motion(finger: int, position: Vector2, relative: Vector2) -> InputEvent:
	var event := InputEventScreenDrag.new()
	event.index = finger
	event.position = position
	set_distance(event, relative)
	return event


## For a motion of the mouse or a finger. Its speed is that of one such motion a physics frame.
static func set_distance(motion: InputEvent, relative: Vector2) -> void:
	for space: String in ["", "screen_"]:
		motion.set(space + "relative", relative)
		motion.set(space + "velocity", relative * Engine.physics_ticks_per_second)


static func gamepad_button(button: JoyButton, device: int) -> Array[InputEvent]:
	var event := InputEventJoypadButton.new()
	event.button_index = button
	event.device = device
	return [event]


static func gamepad_axis(axis: JoyAxis, value: float, device: int) -> Array[InputEvent]:
	var event := InputEventJoypadMotion.new()
	event.axis = axis
	event.axis_value = value
	event.device = device
	return [event]


## What a player would press for the action, or else the bare action.
static func action(name: String, strength: float, has_mouse: bool) -> Array[InputEvent]:
	var kinds := ["InputEventJoypadMotion"]
	if strength == 1.0:
		kinds = ["InputEventKey", "InputEventMouseButton", "InputEventJoypadButton"] + kinds
	if not has_mouse:
		kinds.erase("InputEventMouseButton")
	for kind: String in kinds:
		for binding in InputMap.action_get_events(name):
			if not binding.is_class(kind):
				continue
			# An action's strength starts from 0 at the edge of its dead zone.
			var events := _bound(binding, lerpf(InputMap.action_get_deadzone(name), 1.0, strength))
			if InputMap.event_is_action(events.back(), name):
				return events
	var bare := InputEventAction.new()
	bare.action = name
	bare.strength = strength
	return [bare]


## The same for all events of one key, button, axis or finger.
static func source(event: InputEvent) -> String:
	var parts := [event.get_class(), event.device]
	for property: String in ["keycode", "button_index", "axis", "index", "action"]:
		parts.append(event.get(property))
	return str(parts)


static func is_modifier(event: InputEvent) -> bool:
	return event is InputEventKey and MODIFIERS.has((event as InputEventKey).keycode)


## Adds what depends on the other keys that are down.
static func apply_modifiers(event: InputEventWithModifiers) -> void:
	var key := event as InputEventKey
	var own := key.keycode if key else KEY_NONE
	event.ctrl_pressed = own != KEY_CTRL and Input.is_key_pressed(KEY_CTRL)
	event.shift_pressed = own != KEY_SHIFT and Input.is_key_pressed(KEY_SHIFT)
	event.alt_pressed = own != KEY_ALT and Input.is_key_pressed(KEY_ALT)
	event.meta_pressed = own != KEY_META and Input.is_key_pressed(KEY_META)
	if key == null:
		return
	if not key.pressed:
		key.unicode = 0
	elif key.unicode == 0:
		key.unicode = _unicode(key.keycode, key.shift_pressed)


static func _unicode(code: int, shift: bool) -> int:
	if code >= KEY_KP_0 and code <= KEY_KP_9:
		return KEY_0 + code - KEY_KP_0
	if KEYPAD.has(code):
		return str(KEYPAD[code]).unicode_at(0)
	if code & KEY_SPECIAL:
		return 0
	var character := char(code).to_lower()
	var plain := PLAIN.find(character)
	return (SHIFTED[plain] if shift and plain >= 0 else character).unicode_at(0)


static func _key(code: int) -> InputEventKey:
	var event := InputEventKey.new()
	event.keycode = code as Key
	event.physical_keycode = event.keycode
	event.key_label = event.keycode
	if MODIFIERS.has(code):
		event.location = KEY_LOCATION_LEFT
	return event


static func _bound(binding: InputEvent, tilt: float) -> Array[InputEvent]:
	var device := maxi(binding.device, 0)
	if binding is InputEventJoypadButton:
		return gamepad_button((binding as InputEventJoypadButton).button_index, device)
	if binding is InputEventJoypadMotion:
		var motion := binding as InputEventJoypadMotion
		return gamepad_axis(motion.axis, signf(motion.axis_value) * tilt, device)
	var modifiers: int = (binding as InputEventWithModifiers).get_modifiers_mask()
	var key := binding as InputEventKey
	if key == null:
		var events := chord(modifiers)
		events[-1] = mouse_button((binding as InputEventMouseButton).button_index)[0]
		return events
	var code := key.keycode if key.keycode else key.physical_keycode
	var keys := chord((code if code else key.key_label) | modifiers)
	if key.location != KEY_LOCATION_UNSPECIFIED:
		(keys.back() as InputEventKey).location = key.location
	return keys
