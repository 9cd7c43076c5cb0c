@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The screen as text. One object takes one snapshot.

const GmcpGameState := preload("../game_state.gd")
const Actions := preload("actions.gd")
const GmcpActors := preload("actors.gd")
const GmcpAim := preload("aim.gd")
const Appearance := preload("appearance.gd")
const Boxes := preload("boxes.gd")
const GmcpHitTest := preload("hit_test.gd")
const Items := preload("items.gd")
const Layers := preload("layers.gd")
const GmcpQuery := preload("query.gd")
const GmcpRefs := preload("refs.gd")
const Roles := preload("roles.gd")
const Shapes := preload("shapes.gd")

## Of the limit: the most that actions get, and the least that actors do.
const SHARE := 0.2
## The most that goes to each kind of sprite or mesh without a script, which says little.
const SCENERY_SHARE := 0.1


class GmcpLine:
	var node: Node
	## As in [method Items.list], or null.
	var part: Variant
	var role: String
	## In the node's viewport.
	var rect: Rect2
	var depth: int
	var is_disabled := false
	var caption := ""


var _game: GmcpGameState
var _host: Node
var _refs: GmcpRefs
var _test := GmcpHitTest.new()
var _lines: Array[GmcpLine] = []


func _init(game: GmcpGameState, host: Node) -> void:
	_game = game
	_host = host
	_refs = GmcpRefs.of(game)


## As `{text, size}`. It gives no refs, which would change those that the holder gets later.
func glance(limit: int) -> Dictionary:
	_refs = null
	var size := Boxes.of_window(_game.tree.root)
	return {"text": take(null, limit), "size": Boxes.rounded(size).slice(2)}


## Of the whole screen if [param top] is null. At most [param limit] things are listed.
func take(top: Node, limit: int) -> String:
	var actors := _visit(top if top else _game.tree.root, 0, null).filter(
		func(it: GmcpActors.GmcpActor) -> bool: return _is_uncovered(it.look, it.rect)
	)
	var actions := PackedStringArray() if top else Actions.lines()
	var ranked: Array[GmcpActors.GmcpActor] = []
	for rank: int in GmcpActors.GmcpRank.GROUND:
		ranked.append_array(
			actors.filter(func(it: GmcpActors.GmcpActor) -> bool: return it.rank == rank)
		)
	var listed := _thinned(ranked, ceili(limit * SCENERY_SHARE))
	var wanted := listed.size()
	var of_actions := mini(actions.size(), int(limit * SHARE))
	var of_lines := mini(_lines.size(), limit - of_actions - mini(wanted, int(limit * SHARE)))
	var of_actors := mini(wanted, limit - of_lines - of_actions)
	var text := _section("", _lines.slice(0, of_lines).map(_write), _lines.size())
	text += _section("actors:", listed.slice(0, of_actors).map(_write_actor), ranked.size())
	text += _section("actions:", actions.slice(0, of_actions), actions.size())
	return "\n".join(text)


## Leaves at most [param most] of each kind of scenery, such as the tufts of grass of one scene.
static func _thinned(actors: Array[GmcpActors.GmcpActor], most: int) -> Array[GmcpActors.GmcpActor]:
	var kept: Array[GmcpActors.GmcpActor] = []
	var counts: Dictionary[String, int] = {}
	for actor in actors:
		var kind := actor.node.scene_file_path
		var is_scenery := (
			actor.rank > GmcpActors.GmcpRank.MOVING and actor.node.get_script() == null
		)
		counts[kind] = counts.get(kind, 0) + int(is_scenery)
		if not is_scenery or counts[kind] <= most:
			kept.append(actor)
	return kept


static func _section(title: String, lines: Array, total: int) -> PackedStringArray:
	var text := PackedStringArray([title] if title and total > 0 else []) + PackedStringArray(lines)
	if total > lines.size():
		text.append("(%d more: give a path, or a higher limit)" % (total - lines.size()))
	return text


## Adds the lines of the node and of all below it, and returns their actors. [param button] is the
## line of a button that it is in, which takes labels for its name.
func _visit(node: Node, depth: int, button: GmcpLine) -> Array[GmcpActors.GmcpActor]:
	var actors: Array[GmcpActors.GmcpActor] = []
	if node == _host or node.is_queued_for_deletion():
		return actors
	if node is Window and not (node as Window).visible:
		return actors
	# A child that is of another kind shows although its parent is hidden.
	var is_shown := Appearance.is_shown(node) and GmcpHitTest.is_in_a_window(node)
	if is_shown and (node is Control or node is Window or node is Label3D):
		var line := _add_node(node, depth, button)
		depth += int(line != null and node is Window)
		if node is BaseButton or node is Window:
			button = line if node is BaseButton else null
		for part in Items.list(node):
			_add(node, part, Roles.of_item(node, part), depth)
	for child in node.get_children(not _is_whole(node)):
		actors.append_array(_visit(child, depth, button))
	if node is GraphEdit:
		actors.clear()
	if is_shown and (node is Node2D or node is Node3D):
		return GmcpActors.group(node, actors, node == _game.scene_root())
	return actors


## Whether its internal nodes only show what its own line says.
static func _is_whole(node: Node) -> bool:
	return node is SpinBox or node is GraphElement


