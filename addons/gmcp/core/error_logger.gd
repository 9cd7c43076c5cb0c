@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
# Needs Godot 4.5, so it is loaded by name.
extends Logger
## Passes the engine's errors and warnings to the error log.

const LEVELS := {
	ERROR_TYPE_ERROR: "error",
	ERROR_TYPE_WARNING: "warning",
	ERROR_TYPE_SCRIPT: "script",
	ERROR_TYPE_SHADER: "shader",
}
const MAX_FRAMES := 16
## More than the error log nests its calls.
const ROOM := 16

var _record: Callable


func _init(record: Callable) -> void:
	_record = record


func _log_error(
	function: String,
	file: String,
	line: int,
	code: String,
	rationale: String,
	_editor_notify: bool,
	error_type: int,
	script_backtraces: Array[ScriptBacktrace]
) -> void:
	# Right after a stack overflow the log's own calls would fail. A later error reports it.
	if not _has_room(ROOM):
		return
	var stack := []
	var depth := 0
	for trace in script_backtraces:
		depth += trace.get_frame_count()
		for i in mini(trace.get_frame_count(), MAX_FRAMES):
			var frame := {
				"function": trace.get_frame_function(i),
				"file": trace.get_frame_file(i),
				"line": trace.get_frame_line(i),
			}
			stack.append(frame)
	var entry := {
		"level": LEVELS.get(error_type, "error"),
		"message": rationale if rationale else code,
		"function": function,
		"file": file,
		"line": line,
		"stack": stack,
	}
	_record.call(entry, depth)


func _has_room(calls: int) -> bool:
	return calls == 0 or _has_room(calls - 1)
