@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Listens to the node that is being clicked, to tell afterwards whether the click arrived.

const GmcpAim := preload("aim.gd")
const Items := preload("items.gd")
const Listeners := preload("listeners.gd")

var _button: MouseButton
var _has_arrived := false
var _is_wanted := true
## Whether a touch is enough. Godot's own controls need the click that it makes of one.
var _takes_touch := false
## A button that was pushed down and has not fired, as when it is hidden before the release.
var _is_half_pressed := false


## Only the press is looked for if it [param is_drag].
func _init(aim: GmcpAim, button: MouseButton, is_drag: bool) -> void:
	_button = button
	var target := aim.hit.node
	var node := aim.receiver
	var outcome := ""
	if aim.hit.item != null and button == MOUSE_BUTTON_LEFT and not is_drag:
		outcome = Items.signal_of(target, aim.hit.item)
	if outcome or target is TouchScreenButton:
		target.connect(outcome if outcome else "pressed", _on_outcome)
	elif target is PopupMenu:
		_listen_to_menu(target as PopupMenu, aim.hit.item)
	elif target is MenuBar and aim.hit.item != null:
		var popup := (target as MenuBar).get_menu_popup(aim.hit.item)
		popup.about_to_popup.connect(_on_outcome)
	elif target is Window and not (target as Window).get_visible_rect().has_point(aim.inner_point):
		# Its frame is the engine's own.
		_has_arrived = true
	else:
		_is_wanted = Listeners.could_use(
			target.get_viewport(), aim.inner_point, aim.hovered, button
		)
		_listen_to(node)
	if node is BaseButton and not is_drag:
		(node as BaseButton).button_down.connect(_on_down.bind(node))
		(node as BaseButton).pressed.connect(_on_pressed)


## Empty if the click arrived.
func problem() -> String:
	if not _is_wanted:
		return "nothing received the click: no control, area or script takes one there"
	if not _has_arrived:
		return "the click did not reach it: the game took the event first, or the node moved"
	if _is_half_pressed:
		return "it was pushed down, but was hidden, disabled, moved or freed before the release"
	return ""


func _listen_to_menu(menu: PopupMenu, entry: int) -> void:
	# An entry with a submenu opens that, and is never chosen.
	var submenu := menu.get_item_submenu_node(entry)
	if submenu:
		_has_arrived = submenu.visible
		submenu.about_to_popup.connect(_on_outcome)
	menu.index_pressed.connect(_on_item.bind(entry))


func _listen_to(node: Node) -> void:
	_takes_touch = node and not Listeners.OPERATED.any(node.is_class)
	if node is Control:
		(node as Control).gui_input.connect(_on_event)
	elif node is CollisionObject2D:
		(node as CollisionObject2D).input_event.connect(_on_picked.unbind(1))
	elif node is CollisionObject3D:
		(node as CollisionObject3D).input_event.connect(_on_picked.unbind(3))
	else:
		_has_arrived = true


func _on_event(event: InputEvent) -> void:
	var click := event as InputEventMouseButton
	var is_ours := click.button_index == _button if click else false
	if event.is_pressed() and (is_ours or (_takes_touch and event is InputEventScreenTouch)):
		_has_arrived = true


func _on_picked(_source: Node, event: InputEvent) -> void:
	_on_event(event)


func _on_item(index: int, wanted: int) -> void:
	_has_arrived = _has_arrived or index == wanted


## For a signal of up to four arguments.
func _on_outcome(_a: Variant = 0, _b: Variant = 0, _c: Variant = 0, _d: Variant = 0) -> void:
	_has_arrived = true


## A game that acts on the way down has had its click, whatever becomes of the button.
func _on_down(button: BaseButton) -> void:
	_is_half_pressed = button.button_down.get_connections().size() == 1


func _on_pressed() -> void:
	_is_half_pressed = false
