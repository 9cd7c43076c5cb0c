@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## The editor's latest playtest, however it was started: whose it is, and what it logged.
##
## The engine's log file is read, and not the debugger's messages, because only the file has what a
## game wrote before it connected, or as it crashed.

const LogFile := preload("../core/log_file.gd")
const GmcpReply := preload("../core/reply.gd")
const Screenshot := preload("../core/screenshot.gd")
const GmcpEditorState := preload("editor_state.gd")
const GmcpPlaytestSaves := preload("playtest_saves.gd")

## Of a longer log, this much of the start and of the end are read.
const PART_BYTES := 1 << 20
const TRIM_EVERY_BYTES := 4 * PART_BYTES
const TRIM_CHECK_MS := 1000
const HANG_UP_WITHIN_MS := 5000
const QUIET_FRAMES := 3
const LOG_FLAG := "--log-file"
const SAFE_SAVE := "filesystem/on_save/safe_save_on_backup_then_rename"
## Switching the plugin off and on does not end a playtest.
const AGENTS_META := &"gmcp_agents_playtest"

## Has to be added to the editor, which then shows it the debugger's sessions.
var debugger := EditorDebuggerPlugin.new()
## Set while `play` starts one.
var is_for_agent := false
## What that `play` gave as `private_data`, or null.
var private_data: Variant
var saves: GmcpPlaytestSaves
## Why it waits in the debugger, or empty.
var halted := ""

var _editor: GmcpEditorState
var _own_log: String
## Empty until one has started.
var _log := ""
var _started := 0
## Whether it has reached the debugger, which a game does only after it has opened its log.
var _has_connected := false
## The length of the log when it was last trimmed.
var _trimmed := 0
var _next_trim_ms := 0


func _init(editor: GmcpEditorState, id: String) -> void:
	_editor = editor
	var folder := EditorInterface.get_editor_paths().get_project_settings_dir()
	_own_log = ProjectSettings.globalize_path(folder.path_join("gmcp-playtest-%s.log" % id))
	saves = GmcpPlaytestSaves.new(_own_log.get_base_dir(), id)
	# Windows would fill the hole with zeros.
	if OS.get_name() != "Windows":
		editor.tree.process_frame.connect(_trim_log)


func has_started() -> bool:
	return _log != ""


func is_persons() -> bool:
	return EditorInterface.is_playing_scene() and not Engine.get_meta(AGENTS_META, false)


## Called before every playtest.
func begin() -> void:
	Engine.set_meta(AGENTS_META, is_for_agent or _editor.client != null)
	_lend_saves()
	halted = ""
	_has_connected = false
	for session: EditorDebuggerSession in debugger.get_sessions():
		if not session.started.is_connected(_on_connected):
			session.started.connect(_on_connected)
	_started = int(Time.get_unix_time_from_system())
	_log = str(ProjectSettings.get_setting_with_override("debug/file_logging/log_path"))
	# No public signal gives the reason, which is not logged until the game goes on.
	for panel in _editor.tree.root.find_children("*", "ScriptEditorDebugger", true, false):
		if panel.has_signal("breaked") and not panel.is_connected("breaked", _on_break):
			panel.connect("breaked", _on_break)


## Under --debug-server the editor notices late that the game has hung up, and then stops whichever
## playtest is running. So this returns only once it has.
func stop() -> void:
	EditorInterface.stop_playing_scene()
	var deadline := Time.get_ticks_msec() + HANG_UP_WITHIN_MS
	var is_active := func(session: EditorDebuggerSession) -> bool: return session.is_active()
	var quiet := 0
	while quiet < QUIET_FRAMES and Time.get_ticks_msec() < deadline:
		await _editor.tree.process_frame
		quiet = 0 if debugger.get_sessions().any(is_active) else quiet + 1


