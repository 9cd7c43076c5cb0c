@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Keeps this instance's registry entry present and current, and removes it at exit.

const GmcpEngineState := preload("engine_state.gd")
const GmcpIdentity := preload("identity.gd")
const GmcpProblems := preload("problems.gd")
const Registry := preload("registry.gd")
const Settings := preload("settings.gd")
const JsonLine := preload("../net/json_line.gd")

const ADDON_VERSION := "0.3.0"
const CHECK_EVERY_MS := 1000
const FILE_MODE := FileAccess.UNIX_READ_OWNER | FileAccess.UNIX_WRITE_OWNER
const FOLDER_MODE := FILE_MODE | FileAccess.UNIX_EXECUTE_OWNER

## More fields for the entry, to be set before it is first written.
var extras := {}

var _identity: GmcpIdentity
var _engine: GmcpEngineState
var _problems: GmcpProblems
var _path := ""
var _written := {}
var _next_check_ms := 0


func _init(identity: GmcpIdentity, engine: GmcpEngineState, problems: GmcpProblems) -> void:
	_identity = identity
	_engine = engine
	_problems = problems
	if identity.report:
		_path = identity.report
	elif Registry.folder():
		_path = Registry.instances_folder().path_join(identity.id + ".json")
	else:
		problems.report(
			"registry", "cannot find the registry. Set GMCP_REGISTRY_DIR to an absolute path."
		)


func poll(port: int) -> void:
	if _path.is_empty() or Time.get_ticks_msec() < _next_check_ms:
		return
	update(port)


func update(port: int) -> void:
	_next_check_ms = Time.get_ticks_msec() + CHECK_EVERY_MS
	var entry := _entry(port)
	# A report is the launcher's to delete once it has read it.
	if entry == _written and (_identity.report or FileAccess.file_exists(_path)):
		return
	var error := write(_path, JsonLine.encode(entry))
	if error == OK:
		_written = entry
		_problems.clear("registry")
	else:
		var cause := "cannot write %s (%s); still trying. " % [_path, error_string(error)]
		var hint := "Check that folder and the room on its disk, or set GMCP_REGISTRY_DIR."
		_problems.report("registry", cause + hint)


func withdraw() -> void:
	if _written and _identity.report.is_empty():
		DirAccess.remove_absolute(_path)


func _entry(port: int) -> Dictionary:
	var endpoints := _engine.endpoints()
	endpoints["control"] = {"protocol": "ndjson", "address": "127.0.0.1:%d" % port}
	var project := _project_folder()
	var title := str(ProjectSettings.get_setting("application/config/name", ""))
	var entry := {
		"version": 1,
		"id": _identity.id,
		"pid": OS.get_process_id(),
		"started_at": _identity.started_at,
		"name": title if title else project.get_file(),
		"kind": _engine.kind(),
		"engine": "godot {major}.{minor}.{patch}".format(Engine.get_version_info()),
		"project": project,
		"labels": _engine.labels(),
		"token": _identity.token,
		"addon_version": ADDON_VERSION,
		"endpoints": endpoints,
		"settings": Settings.published(_problems),
	}
	entry.merge(extras)
	var process := DirAccess.open("/proc/self/ns") if OS.get_name() == "Linux" else null
	if process:
		entry["pid_ns"] = process.read_link("pid")
		entry["net_ns"] = process.read_link("net")
	return entry


## An exported game has no project folder; the one it was installed to stands in.
static func _project_folder() -> String:
	var folder := ProjectSettings.globalize_path("res://").trim_suffix("/")
	return folder if folder.is_absolute_path() else OS.get_executable_path().get_base_dir()


## Writes a file that only its owner can read, whole or not at all.
static func write(path: String, bytes: PackedByteArray) -> Error:
	_make_folder(path.get_base_dir())
	var temporary := path + ".tmp"
	var file := FileAccess.open(temporary, FileAccess.WRITE)
	if file == null:
		return FileAccess.get_open_error()
	file.store_buffer(bytes)
	file.close()
	# On a full disk none of those calls fails.
	if FileAccess.get_file_as_bytes(temporary) != bytes:
		DirAccess.remove_absolute(temporary)
		return ERR_FILE_CANT_WRITE
	_restrict(temporary, FILE_MODE)
	return DirAccess.rename_absolute(temporary, path)


static func _make_folder(path: String) -> void:
	if DirAccess.dir_exists_absolute(path) or path == path.get_base_dir():
		return
	_make_folder(path.get_base_dir())
	if DirAccess.make_dir_absolute(path) == OK:
		_restrict(path, FOLDER_MODE)


## On Windows the profile folder's own access list does this.
static func _restrict(path: String, mode: int) -> void:
	if OS.get_name() != "Windows":
		FileAccess.set_unix_permissions(path, mode)
