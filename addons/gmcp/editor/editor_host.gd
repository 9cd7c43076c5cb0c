@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends "../host.gd"
## The editor as an instance.

const GmcpEditChecks := preload("edit_checks.gd")
const GmcpEditorState := preload("editor_state.gd")
const GuestChecks := preload("guest_checks.gd")
const GmcpLoadedFiles := preload("loaded_files.gd")
const GmcpLogCommands := preload("log_commands.gd")
const LookCommands := preload("look_commands.gd")
const NodeCommands := preload("node_commands.gd")
const PlayCommands := preload("play_commands.gd")
const GmcpPlaytest := preload("playtest.gd")
const Rescans := preload("rescans.gd")
const SceneCommands := preload("scene_commands.gd")
const GmcpSceneFiles := preload("scene_files.gd")
const SignalCommands := preload("signal_commands.gd")
const GmcpTextBuffers := preload("text_buffers.gd")
const GmcpUnsavedWork := preload("unsaved_work.gd")

var editor: GmcpEditorState
var playtest: GmcpPlaytest

var _logs: GmcpLogCommands


func _init(plugin: EditorPlugin) -> void:
	editor = GmcpEditorState.new(plugin.get_undo_redo())
	_activate(editor)
	if _is_active:
		_open()
	var buffers := GmcpTextBuffers.new(editor.tree)
	var work := GmcpUnsavedWork.new(plugin, editor, buffers)
	var scenes := GmcpSceneFiles.new(plugin, editor, work)
	var files := GmcpLoadedFiles.new(plugin, editor, work, buffers)
	var checks := GmcpEditChecks.new(editor, work, _errors)
	playtest = GmcpPlaytest.new(editor, _identity.id)
	_logs = GmcpLogCommands.new(_errors, playtest)
	files.read_again.connect(_logs.forget_errors)
	files.refreshed.connect(scenes.losses.restore)
	_add_commands(SceneCommands.new(editor, scenes, files, work, _errors))
	_add_commands(NodeCommands.new(editor, checks, files, work))
	_add_commands(SignalCommands.new(editor, checks, files, scenes.losses))
	_add_commands(LookCommands.new(editor, files, _errors))
	var play := PlayCommands.new(editor, scenes, files, work, playtest, _logs, _identity.id)
	_add_commands(play)
	_add_commands(GuestChecks.new(editor, scenes, files, work, play))
	_add_commands(_logs)
	add_child(Rescans.new(editor, files))


func _exit_tree() -> void:
	super()
	_logs.close()
	playtest.delete_log()
