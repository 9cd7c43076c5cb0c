@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Where to click on one match, or why it cannot be clicked now. Aiming changes nothing.

const Codec := preload("../../core/codec.gd")
const GmcpGameState := preload("../game_state.gd")
const Appearance := preload("appearance.gd")
const Boxes := preload("boxes.gd")
const GmcpHitTest := preload("hit_test.gd")
const Items := preload("items.gd")
const Layouts := preload("layouts.gd")
const Listeners := preload("listeners.gd")
const GmcpQuery := preload("query.gd")
const Shapes := preload("shapes.gd")

var hit: GmcpQuery.GmcpMatch
## False if the mouse only has to rest on the match.
var presses: bool
## Empty if the match can be clicked.
var obstacle := ""
## Whether scrolling could remove the obstacle.
var needs_scroll := false
## Whether it is disabled, paused or deaf to the mouse. That is no obstacle to hovering.
var is_inactive := false
## The game's window, or the other one of the system's that the match is in.
var window: Window
## In the coordinates of that window's viewport.
var point: Vector2
## The same in those of the match's own.
var inner_point: Vector2
## The control that the mouse meets first there, or null.
var hovered: Control
## The node that has to get the click, or null if that goes to the game at large.
var receiver: Node

var _game: GmcpGameState
var _test: GmcpHitTest
var _node: Node


func _init(
	game: GmcpGameState, test: GmcpHitTest, target: GmcpQuery.GmcpMatch, is_press: bool
) -> void:
	presses = is_press
	_game = game
	_test = test
	hit = target
	_node = target.node
	if _node is RichTextLabel and hit.item == null:
		# A label that is all one link is larger than it.
		for link in Items.list(_node):
			hit.item = link[0] if link[1] == Appearance.text_of(_node) else hit.item
	obstacle = _state_obstacle()
	if obstacle.is_empty():
		obstacle = _unless_hovering(_inactive_obstacle())
	if obstacle.is_empty():
		obstacle = _viewport_obstacle()
	if obstacle.is_empty():
		obstacle = _choose_point()


## Brings the match into view, in each container that scrolls.
func scroll() -> void:
	if hit.item != null:
		Items.scroll_to(_node, hit.item)
	var inner := _node as Control
	var above := _node.get_parent()
	while above:
		if above is SubViewportContainer and inner and inner.get_viewport() != above.get_viewport():
			inner = above as Control
		if above is ScrollContainer and inner and inner.get_viewport() == above.get_viewport():
			(above as ScrollContainer).ensure_control_visible(inner)
		above = above.get_parent()


func _state_obstacle() -> String:
	var has_place := _node is Control or _node is Node2D or _node is Node3D
	if _node is Window:
		has_place = hit.item != null or (_node.is_embedded() and not _node.borderless)
	if not has_place:
		return "a %s, which cannot be clicked" % _node.get_class()
	if Appearance.is_shown(_node):
		return "transparent" if Appearance.is_transparent(_node) and not _is_hotspot() else ""
	var cause := _node
	while cause.get_parent() and not is_same(cause.get("visible"), false):
		cause = cause.get_parent()
	var is_own := cause == _node or cause.get_parent() == null
	return "hidden" if is_own else "hidden with " + _path(cause)


## Whether it is transparent so that a player can click on the picture behind it.
func _is_hotspot() -> bool:
	if Appearance.text_of(_node) or not (_node is BaseButton or Listeners.has_handler(_node)):
		return false
	return Appearance.opacity_of(_node.get_parent()) > Appearance.CLEAR


func _inactive_obstacle() -> String:
	if hit.item != null and Items.is_disabled(_node, hit.item):
		return "disabled"
	if _node is Control and (hit.item != null or Listeners.OPERATED.any(_node.is_class)):
		if GmcpHitTest.filter_of(_node as Control) == Control.MOUSE_FILTER_IGNORE:
			return "set to ignore the mouse"
	var is_area := _node is Area2D or _node is Area3D
	if _is_body(_node) and (is_area or Listeners.has_handler(_node)) and not _is_pickable():
		return "disabled (not pickable, on no collision layer, or in a viewport without picking)"
	return _inactivity(_node)


func _unless_hovering(inactivity: String) -> String:
	is_inactive = is_inactive or inactivity != ""
	return inactivity if presses else ""


func _inactivity(node: Node) -> String:
	if node is BaseButton and (node as BaseButton).disabled:
		return "disabled"
	if node is Slider and not (node as Slider).editable:
		return "disabled"
	if node.can_process():
		return ""
	return "paused" if _game.tree.paused else "disabled by its process_mode"


static func _is_body(node: Node) -> bool:
	return node is CollisionObject2D or node is CollisionObject3D


func _is_pickable() -> bool:
	if not _is_body(_node) or not _node.get_viewport().physics_object_picking:
		return false
	var flag := "input_pickable" if _node is Node2D else "input_ray_pickable"
	return _node.get(flag) and _node.get("collision_layer") != 0


func _viewport_obstacle() -> String:
	var viewport := _node.get_viewport()
	var modal := GmcpHitTest.modal_over(viewport)
	if modal:
		return "covered by the modal popup " + _path(modal)
	while viewport:
		if viewport.gui_disable_input:
			return "in %s, which has its input disabled" % _path(viewport)
		viewport = GmcpHitTest.outer_of(viewport)
	var outermost := GmcpHitTest.outermost(_node.get_viewport())
	window = outermost as Window
	if window == null:
		return "out of the mouse's reach, as %s is in no SubViewportContainer" % _path(outermost)
	return ""


