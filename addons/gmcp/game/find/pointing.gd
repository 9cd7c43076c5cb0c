@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The wait, within one command, until the pointer rests on the one match that is free.

## What is to be done to the match.
enum GmcpPurpose { CLICKED, FILLED, DRAGGED, HOVERED, DROPPED_ON }

const Codec := preload("../../core/codec.gd")
const GmcpReply := preload("../../core/reply.gd")
const GmcpDevices := preload("../devices.gd")
const GmcpGameState := preload("../game_state.gd")
const GmcpAim := preload("aim.gd")
const GmcpDeadline := preload("deadline.gd")
const GmcpHand := preload("hand.gd")
const GmcpHitTest := preload("hit_test.gd")
const GmcpQuery := preload("query.gd")

## Looks that even a timeout of 0 gets, once a match is in sight: to scroll, hover and confirm.
const LOOKS_TO_ACT := 6
const MOST_NAMED := 5
## Less than the height of any menu entry.
const MENU_STEP := 4.0

var _game: GmcpGameState
var _devices: GmcpDevices
var _deadline: GmcpDeadline
var _is_touch: bool


func _init(game: GmcpGameState, devices: GmcpDevices, deadline: GmcpDeadline, touch: bool) -> void:
	_game = game
	_devices = devices
	_deadline = deadline
	_is_touch = touch


static func field_of(node: Node) -> Control:
	if node is SpinBox:
		return (node as SpinBox).get_line_edit()
	return node as Control if node is LineEdit or node is TextEdit else null


func hand_for(aim: GmcpAim) -> GmcpHand:
	return GmcpHand.new(_devices, aim.window, _is_finger(aim))


## The data is the match's aim. The pointer does not go to one that is to be dropped on.
func reach(query: GmcpQuery, purpose: GmcpPurpose) -> GmcpReply:
	var aims: Array[GmcpAim] = []
	var usable: Array[GmcpAim] = []
	# Hovering can change what is on screen, so a click needs two looks in a row that agree.
	var pointed_at := 0
	var spare_looks := LOOKS_TO_ACT
	while _deadline.may_act():
		if query.refusal():
			return query.refusal()
		aims = aim_at_all(query, purpose)
		usable = aims.filter(_is_usable)
		var earlier := pointed_at
		pointed_at = 0
		if usable.size() == 1 and purpose == GmcpPurpose.DROPPED_ON and not usable[0].needs_scroll:
			return GmcpReply.ok(usable[0])
		if usable.size() == 1 and _approach(usable[0]):
			pointed_at = usable[0].hit.node.get_instance_id()
			if pointed_at == earlier and _is_confirmed(usable[0]):
				if _deadline.may_act():
					return GmcpReply.ok(usable[0])
				break
		if _deadline.is_over():
			spare_looks -= 1
			if usable.size() != 1 or spare_looks == 0:
				break
		await _deadline.next_frame()
	var verb: String = GmcpPurpose.find_key(purpose).to_lower().replace("_", " ")
	var goal := "one match of %s that can be %s" % [query.describe(), verb]
	if usable.size() > 1:
		var hits: Array[GmcpQuery.GmcpMatch] = []
		hits.assign(usable.map(func(aim: GmcpAim) -> GmcpQuery.GmcpMatch: return aim.hit))
		return _deadline.failure(goal, GmcpQuery.describe_several(hits), true)
	return _deadline.failure(goal, _describe(aims) if aims else query.describe_absence())


func aim_at_all(query: GmcpQuery, purpose: GmcpPurpose) -> Array[GmcpAim]:
	var test := GmcpHitTest.new()
	var aims: Array[GmcpAim] = []
	for hit in query.matches():
		var aim := GmcpAim.new(_game, test, hit, purpose < GmcpPurpose.HOVERED)
		var field := field_of(hit.node)
		if purpose == GmcpPurpose.FILLED and (field == null or not field.get("editable")):
			aim.needs_scroll = false
			aim.obstacle = "disabled (not editable)"
			if field == null:
				aim.obstacle = "a %s, which takes no text" % hit.node.get_class()
		aims.append(aim)
	return aims


func _is_finger(aim: GmcpAim) -> bool:
	return _is_touch or (aim.presses and aim.hit.node is TouchScreenButton)


## Scrolls to the match or moves the pointer onto it, and tells whether the pointer is there.
func _approach(aim: GmcpAim) -> bool:
	if aim.needs_scroll:
		aim.scroll()
		return false
	if aim.hit.node is PopupMenu and aim.hit.item != null and not aim.is_inactive:
		return _approach_entry(aim)
	hand_for(aim).move_to(aim.point)
	return is_instance_valid(aim.hit.node)


## A menu tells only which entry the mouse is on. If that is another, the pointer runs down it.
func _approach_entry(aim: GmcpAim) -> bool:
	var menu := aim.hit.node as PopupMenu
	var mouse := GmcpHand.new(_devices, aim.window, false)
	var size := menu.get_visible_rect().size
	menu.set_focused_item(-1)
	for step in range(-1, int(size.y / MENU_STEP)):
		if step >= 0:
			var inner := Vector2(size.x / 2.0, (step + 0.5) * MENU_STEP)
			aim.point = GmcpHitTest.to_outermost(menu) * inner
		mouse.move_to(aim.point)
		if menu.get_focused_item() == aim.hit.item:
			return true
	aim.obstacle = "a menu whose entry the mouse did not find"
	return false


## Whether the engine agrees on what is under the pointer, as it knows shapes that scripts do not.
func _is_confirmed(aim: GmcpAim) -> bool:
	if aim.hit.node is Window or _is_finger(aim):
		return true
	var actual := aim.hit.node.get_viewport().gui_get_hovered_control()
	if actual == aim.hovered:
		return true
	aim.obstacle = "not under the mouse when that is moved to it"
	if actual:
		aim.obstacle = "covered by " + Codec.path_of(actual, _game.scene_root())
	elif not _game.tree.root.gui_embed_subwindows:
		aim.obstacle += " (on a desktop, set GMCP_WARP_POINTER=1 to let gmcp move the pointer)"
	return false


static func _is_usable(aim: GmcpAim) -> bool:
	return aim.obstacle.is_empty() or aim.needs_scroll


static func _describe(aims: Array[GmcpAim]) -> String:
	var parts: PackedStringArray = []
	for aim: GmcpAim in aims.slice(0, MOST_NAMED):
		var what := aim.hit.path if aim.hit.item == null else "that item of " + aim.hit.path
		parts.append("%s is %s" % [what, aim.obstacle if aim.obstacle else "unsteady"])
	if aims.size() > MOST_NAMED:
		parts.append("and %d more" % (aims.size() - MOST_NAMED))
	return "; ".join(parts)
