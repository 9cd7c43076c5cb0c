@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## The errors and warnings of this process: the most recent, and the first of start-up and of the
## current lease, which no flood pushes out. Before Godot 4.5 it has only those of start-up.

const Blame := preload("error_blame.gd")
const Episodes := preload("episodes.gd")
const LogFile := preload("log_file.gd")
const Overflows := preload("overflows.gd")

const KEEP := 1000
const KEEP_FIRST := 200
const MAX_SUMMARIES := 20
const MAX_SUMMARY_CHARS := 400
const MAX_MESSAGE_CHARS := 4000
const TOO_MANY := "the game logged more different errors than gmcp keeps"
const PLACED := "{message} ({file}:{line})"

## Whether a request with a fence has arrived, so that someone may judge this process.
var is_watched := false
## Whether gmcp launched this game.
var is_launched := false
## Whether the main thread is running a reader's request: one without the holder's fence.
var is_reading := false
## The handlers that are suspended for readers, and for nobody else.
var readers: Array[Callable] = []

var _entries: Array[Dictionary] = []
var _of_start: Array[Dictionary] = []
var _of_lease: Array[Dictionary] = []
## The first entry of each message under this lease that is not the game's.
var _excused := {}
## The kinds of error that have an entry in _of_start or _of_lease.
var _kinds := {}
var _digits := RegEx.create_from_string(r"\d+")
var _episodes := Episodes.new()
var _overflows := Overflows.new()
var _total := 0
## The entry of the last stack overflow, or empty.
var _overflow := {}
var _start_errors := 0
## "start", "reset" or "play".
var _during := "start"
## The index from which the current holder answers.
var _lease_from := 0
## Whether a holder has taken on what was logged from _lease_from.
var _is_claimed := false
## The engine logs from any thread.
var _mutex := Mutex.new()
var _logger: Object


static func is_supported() -> bool:
	return ClassDB.class_exists("Logger")


static func script_of(handler: Callable) -> Script:
	var target := handler.get_object()
	return target if target is Script else target.get_script() if target else null


## With [param from_launch], what the engine logged before this call is taken in too.
func attach(from_launch: bool = false) -> void:
	if is_supported() and _logger == null:
		if from_launch:
			_read_log_file()
		# Loaded by name, because engines without Logger cannot compile that script.
		var script: GDScript = load("res://addons/gmcp/core/error_logger.gd")
		_logger = script.new(_on_logged)
		OS.call("add_logger", _logger)


func detach() -> void:
	if _logger:
		OS.call("remove_logger", _logger)
		_logger = null


## To be called where no script of the game's is running, so that a game which silences errors
## around one call is left alone.
func listen() -> void:
	_overflows.reset()
	if (is_launched or is_watched) and not Engine.is_editor_hint():
		Engine.print_error_messages = true


func end_start() -> void:
	if not is_supported() and not Engine.is_editor_hint():
		_read_log_file()
	_mutex.lock()
	_during = "play"
	_mutex.unlock()


## The first holder after a launch or a pool's reset answers for that too.
func begin_holder(is_reset: bool, is_explicit: bool) -> void:
	_mutex.lock()
	if is_explicit:
		_episodes.clear()
	if is_reset or _is_claimed:
		_lease_from = _total
		_of_lease.clear()
		_excused.clear()
		_kinds.clear()
	_is_claimed = not is_reset
	_during = "reset" if is_reset else "play"
	_mutex.unlock()


## The entry's `start_errors`, or empty if there were none.
func start_summary() -> Dictionary:
	if _start_errors == 0:
		return {}
	var different := {}
	for entry: Dictionary in _of_start.filter(Blame.counts):
		different[Blame.summary(entry).left(MAX_SUMMARY_CHARS)] = true
	return {"count": _start_errors, "first": different.keys().slice(0, MAX_SUMMARIES)}


## A reply's `logged`.
func news() -> Array[Dictionary]:
	_mutex.lock()
	var episodes := _episodes.latest()
	_mutex.unlock()
	return episodes


## How many were ever logged, which is also the index of the next.
func total() -> int:
	_mutex.lock()
	var count := _total
	_mutex.unlock()
	return count


