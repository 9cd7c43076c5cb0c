@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends "../core/engine_state.gd"
## The editor: its file scan, its open scene, who is acting in it, and its other servers.

const GmcpReply := preload("../core/reply.gd")
const Stored := preload("stored.gd")

const PERSON := {"id": "person", "name": "a person"}
const COMMAND_LINE := {"id": "command line", "name": "a command line"}
const MAX_NAME_CHARS := 80
const FORCE := {"type": "boolean", "description": "Go past OTHERS_WORK.", "default": false}
## Kept on the engine, so that switching the plugin off and on does not let agents back in.
const PERSON_WORKING_META := &"gmcp_person_working"

var tree := Engine.get_main_loop() as SceneTree
var history: EditorUndoRedoManager

var _files := EditorInterface.get_resource_filesystem()
## Visible exactly while a save or an import runs frames of its own.
var _progress: Node
var _tabs: TabBar
var _scan_unfinished := false


func _init(manager: EditorUndoRedoManager) -> void:
	history = manager
	for holder in tree.root.find_children("*", "EditorSceneTabs", true, false):
		_tabs = holder.find_children("*", "TabBar", true, false).pop_front()
	_files.sources_changed.connect(_on_scan_finished)
	var dialogs := tree.root.find_children("*", "ProgressDialog", true, false)
	_progress = dialogs[0] if dialogs else null


func kind() -> String:
	return "editor"


func poll() -> void:
	_scan_unfinished = _scan_unfinished or _files.is_scanning()


## The first scan ends with reopening the last session's scenes and starting the language server.
func is_ready() -> bool:
	return not is_scanning()


## The engine says "not scanning" once its thread is done, which is before the results are applied
## and changed files imported. Until then the file system's node goes on processing, or pumps.
func is_scanning() -> bool:
	if _files.is_scanning():
		return true
	return _scan_unfinished and (_files.is_processing() or is_pumping())


func is_pumping() -> bool:
	return is_instance_valid(_progress) and _progress.get("visible")


func is_person_working() -> bool:
	return Engine.get_meta(PERSON_WORKING_META, false)


func set_person_working(is_working: bool) -> void:
	Engine.set_meta(PERSON_WORKING_META, is_working)


## Whose an edit is that is made now, as {"id", "name"}.
func author() -> Dictionary:
	if client == null:
		return PERSON
	if client.is_empty():
		return COMMAND_LINE
	var title: String = client["name"] if client.get("name") else client["id"]
	return {
		"id": "client " + client["id"],
		"name": "the client " + JSON.stringify(title.left(MAX_NAME_CHARS))
	}


func begin_edit(action: String) -> void:
	history.create_action("gmcp: " + action, UndoRedo.MERGE_DISABLE, scene_root())


## The reply to an edit.
func edited(data: Dictionary) -> GmcpReply:
	return GmcpReply.ok(data.merged({"scene": edited_scene()}))


## Makes the next save write a resource's file. Setting any property does that.
static func mark_edited(resource: Resource) -> void:
	resource.set("resource_name", resource.resource_name)


## Whether the next save would write a resource's file. Before Godot 4.6 any might be written.
static func is_edited(resource: Resource) -> bool:
	if not EditorInterface.has_method("is_object_edited"):
		return true
	return _with_embedded(resource).any(Callable(EditorInterface, "is_object_edited"))


static func mark_unedited(resource: Resource) -> void:
	if EditorInterface.has_method("set_object_edited"):
		for each: Object in _with_embedded(resource):
			EditorInterface.call("set_object_edited", each, false)


func tab_titles() -> PackedStringArray:
	return range(_tabs.tab_count).map(_tabs.get_tab_title) if is_instance_valid(_tabs) else []


func start_scan() -> void:
	_files.scan()
	_scan_unfinished = true


func scan_ended() -> void:
	while is_scanning():
		await tree.process_frame


func edited_scene() -> Variant:
	var root := scene_root()
	return root.scene_file_path if root and root.scene_file_path else null


func scene_root() -> Node:
	return EditorInterface.get_edited_scene_root()


## Never one of the editor's own nodes, which share the tree with the scene.
func find_node(path: String) -> Node:
	var root := scene_root()
	var node := root.get_node_or_null(path) if root and ":" not in path else null
	return node if node and (node == root or root.is_ancestor_of(node)) else null


## Godot hides --lsp-port and --dap-port from scripts. A launcher that passed them corrects these.
func endpoints() -> Dictionary:
	var settings := EditorInterface.get_editor_settings()
	var found := {}
	var groups := {"lsp": "network/language_server", "dap": "network/debug_adapter"}
	for protocol: String in groups:
		var setting: String = groups[protocol] + "/remote_port"
		if settings.has_setting(setting):
			var address := "127.0.0.1:%d" % settings.get_setting(setting)
			found[protocol] = {"protocol": protocol, "address": address}
	return found


static func _with_embedded(resource: Resource) -> Array:
	if resource is PackedScene:
		return [resource]
	var objects := Stored.objects_in(Stored.values(resource))
	return [resource] + objects.filter(func(it: Object) -> bool: return not Stored.is_file(it))


func _on_scan_finished(_changed: bool) -> void:
	_scan_unfinished = false
