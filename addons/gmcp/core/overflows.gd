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
## It logs the underflows.
const ENGINE_FUNCTION := "exit_function"
const MESSAGE := OVERFLOW + ". Check for infinite recursion in your script."
## An error that is logged this deep may be the consequence of an overflow.
const DEEP_FRAMES := 512
## Room for an entry and the innermost frames of its backtrace.
const ENTRY_CHARS := 4000
const MAX_FRAMES := 16

## The engine's log file, or empty.
var log_path := ""

var _read_to := 0
## Whether the overflow that is unwinding has been reported.
var _is_reported := false
## The first error of this unwinding, or empty. It gives a place if the log file does not.
var _first := {}


static func is_underflow(entry: Dictionary) -> bool:
	return entry["function"] == ENGINE_FUNCTION and entry["message"].begins_with(UNDERFLOW)


## To be called when the stack has unwound.
func reset() -> void:
	_is_reported = false
	if _first:
		_first = {}


## The overflow that led to [param entry], which was logged [param depth] calls deep. Empty if there
## was none, or it has been reported.
func cause_of(entry: Dictionary, depth: int) -> Dictionary:
	if depth < DEEP_FRAMES and not is_underflow(entry):
		return {}
	if _first.is_empty():
		_first = entry
	var cause := _next_in_log()
	if cause.is_empty() and not _is_reported and is_underflow(entry):
		cause = _first.merged({"level": "script", "message": MESSAGE}, true)
	_is_reported = _is_reported or not cause.is_empty()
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
	_read_to = length
	if found.is_empty():
		return {}
	found[0]["stack"] = found[0]["stack"].slice(0, MAX_FRAMES)
	return found[0]