## Those still kept, from [param index] on, as clients are shown them. The scopes "start" and
## "lease" have only the game's own, and "ending" is "lease" with those of every source.
func since(index: int, scope: String = "all") -> Array[Dictionary]:
	_mutex.lock()
	var kept := _of_start.duplicate()
	if scope in ["lease", "ending"]:
		kept += _of_lease + _recent(_lease_from)
		kept.append_array(_excused.values())
		if _overflow.get("index", -1) >= _lease_from:
			kept.append(_overflow)
	elif scope == "all":
		kept += _entries
	_mutex.unlock()
	var by_index := {}
	for entry: Dictionary in kept:
		if entry["index"] >= index and (scope in ["all", "ending"] or entry["source"] == "game"):
			by_index[entry["index"]] = entry
	var order := by_index.keys()
	order.sort()
	var entries: Array[Dictionary] = []
	for each: int in order:
		var entry: Dictionary = by_index[each]
		entries.append(Blame.shown(entry))
	return entries


## The first script error from [param index] on, as text, or empty. Given a [param script], only
## an error that has it on the stack counts.
func script_error(index: int, script: Script = null) -> String:
	# What fails as an overflow unwinds can push it out of the recent entries.
	var overflow := _overflow
	if overflow.get("index", -1) >= index:
		if overflow["function"] == Overflows.ENGINE_FUNCTION:
			return Overflows.MESSAGE
		if script == null or _passes_through(overflow, script):
			return PLACED.format(overflow)
	for entry in _recent(index):
		if entry["level"] == "script" and (script == null or _passes_through(entry, script)):
			return PLACED.format(entry)
	return ""


## The first error from [param index] on that the engine's [param function] logged, or empty.
## One that a script of the project provoked does not count.
func engine_error(index: int, function: String) -> String:
	for entry in _recent(index):
		var is_ours: bool = (
			entry["stack"].is_empty() or entry["stack"][0]["file"].begins_with(Blame.ADDON)
		)
		if entry["level"] == "error" and entry["function"] == function and is_ours:
			return entry["message"]
	return ""


static func _passes_through(entry: Dictionary, script: Script) -> bool:
	for frame: Dictionary in [entry] + entry["stack"]:
		if frame["file"] == script.resource_path:
			return true
	var base := script.get_base_script()
	return base != null and _passes_through(entry, base)


## As the engine logged them.
func _recent(index: int) -> Array[Dictionary]:
	_mutex.lock()
	var entries := _entries.slice(maxi(0, index - (_total - _entries.size())))
	_mutex.unlock()
	return entries


func _read_log_file() -> void:
	_overflows.log_path = LogFile.locate()
	for entry in LogFile.read(_overflows.log_path):
		if not Overflows.is_underflow(entry):
			_record(entry)


func _on_logged(entry: Dictionary, depth: int) -> void:
	var cause := _overflows.cause_of(entry, depth)
	if cause:
		_record(cause)
		_overflow = cause
	if not Overflows.is_underflow(entry):
		_record(entry)


func _is_readers(entry: Dictionary) -> bool:
	if OS.get_thread_caller_id() != OS.get_main_thread_id():
		return false
	if is_reading:
		return true
	for handler in readers:
		var script := script_of(handler)
		for frame: Dictionary in entry["stack"] if script else []:
			if frame["function"] == handler.get_method() and frame["file"] == script.resource_path:
				return true
	return false


## Whether it is the first of its kind, which is kept so that no flood of a known error hides it.
func _is_new(entry: Dictionary) -> bool:
	var place := "{file}:{line} ".format(Blame.shown(entry))
	var kind := place + _digits.sub(str(entry["message"]).left(MAX_SUMMARY_CHARS), "", true)
	if _kinds.size() > KEEP or _kinds.has(kind):
		return false
	_kinds[kind] = true
	if _kinds.size() > KEEP:
		entry.merge({"message": TOO_MANY, "file": "", "line": 0, "stack": []}, true)
	return true


func _record(entry: Dictionary) -> void:
	entry["source"] = Blame.source(entry)
	if entry["source"] == "game" and _is_readers(entry):
		entry["source"] = "gmcp"
	var counts := Blame.counts(entry)
	entry["message"] = str(entry["message"]).left(MAX_MESSAGE_CHARS)
	_mutex.lock()
	entry["index"] = _total
	entry["during"] = _during
	_total += 1
	var is_new := counts and _is_new(entry)
	if _during == "start":
		_start_errors += int(counts)
		if _of_start.size() < KEEP_FIRST or is_new:
			_of_start.append(entry)
	elif is_new or (counts and _of_lease.size() < KEEP_FIRST):
		_of_lease.append(entry)
	elif entry["source"] != "game" and _excused.size() < KEEP_FIRST:
		_excused.get_or_add(entry["message"], entry)
	if counts and _during == "play" and not Engine.is_editor_hint():
		_episodes.note(entry["index"], Blame.summary(entry))
	_entries.append(entry)
	if _entries.size() > KEEP:
		_entries.pop_front()
	_mutex.unlock()
