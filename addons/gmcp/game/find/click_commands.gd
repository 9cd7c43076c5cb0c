@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## node_click, node_fill, node_hover and node_drag.

const GmcpReply := preload("../../core/reply.gd")
const Schema := preload("../../core/schema.gd")
const GmcpDevices := preload("../devices.gd")
const GmcpGameState := preload("../game_state.gd")
const Arguments := preload("../input_arguments.gd")
const QueryArguments := preload("../query_arguments.gd")
const GmcpAim := preload("aim.gd")
const Boxes := preload("boxes.gd")
const GmcpDeadline := preload("deadline.gd")
const GmcpHand := preload("hand.gd")
const GmcpPointing := preload("pointing.gd")
const GmcpQuery := preload("query.gd")
const GmcpReceipt := preload("receipt.gd")

var _game: GmcpGameState
var _devices: GmcpDevices
var _host: Node


func _init(game: GmcpGameState, devices: GmcpDevices, host: Node) -> void:
	_game = game
	_devices = devices
	_host = host


func node_click(args: Dictionary) -> GmcpReply:
	return await _run(args, _node_click)


func node_fill(args: Dictionary) -> GmcpReply:
	return await _run(args, _node_fill)


func node_hover(args: Dictionary) -> GmcpReply:
	return await _run(args, _node_hover)


func node_drag(args: Dictionary) -> GmcpReply:
	return await _run(args, _node_drag)


## After a client's pause the game runs while the mouse is at work, and is then paused again.
func _run(args: Dictionary, action: Callable) -> GmcpReply:
	var query := GmcpQuery.new(_game, _host, args)
	if query.refusal():
		return query.refusal()
	var is_touch: bool = args.get("touch", false)
	if is_touch and args["button"] != "left":
		return GmcpReply.invalid("a touch has no %s button" % args["button"])
	var was_paused := _game.is_paused
	_game.resume()
	var deadline := GmcpDeadline.new(_game, args["timeout_ms"])
	var pointing := GmcpPointing.new(_game, _devices, deadline, is_touch)
	var reply: GmcpReply = await action.call(args, query, pointing)
	if was_paused and not deadline.is_undone:
		_game.hold()
	return reply


func _node_click(args: Dictionary, query: GmcpQuery, pointing: GmcpPointing) -> GmcpReply:
	var ready := await pointing.reach(query, GmcpPointing.GmcpPurpose.CLICKED)
	if ready.code:
		return ready
	var button: MouseButton = Arguments.MOUSE_BUTTONS[args["button"]]
	return await _click(ready.data, pointing.hand_for(ready.data), button, args["double"])


func _node_hover(_args: Dictionary, query: GmcpQuery, pointing: GmcpPointing) -> GmcpReply:
	var ready := await pointing.reach(query, GmcpPointing.GmcpPurpose.HOVERED)
	if ready.code:
		return ready
	# An area learns of the mouse in the next physics frame.
	await _devices.perform([])
	return GmcpReply.ok({"path": ready.data.hit.path})


func _node_fill(args: Dictionary, query: GmcpQuery, pointing: GmcpPointing) -> GmcpReply:
	var ready := await pointing.reach(query, GmcpPointing.GmcpPurpose.FILLED)
	if ready.code:
		return ready
	var aim: GmcpAim = ready.data
	var value: String = args["value"]
	if aim.hit.node is SpinBox and not value.is_valid_float():
		return GmcpReply.invalid('%s takes a number, not "%s"' % [aim.hit.path, value])
	if aim.hit.node is LineEdit and ("\n" in value or "\t" in value):
		var hint := 'Fill it, then send the key "Enter" or "Tab" with input.'
		return GmcpReply.invalid("%s takes no line break or tab" % aim.hit.path, hint)
	var hand := pointing.hand_for(aim)
	var clicked := await _click(aim, hand, MOUSE_BUTTON_LEFT, false)
	if clicked.code:
		return clicked
	var problem := await _type_over(aim.hit, hand, value)
	return _missed(aim, problem) if problem else clicked