func _choose_point() -> String:
	var points := _points()
	if points.is_empty():
		needs_scroll = hit.item != null
		return "scrolled out of view" if needs_scroll else "without a size or shape to click on"
	var first := ""
	for candidate in points:
		var problem := _try(candidate)
		if problem.is_empty():
			needs_scroll = false
			return ""
		first = first if first else problem
	return first


func _points() -> PackedVector2Array:
	if hit.pixel != null:
		return [Boxes.viewport_to_pixels(_node).affine_inverse() * (hit.pixel as Vector2)]
	if _node is Window:
		var is_bar := hit.item == null
		var part := Layouts.window_bar(_node, false) if is_bar else Items.rect_of(_node, hit.item)
		return Shapes.spread(part, Transform2D.IDENTITY)
	if not _node is Control:
		return Shapes.of_world_node(_node)
	var control := _node as Control
	var placed := control.get_global_transform_with_canvas()
	var rect := Layouts.handle(control) if hit.item == null else Items.rect_of(control, hit.item)
	# A control may be much larger than what shows of it.
	var shown := placed * rect
	var above := GmcpHitTest.parent_of(control)
	while above:
		if above is Control and (above as Control).clip_contents:
			var bounds := Rect2(Vector2.ZERO, (above as Control).size)
			shown = shown.intersection(above.get_global_transform_with_canvas() * bounds)
		above = GmcpHitTest.parent_of(above)
	shown = shown.intersection(control.get_viewport_rect())
	var points := Shapes.spread(rect, placed)
	if points and shown != placed * rect:
		for extra in Shapes.spread(shown.grow(-1.0), Transform2D.IDENTITY):
			if rect.has_point(placed.affine_inverse() * extra):
				points.append(extra)
	return points


## Follows a point of the node's viewport out to its window's. Returns what is in the way, or "".
func _try(start: Vector2) -> String:
	var viewport := _node.get_viewport()
	var inner := _node
	point = start
	inner_point = start
	while true:
		# A title bar is outside its window's viewport, and a menu has only its entries.
		var problem := "" if viewport == _node else _edge_at(viewport, inner)
		if problem.is_empty() and viewport != _node:
			problem = _cover_at(viewport, inner)
		if problem or viewport == window:
			return problem
		point = GmcpHitTest.to_outer(viewport) * point
		inner = viewport if viewport is Window else viewport.get_parent()
		viewport = GmcpHitTest.outer_of(viewport)
	return ""


func _edge_at(viewport: Viewport, inner: Node) -> String:
	var clipper := GmcpHitTest.clipper(inner as CanvasItem, point) if inner is CanvasItem else null
	if clipper:
		needs_scroll = needs_scroll or clipper is ScrollContainer
		return "clipped by " + _path(clipper)
	if viewport.get_visible_rect().has_point(point):
		return ""
	var above := inner.get_parent()
	while above and above != viewport:
		needs_scroll = needs_scroll or (above is ScrollContainer and inner is Control)
		above = above.get_parent()
	return "off screen" if viewport == _game.tree.root else "outside " + _path(viewport)


## [param inner] is the node, or the window or container that holds it in [param viewport].
func _cover_at(viewport: Viewport, inner: Node) -> String:
	for over in GmcpHitTest.windows_over(viewport, inner as Window):
		if GmcpHitTest.frame_of(over).has_point(point):
			return "covered by " + _path(over)
	# A TouchScreenButton gets a touch before any control does.
	if inner is Window or inner is TouchScreenButton:
		return ""
	var top := _test.control_at(viewport, point)
	if inner != _node:
		if top == null:
			return "in %s, which ignores the mouse" % _path(inner)
		return "" if top == inner else "covered by " + _path(top)
	hovered = top
	return _cover_of_control() if _node is Control else _cover_in_world()


func _cover_of_control() -> String:
	var control := _node as Control
	if not GmcpHitTest.has_point(control, point):
		return "without a shape to click on"
	var is_own := hovered and (hovered == control or control.is_ancestor_of(hovered))
	if GmcpHitTest.filter_of(control) != Control.MOUSE_FILTER_IGNORE:
		receiver = control if control is BaseButton else hovered
		if hovered == null:
			return "out of the mouse's reach"
		var cover := GmcpHitTest.stopper(hovered, control) if is_own else hovered
		var is_part := (
			cover and cover.get_parent() == control and cover not in control.get_children()
		)
		return "covered by " + _path(cover) if cover and not is_part else ""
	# A label or a picture passes the click to what it lies on.
	receiver = hovered
	if hovered == null:
		return ""
	if not is_own and GmcpHitTest.is_before(hovered, control):
		return "covered by " + _path(hovered)
	var problem := _unless_hovering(_inactivity(hovered))
	return "on %s, which is %s" % [_path(hovered), problem] if problem else ""


func _cover_in_world() -> String:
	var cover := GmcpHitTest.stopper(hovered, null)
	if cover:
		return "covered by " + _path(cover)
	receiver = _node if _is_pickable() else null
	var picked := receiver
	if receiver is CollisionObject3D:
		picked = Shapes.picked_3d(_node.get_viewport(), point)
	elif receiver:
		var layer := (receiver as Node2D).get_canvas_layer_node()
		picked = picked if picked in Shapes.picked_2d(_node.get_viewport(), point, layer) else null
	if picked == receiver:
		return ""
	return "covered by " + _path(picked) if picked else "without an enabled collision shape there"


func _path(node: Node) -> String:
	return Codec.path_of(node, _game.scene_root())