## The command line of the playtest that is being started.
func arguments(given: PackedStringArray) -> PackedStringArray:
	# Again, as another plugin's build may have run frames since.
	_lend_saves()
	var flags := PackedStringArray()
	if Screenshot.is_headless():
		flags.append("--headless")
	# A script error would halt the game in a debugger that the client cannot see.
	if is_for_agent:
		flags.append("--ignore-error-breaks")
	var chosen := (
		given + str(ProjectSettings.get_setting("editor/run/main_run_args")).split(" ", false)
	)
	var at := chosen.find(LOG_FLAG)
	if at >= 0 and at + 1 < chosen.size():
		_log = chosen[at + 1]
	else:
		delete_log()
		_log = _own_log
		flags.append_array([LOG_FLAG, _log])
	# Where the game reads its start-up errors from. Nothing that is started later may inherit it.
	OS.set_environment(LogFile.PATH_VARIABLE, _log)
	OS.unset_environment.call_deferred(LogFile.PATH_VARIABLE)
	return flags + given


func delete_log() -> void:
	_trimmed = 0
	if FileAccess.file_exists(_own_log):
		DirAccess.remove_absolute(_own_log)


## What it has logged, as the reply's data.
func output() -> GmcpReply:
	if not has_started():
		return GmcpReply.ok("")
	var file := _open_log()
	var failure := OK if file else FileAccess.get_open_error()
	# The project's own log may be an earlier run's.
	if file and _log != _own_log and FileAccess.get_modified_time(_log) < _started:
		failure = ERR_FILE_NOT_FOUND
	if failure == OK:
		return GmcpReply.ok(_text_of(file))
	if failure == ERR_FILE_NOT_FOUND and not _has_connected:
		return GmcpReply.ok("")
	return GmcpReply.fail(
		"COMMAND_FAILED",
		"cannot read the playtest's log %s: %s" % [_log, error_string(failure)],
		'Check that it can be written there, and play again. "of": "editor" needs no such log.'
	)


## With safe saving on, Godot on Windows opens a file only if no other process is writing it.
func _open_log() -> FileAccess:
	OS.set_use_file_access_save_and_swap(false)
	var file := FileAccess.open(_log, FileAccess.READ)
	var is_safe: bool = EditorInterface.get_editor_settings().get_setting(SAFE_SAVE)
	OS.set_use_file_access_save_and_swap(is_safe)
	return file


static func _text_of(file: FileAccess) -> String:
	var length := file.get_length()
	var bytes := file.get_buffer(length if length <= 2 * PART_BYTES else PART_BYTES)
	if length > 2 * PART_BYTES:
		file.seek(length - PART_BYTES)
		var tail := file.get_buffer(PART_BYTES)
		# What was written during a trim is lost, and reads as zeros.
		if tail.has(0):
			tail = tail.slice(0, tail.find(0)) + tail.slice(tail.rfind(0) + 1)
		var gap := "\n[%d bytes are left out]" % (length - 2 * PART_BYTES)
		bytes = bytes.slice(0, bytes.rfind(10)) + gap.to_utf8_buffer() + tail.slice(tail.find(10))
	return bytes.get_string_from_utf8().replace("\r\n", "\n")


## The game writes on at its own offset, so the middle becomes a hole that takes no room.
func _trim_log() -> void:
	if Time.get_ticks_msec() < _next_trim_ms or not EditorInterface.is_playing_scene():
		return
	_next_trim_ms = Time.get_ticks_msec() + TRIM_CHECK_MS
	var file := FileAccess.open(_own_log, FileAccess.READ_WRITE)
	if file == null or file.get_length() < _trimmed + TRIM_EVERY_BYTES:
		return
	_trimmed = file.get_length()
	file.seek(_trimmed - PART_BYTES)
	var tail := file.get_buffer(PART_BYTES)
	file.resize(PART_BYTES)
	file.seek(_trimmed - PART_BYTES)
	file.store_buffer(tail)


func _lend_saves() -> void:
	var is_private: bool = saves.is_default if private_data == null else private_data
	saves.lend(is_private and Engine.get_meta(AGENTS_META, false))


func _on_connected() -> void:
	_has_connected = true


func _on_break(is_halted: bool, _can_debug: bool, reason: String, _has_stack: bool) -> void:
	halted = (reason if reason else "Paused") if is_halted else ""
