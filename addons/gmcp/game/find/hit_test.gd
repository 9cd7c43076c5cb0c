@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## What the mouse would meet at a point, by the engine's rules and without moving the mouse.
##
## It keeps the controls that it has listed, so use one for one look.

const EVERYWHERE := Rect2(-1e9, -1e9, 2e9, 2e9)

## By viewport, the controls that are shown, and the rectangle outside which each has no point.
var _controls := {}
var _rects := {}


## The viewport that shows [param viewport], or null for a window of the system's and for a
## SubViewport in no container.
static func outer_of(viewport: Viewport) -> Viewport:
	var parent := viewport.get_parent()
	if viewport is SubViewport:
		return parent.get_viewport() if parent is SubViewportContainer else null
	if parent == null or not (viewport as Window).is_embedded():
		return null
	while parent and not parent.get_viewport().gui_embed_subwindows:
		parent = parent.get_viewport().get_parent()
	return parent.get_viewport() if parent else null


## From the coordinates of [param viewport] to those of [method outer_of] it.
static func to_outer(viewport: Viewport) -> Transform2D:
	if viewport is Window:
		return viewport.get_final_transform().translated((viewport as Window).position)
	var container := viewport.get_parent() as SubViewportContainer
	var zoom := Vector2.ONE * (container.stretch_shrink if container.stretch else 1)
	var placed := container.get_global_transform_with_canvas()
	return placed * viewport.get_final_transform().scaled(zoom)


static func outermost(viewport: Viewport) -> Viewport:
	var outer := outer_of(viewport)
	return outermost(outer) if outer else viewport


static func is_in_a_window(node: Node) -> bool:
	return outermost(node.get_viewport()) is Window


static func to_outermost(viewport: Viewport) -> Transform2D:
	var outer := outer_of(viewport)
	return to_outermost(outer) * to_outer(viewport) if outer else Transform2D.IDENTITY


## The windows that [param viewport] shows in front of [param behind], or all if that is null.
static func windows_over(viewport: Viewport, behind: Window) -> Array[Window]:
	var windows := viewport.get_embedded_subwindows()
	return windows.slice(windows.find(behind) + 1).filter(meets_mouse)


static func meets_mouse(window: Window) -> bool:
	return window.visible and not window.mouse_passthrough


static func frame_of(window: Window) -> Rect2:
	var rect := Rect2(window.position, window.size)
	if window.borderless:
		return rect
	rect = rect.grow_side(SIDE_TOP, window.get_theme_constant("title_height"))
	return rect.grow(window.get_theme_constant("resize_margin"))


## The parent through which mouse events bubble and by which [param item] is clipped, or null.
static func parent_of(item: CanvasItem) -> CanvasItem:
	return null if item.top_level else item.get_parent() as CanvasItem


static func filter_of(control: Control) -> int:
	if control.has_method("get_mouse_filter_with_override"):
		return control.call("get_mouse_filter_with_override")
	return control.mouse_filter


## The control at which an event given to [param first] stops before it reaches [param goal], or
## null if it does reach it. A null goal stands for the game's world.
static func stopper(first: Control, goal: CanvasItem) -> Control:
	var item: CanvasItem = first
	while item and item != goal:
		if item is Control and filter_of(item as Control) == Control.MOUSE_FILTER_STOP:
			return item as Control
		item = parent_of(item)
	return null if item == goal else first


## The ancestor that cuts [param item] off at a point of its viewport, or null.
static func clipper(item: CanvasItem, point: Vector2) -> Control:
	var above := parent_of(item)
	while above:
		var control := above as Control
		if control and control.clip_contents and not has_point(control, point):
			return control
		above = parent_of(above)
	return null


static func has_point(control: Control, point: Vector2) -> bool:
	var placed := control.get_global_transform_with_canvas()
	if placed.determinant() == 0.0:
		return false
	var local := placed.affine_inverse() * point
	if control.has_method("_has_point"):
		return control.call("_has_point", local)
	if not Rect2(Vector2.ZERO, control.size).has_point(local):
		return false
	var mask := (control as TextureButton).texture_click_mask if control is TextureButton else null
	return mask == null or mask.get_bitv(local / control.size * Vector2(mask.get_size()))


## Whether the mouse meets [param front] before [param back]. As in the engine, z_index has no say.
static func is_before(front: Control, back: Control) -> bool:
	if _layer(front) != _layer(back):
		return _layer(front) > _layer(back)
	if _root(front) != _root(back):
		return _root(front).is_greater_than(_root(back))
	return front.is_greater_than(back)


## The control that takes the mouse at a point of [param viewport], or null.
func control_at(viewport: Viewport, point: Vector2) -> Control:
	var top: Control = null
	for control in controls_at(viewport, point):
		if _takes_mouse(control) and has_point(control, point):
			top = control if top == null or is_before(control, top) else top
	return top


## The controls that are shown around a point of [param viewport], and not clipped there.
func controls_at(viewport: Viewport, point: Vector2) -> Array[Control]:
	if not _controls.has(viewport):
		_list(viewport)
	var rects: Array[Rect2] = _rects[viewport]
	var found: Array[Control] = []
	for i in rects.size():
		if rects[i].has_point(point) and clipper(_controls[viewport][i], point) == null:
			found.append(_controls[viewport][i])
	return found


## The popup that keeps the mouse from [param viewport], or null.
static func modal_over(viewport: Viewport) -> Window:
	var window: Window = null
	while true:
		var others := windows_over(viewport, window)
		var outer := outer_of(viewport)
		if outer == null and viewport is Window:
			window = viewport as Window
			others += native_windows_over(window).filter(meets_mouse)
		for over in others:
			# A click outside a popup only closes it, unless it is on the menu that opened it.
			var is_submenu := window is PopupMenu and window.is_ancestor_of(over)
			if (over.exclusive or over.popup_window) and not is_submenu:
				return over
		if outer == null:
			break
		window = viewport as Window
		viewport = outer
	return null


## The windows of the system's that were shown after [param behind], from back to front.
static func native_windows_over(behind: Window) -> Array[Window]:
	var windows: Array[Window] = []
	for id in DisplayServer.get_window_list():
		var window := instance_from_id(DisplayServer.window_get_attached_instance_id(id)) as Window
		# Ids rise, and a window gets a new one each time that it is shown.
		if window and id > behind.get_window_id():
			windows.append(window)
	return windows


func _list(viewport: Viewport) -> void:
	var controls: Array[Control] = []
	var rects: Array[Rect2] = []
	for control: Control in viewport.find_children("", "Control", true, false):
		if control.is_visible_in_tree() and control.get_viewport() == viewport:
			var rect := (
				control.get_global_transform_with_canvas() * Rect2(Vector2.ZERO, control.size)
			)
			controls.append(control)
			rects.append(EVERYWHERE if control.has_method("_has_point") else rect.grow(1.0))
	_controls[viewport] = controls
	_rects[viewport] = rects


static func _takes_mouse(control: Control) -> bool:
	# This lies over all of a graph, but takes the mouse only at its ports.
	if control.is_class("GraphEditFilter"):
		return false
	return filter_of(control) != Control.MOUSE_FILTER_IGNORE


static func _layer(item: CanvasItem) -> int:
	var layer := item.get_canvas_layer_node()
	return layer.layer if layer else 0


static func _root(control: Control) -> Control:
	var root := control
	var above := parent_of(control)
	while above:
		root = above as Control if above is Control else root
		above = parent_of(above)
	return root
