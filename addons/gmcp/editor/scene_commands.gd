@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## The editor's commands that make, open, save and reload scenes.

const GmcpErrorLog := preload("../core/error_log.gd")
const Paths := preload("../core/paths.gd")
const GmcpReply := preload("../core/reply.gd")
const Schema := preload("../core/schema.gd")
const GmcpEditChecks := preload("edit_checks.gd")
const GmcpEditorState := preload("editor_state.gd")
const GmcpLoadedFiles := preload("loaded_files.gd")
const NewNodes := preload("new_nodes.gd")
const GmcpSceneFiles := preload("scene_files.gd")
const GmcpUnsavedWork := preload("unsaved_work.gd")

const NEEDS_IDLE := {"needs_idle": true, "timeout_ms": 60_000}
## Scripts cannot make a scene inherit another without opening and saving it, which saves more.
const INHERITED := """[gd_scene format=3]

[ext_resource type="PackedScene" path="%s" id="1"]

[node name="%s" instance=ExtResource("1")]
"""

var _editor: GmcpEditorState
var _scenes: GmcpSceneFiles
var _files: GmcpLoadedFiles
var _work: GmcpUnsavedWork
var _errors: GmcpErrorLog


func _init(
	editor: GmcpEditorState,
	scenes: GmcpSceneFiles,
	files: GmcpLoadedFiles,
	work: GmcpUnsavedWork,
	errors: GmcpErrorLog
) -> void:
	_editor = editor
	_scenes = scenes
	_files = files
	_work = work
	_errors = errors


func register(mcp: Node) -> void:
	mcp.register_command(
		"unsaved_edits",
		"List the files that others have edited and not saved, and who that was.",
		Schema.object(),
		_unsaved_edits,
		{"access": "read"}
	)
	var scene := Schema.field("string", "A scene file in res://.")
	var reload := Schema.field(
		"boolean", "Read the file again, dropping unsaved edits.", {"default": false}
	)
	mcp.register_command(
		"scene_open",
		"Open a scene, or switch to its tab. Node commands act on the open scene.",
		Schema.object(
			{"file_path": scene, "reload": reload, "force": GmcpEditorState.FORCE}, ["file_path"]
		),
		_scene_open,
		NEEDS_IDLE
	)
	var new_arguments := {
		"file_path": Schema.field("string", "A .tscn file in res:// that does not exist yet."),
		"type": Schema.field("string", "The root's class or class_name, or a scene to inherit."),
		"name": Schema.field("string", "The root's name. By default it follows the file's."),
	}
	mcp.register_command(
		"scene_new",
		"Create a .tscn file whose root node has that type, and open it.",
		Schema.object(new_arguments, ["file_path", "type"]),
		_scene_new,
		NEEDS_IDLE.merged({"moves_scene": "file_path"})
	)
	mcp.register_command(
		"scene_save",
		"Save the open scene. Until then its edits are in no file and no instance of it.",
		Schema.object({"force": GmcpEditorState.FORCE}),
		_scene_save,
		NEEDS_IDLE
	)
	var wait := Schema.field("boolean", "False returns as the scan starts.", {"default": true})
	var force := Schema.field(
		"boolean", "Drop unsaved edits to scripts and resources that changed.", {"default": false}
	)
	mcp.register_command(
		"rescan",
		"Import new assets, and reload the scenes, resources and scripts that changed on disk.",
		Schema.object({"wait": wait, "force": force}),
		_rescan,
		{"access": "file_write", "timeout_ms": 300_000}
	)


func _scene_open(args: Dictionary) -> GmcpReply:
	var path := Paths.normalize(args["file_path"])
	var is_open := path in EditorInterface.get_open_scenes()
	var reloads: bool = is_open and args["reload"]
	var closes := reloads and GmcpSceneFiles.is_deleted(path)
	var error: GmcpReply = null if closes else Paths.unreadable(path)
	if error == null and reloads and not args["force"]:
		var dropped := _work.of_scene(path) + _work.through_scene(path)
		error = GmcpUnsavedWork.refusal(dropped, _editor.author(), "drop")
	if error == null and closes:
		return await _close(path)
	if error == null:
		_files.refresh()
		error = _unopenable(path) if reloads or not is_open else null
	if error:
		return error
	if reloads:
		await _reload(path)
	return await _show(path)


