@tool
extends "../host.gd"
## The editor as an instance.

const EditorState := preload("editor_state.gd")
const NodeCommands := preload("node_commands.gd")
const PlayCommands := preload("play_commands.gd")
const SceneCommands := preload("scene_commands.gd")

var playtest: PlayCommands


func _init(history: EditorUndoRedoManager) -> void:
	var editor := EditorState.new()
	_activate(editor)
	playtest = PlayCommands.new(editor, _identity.id)
	_add_commands(SceneCommands.new(editor))
	_add_commands(NodeCommands.new(editor, history))
	_add_commands(playtest)
