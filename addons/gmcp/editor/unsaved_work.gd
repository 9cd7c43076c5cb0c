@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Knows whose unsaved edits the editor holds, by watching its undo histories.
##
## A piece of work is {"file": what has the edits, "authors": {an author's id: its name}}.

const GmcpReply := preload("../core/reply.gd")
const GmcpEditorState := preload("editor_state.gd")
const GmcpFileStamps := preload("file_stamps.gd")
const GmcpTextBuffers := preload("text_buffers.gd")

const SHARED := "resources or settings"
const UNTITLED := "a scene with no file"
const UNSAVED_MARK := "(*)"
const NEVER := -1


class GmcpHistory:
	var steps: UndoRedo
	## Null for the history that all scenes share.
	var root: Node
	## The version that the file has, or NEVER if no undoing leads back to that.
	var saved_version := NEVER
	var authors := {}
	var has_moved := false

	func mark_saved() -> void:
		saved_version = steps.get_version()
		authors = {}
		has_moved = false


var _editor: GmcpEditorState
var _manager: EditorUndoRedoManager
var _buffers: GmcpTextBuffers
var _shared: GmcpHistory
## By the editor's id of the history.
var _scenes := {}
## The resource files that commands edited, by path: {"authors", "scenes": those it was done in}.
var _resources := {}


func _init(plugin: EditorPlugin, editor: GmcpEditorState, buffers: GmcpTextBuffers) -> void:
	_editor = editor
	_manager = plugin.get_undo_redo()
	_buffers = buffers
	_shared = _watch(EditorUndoRedoManager.GLOBAL_HISTORY)
	plugin.scene_saved.connect(_on_saved)
	editor.tree.process_frame.connect(_follow_open_scene)


## What [param work] has of other authors than [param own], as [{"file", "by"}].
static func of_others(work: Array[Dictionary], own: Dictionary) -> Array[Dictionary]:
	var found: Array[Dictionary] = []
	for piece in work:
		for id: String in piece["authors"]:
			if id != own["id"]:
				found.append({"file": piece["file"], "by": piece["authors"][id]})
	return found


## Names the authors, as in "unsaved edits of a person".
static func phrase(work: Array[Dictionary]) -> String:
	var authors := {}
	for piece in work:
		authors.merge(piece["authors"])
	return "unsaved edits of " + " and ".join(PackedStringArray(authors.values()))


## The refusal of a command that would [param verb] others' part of the work, or null if none is.
static func refusal(work: Array[Dictionary], own: Dictionary, verb: String) -> GmcpReply:
	var phrases := PackedStringArray()
	for piece in of_others(work, own):
		phrases.append("the unsaved edits of {by} to {file}".format(piece))
	if phrases.is_empty():
		return null
	return GmcpReply.refuse(
		"OTHERS_WORK",
		"this would %s %s" % [verb, ", and ".join(phrases)],
		'Wait until they are saved. If you mean to %s them, add "force": true.' % verb
	)


func everything() -> Array[Dictionary]:
	var work := outside_scenes()
	for path in EditorInterface.get_open_scenes():
		work.append_array(of_scene(path))
	return work


## What the editor writes along with any scene. The shared history also has steps that left no
## resource to write, such as a change of a setting.
func saved_with_any_scene() -> Array[Dictionary]:
	var work := outside_scenes()
	if _shared.authors and not Array(GmcpFileStamps.list()).any(_is_edited_resource):
		return work.filter(func(it: Dictionary) -> bool: return it["file"] != SHARED)
	return work


func outside_scenes() -> Array[Dictionary]:
	var work: Array[Dictionary] = []
	for path: String in _resources:
		work.append({"file": path, "authors": _resources[path]["authors"]})
	for path in _buffers.unsaved():
		work.append(_persons(path))
	if _shared.authors:
		work.append({"file": SHARED, "authors": _shared.authors})
	return work


## One piece, or none. The path of a scene that has no file is empty.
func of_scene(path: String) -> Array[Dictionary]:
	var authors := {}
	var has_moved := false
	for history in _histories(path):
		authors.merge(history.authors)
		has_moved = has_moved or history.has_moved
	for buffer in _buffers.unsaved():
		# A built-in script is saved in its scene.
		if buffer.begins_with(path + "::"):
			authors.merge(_persons(path)["authors"])
	if authors:
		return [{"file": path if path else UNTITLED, "authors": authors}]
	# The editor also marks the tab of a scene whose file is gone.
	if not has_moved and FileAccess.file_exists(path) and _tab_is_marked(path):
		return [_persons(path)]
	return []


