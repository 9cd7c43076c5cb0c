@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The game's input actions and what they are bound to, in the names that the input command takes.

const Arguments := preload("../input_arguments.gd")


## Godot's own ui_* actions are there only if the project has changed them.
static func lines() -> PackedStringArray:
	var found: PackedStringArray = []
	for action: String in InputMap.get_actions():
		if action.begins_with("ui_") and not _is_changed(action):
			continue
		var bindings := InputMap.action_get_events(action).map(_binding)
		found.append("- " + action + (": " + ", ".join(bindings) if bindings else ""))
	return found


static func _is_changed(action: String) -> bool:
	var setting := "input/" + action
	var usual: Variant = ProjectSettings.property_get_revert(setting)
	if not usual is Dictionary:
		return true
	var bindings := InputMap.action_get_events(action).map(_binding)
	return bindings and bindings != usual.get("events", []).map(_binding)


static func _binding(event: InputEvent) -> String:
	if event is InputEventKey:
		var key := event as InputEventKey
		var code := key.keycode if key.keycode else key.physical_keycode
		return OS.get_keycode_string((code if code else key.key_label) | key.get_modifiers_mask())
	if event is InputEventMouseButton:
		return "mouse %s" % Arguments.MOUSE_BUTTONS.find_key(event.get("button_index"))
	if event is InputEventJoypadButton:
		return "pad " + _named(Arguments.GAMEPAD_BUTTONS, event.get("button_index"))
	if event is InputEventJoypadMotion:
		var direction := "+" if event.get("axis_value") > 0.0 else "-"
		return "pad " + _named(Arguments.GAMEPAD_AXES, event.get("axis")) + direction
	return event.as_text()


static func _named(names: Array[String], index: int) -> String:
	return names[index] if index >= 0 and index < names.size() else str(index)
