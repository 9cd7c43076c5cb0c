@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## The errors and the output of the editor and of its latest playtest.

const Blame := preload("../core/error_blame.gd")
const GmcpErrorLog := preload("../core/error_log.gd")
const LogFile := preload("../core/log_file.gd")
const Paging := preload("../core/paging.gd")
const GmcpReply := preload("../core/reply.gd")
const Schema := preload("../core/schema.gd")
const GmcpPlaytest := preload("playtest.gd")

const READ := {"access": "read"}
const COLOURS := r"\x1b\[[0-9;]*m"

var _errors: GmcpErrorLog
var _playtest: GmcpPlaytest
var _output: Object
## By path: the index of the first error that is about the file as it is now.
var _current_from := {}


func _init(errors: GmcpErrorLog, playtest: GmcpPlaytest) -> void:
	_errors = errors
	_playtest = playtest
	if GmcpErrorLog.is_supported():
		var script: GDScript = load("res://addons/gmcp/editor/output_logger.gd")
		_output = script.new()
		OS.call("add_logger", _output)


func close() -> void:
	if _output:
		OS.call("remove_logger", _output)
		_output = null


func register(mcp: Node) -> void:
	var whose := Schema.field(
		"string", "Whose.", {"enum": ["all", "playtest", "editor"], "default": "all"}
	)
	(
		mcp
		. register_command(
			"get_errors",
			"List the errors and warnings of the latest playtest, even if it has ended, and the editor's.",
			Schema.object(Paging.with_list_arguments({"of": whose}, 50)),
			_get_errors,
			READ
		)
	)
	var arguments := Paging.with_list_arguments({}, 100)
	arguments["of"] = Schema.field(
		"string", "Whose.", {"enum": ["playtest", "editor"], "default": "playtest"}
	)
	arguments["offset"] = Schema.field("integer", "The first line, from 0.", {"minimum": 0})
	mcp.register_command(
		"get_output",
		'Read the last lines that the latest playtest printed, or with "of": "editor" the editor.',
		Schema.object(arguments),
		_get_output,
		READ
	)


## What the editor has logged about a file no longer holds once that has changed.
func forget_errors(path: String) -> void:
	if path and _errors.total() > 0:
		_current_from[path] = _errors.total()


## Each once, with its `count`, as the reply's data.
func of_playtest() -> GmcpReply:
	var output := _playtest.output()
	if output.code:
		return output
	var entries: Array[Dictionary] = []
	for entry in LogFile.parse(output.data):
		entry["source"] = Blame.source(entry)
		entries.append(Blame.shown(entry))
	return GmcpReply.ok(_counted(entries, "playtest"))


func _get_errors(args: Dictionary) -> GmcpReply:
	if args["of"] == "editor" and _output == null:
		return _unsupported()
	var errors: Array[Dictionary] = []
	if args["of"] != "editor":
		var logged := of_playtest()
		if logged.code:
			return logged
		errors.append_array(logged.data)
	if args["of"] != "playtest":
		errors.append_array(_counted(_errors.since(0).filter(_still_holds), "editor"))
	var offset: int = mini(args["offset"], errors.size())
	var page := Paging.list(
		"errors", errors.slice(offset, offset + args["limit"]), offset, errors.size()
	)
	if args["of"] == "all" and _output == null:
		page["note"] = _unsupported().message
	return GmcpReply.ok(page.merged(_playtest_state()))


func _get_output(args: Dictionary) -> GmcpReply:
	if args["of"] == "editor" and _output == null:
		return _unsupported()
	var output := (
		GmcpReply.ok(_output.call("text")) if args["of"] == "editor" else _playtest.output()
	)
	if output.code:
		return output
	var text := RegEx.create_from_string(COLOURS).sub(output.data, "", true).trim_suffix("\n")
	var lines := Array(text.split("\n")) if text else []
	var offset: int = clampi(args.get("offset", lines.size() - args["limit"]), 0, lines.size())
	var page := Paging.list(
		"lines", lines.slice(offset, offset + args["limit"]), offset, lines.size()
	)
	return GmcpReply.ok(page.merged(_playtest_state()))


static func _unsupported() -> GmcpReply:
	return GmcpReply.fail("UNSUPPORTED", "scripts can see the editor's log only from Godot 4.5 on")


func _playtest_state() -> Dictionary:
	if not EditorInterface.is_playing_scene():
		return {"playtest": "ended" if _playtest.has_started() else "none"}
	if _playtest.halted:
		return {"playtest": "halted", "halted_by": _playtest.halted}
	return {"playtest": "running"}


func _still_holds(entry: Dictionary) -> bool:
	# A headless editor fails to draw the thumbnail of each scene that it saves for a playtest.
	if "servers/rendering/dummy/" in entry["file"]:
		return false
	var text: String = "{file} {message}".format(entry)
	for path: String in _current_from:
		if entry["index"] < _current_from[path] and path in text:
			return false
	return true


static func _counted(entries: Array, whose: String) -> Array[Dictionary]:
	var by_place := {}
	for entry: Dictionary in entries:
		var shown := {"of": whose, "count": 0}
		for key: String in ["level", "message", "file", "line", "function", "stack", "source"]:
			shown[key] = entry[key]
		by_place.get_or_add([entry["file"], entry["line"], entry["message"]], shown)["count"] += 1
	var unique: Array[Dictionary] = []
	unique.assign(by_place.values())
	return unique
