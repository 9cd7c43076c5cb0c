@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Finds the stack overflows that a logger misses: the engine reports one when no script can be
## called any more. A logger hears only what follows, mostly a thousand times "Stack underflow".

const LogFile := preload("log_file.gd")

const OVERFLOW := "Stack overflow"
const UNDERFLOW := "Stack underflow"
const UNPLACED := OVERFLOW + ". Check for infinite recursion. The game's output may say where."
## An error that is logged this deep may be the consequence of an overflow.
const DEEP_FRAMES := 512
## Room for an entry and the innermost frames of its backtrace.
const ENTRY_CHARS := 4000
const MAX_FRAMES := 16

## The engine's log file, or empty.
var log_path := ""
## Whether the overflow that is unwinding has been reported. To be cleared when the stack is low.
var is_reported := false

var _read_to := 0


static func is_underflow(entry: Dictionary) -> bool:
	return entry["function"] == "exit_function" and entry["message"].begins_with(UNDERFLOW)


## The overflow that led to [param entry], which was logged [param depth] calls deep. Empty if there
## was none, or it has been reported.
func cause_of(entry: Dictionary, depth: int) -> Dictionary:
	if depth < DEEP_FRAMES and not is_underflow(entry):
		return {}
	var cause := _next_in_log()
	if cause.is_empty() and not is_reported and is_underflow(entry):
		cause = entry.merged({"level": "script", "message": UNPLACED}, true)
	is_reported = is_reported or not cause.is_empty()
	return cause


func _next_in_log() -> Dictionary:
	var file := FileAccess.open(log_path, FileAccess.READ) if log_path else null
	if file == null:
		return {}
	var length := file.get_length()
	file.seek(clampi(length - LogFile.MAX_BYTES, mini(_read_to, length), length))
	var text := LogFile.text_of(file)
	var start := text.rfind("SCRIPT ERROR: " + OVERFLOW)
	var found := LogFile.parse(text.substr(start, ENTRY_CHARS) if start >= 0 else "")
	# Close to the limit these calls fail too, and then a later one has to read this again.
	if found or (text and start < 0):
		_read_to = length
	if found.is_empty():
		return {}
	found[0]["stack"] = found[0]["stack"].slice(0, MAX_FRAMES)
	return found[0]
