@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The input command: turns its arguments into steps for the devices.

const GmcpReply := preload("../core/reply.gd")
const GmcpDevices := preload("devices.gd")
const Boxes := preload("find/boxes.gd")
const GmcpGameState := preload("game_state.gd")
const Arguments := preload("input_arguments.gd")
const Events := preload("input_events.gd")
const GmcpInputState := preload("input_state.gd")
const Targets := preload("input_targets.gd")

## Godot starts a drag on one motion, and finds where it may drop on a later one.
const FEWEST_DRAG_MOTIONS := 4
const STALE_POINTER := (
	"get_mouse_position() does not follow, as the system's pointer is elsewhere. Use --headless "
	+ "or `--display virtual`, or set GMCP_WARP_POINTER=1 to let gmcp move a desktop's pointer."
)

var _game: GmcpGameState
var _devices: GmcpDevices
var _state: GmcpInputState


func _init(game: GmcpGameState, devices: GmcpDevices) -> void:
	_game = game
	_devices = devices
	_state = devices.state


func input(args: Dictionary) -> GmcpReply:
	var error := Arguments.error_in(args)
	if error == null:
		error = _missing_target(args)
	if error:
		return error
	if args.has("pressed"):
		if not _devices.send(_press_or_release.bind(args)):
			return GmcpReply.ok({"queued": true})
		if not _game.is_stepped:
			# A pause that came before the next physics frame would hide the change from it.
			await _devices.perform([])
	else:
		var points := args.has("mouse_button") or args.has("touch")
		var exact := not (points and _game.is_paused and Targets.has_pickers(_game.tree.root))
		await _devices.perform(_steps(args), exact)
	var moves := not Arguments.given(args, ["position", "relative", "to"]).is_empty()
	if moves and not args.has("touch") and _state.pointer.is_stale():
		return GmcpReply.ok({"warning": STALE_POINTER})
	return GmcpReply.ok({})


## What [method input] would do now, as steps for [method GmcpDevices.perform] in the reply's data.
func plan(args: Dictionary) -> GmcpReply:
	var error := _missing_target(args)
	if error:
		return error
	return GmcpReply.ok([_press_or_release.bind(args)] if args.has("pressed") else _steps(args))


func _missing_target(args: Dictionary) -> GmcpReply:
	var size := Boxes.of_window(_game.tree.root).size.round()
	# A drag that has begun may leave the window.
	var is_dragging := _devices.has_queued() or Input.get_mouse_button_mask() != 0
	for name: String in ["position", "to"]:
		if not args.has(name) or Rect2(Vector2.ZERO, size).has_point(_pair(args[name])):
			continue
		if not is_dragging or (args.has("mouse_button") and args.get("pressed", true)):
			return GmcpReply.invalid(
				"%s %s is outside the game's %d by %d pixels" % [name, args[name], size.x, size.y],
				"Give a pixel of a screenshot at scale 1, or use node_click."
			)
	if args.has("position") and not is_dragging:
		if Targets.is_under_another_window(_game.tree.root, _pair(args["position"])):
			var cause := "%s is in another window of the game's, and input goes to the main one"
			return GmcpReply.fail(
				"NO_TARGET", cause % [args["position"]], "Use node_click with `at`."
			)
	if args.has("touch") and not args.has("position") and args.get("pressed", true):
		return GmcpReply.invalid("a touch needs a position")
	if args.get("text") and not _devices.has_queued():
		if not Targets.takes_text(_game.tree.root, args["text"]):
			return (
				GmcpReply
				. fail(
					"NO_TARGET",
					"nothing would receive the text: no field is being edited, and no script takes keys",
					"Click the field first, or use node_fill. For a game that polls keys, give `key`."
				)
			)
	return null


func _press_or_release(args: Dictionary) -> void:
	if args.has("touch"):
		_put_finger(args)
		return
	_move_mouse(args)
	_devices.type_now(args.get("text", ""))
	var events := _events(args)
	if args.has("action") and args["pressed"]:
		_state.press_action(args["action"], events)
	elif args.has("action"):
		_state.release_action(args["action"], events)
	elif args["pressed"]:
		_state.press(_state.still_needed(events))
	else:
		_state.release(events)


func _put_finger(args: Dictionary) -> void:
	var finger := _state.finger(args["touch"])
	if finger == null:
		if args["pressed"]:
			_state.press(_events(args))
		return
	if args.has("position") and _in_window(args["position"]) != finger.position:
		_state.move_finger(finger.index, _in_window(args["position"]))
	if not args["pressed"]:
		_state.release([finger])


func _steps(args: Dictionary) -> Array:
	var steps: Array = [] if args.has("touch") else [_move_mouse.bind(args)]
	var events := _events(args)
	if events.is_empty():
		return steps + [_devices.type_now.bind(args.get("text", "")), args["frames"]]
	if args.has("to"):
		return steps + _drag(args, events)
	steps += _devices.tap(events, args["frames"])
	if args.get("double"):
		steps += [1] + _devices.tap(_events(args, true), args["frames"])
	return steps


func _drag(args: Dictionary, events: Array[InputEvent]) -> Array:
	var from := _in_window(args["position"]) if args.has("position") else _state.pointer.position
	var motions := maxi(args["frames"] - 1, FEWEST_DRAG_MOTIONS)
	var steps: Array = [_state.press.bind(events), 1]
	for motion in range(1, motions + 1):
		var point := from.lerp(_in_window(args["to"]), float(motion) / motions)
		if args.has("touch"):
			steps += [_state.move_finger.bind(args["touch"], point), 1]
		else:
			steps += [_state.move_mouse.bind(point), 1]
	return steps + [_state.release.bind(events)]


func _move_mouse(args: Dictionary) -> void:
	if args.has("position"):
		_state.move_mouse(_in_window(args["position"]))
	elif args.has("relative"):
		var relative := Boxes.pixels_to_window(_game.tree.root).basis_xform(_pair(args["relative"]))
		_state.move_mouse_by(relative, _game.tree.root.size)


## Empty if nothing is to be pressed.
func _events(args: Dictionary, second := false) -> Array[InputEvent]:
	var strength: float = args.get("strength", 1.0)
	var device: int = args.get("device", 0)
	var events: Array[InputEvent] = []
	if args.has("action"):
		# A mouse that is nowhere in particular could click on anything.
		var has_mouse := _state.pointer.is_placed or args.has("position") or args.has("relative")
		events = Events.action(args["action"], strength, has_mouse)
	elif args.has("key"):
		events = Events.chord(Arguments.keycode(args["key"]))
	elif args.has("mouse_button"):
		events = Events.mouse_button(Arguments.MOUSE_BUTTONS[args["mouse_button"]], second)
	elif args.has("gamepad_button"):
		var button := Arguments.GAMEPAD_BUTTONS.find(args["gamepad_button"]) as JoyButton
		events = Events.gamepad_button(button, device)
	elif args.has("gamepad_axis"):
		var axis := Arguments.GAMEPAD_AXES.find(args["gamepad_axis"]) as JoyAxis
		events = Events.gamepad_axis(axis, strength, device)
	elif args.has("touch"):
		events = Events.touch(args["touch"], _in_window(args["position"]), second)
	return events


func _in_window(pixel: Array) -> Vector2:
	return Boxes.pixels_to_window(_game.tree.root) * _pair(pixel)


static func _pair(numbers: Array) -> Vector2:
	return Vector2(numbers[0], numbers[1])
