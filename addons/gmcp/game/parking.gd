@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Brings a game to rest so that its launcher can fork it, and learns who each fork is.

const Lazy := preload("../core/lazy.gd")
const GmcpReply := preload("../core/reply.gd")

## What follows the path of the report, in the files by which the launcher gives its orders.
const PARK := ".park"
const WAKE := ".wake"
const NAP_USEC := 500

## Whether the launcher has been told that the game will park.
var is_due := false
## Whether the game may have seeded the global generator itself.
var may_have_seeded := true

var _report: String
## The addon's scripts, which every fork would otherwise load for itself.
var _loaded: Array[Resource] = []


func _init(report: String) -> void:
	_report = report


## The reply to `gmcp.park`.
func answer() -> GmcpReply:
	if _report.is_empty() or not FileAccess.file_exists(_report + PARK):
		return GmcpReply.refuse("UNSUPPORTED", "only the game's launcher can have it park")
	is_due = true
	return GmcpReply.ok({"uptime_usec": Time.get_ticks_usec()})


## Returns the launch of the process in which it returns. The addon's sockets must be closed.
func sleep() -> Dictionary:
	is_due = false
	if _loaded.is_empty():
		for path: String in _scripts_in(Lazy.ADDON + "game") + [Lazy.ADDON + "core/coercion.gd"]:
			_loaded.append(load(path))
	may_have_seeded = _may_have_seeded()
	DirAccess.remove_absolute(_report + PARK)
	while not FileAccess.file_exists(_report + WAKE):
		OS.delay_usec(NAP_USEC)
	return JSON.parse_string(FileAccess.get_file_as_string(_report + WAKE))


## Nothing tells whether the generator has been seeded. The launcher lists the files that could
## have done it, unless it cannot read them. Most of an addon's scripts never run in a game.
func _may_have_seeded() -> bool:
	var paths: Variant = JSON.parse_string(FileAccess.get_file_as_string(_report + PARK))
	if not paths is Array:
		return true
	return paths.any(
		func(path: String) -> bool:
			return not path.begins_with("addons/") or ResourceLoader.has_cached("res://" + path)
	)


static func _scripts_in(folder: String) -> Array[String]:
	var paths: Array[String] = []
	for name in ResourceLoader.list_directory(folder):
		if name.ends_with("/"):
			paths.append_array(_scripts_in(folder.path_join(name)))
		elif name.ends_with(".gd"):
			paths.append(folder.path_join(name))
	return paths
