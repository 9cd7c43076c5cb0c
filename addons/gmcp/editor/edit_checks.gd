@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Finds the edits that would seem to work, and be lost or do harm on saving and loading.
##
## Each check returns the refusal, or null.

const GmcpErrorLog := preload("../core/error_log.gd")
const GmcpNodeReads := preload("../core/node_reads.gd")
const GmcpReply := preload("../core/reply.gd")
const Dependencies := preload("dependencies.gd")
const GmcpEditorState := preload("editor_state.gd")
const GmcpPropertyChange := preload("property_change.gd")
const Scripts := preload("scripts.gd")
const Stored := preload("stored.gd")
const GmcpUnsavedWork := preload("unsaved_work.gd")

## These say where an object is saved, and are no part of it.
const PLACES: Array[String] = ["owner", "scene_file_path", "resource_path"]
const PLACED_BY_CONTAINER := r"^(anchor|offset_|(global_)?position$|size$|rotation|scale$)"
const PLACED_BY_PATH := r"^(global_)?(position|transform)$"
## A TabContainer keeps these aside until it enters the tree, which a loaded copy never does.
const APPLIED_LATE := r"^(current_tab$|tab_\d+/)"
const GROWTH: Array[String] = ["grow_horizontal", "grow_vertical"]
## By property: what makes a RemoteTransform2D or RemoteTransform3D set it.
const REMOTE_SWITCHES := {
	"position": ["update_position"],
	"rotation": ["update_rotation"],
	"rotation_degrees": ["update_rotation"],
	"quaternion": ["update_rotation"],
	"scale": ["update_scale"],
	"basis": ["update_rotation", "update_scale"],
	"transform": ["update_position", "update_rotation", "update_scale"],
}
const TRACKED_PARTS := {
	Animation.TYPE_POSITION_3D: "position",
	Animation.TYPE_ROTATION_3D: "quaternion",
	Animation.TYPE_SCALE_3D: "scale",
}

var _editor: GmcpEditorState
var _work: GmcpUnsavedWork
var _errors: GmcpErrorLog


func _init(editor: GmcpEditorState, work: GmcpUnsavedWork, errors: GmcpErrorLog) -> void:
	_editor = editor
	_work = work
	_errors = errors


static func foreign(path: String) -> GmcpReply:
	return GmcpReply.invalid(
		'"%s" belongs to another scene' % path, "Open that scene and edit it there."
	)


static func bad_name(parent: Node, wanted: String) -> GmcpReply:
	if wanted.is_empty() or wanted != wanted.validate_node_name():
		return GmcpReply.invalid('"%s" is not a node name' % wanted, 'Leave out . : @ / " and %.')
	if parent and parent.has_node(wanted):
		return GmcpReply.invalid('%s already has a child named "%s"' % [parent.name, wanted])
	return null


## For a node whose properties the open scene does not save.
func uneditable(node: Node, path: String) -> GmcpReply:
	if node == null:
		return GmcpNodeReads.no_node(_editor, path)
	var root := _editor.scene_root()
	var member := node
	while member != root:
		if member.owner != root and not (member.owner and root.is_editable_instance(member.owner)):
			return foreign(path)
		member = member.get_parent()
	return null


## For a node that an instanced or an inherited scene would bring back as it was.
func not_own(node: Node, path: String) -> GmcpReply:
	var root := _editor.scene_root()
	if node == root:
		return null
	if node.owner != root:
		return foreign(path)
	var scene := load(root.scene_file_path) as PackedScene if root.scene_file_path else null
	var wanted := str(root.get_path_to(node))
	while scene:
		scene = scene.get_state().get_node_instance(0)
		for i: int in scene.get_state().get_node_count() if scene else 0:
			if str(scene.get_state().get_node_path(i)).trim_prefix("./") == wanted:
				return foreign(path)
	return null


## For removing or renaming a node. Once that is saved, the editor builds the scenes that inherit or
## instance this one anew, without what they had at or below the node.
func built_on_by_others() -> GmcpReply:
	var file := _editor.scene_root().scene_file_path
	var at_risk: Array[Dictionary] = []
	for path in EditorInterface.get_open_scenes():
		if file and path != file and _work.of_scene(path) and _is_built_on(path, file):
			at_risk.append_array(_work.of_scene(path))
	return GmcpUnsavedWork.refusal(at_risk, _editor.author(), "risk")


