@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends Node
## Scans the project when gmcp is about to start a game, and has found the cache out of date.
##
## The request is a file, so that it waits for no lease. As when the window gets the focus, nothing
## is saved, and no file with unsaved edits is read.

const GmcpEditorState := preload("editor_state.gd")
const GmcpLoadedFiles := preload("loaded_files.gd")

const CHECK_EVERY_MS := 100

var _editor: GmcpEditorState
var _files: GmcpLoadedFiles
var _system := EditorInterface.get_resource_filesystem()
var _request: String
var _taken: String
var _is_busy := false
var _next_check_ms := 0


func _init(editor: GmcpEditorState, files: GmcpLoadedFiles) -> void:
	_editor = editor
	_files = files
	var cache := EditorInterface.get_editor_paths().get_project_settings_dir().get_base_dir()
	_request = ProjectSettings.globalize_path(cache.path_join("gmcp/rescan"))
	_taken = _request.get_base_dir().path_join("rescanning")


func _enter_tree() -> void:
	# An editor that ended in the middle of a scan has left it.
	if FileAccess.file_exists(_taken):
		DirAccess.remove_absolute(_taken)


func _exit_tree() -> void:
	if _is_busy:
		DirAccess.rename_absolute(_taken, _request)


func _process(_delta: float) -> void:
	if _is_busy or Time.get_ticks_msec() < _next_check_ms:
		return
	_next_check_ms = Time.get_ticks_msec() + CHECK_EVERY_MS
	if not FileAccess.file_exists(_request) or DirAccess.rename_absolute(_request, _taken) != OK:
		return
	_is_busy = true
	var request: Variant = JSON.parse_string(FileAccess.get_file_as_string(_taken))
	if request is Dictionary:
		await _rescan(request.get("update", []), request.get("import", []))
	DirAccess.remove_absolute(_taken)
	_is_busy = false


func _rescan(changed: PackedStringArray, assets: PackedStringArray) -> void:
	await _idle()
	# A scan neither forgets a deleted class, nor sees a second change within one second.
	for path in changed:
		if _system.get_filesystem_path(path.get_base_dir()):
			_system.update_file(path)
	await _idle()
	if assets:
		_system.reimport_files(assets)
		await _idle()
	_editor.start_scan()
	await _idle()
	# After a scan, the editor no longer sees by itself that what it has loaded is out of date.
	_files.refresh()
	await _idle()


## The editor applies a change in the frame after it.
func _idle() -> void:
	await _editor.tree.process_frame
	await _editor.tree.process_frame
	while _editor.is_scanning() or _editor.is_pumping():
		await _editor.tree.process_frame