func _close(path: String) -> GmcpReply:
	if EditorInterface.has_method("close_scene"):
		_drop_edits(path)
	if await _scenes.close(path):
		return GmcpReply.ok({"file_path": path, "closed": true})
	var cause := "the editor did not close " + path
	return GmcpReply.fail("COMMAND_FAILED", cause, _scenes.way_to_close(path))


func _reload(path: String) -> void:
	_drop_edits(path)
	EditorInterface.reload_scene_from_path(path)
	await _editor.tree.process_frame


func _drop_edits(path: String) -> void:
	var resources := _work.through_scene(path).map(
		func(it: Dictionary) -> String: return it["file"]
	)
	if resources or _editor.edited_scene() == path:
		_work.rewind(path)
	_files.read(resources)


func _show(path: String) -> GmcpReply:
	if _editor.is_person_working():
		return GmcpReply.person_working()
	if _editor.edited_scene() != path:
		EditorInterface.open_scene_from_path(path)
		# The editor finishes a change of scene at the end of the frame, and ignores others till then.
		await _editor.tree.process_frame
	if _editor.edited_scene() != path:
		var hint := "get_errors says why."
		return GmcpReply.fail("COMMAND_FAILED", "the editor did not open " + path, hint)
	return GmcpReply.ok({"file_path": path})


## The editor would answer each of these with a dialog that nobody may be there to close.
static func _unopenable(path: String) -> GmcpReply:
	if not path.begins_with("res://") or path.get_extension() not in ["tscn", "scn"]:
		return GmcpReply.invalid("%s is not a .tscn or .scn file in res://" % path)
	var error := NewNodes.missing_dependency(path)
	if (
		error == null
		and not ResourceLoader.load(path, "", ResourceLoader.CACHE_MODE_IGNORE) is PackedScene
	):
		return GmcpReply.fail("COMMAND_FAILED", path + " is damaged", "get_errors says where.")
	return error


func _scene_new(args: Dictionary) -> GmcpReply:
	var path := Paths.normalize(args["file_path"])
	var title: String = args.get(
		"name", path.get_file().get_basename().to_pascal_case().validate_node_name()
	)
	await _scenes.close_deleted([path])
	var error := _unusable(path)
	if error == null:
		error = GmcpEditChecks.bad_name(null, title)
	_files.refresh()
	var created := error if error else NewNodes.create(args["type"])
	if created.code:
		return created
	var root: Node = created.data
	root.name = title
	var failure := _write(path, root)
	root.free()
	if failure != OK:
		var cause := "cannot write %s: %s" % [path, error_string(failure)]
		return GmcpReply.fail("COMMAND_FAILED", cause, "Check that its folder can be written.")
	await _files.refresh_and_list()
	var shown := await _show(path)
	shown.ran = true
	return shown


func _unusable(path: String) -> GmcpReply:
	if not path.begins_with("res://") or path.get_extension() != "tscn":
		return GmcpReply.invalid(
			path + " is not a .tscn file in res://", 'Example: "res://coin.tscn".'
		)
	if GmcpSceneFiles.is_deleted(path):
		return GmcpReply.invalid(path + " was deleted, but is open", _scenes.way_to_close(path))
	if FileAccess.file_exists(path):
		return GmcpReply.invalid(path + " already exists", "scene_open opens it.")
	return Paths.denial(path)


static func _write(path: String, root: Node) -> Error:
	var failure := DirAccess.make_dir_recursive_absolute(path.get_base_dir())
	if failure != OK:
		return failure
	if root.scene_file_path.is_empty():
		var packed := PackedScene.new()
		failure = packed.pack(root)
		return ResourceSaver.save(packed, path) if failure == OK else failure
	var file := FileAccess.open(path, FileAccess.WRITE)
	if file == null:
		return FileAccess.get_open_error()
	file.store_string(INHERITED % [root.scene_file_path.c_escape(), root.name.c_escape()])
	file.close()
	return OK


