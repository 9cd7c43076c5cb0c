@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Reads errors back from the engine's log file, which is open before any script exists.

const PATH_VARIABLE := "GMCP_GODOT_LOG"
const MAX_BYTES := 4 << 20
## File times are in whole seconds, and the engine's uptime starts a little after its process.
const SLACK_SECONDS := 2
const LEVELS := {
	"ERROR": "error", "WARNING": "warning", "SCRIPT ERROR": "script", "SHADER ERROR": "shader"
}
const LABEL := "(?:SCRIPT ERROR|SHADER ERROR|ERROR|WARNING)"
## A label, a message of one or more lines, its place, and perhaps a backtrace.
const ENTRY := (
	(r"(?m)^(?<label>%s): " % LABEL)
	+ (r"(?<message>.*(?:\n(?!%s: ).*)*?)\n" % LABEL)
	+ r" +at: (?<function>.*?) \((?<file>.*):(?<line>-?\d+)\)$"
	+ r"(?<trace>(?:\n +(?:\S+ backtrace |\[\d+\] ).*)*)"
)
const FRAME := r"(?m)\[\d+\] (?<function>.*?) \((?<file>.*):(?<line>-?\d+)\)$"


## The absolute path of this process's log, or empty. Only the first call can tell.
static func locate() -> String:
	var path := OS.get_environment(PATH_VARIABLE)
	# A Godot that the game starts has a log of its own.
	OS.unset_environment(PATH_VARIABLE)
	return ProjectSettings.globalize_path(path if path else _project_log())


## What has been logged so far, in the form that error_logger.gd gives.
static func read(path: String) -> Array[Dictionary]:
	var file := FileAccess.open(path, FileAccess.READ) if path else null
	return parse(text_of(file) if file else "")


## From the file's position on.
static func text_of(file: FileAccess) -> String:
	var bytes := file.get_buffer(mini(file.get_length() - file.get_position(), MAX_BYTES))
	# A log that gmcp has cut short has a hole of zeros, up to where Godot goes on writing.
	return bytes.slice(bytes.rfind(0) + 1).get_string_from_utf8().replace("\r\n", "\n")


static func parse(text: String) -> Array[Dictionary]:
	var entries: Array[Dictionary] = []
	var frame := RegEx.create_from_string(FRAME)
	for found in RegEx.create_from_string(ENTRY).search_all(text):
		var entry := {
			"level": LEVELS[found.get_string("label")],
			"message": found.get_string("message"),
			"stack": frame.search_all(found.get_string("trace")).map(_place),
		}
		entry.merge(_place(found))
		entries.append(entry)
	return entries


static func _place(found: RegExMatch) -> Dictionary:
	return {
		"function": found.get_string("function"),
		"file": found.get_string("file"),
		"line": found.get_string("line").to_int(),
	}


## Empty if an earlier run left it, as when this one logs elsewhere or not at all.
static func _project_log() -> String:
	var path := str(ProjectSettings.get_setting_with_override("debug/file_logging/log_path"))
	if not FileAccess.file_exists(path):
		return ""
	var started := Time.get_unix_time_from_system() - Time.get_ticks_msec() / 1000.0
	return path if FileAccess.get_modified_time(path) >= started - SLACK_SECONDS else ""
