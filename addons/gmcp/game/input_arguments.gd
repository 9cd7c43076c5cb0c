@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The arguments of the input command, and which of them go together.

const GmcpReply := preload("../core/reply.gd")
const Schema := preload("../core/schema.gd")
const GmcpGameState := preload("game_state.gd")

const MOUSE_BUTTONS := {
	"left": MOUSE_BUTTON_LEFT,
	"right": MOUSE_BUTTON_RIGHT,
	"middle": MOUSE_BUTTON_MIDDLE,
	"wheel_up": MOUSE_BUTTON_WHEEL_UP,
	"wheel_down": MOUSE_BUTTON_WHEEL_DOWN,
	"wheel_left": MOUSE_BUTTON_WHEEL_LEFT,
	"wheel_right": MOUSE_BUTTON_WHEEL_RIGHT,
	"back": MOUSE_BUTTON_XBUTTON1,
	"forward": MOUSE_BUTTON_XBUTTON2,
}
## In the order of JoyButton.
const GAMEPAD_BUTTONS: Array[String] = [
	"a",
	"b",
	"x",
	"y",
	"back",
	"guide",
	"start",
	"left_stick",
	"right_stick",
	"left_shoulder",
	"right_shoulder",
	"dpad_up",
	"dpad_down",
	"dpad_left",
	"dpad_right",
]
## In the order of JoyAxis.
const GAMEPAD_AXES: Array[String] = [
	"left_x", "left_y", "right_x", "right_y", "trigger_left", "trigger_right"
]
## The keys of a US keyboard that have a sign, and what each gives with Shift.
const SIGNS := "`1234567890-=[]\\;',./"
const SHIFTED_SIGNS := '~!@#$%^&*()_+{}|:"<>?'
const KINDS: Array[String] = [
	"action", "key", "mouse_button", "text", "gamepad_button", "gamepad_axis", "touch"
]
## The kinds that each of these arguments goes with.
const ONLY_WITH := {
	"strength": ["action", "gamepad_axis"],
	"device": ["gamepad_button", "gamepad_axis"],
	"double": ["mouse_button", "touch"],
	"to": ["mouse_button", "touch"],
}
const CONFLICTS := [
	["position", "relative"],
	["touch", "relative"],
	["to", "relative"],
	["to", "pressed"],
	["to", "double"],
	["double", "pressed"],
]


static func schema() -> Dictionary:
	var pair := {"items": {"type": "number"}, "minItems": 2, "maxItems": 2}
	var frames := {"minimum": 1, "maximum": GmcpGameState.MAX_FRAMES, "default": 1}
	var tilt := {"minimum": -1, "maximum": 1}
	var arguments := {
		"action": Schema.field("string", "An action of the input map."),
		"key": Schema.field("string", 'A key: "A", "Space", "Ctrl+S".'),
		"mouse_button": Schema.field("string", "A mouse button.", {"enum": MOUSE_BUTTONS.keys()}),
		"text": Schema.field("string", "Text to type."),
		"gamepad_button": Schema.field("string", "As on an Xbox pad.", {"enum": GAMEPAD_BUTTONS}),
		"gamepad_axis": Schema.field("string", "A stick or a trigger.", {"enum": GAMEPAD_AXES}),
		"touch": Schema.field("integer", "A finger, from 0.", {"minimum": 0, "maximum": 31}),
		"position":
		Schema.field("array", "Move the mouse or finger to this screenshot [x, y].", pair),
		"relative": Schema.field("array", "Move the mouse by this [x, y].", pair),
		"to": Schema.field("array", "Drag to this [x, y].", pair),
		"double": Schema.field("boolean", "Click or tap twice."),
		"strength": Schema.field("number", "Of an action or an axis. The default is 1.", tilt),
		"device": Schema.field("integer", "Which gamepad, from 0.", {"minimum": 0, "maximum": 15}),
		"pressed": Schema.field("boolean", "Only press, or only release. The default is both."),
		"frames": Schema.field("integer", "Physics frames between press and release.", frames),
	}
	return Schema.object(arguments)


## Null if nothing is wrong.
static func error_in(args: Dictionary) -> GmcpReply:
	var cause := _misfit(args)
	if cause:
		return GmcpReply.invalid(cause)
	if args.has("action") and not InputMap.has_action(args["action"]):
		var hint := "Besides ui_*, the input map has: %s." % ", ".join(own_actions())
		return GmcpReply.invalid('there is no action "%s"' % args["action"], hint)
	if args.has("key") and keycode(args["key"]) == KEY_NONE:
		var hint := 'Try "A", "Enter" or "Left", after any of "Ctrl+", "Shift+", "Alt+" and "Meta+".'
		return GmcpReply.invalid('there is no key "%s"' % args["key"], hint)
	if args.get("strength", 1) < 0 and args.get("gamepad_axis", "trigger").begins_with("trigger"):
		return GmcpReply.invalid("only a stick takes a negative strength", "Give one from 0 to 1.")
	return null


## Those of [param names] that are among the arguments.
static func given(args: Dictionary, names: Array) -> Array:
	return names.filter(func(name: String) -> bool: return args.has(name))


## The key that [param name] ends in, with the masks of the modifiers before it, or KEY_NONE.
static func keycode(name: String) -> int:
	var start := name.left(-1).rfind("+") + 1
	var code := _bare_keycode(name.substr(start))
	if code == KEY_NONE:
		return KEY_NONE
	for modifier in name.left(start).split("+", false):
		# Godot skips a modifier that it does not know, which would press another shortcut.
		var mask := OS.find_keycode_from_string(modifier + "+A") & ~KEY_A
		if mask == 0:
			return KEY_NONE
		code |= mask
	return code


static func own_actions() -> Array:
	return InputMap.get_actions().filter(
		func(action: String) -> bool: return not action.begins_with("ui_")
	)


## Godot knows "," only as "Comma".
static func _bare_keycode(name: String) -> int:
	if name.length() != 1:
		return OS.find_keycode_from_string(name) if name and "+" not in name else KEY_NONE
	if name in SHIFTED_SIGNS:
		return SIGNS.unicode_at(SHIFTED_SIGNS.find(name)) | KEY_MASK_SHIFT
	return name.unicode_at(0) if name in SIGNS else OS.find_keycode_from_string(name)


static func _misfit(args: Dictionary) -> String:
	var kinds := given(args, KINDS)
	if (
		kinds.size() > 1
		or (kinds.is_empty() and not (args.has("position") or args.has("relative")))
	):
		return "give one of %s, or a position or relative alone" % ", ".join(KINDS)
	for name: String in ["position", "relative", "to"]:
		if args.has(name) and args[name].size() != 2:
			return "%s must be [x, y]" % name
	for name: String in ONLY_WITH:
		if _is_given(args, name) and given(args, ONLY_WITH[name]).is_empty():
			return "%s goes only with %s" % [name, " or ".join(ONLY_WITH[name])]
	for names: Array in CONFLICTS:
		if _is_given(args, names[0]) and _is_given(args, names[1]):
			return "give %s or %s, not both" % names
	if args.has("to") and args.get("mouse_button", "").begins_with("wheel"):
		return "a wheel cannot drag"
	return ""


static func _is_given(args: Dictionary, name: String) -> bool:
	return args.get(name, false) if name == "double" else args.has(name)
