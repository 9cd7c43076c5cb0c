@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## What scripts and other scenes lose if a node of the open scene is renamed or removed, or is no
## longer unique. The editor brings neither up to date.

enum GmcpChange { RENAME, REMOVE, NOT_UNIQUE }

const Dependencies := preload("dependencies.gd")
const GmcpFileStamps := preload("file_stamps.gd")
const GmcpReferences := preload("references.gd")
const ScriptPaths := preload("script_paths.gd")
const Stored := preload("stored.gd")
const GmcpUnsavedWork := preload("unsaved_work.gd")

## The places that lead to the node, as keys.
var certain := {}
## Likewise, the lines of scripts that have its name, and may mean another node or none.
var possible := {}

var _root: Node
var _node: Node
var _change: GmcpChange
## The spellings that would stop working.
var _names := []
## The lines whose path leads to some other node.
var _harmless := {}


func _init(root: Node, node: Node, change: GmcpChange, work: GmcpUnsavedWork) -> void:
	_root = root
	_node = node
	_change = change
	for spellings: Array in _spellings(node).values():
		_names.append_array(spellings)
	var files := Array(GmcpFileStamps.list())
	for member in Stored.nodes(root):
		_follow_script(member, node)
	if node != root and root.scene_file_path:
		for file in Dependencies.scenes_using(root.scene_file_path, files, work):
			_look_at_scene(file, work.edited_root(file))
	for file: String in files:
		if file.get_extension() in ["gd", "cs"] and not file.begins_with("res://addons/"):
			_look_at_script(file)


## By node: the names in a path that would no longer find it.
func _spellings(top: Node) -> Dictionary:
	var found := {top: [] if _change == GmcpChange.NOT_UNIQUE else [str(top.name)]}
	for member: Node in Stored.nodes(top) if _change == GmcpChange.REMOVE else [top]:
		if member.unique_name_in_owner:
			found.get_or_add(member, []).append("%" + member.name)
	return found


func _follow_script(member: Node, top: Node) -> void:
	var script: Script = member.get_script()
	var is_removed := _change == GmcpChange.REMOVE and _is_in(member, top)
	while script:
		for use in ScriptPaths.naming(script.resource_path, script.source_code, _names):
			if not use["is_own"]:
				continue
			var path := NodePath(use["path"])
			var passed := GmcpReferences.walk(path, member)
			var spellings := _spellings(top)
			for i in passed.size():
				if not is_removed and str(path.get_name(i)) in spellings.get(passed[i], []):
					certain[use["place"]] = true
			if passed.size() == path.get_name_count():
				_harmless[[use["place"], use["path"]]] = true
		script = script.get_base_script()


func _look_at_script(file: String) -> void:
	for use in ScriptPaths.naming(file, FileAccess.get_file_as_string(file), _names):
		var is_child: bool = use["is_own"] and use["path"].get_slice("/", 0) in _names
		var is_settled := certain.has(use["place"]) or _harmless.has([use["place"], use["path"]])
		if not is_child and not is_settled:
			possible[use["place"]] = true


## [param edited] is its root, if it is open with unsaved edits.
func _look_at_scene(file: String, edited: Node) -> void:
	var packed := PackedScene.new()
	if edited:
		packed.pack(edited)
	elif _may_name_it(file):
		packed = load(file) as PackedScene
	else:
		return
	var copy := packed.instantiate() if packed and packed.can_instantiate() else null
	if copy == null:
		possible[file] = true
		return
	for instance in Stored.nodes(copy):
		var source := file if instance == copy else instance.scene_file_path
		if Dependencies.is_or_inherits(source, _root.scene_file_path):
			var twin := instance.get_node_or_null(_root.get_path_to(_node))
			if twin:
				_look_at_instance(file, packed.get_state(), copy, instance, twin)
	copy.free()


## Loading a scene is slow, and reading its text and that of its scripts and resources is not.
func _may_name_it(scene: String) -> bool:
	for file in Dependencies.of_file(scene) + PackedStringArray([scene]):
		if file.get_extension() in ["scn", "res"]:
			return true
		var is_text := file == scene or file.get_extension() in ["gd", "cs", "tres"]
		var text := (
			FileAccess.get_file_as_string(file) if is_text and FileAccess.file_exists(file) else ""
		)
		if _names.any(func(it: String) -> bool: return it.trim_prefix("%") in text):
			return true
	return false


## [param twin] is the node as the [param instance] of the open scene in [param copy] has it.
func _look_at_instance(
	file: String, state: SceneState, copy: Node, instance: Node, twin: Node
) -> void:
	var stated := {}
	for i in state.get_node_count():
		var properties: Array = stated.get_or_add(copy.get_node_or_null(state.get_node_path(i)), [])
		for j in state.get_node_property_count(i):
			properties.append(str(state.get_node_property_name(i, j)))
	# What the open scene brings has been looked at there, with its unsaved edits.
	var is_brought := func(member: Node, property: String) -> bool:
		var is_ours := _is_in(member, instance) and _root.has_node(instance.get_path_to(member))
		return is_ours and property not in stated.get(member, [])
	for member in Stored.nodes(copy):
		if member.get_script() and not is_brought.call(member, "script"):
			_follow_script(member, twin)
	var keeps_place := _change == GmcpChange.NOT_UNIQUE
	var sites: Array = (
		GmcpReferences.by_unique_name(copy, twin)
		if keeps_place
		else GmcpReferences.to_branch(copy, twin)
	)
	for site: GmcpReferences.GmcpSite in sites:
		if Stored.file_of(site.holder) == file or not is_brought.call(site.node, site.property):
			certain["%s in %s" % [site.label, file]] = true
	if keeps_place:
		return
	for member: Node in stated:
		if _is_in(member, twin):
			certain["%s in %s" % [copy.get_path_to(member), file]] = true
	for i in state.get_connection_count():
		for end: NodePath in [state.get_connection_source(i), state.get_connection_target(i)]:
			if _is_in(copy.get_node_or_null(end), twin):
				var title := state.get_connection_signal(i)
				certain['a connection of "%s" in %s' % [title, file]] = true


static func _is_in(member: Node, top: Node) -> bool:
	return member != null and (member == top or top.is_ancestor_of(member))
