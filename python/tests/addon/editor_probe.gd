@tool
extends Node
## The tests' hands in the editor, as res://mcp/register.gd. Its commands are declared reads, so
## that they work while agents are kept off.

const STORED := PROPERTY_USAGE_STORAGE

var _manager: EditorUndoRedoManager


func register(mcp: Node) -> void:
	if not Engine.is_editor_hint():
		return
	_manager = EditorInterface.get_editor_undo_redo()
	for command: String in ["person", "dump", "declared"]:
		mcp.register_command(command, "", {}, Callable(self, "_" + command), {"access": "read"})


func root() -> Node:
	return EditorInterface.get_edited_scene_root()


## As the inspector does it.
func edit(object: Object, property: String, value: Variant) -> void:
	_manager.create_action("Set", UndoRedo.MERGE_DISABLE, object)
	_manager.add_do_property(object, property, value)
	_manager.add_undo_property(object, property, object.get(property))
	_manager.commit_action()


func undo() -> bool:
	return _manager.get_history_undo_redo(_manager.get_object_history_id(root())).undo()


func buffer(path: String) -> CodeEdit:
	EditorInterface.edit_resource(load(path))
	return EditorInterface.get_script_editor().get_current_editor().get_base_editor()


func switch() -> BaseButton:
	return get_tree().root.find_child("KeepAgentsOff", true, false)


## Whether a file that is being written takes its name only once it is closed.
func saves_safely() -> bool:
	var file := FileAccess.open("user://probe", FileAccess.WRITE)
	return file.is_open() and not FileAccess.file_exists("user://probe")


## Evaluates an expression outside any command.
func _person(args: Dictionary) -> Dictionary:
	await get_tree().process_frame
	var expression := Expression.new()
	expression.parse(args["does"], ["editor", "loader"])
	var value: Variant = expression.execute([EditorInterface, ResourceLoader], self)
	await get_tree().process_frame
	return {"value": value, "error": expression.get_error_text()}


## By node path: its class, groups, saved connections and saved properties.
func _dump(_args: Dictionary) -> Dictionary:
	var nodes := {}
	for node: Node in [root()] + root().find_children("*", "", true, true):
		var links := []
		for title in node.get_signal_list():
			for link in node.get_signal_connection_list(title["name"]):
				if link["flags"] & CONNECT_PERSIST:
					var callable: Callable = link["callable"]
					links.append(
						[title["name"], _plain(callable.get_object()), callable.get_method()]
					)
		links.sort()
		var values := _stored(node)
		# It only names what the anchors are.
		values.erase("anchors_preset")
		values["(node)"] = [node.get_class(), node.get_index(), links]
		nodes[str(root().get_path_to(node))] = values
	return nodes


## Each property of a node, with the class that declares it.
func _declared(args: Dictionary) -> Array:
	var rows := []
	var origin := ""
	for property in root().get_node(args["path"]).get_property_list():
		if property["usage"] & PROPERTY_USAGE_CATEGORY:
			origin = property["name"]
		elif property["type"] != TYPE_NIL:
			rows.append(
				property.merged({"origin": origin, "type": type_string(property["type"])}, true)
			)
	return rows


func _stored(object: Object) -> Dictionary:
	var values := {}
	for property in object.get_property_list():
		if property["usage"] & STORED:
			values[property["name"]] = _plain(object.get(property["name"]))
	return values


func _plain(value: Variant) -> Variant:
	if typeof(value) == TYPE_OBJECT and not is_instance_valid(value):
		return null
	if value is Array:
		return Array(value, TYPE_NIL, "", null).map(_plain)
	if value is Dictionary:
		return _plain([value.keys(), value.values()])
	if value is Node:
		return str(root().get_path_to(value)) if value.is_inside_tree() else "a removed node"
	if value is Resource:
		var is_asset: bool = value is Script or value is PackedScene
		return value.resource_path if is_asset else [value.get_class(), _stored(value)]
	return value