func _scene_save(args: Dictionary) -> GmcpReply:
	var path: Variant = _editor.edited_scene()
	if path == null:
		return GmcpReply.fail("NO_SCENE", "no scene that has a file is open", "Use scene_open.")
	var error := _scenes.conflict([path])
	if error == null:
		error = _files.conflict()
	if error == null:
		error = _scenes.losses.conflict([path])
	var along := _work.saved_with_any_scene()
	if error == null and not args["force"]:
		error = GmcpUnsavedWork.refusal(along, _editor.author(), "save")
	if error:
		return error
	var in_scene := _work.of_scene(path)
	var others := GmcpUnsavedWork.of_others(in_scene + along, _editor.author())
	error = _save(path)
	if error:
		_work.keep_unsaved(in_scene)
		return error
	var data := {"file_path": path}
	if others:
		data["also_saved"] = others
	return GmcpReply.ok(data)


func _save(path: String) -> GmcpReply:
	var first_error := _errors.total()
	var started := int(Time.get_unix_time_from_system())
	# Without a thumbnail, which takes several frames and needs a display.
	_files.save_with(EditorInterface.save_scene_as.bind(path, false))
	# The editor tells only its user and its log of a failure. Before Godot 4.5 the file's time is
	# the only sign, and some file systems round that to two seconds.
	var cause := _errors.engine_error(first_error, "save")
	if (
		not cause
		and FileAccess.file_exists(path)
		and FileAccess.get_modified_time(path) >= started - 2
	):
		return null
	var hint := cause + " Check that the file and its folder can be written."
	return GmcpReply.fail("COMMAND_FAILED", "the editor did not save " + path, hint.strip_edges())


func _rescan(args: Dictionary) -> GmcpReply:
	var author := _editor.author()
	var cancellation := _editor.cancellation
	# A scan that is under way may already have passed the file that changed.
	await _editor.scan_ended()
	if cancellation.is_requested():
		return GmcpReply.cancelled()
	if _editor.is_person_working():
		return GmcpReply.person_working()
	if not args["wait"]:
		_files.refresh()
	_editor.start_scan()
	if not args["wait"]:
		return GmcpReply.ok({"scanning": _editor.is_scanning()})
	# A file that changed may need an asset that is new.
	await _editor.scan_ended()
	if cancellation.is_requested():
		return GmcpReply.cancelled()
	var reloaded := _files.refresh()
	var dropped: Array[Dictionary] = []
	if args["force"] and not _editor.is_person_working():
		for path in _files.edited():
			dropped.append_array(GmcpUnsavedWork.of_others(_work.of_file(path), author))
		reloaded += _files.read(_files.edited())
		_files.refresh()
	var left := {}
	for path in _files.edited():
		var edits := GmcpUnsavedWork.phrase(_work.of_file(path))
		left[path] = 'It has %s. rescan with "force": true drops them.' % edits
	for path in _files.damaged():
		left[path] = "It is damaged. get_errors says where."
	var closed := await _scenes.close_deleted(EditorInterface.get_open_scenes())
	await _reload_tabs(reloaded, left)
	for path in GmcpSceneFiles.deleted():
		left[path] = "Its file is gone. " + _scenes.way_to_close(path)
	var data := {"scanning": _editor.is_scanning()}
	if closed:
		data["closed"] = Array(closed)
	if dropped:
		data["dropped"] = dropped
	var current := Array(reloaded).filter(func(path: String) -> bool: return not left.has(path))
	if current:
		data["reloaded"] = current
	if left:
		data["not_reloaded"] = left
	return GmcpReply.ok(data)


## Adds each outdated scene to [param reloaded], or to [param left] with the reason.
func _reload_tabs(reloaded: PackedStringArray, left: Dictionary) -> void:
	var shown: Variant = _editor.edited_scene()
	for path in _scenes.outdated():
		var error := (
			GmcpReply.person_working() if _editor.is_person_working() else _unopenable(path)
		)
		if _work.of_scene(path):
			var edits := GmcpUnsavedWork.phrase(_work.of_scene(path))
			left[path] = 'It has %s. scene_open with "reload": true drops them.' % edits
		elif error:
			left[path] = error.message
		else:
			await _reload(path)
			if path not in reloaded:
				reloaded.append(path)
	if shown:
		await _show(shown)


func _unsaved_edits(_args: Dictionary) -> Dictionary:
	return {"others": GmcpUnsavedWork.of_others(_work.everything(), _editor.author())}
