@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## A game's screenshot: of the window or of one node, with masks, at once or when it is steady.

const GmcpReply := preload("../core/reply.gd")
const Screenshot := preload("../core/screenshot.gd")
const Appearance := preload("find/appearance.gd")
const Boxes := preload("find/boxes.gd")
const GmcpDeadline := preload("find/deadline.gd")
const GmcpHitTest := preload("find/hit_test.gd")
const Items := preload("find/items.gd")
const GmcpQuery := preload("find/query.gd")
const GmcpGameState := preload("game_state.gd")
const QueryArguments := preload("query_arguments.gd")

const MASK_COLOR := Color.MAGENTA
## A picture is steady once it has been the same for this many seconds of the game's time.
const STEADY_SECONDS := 0.2

var _game: GmcpGameState
var _host: Node


func _init(game: GmcpGameState, host: Node) -> void:
	_game = game
	_host = host


func screenshot(args: Dictionary) -> GmcpReply:
	if Screenshot.is_headless():
		return Screenshot.take_now(_game.tree.root, 1.0)
	var keys := QueryArguments.among(args)
	var subject := GmcpQuery.new(_game, _host, keys) if keys else null
	var masks: Array[GmcpQuery] = []
	var refusal := subject.refusal() if subject else null
	if refusal == null:
		refusal = _read_masks(args.get("mask", []), masks)
	if refusal == null and args.get("steady") and _game.is_still():
		if not _game.cancellation.is_holders:
			var cause := "the game stands still, and only its holder may run it until it is steady"
			refusal = GmcpReply.invalid(cause, "Take the lease, or step and leave out steady.")
	if refusal:
		return refusal
	var reply := await _wait(subject, masks, args)
	return reply if reply.code else Screenshot.scaled(reply.image, args["scale"])


## Returns what is wrong with one of them, or null.
func _read_masks(queries: Array, masks: Array[GmcpQuery]) -> GmcpReply:
	for index in queries.size():
		var refusal := GmcpQuery.misfit(queries[index], "mask[%d]" % index)
		if refusal == null:
			masks.append(GmcpQuery.new(_game, _host, queries[index]))
			refusal = masks[-1].refusal()
		if refusal:
			return refusal
	return null


func _wait(subject: GmcpQuery, masks: Array[GmcpQuery], args: Dictionary) -> GmcpReply:
	var deadline := GmcpDeadline.new(_game, args["timeout_ms"])
	if not _game.is_still():
		# Changes made in this frame are laid out at its end.
		await deadline.next_frame()
	var frames := STEADY_SECONDS * Engine.physics_ticks_per_second if args.get("steady") else 0.0
	var last := PackedByteArray()
	var since := 0
	var found: Array[GmcpQuery.GmcpMatch] = []
	while not deadline.is_cancelled:
		if subject:
			found = subject.matches().filter(_is_seen)
		if subject == null or found.size() == 1:
			var reply := _take(found, masks)
			if reply.code or frames == 0:
				return reply
			if reply.image.get_data() != last:
				last = reply.image.get_data()
				since = Engine.get_physics_frames()
			elif Engine.get_physics_frames() - since >= frames:
				return reply
		else:
			last.clear()
		if deadline.is_over():
			break
		await deadline.next_frame()
	if subject == null or found.size() == 1:
		return deadline.failure("a steady picture", "one that changes; mask what keeps moving")
	var seen := GmcpQuery.describe_several(found) if found else "none that is visible"
	if not deadline.is_cancelled and subject.matches().is_empty():
		seen = subject.describe_absence()
	return deadline.failure("one visible match of " + subject.describe(), seen, found.size() > 1)


## Of the one match in [param found], or of the window if there is none.
func _take(found: Array[GmcpQuery.GmcpMatch], masks: Array[GmcpQuery]) -> GmcpReply:
	# The renderer otherwise learns of a moved camera or 3D node only in the next frame.
	if _game.is_still():
		_game.tree.root.propagate_call("force_update_transform")
	var window := _game.tree.root
	if found and GmcpHitTest.is_in_a_window(found[0].node):
		window = GmcpHitTest.outermost(found[0].node.get_viewport()) as Window
	var corner := _place_of(window).position
	var reply := _take_windows(window)
	if reply.code:
		return reply
	for mask in masks:
		for hit: GmcpQuery.GmcpMatch in mask.matches().filter(_is_seen):
			if GmcpHitTest.is_in_a_window(hit.node):
				reply.image.fill_rect(_pixels_of(hit, corner), MASK_COLOR)
	if found.is_empty():
		return reply
	var whole := Rect2i(Vector2i.ZERO, reply.image.get_size())
	var box := _pixels_of(found[0], corner).intersection(whole)
	if not box.has_area() or not GmcpHitTest.is_in_a_window(found[0].node):
		var cause := "%s takes up no pixels of a window" % found[0].path
		return GmcpReply.fail("NO_TARGET", cause, "Name a node that draws, or one around it.")
	return GmcpReply.from_result(reply.image.get_region(box))


## A window of the system's, with the game's other windows where they lie over it.
func _take_windows(back: Window) -> GmcpReply:
	var reply := _take_window(back)
	if reply.code:
		return reply
	for window in GmcpHitTest.native_windows_over(back):
		var part := _take_window(window)
		if part.code:
			return part
		part.image.convert(Image.FORMAT_RGBA8)
		reply.image.convert(Image.FORMAT_RGBA8)
		var offset := _place_of(window).position - _place_of(back).position
		reply.image.blend_rect(part.image, Rect2i(Vector2i.ZERO, part.image.get_size()), offset)
	return reply


## At the scale of the main window's picture.
func _take_window(window: Window) -> GmcpReply:
	var reply := Screenshot.take_now(window, 1.0)
	if reply.image and window != _game.tree.root:
		var size := _place_of(window).size.maxi(1)
		reply.image.resize(size.x, size.y)
	return reply


static func _place_of(window: Window) -> Rect2i:
	var box := Boxes.rounded(Boxes.of_window(window))
	return Rect2i(box[0], box[1], box[2], box[3])


static func _is_seen(hit: GmcpQuery.GmcpMatch) -> bool:
	return Appearance.is_visible(hit.node) and Items.is_in_view(hit.node, hit.item)


## All that it touches, so that nothing shows around a mask, in a picture from [param corner] on.
static func _pixels_of(hit: GmcpQuery.GmcpMatch, corner: Vector2i) -> Rect2i:
	var box: Variant = Items.box_of(hit.node, hit.item)
	if box == null:
		box = Appearance.extent_of(hit.node)
	if box == null:
		return Rect2i()
	var rect: Rect2 = Boxes.viewport_to_pixels(hit.node) * (box as Rect2)
	return Rect2i(Vector2i(rect.position.floor()) - corner, rect.end.ceil() - rect.position.floor())
