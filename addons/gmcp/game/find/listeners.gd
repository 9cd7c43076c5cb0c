@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Whether anything in the game could make use of a click. In doubt, it could.

const GmcpHitTest := preload("hit_test.gd")
const Shapes := preload("shapes.gd")

## Controls that are there to be operated, so that a click which passes through one has missed.
const OPERATED: Array[String] = [
	"BaseButton", "LineEdit", "TextEdit", "Slider", "SpinBox", "TabBar", "ItemList", "Tree"
]
## The others that do something with a click.
const RESPONSIVE: Array[String] = [
	"ScrollBar",
	"MenuBar",
	"GraphEdit",
	"GraphElement",
	"FoldableContainer",
	"SplitContainerDragger",
]


## Whether a script has asked for the clicks on this control, area or body.
static func has_handler(node: Node) -> bool:
	if node is CollisionObject2D or node is CollisionObject3D:
		return node.has_method("_input_event") or node.has_connections("input_event")
	if not node is Control:
		return false
	var is_scripted := node.get_script() != null
	if is_scripted and (node.has_method("_gui_input") or node.has_method("_get_drag_data")):
		return true
	# A control that scrolls has connected its own bar.
	return (node as Control).gui_input.get_connections().any(
		func(it: Dictionary) -> bool: return not it["callable"].get_object() is ScrollBar
	)


## Whether the control passes its clicks to an ancestor whose script takes them.
static func is_handled_above(control: Control) -> bool:
	if GmcpHitTest.filter_of(control) != Control.MOUSE_FILTER_PASS:
		return false
	var above := GmcpHitTest.parent_of(control)
	while above and not has_handler(above):
		above = GmcpHitTest.parent_of(above)
	if above == null or GmcpHitTest.stopper(control, above):
		return false
	return GmcpHitTest.filter_of(above as Control) != Control.MOUSE_FILTER_IGNORE


## For a click at a point of [param viewport], where the mouse meets [param top] or no control.
static func could_use(
	viewport: Viewport, point: Vector2, top: Control, button: MouseButton
) -> bool:
	var stopper := GmcpHitTest.stopper(top, null)
	var item: CanvasItem = top
	while item:
		if item is Control and _responds(item as Control, point, button):
			return true
		item = null if item == stopper else GmcpHitTest.parent_of(item)
	if stopper == null and viewport.physics_object_picking:
		if Shapes.picked(viewport, point).any(has_handler):
			return true
	var root := viewport.get_tree().root
	if root.has_connections("window_input") or InputMap.get_actions().any(_is_on_mouse):
		return true
	return root.find_children("", "Node", true, false).any(_listens.bind(stopper == null))


static func _responds(control: Control, point: Vector2, button: MouseButton) -> bool:
	if GmcpHitTest.filter_of(control) == Control.MOUSE_FILTER_IGNORE:
		return false
	if control is BaseButton and not has_handler(control):
		return (control as BaseButton).button_mask & (1 << (button - 1)) != 0
	if has_handler(control) or (OPERATED + RESPONSIVE).any(control.is_class):
		return true
	if control is RichTextLabel:
		var local := control.get_global_transform_with_canvas().affine_inverse() * point
		var is_on_link := control.get_cursor_shape(local) == Control.CURSOR_POINTING_HAND
		var is_followed := is_on_link and control.has_connections("meta_clicked")
		return is_followed or (control as RichTextLabel).selection_enabled
	return control.focus_mode in [Control.FOCUS_CLICK, Control.FOCUS_ALL]


static func _is_on_mouse(action: StringName) -> bool:
	return InputMap.action_get_events(action).any(
		func(event: InputEvent) -> bool: return event is InputEventMouseButton
	)


static func _listens(node: Node, is_unhandled: bool) -> bool:
	var script: Script = node.get_script()
	if script == null or script.resource_path.begins_with("res://addons/gmcp/"):
		return false
	if node.is_processing_input() or (is_unhandled and node.is_processing_unhandled_input()):
		return true
	# Nothing but its text tells that a script polls the mouse. An export has none.
	while script and (node.is_processing() or node.is_physics_processing()):
		if not script.has_source_code() or script.source_code.containsn("mouse_button"):
			return true
		script = script.get_base_script()
	return false