## For a file that needs [param into], and so could never be loaded from there.
func cycle(path: String, into: String) -> GmcpReply:
	if into.is_empty() or not Dependencies.reaches(path, into, _work):
		return null
	return GmcpReply.invalid(
		"using %s would put %s inside itself, and it would no longer load" % [path, into],
		"Keep its path as text, and load it from a script."
	)


func broken_script(script: Script, object: Object) -> GmcpReply:
	var path := script.resource_path
	var errors := Scripts.check(path, _errors) if Scripts.is_gdscript(path) else []
	if errors:
		return GmcpReply.fail(
			"SCRIPT_ERROR",
			"%s does not compile: %s" % [path, "{file}:{line}: {message}".format(errors[0])],
			"Nothing was changed. Mend the file, and try again. script_check lists all its errors."
		)
	var base := script.get_instance_base_type()
	if base and not object.is_class(base):
		return GmcpReply.invalid(
			"%s extends %s, and this is a %s" % [path, base, object.get_class()]
		)
	return null


## Before a change is made.
func unsavable(change: GmcpPropertyChange, value: Variant) -> GmcpReply:
	var error := _bad_holder(change)
	if error == null:
		error = _bad_property(change)
	if error == null:
		error = _moved_remotely(change)
	return error if error else _bad_value(change, value)


## Once it has been made.
func without_effect(change: GmcpPropertyChange, value: Variant) -> GmcpReply:
	var now: Variant = change.node.get_indexed(change.property)
	if Stored.is_alike(now, change.old_value):
		if Stored.is_alike(now, value):
			return null
		var hint := "It is out of range, cannot be set, or needs another property to be set first."
		if change.leaf == "anchors_preset" and change.node.get("layout_mode") == 0:
			hint = 'It needs "layout_mode": 1. Set that first, or among the same properties.'
		return GmcpReply.invalid(
			'"%s" did not take that value, and is still %s' % [change.property, now], hint
		)
	return _not_saved(change.property) if change.changed.is_empty() else null


## The values that the editor sets as it saves, from each animation named RESET, as
## [{"mixer", "property", "saved", "now"}].
func reset_values(node: Node) -> Array[Dictionary]:
	var found: Array[Dictionary] = []
	var root := _editor.scene_root()
	for mixer: AnimationMixer in root.find_children("*", "AnimationMixer", true, false):
		var base := mixer.get_node_or_null(mixer.root_node)
		if not (base and mixer.active and mixer.reset_on_save and mixer.has_animation("RESET")):
			continue
		var reset := mixer.get_animation("RESET")
		for track in reset.get_track_count():
			var path := reset.track_get_path(track)
			var property := (
				str(path.get_concatenated_subnames()) if path.get_subname_count() else ""
			)
			property = property if property else TRACKED_PARTS.get(reset.track_get_type(track), "")
			var is_used := reset.track_is_enabled(track) and reset.track_get_key_count(track) > 0
			if is_used and property and base.get_node_or_null(str(path).get_slice(":", 0)) == node:
				var key: Variant = reset.track_get_key_value(track, 0)
				var is_curve := reset.track_get_type(track) == Animation.TYPE_BEZIER
				var value := {"mixer": str(root.get_path_to(mixer)), "property": property}
				value["saved"] = key[0] if is_curve else key
				value["now"] = node.get_indexed(property)
				found.append(value)
	return found


## [param earlier] is what [method reset_values] gave before the change.
static func undone_by_reset(node: Node, earlier: Array[Dictionary]) -> GmcpReply:
	for value in earlier:
		var now: Variant = node.get_indexed(value["property"])
		if not Stored.is_alike(now, value["now"]) and not Stored.is_alike(now, value["saved"]):
			return GmcpReply.invalid(
				'saving sets "{property}" to {saved}, by the RESET animation of {mixer}'.format(
					value
				),
				'Change that animation, or set "reset_on_save" of {mixer} to false.'.format(value)
			)
	return null