## The edits to resource files that were made in a scene.
func through_scene(scene: String) -> Array[Dictionary]:
	var work: Array[Dictionary] = []
	for path: String in _resources:
		if _resources[path]["scenes"].has(scene):
			work.append({"file": path, "authors": _resources[path]["authors"]})
	return work


## The edits that reading a file which is no scene would drop.
func of_file(path: String) -> Array[Dictionary]:
	var work := outside_scenes().filter(func(it: Dictionary) -> bool: return it["file"] == path)
	if _shared.authors and _is_edited_resource(path):
		work.append({"file": path, "authors": _shared.authors})
	return work


func note_resource_edit(path: String) -> void:
	var author := _editor.author()
	var edits: Dictionary = _resources.get_or_add(path, {"authors": {}, "scenes": {}})
	edits["authors"][author["id"]] = author["name"]
	edits["scenes"][_editor.edited_scene()] = true


func forget_resource(path: String) -> void:
	_resources.erase(path)


## The editor announces a save even if it fails, so the edits have to be noted again.
func keep_unsaved(work: Array[Dictionary]) -> void:
	for piece in work:
		for history in _histories(piece["file"]):
			history.authors = piece["authors"]
			history.saved_version = NEVER


## The root of an open scene that has unsaved edits, or null.
func edited_root(path: String) -> Node:
	for history in _histories(path):
		if history.authors:
			return history.root
	return null


## Undoes a scene's edits. Closing it would leave those to resources that other scenes keep loaded.
func rewind(path: String) -> void:
	for history in _histories(path):
		while (
			history.saved_version != NEVER and history.steps.get_version() > history.saved_version
		):
			if not history.steps.undo():
				break


static func _is_edited_resource(path: String) -> bool:
	var resource := load(path) if ResourceLoader.has_cached(path) else null
	if resource == null or resource is Script or resource is PackedScene:
		return false
	return GmcpEditorState.is_edited(resource)


static func _persons(path: String) -> Dictionary:
	return {"file": path, "authors": {GmcpEditorState.PERSON["id"]: GmcpEditorState.PERSON["name"]}}


func _histories(path: String) -> Array[GmcpHistory]:
	_follow_open_scene()
	var found: Array[GmcpHistory] = []
	for id: int in _scenes.keys():
		var history: GmcpHistory = _scenes[id]
		if not is_instance_valid(history.steps) or not is_instance_valid(history.root):
			_scenes.erase(id)
		elif history.root.scene_file_path == path:
			found.append(history)
	return found


func _follow_open_scene() -> void:
	var root := _editor.scene_root()
	if root == null:
		return
	var id := _manager.get_object_history_id(root)
	if not _scenes.has(id):
		_scenes[id] = _watch(id)
	var history: GmcpHistory = _scenes[id]
	# When an instanced scene has changed, the editor builds this one anew and calls it saved.
	if history.authors and not is_instance_valid(history.root):
		history.saved_version = NEVER
		EditorInterface.mark_scene_as_unsaved()
	history.root = root


func _watch(id: int) -> GmcpHistory:
	var history := GmcpHistory.new()
	history.steps = _manager.get_history_undo_redo(id)
	# A history that began before the plugin did may be saved or not.
	if not history.steps.has_undo():
		history.mark_saved()
	history.steps.version_changed.connect(_on_step.bind(id))
	return history


func _on_step(id: int) -> void:
	var history: GmcpHistory = _scenes.get(id, _shared)
	var version := history.steps.get_version()
	if history.steps.is_committing_action() and version <= history.saved_version:
		history.saved_version = NEVER
	history.has_moved = true
	if version == history.saved_version:
		history.authors = {}
	else:
		var author := _editor.author()
		history.authors[author["id"]] = author["name"]


func _on_saved(path: String) -> void:
	var saved := _histories(path)
	# After "Save As" the scene does not have its new path yet.
	if saved.is_empty() and _editor.scene_root() and path not in EditorInterface.get_open_scenes():
		saved.append(_scenes[_manager.get_object_history_id(_editor.scene_root())])
	for history in saved:
		history.mark_saved()
	_shared.mark_saved()
	_resources.clear()


## Only the tab tells of edits from before the plugin began, or that left no step to undo.
func _tab_is_marked(path: String) -> bool:
	for title in _editor.tab_titles():
		var ending := "/" + title.trim_suffix(UNSAVED_MARK)
		if title.ends_with(UNSAVED_MARK):
			if path.ends_with(ending) or path.get_basename().ends_with(ending):
				return true
	return false
