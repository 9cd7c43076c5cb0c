@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Refuses another plugin's command where one of ours would be refused for losing someone's work.

const Paths := preload("../core/paths.gd")
const GmcpReply := preload("../core/reply.gd")
const GmcpEditorState := preload("editor_state.gd")
const GmcpLoadedFiles := preload("loaded_files.gd")
const GmcpPlayCommands := preload("play_commands.gd")
const GmcpSceneFiles := preload("scene_files.gd")
const GmcpUnsavedWork := preload("unsaved_work.gd")

var _editor: GmcpEditorState
var _scenes: GmcpSceneFiles
var _files: GmcpLoadedFiles
var _work: GmcpUnsavedWork
var _play: GmcpPlayCommands


func _init(
	editor: GmcpEditorState,
	scenes: GmcpSceneFiles,
	files: GmcpLoadedFiles,
	work: GmcpUnsavedWork,
	play: GmcpPlayCommands
) -> void:
	_editor = editor
	_scenes = scenes
	_files = files
	_work = work
	_play = play


func register(_mcp: Node) -> void:
	_editor.guard = _refusal


func _refusal(args: Dictionary) -> GmcpReply:
	var dropped: String = Paths.normalize(args["drops"]) if args.get("drops") else ""
	var error: GmcpReply = null
	if args.get("saves") == "all":
		error = _play.refusal_to_save(_editor.author(), args["force"])
	elif args.get("saves"):
		var open: Variant = _editor.edited_scene()
		# Saving under another name leaves the scene's own file alone.
		if open != null and dropped in ["", open]:
			error = _scenes.conflict([open])
			dropped = ""
		error = error if error else _files.conflict()
		if error == null and open != null:
			error = _scenes.losses.conflict([open])
		if error == null and not args["force"]:
			error = GmcpUnsavedWork.refusal(_work.saved_with_any_scene(), _editor.author(), "save")
	if error or args["force"]:
		return error
	if args["ends_playtest"]:
		return _play.persons_playtest()
	return GmcpUnsavedWork.refusal(_under(dropped), _editor.author(), "drop") if dropped else null


## The unsaved work in the file or the folder at [param path].
func _under(path: String) -> Array[Dictionary]:
	var folder := path.trim_suffix("/") + "/"
	return _work.everything().filter(
		func(it: Dictionary) -> bool: return it["file"] == path or it["file"].begins_with(folder)
	)
