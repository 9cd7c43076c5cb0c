@tool
extends Node
## The tests' eyes and hands in the editor.

var _log: Array[String]
var _files := EditorInterface.get_resource_filesystem()
var _pumping := false


func _init(mcp: Node, events: Array[String]) -> void:
	_log = events
	_files.sources_changed.connect(func(_changed: bool) -> void: _log.append("scan ended"))
	mcp.register_command("undo", "", {}, _undo)
	mcp.register_command("dock", "", {}, _dock, {"access": "read"})
	mcp.register_command("slow_save", "", {}, _slow_save)


## The frames that a save pumps last long enough for another request to arrive in them.
func _process(_delta: float) -> void:
	if _pumping:
		_log.append("pumped frame")
		FileAccess.open("res://.pumping", FileAccess.WRITE).close()
		while not FileAccess.file_exists("res://.sent"):
			OS.delay_msec(10)


func _undo(_args: Dictionary) -> bool:
	var manager := EditorInterface.get_editor_undo_redo()
	var history := manager.get_object_history_id(EditorInterface.get_edited_scene_root())
	return manager.get_history_undo_redo(history).undo()


func _dock(_args: Dictionary) -> Dictionary:
	var rows := {}
	for dock in get_tree().root.find_children("gmcp", "VBoxContainer", true, false):
		for label: Label in dock.find_children("*", "Label", true, false):
			rows[label.name] = label.text
	return rows


func _slow_save(args: Dictionary) -> void:
	# After an await, the save is as foreign to the addon as a person's Ctrl+S.
	if args.get("later", false):
		await get_tree().process_frame
	_pumping = true
	EditorInterface.save_scene()
	_pumping = false
	_log.append("save ended")
