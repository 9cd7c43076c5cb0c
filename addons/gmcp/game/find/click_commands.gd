@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## node_click and node_fill.

const Codec := preload("../../core/codec.gd")
const GmcpReply := preload("../../core/reply.gd")
const GmcpDevices := preload("../devices.gd")
const GmcpGameState := preload("../game_state.gd")
const Arguments := preload("../input_arguments.gd")
const GmcpAim := preload("aim.gd")
const GmcpDeadline := preload("deadline.gd")
const GmcpHitTest := preload("hit_test.gd")
const GmcpQuery := preload("query.gd")
const GmcpReceipt := preload("receipt.gd")

## Looks that even a timeout of 0 gets, once a match is in sight: to scroll, hover and confirm.
const LOOKS_TO_ACT := 6
const MOST_NAMED := 5
## Less than the height of any menu entry.
const MENU_STEP := 4.0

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


## After a client's pause the game runs while the mouse is at work, and is then paused again.
func _run(args: Dictionary, action: Callable) -> GmcpReply:
	var was_held := _game.is_held
	var deadline := GmcpDeadline.new(_game, args["timeout_ms"])
	var reply: GmcpReply = await action.call(args, deadline)
	if was_held and not deadline.is_undone:
		_game.hold()
	return reply


func _node_click(args: Dictionary, deadline: GmcpDeadline) -> GmcpReply:
	var ready := await _point_at(args, deadline, false)
	if ready.code:
		return ready
	return await _click(ready.data, Arguments.MOUSE_BUTTONS[args["button"]], args["double"])


func _node_fill(args: Dictionary, deadline: GmcpDeadline) -> GmcpReply:
	var ready := await _point_at(args, deadline, true)
	if ready.code:
		return ready
	var aim: GmcpAim = ready.data
	var value: String = args["value"]
	if aim.hit.node is SpinBox and not value.is_valid_float():
		return GmcpReply.invalid('%s takes a number, not "%s"' % [aim.hit.path, value])
	if aim.hit.node is LineEdit and ("\n" in value or "\t" in value):
		var hint := 'Fill it, then send the key "Enter" or "Tab" with input.'
		return GmcpReply.invalid("%s takes no line break or tab" % aim.hit.path, hint)
	var clicked := await _click(aim, MOUSE_BUTTON_LEFT, false)
	if clicked.code:
		return clicked
	var problem := await _type_over(aim.hit, value)
	return _missed(aim, problem) if problem else clicked


## Returns what went wrong, or "".
func _type_over(hit: GmcpQuery.GmcpMatch, value: String) -> String:
	var field := _field_of(hit.node) if is_instance_valid(hit.node) else null
	if field == null or not field.has_focus():
		return "it did not take the keyboard's focus"
	var box := hit.node as SpinBox
	# The shortcut for this differs by platform, and a game may have rebound it.
	field.call("select_all")
	if value and (field is CodeEdit or "\t" in value):
		# As a paste does. Typed, a tab would move the focus, and a bracket would get its partner.
		await _devices.perform([Callable(field, "insert_text_at_caret").bind(value)])
	elif value:
		await _devices.type_text(value)
	elif field.get("text"):
		await _devices.tap_key("Backspace")
	# A game may rightly react to the whole text by closing the field.
	if is_instance_valid(field) and field.get("text") != value:
		var held := JSON.stringify(field.get("text"))
		return "after typing it holds %s, not %s" % [held, JSON.stringify(value)]
	if is_instance_valid(box):
		await _devices.tap_key("Enter")
	if is_instance_valid(box) and not is_equal_approx(box.value, value.to_float()):
		return "its range or step made it %s, not %s" % [box.value, value]
	return ""


func _click(aim: GmcpAim, button: MouseButton, double: bool) -> GmcpReply:
	var receipt := GmcpReceipt.new(aim, button)
	await _devices.click(aim.point, button, double)
	if receipt.problem():
		return _missed(aim, receipt.problem())
	return GmcpReply.ok({"path": aim.hit.path})


