@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## The outcome of a command: data and perhaps an image, or an error.

const GmcpReply := preload("reply.gd")

var data: Variant
var image: Image
## Empty on success.
var code := ""
var message := ""
var hint := ""
## False promises the client that the handler never started.
var ran := true


static func ok(result: Variant, picture: Image = null) -> GmcpReply:
	var reply := GmcpReply.new()
	reply.data = result
	reply.image = picture
	return reply


static func fail(error_code: String, cause: String, next_step: String = "") -> GmcpReply:
	var reply := GmcpReply.new()
	reply.code = error_code if error_code else "COMMAND_FAILED"
	reply.message = cause
	reply.hint = next_step
	return reply


static func invalid(cause: String, next_step: String = "") -> GmcpReply:
	return fail("INVALID_PARAMS", cause, next_step)


static func refuse(error_code: String, cause: String, next_step: String = "") -> GmcpReply:
	var reply := fail(error_code, cause, next_step)
	reply.ran = false
	return reply


static func too_large() -> GmcpReply:
	var cause := "the reply is over the limit of 64 MiB"
	return fail("RESPONSE_TOO_LARGE", cause, "The command ran. Ask for less.")


static func person_working() -> GmcpReply:
	var next_step := "Reading still works. Do something else, and try again later."
	return refuse("PERSON_WORKING", "a person is working in this editor", next_step)


## For a command that has changed nothing yet.
static func cancelled() -> GmcpReply:
	return fail("CANCELLED", "the command was cancelled before it acted")


## Reads what a handler returned.
static func from_result(result: Variant) -> GmcpReply:
	if is_instance_valid(result):
		if result is GmcpReply:
			return result
		if result is Image:
			return ok({"width": result.get_width(), "height": result.get_height()}, result)
	return ok(result)


## The message for the wire. [param json_data] is [member data], encoded.
func to_message(id: Variant, json_data: Variant = null) -> Dictionary:
	var fields := {"id": id, "success": code.is_empty()}
	if code.is_empty():
		fields["data"] = {} if json_data == null else json_data
		if image and not image.is_empty():
			fields["image"] = Marshalls.raw_to_base64(image.save_png_to_buffer())
		return fields
	fields["error"] = message
	fields["code"] = code
	if hint:
		fields["hint"] = hint
	if not ran:
		fields["ran"] = false
	return fields
