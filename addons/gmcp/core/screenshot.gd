@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Takes a picture of a viewport.

const GmcpReply := preload("reply.gd")

const SCALE := {
	"type": "number",
	"description": "The picture's size, as a multiple of the real one.",
	"minimum": 0.01,
	"maximum": 4,
	"default": 1,
}


static func is_headless() -> bool:
	return DisplayServer.get_name() == "headless"


static func take(viewport: Viewport, scale: float) -> GmcpReply:
	if not is_headless():
		# Changes made in this frame are laid out at its end.
		await viewport.get_tree().process_frame
	return take_now(viewport, scale)


## Lets no frame pass.
static func take_now(viewport: Viewport, scale: float) -> GmcpReply:
	if is_headless():
		var hint := (
			"Start it without that flag. Without a desktop, use `gmcp run --display virtual`. "
			+ "A 3D game then needs Godot's `--rendering-method gl_compatibility` to be quick."
		)
		return GmcpReply.fail("HEADLESS", "Godot runs with --headless, so it draws nothing", hint)
	# An idle editor or a hidden window may not draw for a long time, so do not wait for that.
	# Particles take a step of 0 for a millisecond.
	RenderingServer.force_draw(false, 1e-30)
	var image := viewport.get_texture().get_image()
	if image == null or image.is_empty():
		return GmcpReply.fail("COMMAND_FAILED", "the renderer returned no picture")
	if viewport.use_hdr_2d and _is_linear():
		image = _to_srgb(image)
	return scaled(image, scale)


static func scaled(image: Image, scale: float) -> GmcpReply:
	if scale != 1.0:
		var size := Vector2i((Vector2(image.get_size()) * scale).round()).maxi(1)
		image.resize(size.x, size.y, Image.INTERPOLATE_LANCZOS)
	return GmcpReply.from_result(image)


## The Compatibility renderer keeps sRGB values even in an HDR buffer.
static func _is_linear() -> bool:
	return RenderingServer.get_rendering_device() != null


## Image.linear_to_srgb() takes only 8 bits a channel, in which dark linear shades are all alike.
static func _to_srgb(linear: Image) -> Image:
	var format := Image.FORMAT_RGBA8 if linear.detect_alpha() else Image.FORMAT_RGB8
	var image := Image.create_empty(linear.get_width(), linear.get_height(), false, format)
	# set_pixel() rounds down, where a display rounds to the nearest.
	var half_step := Color(0.5, 0.5, 0.5, 0.5) / 255
	for y in linear.get_height():
		for x in linear.get_width():
			image.set_pixel(x, y, linear.get_pixel(x, y).linear_to_srgb() + half_step)
	return image