## Waits until the pointer rests on the one match that can take a click. The data is its aim.
func _point_at(args: Dictionary, deadline: GmcpDeadline, is_fill: bool) -> GmcpReply:
	var query := GmcpQuery.new(_game, _host, args)
	var refusal := query.refusal()
	if refusal:
		return refusal
	var was_held := _game.is_held
	var aims: Array[GmcpAim] = []
	var usable: Array[GmcpAim] = []
	# Hovering can change what is on screen, so a click needs two looks in a row that agree.
	var pointed_at := 0
	var spare_looks := LOOKS_TO_ACT
	while deadline.may_act():
		aims = _aim_at_all(query, is_fill)
		usable = aims.filter(_is_usable)
		var earlier := pointed_at
		pointed_at = 0
		if usable.size() == 1 and _game.is_held:
			_game.resume()
		elif usable.size() != 1 and was_held:
			_game.hold()
		if usable.size() == 1 and _approach(usable[0]):
			pointed_at = usable[0].hit.node.get_instance_id()
			if pointed_at == earlier and _is_confirmed(usable[0]):
				if deadline.may_act():
					return GmcpReply.ok(usable[0])
				break
		if deadline.is_over():
			spare_looks -= 1
			if usable.size() != 1 or spare_looks == 0:
				break
		await deadline.next_frame()
	var goal := "one match of %s that can be %s"
	goal = goal % [query.describe(), "filled" if is_fill else "clicked"]
	if usable.size() > 1:
		var hits: Array[GmcpQuery.GmcpMatch] = []
		hits.assign(usable.map(func(aim: GmcpAim) -> GmcpQuery.GmcpMatch: return aim.hit))
		return deadline.failure(goal, GmcpQuery.describe_several(hits), true)
	return deadline.failure(goal, _describe(aims) if aims else query.describe_absence())


func _aim_at_all(query: GmcpQuery, is_fill: bool) -> Array[GmcpAim]:
	var test := GmcpHitTest.new()
	var aims: Array[GmcpAim] = []
	for hit in query.matches():
		var aim := GmcpAim.new(_game, test, hit)
		var field := _field_of(hit.node)
		if is_fill and (field == null or not field.get("editable")):
			aim.needs_scroll = false
			aim.obstacle = "disabled (not editable)"
			if field == null:
				aim.obstacle = "a %s, which takes no text" % hit.node.get_class()
		aims.append(aim)
	return aims


## Scrolls to the match or moves the pointer onto it, and tells whether the pointer is there.
func _approach(aim: GmcpAim) -> bool:
	if aim.needs_scroll:
		aim.scroll()
		return false
	if aim.hit.node is PopupMenu:
		return _approach_entry(aim)
	_devices.move_to(aim.point)
	return is_instance_valid(aim.hit.node)


## A menu does not tell where its entries are, so the pointer runs down it to the right one.
func _approach_entry(aim: GmcpAim) -> bool:
	var menu := aim.hit.node as PopupMenu
	var to_root := Transform2D.IDENTITY
	var viewport: Viewport = menu
	while viewport != _game.tree.root:
		to_root = GmcpHitTest.to_outer(viewport) * to_root
		viewport = GmcpHitTest.outer_of(viewport)
	var size := menu.get_visible_rect().size
	menu.set_focused_item(-1)
	aim.scroll()
	for step in int(size.y / MENU_STEP):
		aim.point = to_root * Vector2(size.x / 2.0, (step + 0.5) * MENU_STEP)
		_devices.move_to(aim.point)
		if menu.get_focused_item() == aim.hit.item:
			return true
	aim.obstacle = "a menu whose entry the mouse did not find"
	return false


## Whether the engine agrees on what is under the pointer, as it knows shapes that scripts do not.
func _is_confirmed(aim: GmcpAim) -> bool:
	if aim.hit.node is PopupMenu:
		return true
	var actual := aim.hit.node.get_viewport().gui_get_hovered_control()
	if actual == aim.hovered:
		return true
	aim.obstacle = "not under the mouse when that is moved to it"
	if actual:
		aim.obstacle = "covered by " + Codec.path_of(actual, _game.scene_root())
	return false


static func _is_usable(aim: GmcpAim) -> bool:
	return aim.obstacle.is_empty() or aim.needs_scroll


static func _field_of(node: Node) -> Control:
	if node is SpinBox:
		return (node as SpinBox).get_line_edit()
	return node as Control if node is LineEdit or node is TextEdit else null


static func _describe(aims: Array[GmcpAim]) -> String:
	var parts: PackedStringArray = []
	for aim: GmcpAim in aims.slice(0, MOST_NAMED):
		var what := aim.hit.path if aim.hit.item == null else "that item of " + aim.hit.path
		parts.append("%s is %s" % [what, aim.obstacle if aim.obstacle else "unsteady"])
	if aims.size() > MOST_NAMED:
		parts.append("and %d more" % (aims.size() - MOST_NAMED))
	return "; ".join(parts)


static func _missed(aim: GmcpAim, cause: String) -> GmcpReply:
	var hint := "The input was sent, and may have had another effect."
	return GmcpReply.fail("INPUT_MISSED", "%s: %s" % [aim.hit.path, cause], hint)
