@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Tells whether anything in the game could receive an input. In doubt, it could.

const Boxes := preload("find/boxes.gd")
const GmcpHitTest := preload("find/hit_test.gd")
const Arguments := preload("input_arguments.gd")
const Events := preload("input_events.gd")


static func takes_text(root: Window, text: String) -> bool:
	for character in text:
		var key: InputEvent = Events.typed(character).back()
		if InputMap.get_actions().any(key.is_action.bind(true)):
			if character in [" ", "\n", "\t"] or _has_own_action(key):
				return true
	return _takes_keys(root)


## Areas and bodies learn of a click in the physics frame after it.
static func has_pickers(root: Window) -> bool:
	for type: String in ["CollisionObject2D", "CollisionObject3D"]:
		for node in root.find_children("*", type, true, false):
			if node.has_method("_input_event") or node.has_connections("input_event"):
				return true
	return false


## Whether another window of the system's has this pixel of a screenshot.
static func is_under_another_window(root: Window, pixel: Vector2) -> bool:
	return GmcpHitTest.native_windows_over(root).filter(GmcpHitTest.meets_mouse).any(
		func(window: Window) -> bool: return Boxes.of_window(window).has_point(pixel)
	)


static func _has_own_action(key: InputEvent) -> bool:
	return Arguments.own_actions().any(key.is_action)


static func _takes_keys(node: Node) -> bool:
	if _listens(node):
		return true
	for child in node.get_children(true):
		if _takes_keys(child):
			return true
	return false


static func _listens(node: Node) -> bool:
	if node.get_script() and _has_input_callback(node):
		return true
	if node is BaseButton and (node as BaseButton).shortcut:
		return (node as BaseButton).is_visible_in_tree()
	if node is Window and (node as Window).visible:
		return node is PopupMenu or node.has_connections("window_input")
	return node is Control and (node as Control).has_focus() and _is_typed_into(node as Control)


static func _has_input_callback(node: Node) -> bool:
	return (
		node.is_processing_input()
		or node.is_processing_shortcut_input()
		or node.is_processing_unhandled_key_input()
		or node.is_processing_unhandled_input()
	)


static func _is_typed_into(control: Control) -> bool:
	if control.has_method("_gui_input") or _has_script_on_gui_input(control):
		return true
	if control is LineEdit:
		return (control as LineEdit).editable and (control as LineEdit).is_editing()
	if control is TextEdit:
		return (control as TextEdit).editable
	return not (control is BaseButton or control is Range)


static func _has_script_on_gui_input(control: Control) -> bool:
	for connection: Dictionary in control.gui_input.get_connections():
		var receiver := (connection["callable"] as Callable).get_object()
		if receiver and (receiver is Script or receiver.get_script()):
			return true
	return false
