@tool
extends RefCounted
## The most recent errors and warnings of this process. Empty before Godot 4.5.

const ADDON := "res://addons/gmcp/"
const KEEP := 1000
const MAX_MESSAGE_CHARS := 4000

var _entries: Array[Dictionary] = []
var _total := 0
## The engine logs from any thread.
var _mutex := Mutex.new()
var _logger: Object


static func is_supported() -> bool:
	return ClassDB.class_exists("Logger")


func attach() -> void:
	if is_supported():
		# Loaded by name, because engines without Logger cannot compile that script.
		var script: GDScript = load("res://addons/gmcp/core/error_logger.gd")
		_logger = script.new(_record)
		OS.call("add_logger", _logger)


func detach() -> void:
	if _logger:
		OS.call("remove_logger", _logger)
		_logger = null


## How many were ever logged, which is also the index of the next.
func total() -> int:
	_mutex.lock()
	var count := _total
	_mutex.unlock()
	return count


## Those still kept, from [param index] on.
func since(index: int) -> Array[Dictionary]:
	_mutex.lock()
	var entries := _entries.slice(maxi(0, index - (_total - _entries.size())))
	_mutex.unlock()
	return entries


## The first script error from [param index] on, as text, or empty. Given a [param script], only
## an error that has it on the stack counts.
func script_error(index: int, script: Script = null) -> String:
	for entry in since(index):
		if entry["level"] == "script" and (script == null or _passes_through(entry, script)):
			return "{message} ({file}:{line})".format(entry)
	return ""


## The first error from [param index] on that the engine's [param function] logged, or empty.
## One that a script of the project provoked does not count.
func engine_error(index: int, function: String) -> String:
	for entry in since(index):
		var is_ours: bool = (
			entry["stack"].is_empty() or entry["stack"][0]["file"].begins_with(ADDON)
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


func _record(entry: Dictionary) -> void:
	entry["message"] = str(entry["message"]).left(MAX_MESSAGE_CHARS)
	_mutex.lock()
	entry["index"] = _total
	_total += 1
	_entries.append(entry)
	if _entries.size() > KEEP:
		_entries.pop_front()
	_mutex.unlock()
