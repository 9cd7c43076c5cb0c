@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## What files and values need in order to load.

const Paths := preload("../core/paths.gd")
const Stored := preload("stored.gd")
const GmcpUnsavedWork := preload("unsaved_work.gd")


## The files that a file names, whether or not they exist.
static func of_file(path: String) -> PackedStringArray:
	var files := PackedStringArray()
	if not FileAccess.file_exists(path):
		return files
	for dependency in ResourceLoader.get_dependencies(path):
		# Either a path, or "uid::type::path".
		var names := Array(dependency.split("::", false)).map(Paths.normalize)
		var existing := names.filter(
			func(each: String) -> bool: return FileAccess.file_exists(each)
		)
		files.append(existing[0] if existing else names[-1])
	return files


## Whether loading [param path] loads [param wanted], or will once the unsaved scenes are saved.
static func reaches(path: String, wanted: String, work: GmcpUnsavedWork) -> bool:
	var seen := {}
	var pending: Array[String] = [path]
	while pending:
		var next: String = pending.pop_back()
		if next == wanted:
			return true
		if not seen.has(next):
			seen[next] = true
			pending.append_array(Array(of_file(next)))
			pending.append_array(_of_scene(work.edited_root(next)))
	return false


## The scenes among [param files] that need [param wanted], or will once they are saved.
static func scenes_using(wanted: String, files: Array, work: GmcpUnsavedWork) -> Array[String]:
	var users := {}
	for file: String in files:
		if file.get_extension() in ["tscn", "scn"]:
			for needed: String in Array(of_file(file)) + _of_scene(work.edited_root(file)):
				users.get_or_add(needed, []).append(file)
	var found := {wanted: true}
	var pending := [wanted]
	while pending:
		for user: String in users.get(pending.pop_back(), []):
			if not found.has(user):
				found[user] = true
				pending.append(user)
	return Array(found.keys().slice(1), TYPE_STRING, "", null)


static func is_or_inherits(path: String, base: String) -> bool:
	var scene := load(path) as PackedScene if path else null
	while scene and scene.resource_path != base:
		scene = scene.get_state().get_node_instance(0)
	return scene != null


static func _of_scene(root: Node) -> Array[String]:
	var files: Array[String] = []
	if root == null:
		return files
	for node in Stored.nodes(root):
		if node != root and node.scene_file_path:
			files.append(node.scene_file_path)
		for object in Stored.objects_in(Stored.values(node)):
			if Stored.is_file(object):
				files.append(Stored.file_of(object))
	return files
