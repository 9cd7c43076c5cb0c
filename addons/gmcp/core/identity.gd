@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## This process's id and token: the launcher's under `gmcp run`, otherwise new ones.

const LAUNCH_VARIABLE := "GMCP_LAUNCH"
## Switching the plugin off and on must not make one process two instances.
const ENGINE_META := &"gmcp_identity"

var id := ""
var token := ""
var started_at := 0.0
## The launcher's port, or 0.
var port := 0
## Where the launcher wants the entry, or empty.
var report := ""
var error := ""


func _init() -> void:
	var fields: Dictionary = Engine.get_meta(ENGINE_META, {})
	if fields.is_empty():
		fields = _establish()
	if Engine.is_editor_hint():
		Engine.set_meta(ENGINE_META, fields)
	for field: String in fields:
		set(field, fields[field])


## In a fork, which has a launch of its own.
func take(launch: Dictionary) -> void:
	id = launch["id"]
	token = launch["token"]
	port = int(launch["port"])
	started_at = Time.get_unix_time_from_system()


static func _establish() -> Dictionary:
	var now := Time.get_unix_time_from_system()
	var text := OS.get_environment(LAUNCH_VARIABLE)
	if text.is_empty():
		var secret := Crypto.new().generate_random_bytes(24).hex_encode()
		return {"id": _random_id(), "token": secret, "started_at": now}
	# A playtest inherits the environment, and must become an instance of its own.
	OS.unset_environment(LAUNCH_VARIABLE)
	var launch: Variant = JSON.parse_string(text)
	if not _is_launch(launch):
		return {"error": "%s is not as `gmcp run` sets it. Unset it." % LAUNCH_VARIABLE}
	return {
		"id": launch["id"],
		"token": launch["token"],
		"port": int(launch["port"]),
		"report": launch["report"],
		"started_at": now,
	}


static func _is_launch(launch: Variant) -> bool:
	if not launch is Dictionary:
		return false
	for field: String in ["id", "token", "report"]:
		if not launch.get(field) is String or launch[field].is_empty():
			return false
	return launch.get("port") is float and launch["port"] >= 1 and launch["port"] <= 65535


## From the system's generator: games seed the global one, and copies would then share an id.
static func _random_id() -> String:
	var text := ""
	for byte in Crypto.new().generate_random_bytes(12):
		text += String.num_int64(byte % 36, 36)
	return text