func _add_node(node: Node, depth: int, button: GmcpLine) -> GmcpLine:
	var role := Roles.of_node(node)
	var line := _add(node, null, role, depth)
	if line == null and role == "clickable" and Appearance.text_of(node):
		line = _add(node, null, "text", depth)
	if line and line.role == "text" and button and not Appearance.text_of(button.node):
		button.caption += " " + Appearance.text_of(node)
		_lines.pop_back()
	return line


func _add(node: Node, part: Variant, role: String, depth: int) -> GmcpLine:
	if role.is_empty():
		return null
	var item: Variant = part[0] if part else null
	var rect: Variant = Appearance.extent_of(node) if item == null else Items.box_of(node, item)
	if rect == null or not Appearance.is_visible(node) or not Items.is_in_view(node, item):
		return null
	var line := GmcpLine.new()
	line.node = node
	line.part = part
	line.role = role
	line.rect = rect
	line.depth = depth
	if role in Roles.READ:
		if not _can_be_read(node, rect):
			return null
	else:
		var aim := _aim(node, item, true)
		line.is_disabled = aim.is_inactive
		if (_aim(node, item, false) if aim.is_inactive else aim).obstacle:
			return null
	_lines.append(line)
	return line


func _aim(node: Node, item: Variant, presses: bool) -> GmcpAim:
	var hit := GmcpQuery.GmcpMatch.new()
	hit.node = node
	hit.item = item
	return GmcpAim.new(_game, _test, hit, presses)


func _can_be_read(node: Node, rect: Rect2) -> bool:
	if node is Window:
		return true
	return GmcpHitTest.modal_over(node.get_viewport()) == null and _is_uncovered(node, rect)


## Whether any of [param rect] is free. What covers it has to be seen, and not only take the mouse.
func _is_uncovered(node: Node, rect: Rect2) -> bool:
	var shown: Variant = Boxes.on_screen(node, rect)
	if shown == null or not (shown as Rect2).has_area():
		return shown != null and not _is_covered(node, rect.position)
	var to_own := GmcpHitTest.to_outermost(node.get_viewport()).affine_inverse()
	return Array(Shapes.spread(shown, to_own)).any(
		func(point: Vector2) -> bool: return not _is_covered(node, point)
	)


func _is_covered(node: Node, point: Vector2) -> bool:
	var viewport := node.get_viewport()
	var inner := node
	while viewport:
		for window in GmcpHitTest.windows_over(viewport, inner as Window):
			if GmcpHitTest.frame_of(window).has_point(point):
				return true
		if not inner is Window and _test.controls_at(viewport, point).any(_hides.bind(inner)):
			return true
		var outer := GmcpHitTest.outer_of(viewport)
		if outer:
			point = GmcpHitTest.to_outer(viewport) * point
			inner = viewport if viewport is Window else viewport.get_parent()
		viewport = outer
	return false


static func _hides(control: Control, node: Node) -> bool:
	if control == node or node.is_ancestor_of(control) or not Layers.is_over(control, node):
		return false
	var stops := GmcpHitTest.filter_of(control) == Control.MOUSE_FILTER_STOP
	var is_backdrop := control is ColorRect or control is Panel or control is PanelContainer
	var paint := Layers.paint_of(control)
	# Text behind a menu's dimming is out of play, while the world behind it is still watched.
	if stops and is_backdrop and node is Control:
		return paint > Appearance.CLEAR
	return paint >= Layers.OPAQUE


func _write(line: GmcpLine) -> String:
	var name := Roles.name_of(line.node, line.role, line.caption)
	var states := Roles.states_of(line.node, line.role)
	if line.part:
		name = Roles.name_of_item(line.node, line.part)
		states = Roles.states_of_item(line.node, line.part[0])
	if line.is_disabled:
		states.append("disabled")
	states += _address(line.node, line.part, name, line.rect)
	return "%s- %s %s [%s]" % ["  ".repeat(line.depth), line.role, name, "] [".join(states)]


func _write_actor(actor: GmcpActors.GmcpActor) -> String:
	var node := actor.node
	var role := "actor"
	if actor.rank == GmcpActors.GmcpRank.PRESSED and _aim(node, null, true).obstacle.is_empty():
		role = "button" if node is TouchScreenButton else "clickable"
	var script: Script = node.get_script()
	var type := str(script.get_global_name()) if script else ""
	var position: Variant = node.get("global_position")
	var numbers: PackedStringArray = []
	for axis in 2 if node is Node2D else 3:
		numbers.append(Roles.number(position[axis], 1 if node is Node2D else 2))
	var name := Roles.quoted(Roles.own_name(node), Roles.LONGEST_NAME)
	var states := PackedStringArray(["type=" + (type if type else node.get_class())])
	states += _address(node, null, name, actor.rect)
	states.append("position=" + ",".join(numbers))
	return "- %s %s [%s]" % [role, name, "] [".join(states)]


func _address(node: Node, part: Variant, name: String, rect: Rect2) -> PackedStringArray:
	var shown: Variant = Boxes.on_screen(node, rect)
	var box := Boxes.viewport_to_pixels(node) * rect
	if shown != null:
		box = Boxes.to_pixels(node) * (shown as Rect2)
	var where := "box=%d,%d,%d,%d" % Boxes.rounded(box)
	return ["ref=" + _refs.give(node, part, name), where] if _refs else [where]