## Packs the scene and loads it again. What would come back changed even without
## [param changes] is not held against them.
func lost_on_loading(node: Node, changes: Array[GmcpPropertyChange]) -> GmcpReply:
	var lost: Variant = _changed_by_loading(node)
	if lost == null:
		return _not_saved(str(_editor.scene_root().get_path_to(node)))
	for change in changes:
		var holder := change.holder()
		var own: Dictionary = (
			lost if holder == node else _differences(holder, holder.duplicate(), [])
		)
		for key: String in own:
			if change.concerns(key):
				return _comes_back(key, own[key])
	if lost.is_empty():
		return null
	for i in changes.size():
		changes[-1 - i].revert()
	var lost_anyway: Variant = _changed_by_loading(node)
	for change in changes:
		change.redo()
	for key: String in lost:
		# Loading a Control sets these from its anchors, as choosing a preset does.
		if key in GROWTH and node is Control:
			changes.append(GmcpPropertyChange.new(node, key))
			changes[-1].apply(lost[key])
		elif lost_anyway != null and not lost_anyway.has(key):
			return _comes_back(key, lost[key])
	return null


## The open scene as saving and loading it would give it, or null. The caller frees it.
func loaded_copy(packed: PackedScene = PackedScene.new()) -> Node:
	var is_packed := packed.pack(_editor.scene_root()) == OK
	return packed.instantiate(PackedScene.GEN_EDIT_STATE_MAIN) if is_packed else null


func _is_built_on(path: String, file: String) -> bool:
	var root := _work.edited_root(path)
	if root == null:
		return Dependencies.reaches(path, file, _work)
	for node in Stored.nodes(root):
		if Dependencies.is_or_inherits(node.scene_file_path, file):
			return true
	return false


## What the node's saved properties would be after loading, where that differs. Null if it is lost.
func _changed_by_loading(node: Node) -> Variant:
	var root := _editor.scene_root()
	var packed := PackedScene.new()
	var copy := loaded_copy(packed)
	if copy == null:
		return null
	var twin := copy.get_node_or_null(root.get_path_to(node))
	var found: Variant = _differences(node, twin, [root, copy]) if twin else null
	copy.free()
	var late := _applied_late(node, packed) if found != null else {}
	for key: String in late:
		found[key] = late[key]
		if Stored.is_alike(node.get(key), late[key]):
			found.erase(key)
	return found


## The values that the node would take only on entering the tree.
func _applied_late(node: Node, packed: PackedScene) -> Dictionary:
	var root := _editor.scene_root()
	var found := {}
	if node is TabContainer:
		var stated := Stored.stated(packed, str(root.get_path_to(node)))
		var pattern := RegEx.create_from_string(APPLIED_LATE)
		for key: String in stated:
			if pattern.search(key):
				found[key] = stated[key]
	var tabs := GmcpPropertyChange.tabs_of(node)
	if tabs and node != root:
		var shown: int = Stored.stated(packed, str(root.get_path_to(tabs))).get("current_tab", 0)
		found["visible"] = tabs.get_tab_control(shown) == node if shown >= 0 else false
	return found


static func _differences(live: Object, loaded: Object, roots: Array[Node]) -> Dictionary:
	var found := {}
	for key: String in Stored.values(live).merged(Stored.values(loaded)):
		if not Stored.is_alike(live.get(key), loaded.get(key), roots):
			found[key] = loaded.get(key)
	return found


static func _not_saved(what: String, hint: String = "") -> GmcpReply:
	return GmcpReply.invalid(
		'"%s" is not saved with the scene, so the edit would be lost' % what, hint
	)


static func _comes_back(property: String, value: Variant) -> GmcpReply:
	var shown := "something else" if typeof(value) == TYPE_OBJECT else str(value).left(100)
	return GmcpReply.invalid(
		'"%s" would be %s after a save and a reload, so the edit would be lost' % [property, shown],
		"If a scene that this one inherits or instances has changed on disk, rescan first."
	)