## The target is found first, so that a drag that cannot end never begins.
func _node_drag(args: Dictionary, query: GmcpQuery, pointing: GmcpPointing) -> GmcpReply:
	var to: Variant = args["to"]
	var refusal := _pixel_refusal(to) if to is Array else GmcpQuery.misfit(to, "to")
	if refusal:
		return refusal
	var target := GmcpQuery.new(_game, _host, to) if to is Dictionary else null
	var ready: GmcpReply = null
	if target:
		ready = await pointing.reach(target, GmcpPointing.GmcpPurpose.DROPPED_ON)
	if ready == null or not ready.code:
		ready = await pointing.reach(query, GmcpPointing.GmcpPurpose.DRAGGED)
	if ready.code:
		return ready
	var aim: GmcpAim = ready.data
	var button: MouseButton = Arguments.MOUSE_BUTTONS[args["button"]]
	if target == null:
		var end := Boxes.to_pixels(aim.window).affine_inverse() * Vector2(to[0], to[1])
		return await _drag(aim, pointing.hand_for(aim), button, end)
	var ends := pointing.aim_at_all(target, GmcpPointing.GmcpPurpose.DROPPED_ON).filter(
		func(end: GmcpAim) -> bool: return end.obstacle.is_empty() and end.window == aim.window
	)
	if ends.size() != 1:
		var cause := "%s and %s are not in view at once, in one window"
		var hint := "Drag in parts, with input and its `pressed`."
		return GmcpReply.fail("NO_TARGET", cause % [aim.hit.path, target.describe()], hint)
	return await _drag(aim, pointing.hand_for(aim), button, ends[0].point)


func _pixel_refusal(to: Array) -> GmcpReply:
	var size := Boxes.of_window(_game.tree.root).size.round()
	if to.size() != 2 or Schema.check(to, QueryArguments.PIXEL, "to"):
		return GmcpReply.invalid("to must be a query or [x, y]")
	if Rect2(Vector2.ZERO, size).has_point(Vector2(to[0], to[1])):
		return null
	return GmcpReply.invalid("to %s is outside the game's %d by %d pixels" % [to, size.x, size.y])


func _drag(aim: GmcpAim, hand: GmcpHand, button: MouseButton, end: Vector2) -> GmcpReply:
	var receipt := GmcpReceipt.new(aim, button, true)
	# Only the viewport in which a drag began knows how it ended.
	var source := aim.hit.node.get_viewport()
	var carried := [false]
	var look := func() -> void: carried[0] = is_instance_valid(source) and source.gui_is_dragging()
	await hand.drag(aim.point, end, button, look)
	# Only the drag itself tells of a control that has set_drag_forwarding.
	if receipt.problem() and not carried[0]:
		return _missed(aim, receipt.problem())
	if carried[0] and is_instance_valid(source) and not source.gui_is_drag_successful():
		return _missed(aim, "it was dragged, but nothing there took the drop")
	return GmcpReply.ok({"path": aim.hit.path})


## Returns what went wrong, or "".
func _type_over(hit: GmcpQuery.GmcpMatch, hand: GmcpHand, value: String) -> String:
	var field := GmcpPointing.field_of(hit.node) if is_instance_valid(hit.node) else null
	if field == null or not field.has_focus():
		return "it did not take the keyboard's focus"
	var box := hit.node as SpinBox
	# The shortcut for this differs by platform, and a game may have rebound it.
	field.call("select_all")
	if value and (field is CodeEdit or "\t" in value):
		# As a paste does. Typed, a tab would move the focus, and a bracket would get its partner.
		await _devices.perform([Callable(field, "insert_text_at_caret").bind(value)])
	elif value:
		await hand.type_text(value)
	elif field.get("text"):
		await hand.tap_key(KEY_BACKSPACE)
	# A game may rightly react to the whole text by closing the field.
	if is_instance_valid(field) and field.get("text") != value:
		var held := JSON.stringify(field.get("text"))
		return "after typing it holds %s, not %s" % [held, JSON.stringify(value)]
	if is_instance_valid(box):
		await hand.tap_key(KEY_ENTER)
	if is_instance_valid(box) and not is_equal_approx(box.value, value.to_float()):
		return "its range or step made it %s, not %s" % [box.value, value]
	return ""


func _click(aim: GmcpAim, hand: GmcpHand, button: MouseButton, double: bool) -> GmcpReply:
	var receipt := GmcpReceipt.new(aim, button, false)
	await hand.click(aim.point, button, double)
	if receipt.problem():
		return _missed(aim, receipt.problem())
	return GmcpReply.ok({"path": aim.hit.path})


static func _missed(aim: GmcpAim, cause: String) -> GmcpReply:
	var hint := "The input was sent, and may have had another effect."
	return GmcpReply.fail("INPUT_MISSED", "%s: %s" % [aim.hit.path, cause], hint)
