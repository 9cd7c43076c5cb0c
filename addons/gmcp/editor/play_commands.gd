@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Starts and stops the editor's playtest, which is an instance of its own.

const Blame := preload("../core/error_blame.gd")
const Paths := preload("../core/paths.gd")
const Registry := preload("../core/registry.gd")
const GmcpReply := preload("../core/reply.gd")
const Schema := preload("../core/schema.gd")
const Screenshot := preload("../core/screenshot.gd")
const GmcpGameState := preload("../game/game_state.gd")
const GmcpEditorState := preload("editor_state.gd")
const GmcpLoadedFiles := preload("loaded_files.gd")
const GmcpLogCommands := preload("log_commands.gd")
const GmcpPlaytest := preload("playtest.gd")
const GmcpSceneFiles := preload("scene_files.gd")
const GmcpUnsavedWork := preload("unsaved_work.gd")

const SAVES_FIRST := "run/auto_save/save_before_running"
const START_WITHIN_MS := 40_000
const LOOK_EVERY_SECONDS := 0.1
const MAX_ERRORS := 5

var _editor: GmcpEditorState
var _scenes: GmcpSceneFiles
var _files: GmcpLoadedFiles
var _work: GmcpUnsavedWork
var _playtest: GmcpPlaytest
var _logs: GmcpLogCommands
var _id: String


func _init(
	editor: GmcpEditorState,
	scenes: GmcpSceneFiles,
	files: GmcpLoadedFiles,
	work: GmcpUnsavedWork,
	playtest: GmcpPlaytest,
	logs: GmcpLogCommands,
	id: String
) -> void:
	_editor = editor
	_scenes = scenes
	_files = files
	_work = work
	_playtest = playtest
	_logs = logs
	_id = id
	OS.set_environment(GmcpGameState.EDITOR_VARIABLE, id)


func register(mcp: Node) -> void:
	var scene := Schema.field("string", 'A scene file, "main" or "current".', {"default": "main"})
	var private := Schema.field("boolean", "False plays with the person's real saves.")
	mcp.register_command(
		"play",
		"Save all scenes, start or restart the playtest, and return the id of that game instance.",
		Schema.object({"scene": scene, "private_data": private, "force": GmcpEditorState.FORCE}),
		_play,
		{"needs_idle": true, "ends_playtest": true, "timeout_ms": START_WITHIN_MS + 20_000}
	)
	mcp.register_command(
		"stop",
		"End the playtest.",
		Schema.object({"force": GmcpEditorState.FORCE}),
		_stop,
		{"any_scene": true, "ends_playtest": true}
	)


func _play(args: Dictionary) -> GmcpReply:
	var scene: Variant = args["scene"]
	if scene == "main":
		scene = ProjectSettings.get_setting("application/run/main_scene")
	elif scene == "current":
		scene = _editor.edited_scene()
	if not scene:
		return GmcpReply.fail(
			"NO_SCENE", "there is no %s scene" % args["scene"], "Name a scene file."
		)
	var path := Paths.normalize(scene)
	var author := _editor.author()
	var cancellation := _editor.cancellation
	await _files.refresh_and_list()
	if cancellation.is_requested():
		return GmcpReply.cancelled()
	if _saves_first() and Paths.unreadable(path) == null:
		await _scenes.close_deleted(EditorInterface.get_open_scenes())
	var error := _refusal(path, author, args["force"])
	var data := {"scene": path}
	if error == null and EditorInterface.is_playing_scene():
		data["restarted"] = true
		await _playtest.stop()
		error = _refusal(path, author, args["force"])
	if error:
		error.ran = error.ran or data.has("restarted")
		return error
	var unsaved := _work.everything()
	if not _saves_first():
		_add(data, "not_saved", unsaved.map(func(it: Dictionary) -> String: return it["file"]))
	else:
		_add(data, "also_saved", GmcpUnsavedWork.of_others(unsaved, author))
	var earlier := _playtests()
	_playtest.is_for_agent = true
	_playtest.private_data = args.get("private_data")
	_files.save_with(EditorInterface.play_custom_scene.bind(path))
	_playtest.saves.take_back()
	_playtest.private_data = null
	_playtest.is_for_agent = false
	return await _started(earlier, data)


func _refusal(path: String, author: Dictionary, force: bool) -> GmcpReply:
	var error := (
		GmcpReply.person_working() if _editor.is_person_working() else Paths.unreadable(path)
	)
	if error == null and not force:
		error = persons_playtest()
	return error if error else refusal_to_save(author, force)


## The refusal of the save with which a playtest begins, or null.
func refusal_to_save(author: Dictionary, force: bool) -> GmcpReply:
	if not _saves_first():
		return null
	var error := _scenes.conflict(EditorInterface.get_open_scenes())
	if error == null:
		error = _files.conflict(author)
	if error == null:
		error = _scenes.losses.conflict(EditorInterface.get_open_scenes())
	if error == null and not force:
		error = GmcpUnsavedWork.refusal(_work.everything(), author, "save")
	return error


## Waits for a playtest that is not among [param earlier].
func _started(earlier: Array[String], data: Dictionary) -> GmcpReply:
	var deadline := Time.get_ticks_msec() + START_WITHIN_MS
	var is_listable := _has_autoload()
	while is_listable and EditorInterface.is_playing_scene() and Time.get_ticks_msec() < deadline:
		for id in _playtests():
			if id not in earlier:
				_add(data, "errors", _first_errors())
				return GmcpReply.ok({"instance": id}.merged(data))
		await _editor.tree.create_timer(LOOK_EVERY_SECONDS).timeout
	var cause := "runs, but is not listed" if EditorInterface.is_playing_scene() else "has ended"
	var errors := _first_errors()
	if errors:
		cause += ": " + "; ".join(errors)
	var hint := "get_errors and get_output have what it logged."
	if not is_listable:
		hint = "Enable the Gmcp autoload in the project's settings. " + hint
	if Screenshot.is_headless() and Engine.get_version_info()["hex"] < 0x040600:
		hint += " Before Godot 4.6 a playtest needs a display, even if its editor is headless."
	return GmcpReply.fail("COMMAND_FAILED", "the playtest " + cause, hint)


func _stop(args: Dictionary) -> GmcpReply:
	var error: GmcpReply = null if args["force"] else persons_playtest()
	if error:
		return error
	var was_playing := EditorInterface.is_playing_scene()
	if was_playing:
		await _playtest.stop()
	return GmcpReply.ok({"stopped": was_playing})


func persons_playtest() -> GmcpReply:
	if not _playtest.is_persons():
		return null
	return GmcpReply.refuse(
		"OTHERS_WORK",
		(
			"this would end the playtest of %s that a person started"
			% EditorInterface.get_playing_scene()
		),
		'Wait until it ends. If you mean to end it, add "force": true.'
	)


func _first_errors() -> Array:
	var logged := _logs.of_playtest()
	if logged.code:
		return [logged.message]
	return logged.data.filter(Blame.counts).slice(0, MAX_ERRORS).map(Blame.summary)


static func _add(data: Dictionary, key: String, items: Array) -> void:
	if items:
		data[key] = items


static func _saves_first() -> bool:
	return EditorInterface.get_editor_settings().get_setting(SAVES_FIRST)


## On disk, where the game reads it.
static func _has_autoload() -> bool:
	return "Gmcp=" in FileAccess.get_file_as_string("res://project.godot").replace(" ", "")


func _playtests() -> Array[String]:
	return Registry.ids_labelled(GmcpGameState.EDITOR_LABEL, _id)