## Saving writes this scene and resource files, but neither another scene nor an imported file.
func _bad_holder(change: GmcpPropertyChange) -> GmcpReply:
	if change.holders.size() == 1:
		return null
	var part := change.property.get_slice(":", 0)
	var file := change.file()
	var is_elsewhere := (
		file.get_extension() in ["tscn", "scn"] or FileAccess.file_exists(file + ".import")
	)
	if is_elsewhere and file != _editor.scene_root().scene_file_path:
		return GmcpReply.invalid(
			'"%s" belongs to %s, so the change would not be saved' % [part, file],
			'Edit it there, or set "%s" to a new resource.' % part
		)
	for i in range(1, change.holders.size()):
		var holder := change.holders[i]
		if not holder is Resource or holder is Script:
			var hint := "Write a script's file, and name another node by its own path."
			return GmcpReply.invalid('"%s" leads out of this node' % change.property, hint)
		if holder not in Stored.objects_in(Stored.values(change.holders[i - 1])):
			return _not_saved(part)
	var script: Script = change.node.get_script()
	if script and not file and is_same(script.get_property_default_value(part), change.holders[1]):
		return _not_saved(part, 'It is the script\'s default. Set "%s" to a new resource.' % part)
	return null


static func _bad_property(change: GmcpPropertyChange) -> GmcpReply:
	if change.leaf in PLACES:
		return _not_saved(change.property)
	for declared in change.holder().get_property_list():
		var usage: int = declared["usage"] if declared["name"] == change.leaf else 0
		if usage & PROPERTY_USAGE_SCRIPT_VARIABLE and not usage & PROPERTY_USAGE_STORAGE:
			return _not_saved(change.property, "Declare the variable with @export.")
	var node := change.holder()
	var parent := change.node.get_parent()
	var is_laid_out: bool = node is Control and parent is Container and not node.top_level
	var follows := (
		(node is PathFollow2D and parent is Path2D) or (node is PathFollow3D and parent is Path3D)
	)
	var placed := PLACED_BY_CONTAINER if is_laid_out else PLACED_BY_PATH
	if (is_laid_out or follows) and RegEx.create_from_string(placed).search(change.leaf):
		return GmcpReply.invalid(
			(
				'the parent %s sets "%s", so the edit would be lost'
				% [parent.get_class(), change.leaf]
			),
			"Set custom_minimum_size or the size_flags." if is_laid_out else "Set progress."
		)
	return null


## Such a node sets its target's place again each time that the scene is loaded.
func _moved_remotely(change: GmcpPropertyChange) -> GmcpReply:
	var root := _editor.scene_root()
	var switches: Array = REMOTE_SWITCHES.get(change.leaf.trim_prefix("global_"), [])
	for remote: Node in Stored.nodes(root) if switches else []:
		if not (remote is RemoteTransform2D or remote is RemoteTransform3D):
			continue
		if (
			remote.get_node_or_null(remote.remote_path) == change.holder()
			and switches.any(remote.get)
		):
			var path := root.get_path_to(remote)
			var cause := '%s sets "%s", so the edit would be lost' % [path, change.leaf]
			return GmcpReply.invalid(cause, "Move %s, or change its remote_path." % path)
	return null


func _bad_value(change: GmcpPropertyChange, value: Variant) -> GmcpReply:
	if change.leaf == "script" and value is Script:
		var broken := broken_script(value, change.holder())
		if broken:
			return broken
	var objects := Stored.objects_in(value)
	var embedded := objects.filter(
		func(it: Object) -> bool: return it is Resource and not Stored.is_file(it)
	)
	var in_resources := objects if change.holder() is Resource else Stored.objects_in(embedded)
	for object in objects:
		if object is Node and object in in_resources:
			return GmcpReply.invalid(
				"a resource cannot be saved with a node in it", "Use a NodePath."
			)
		if object is Resource and object in change.holders:
			return GmcpReply.invalid("a resource cannot be saved inside itself")
		if Stored.is_file(object):
			for into: String in [_editor.scene_root().scene_file_path, change.file()]:
				var error := cycle(Stored.file_of(object), into)
				if error:
					return error
	return null
