@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## The editor's commands on nodes. Each change is one step in the scene's undo history.
##
## An edit is made, checked, and then either recorded or taken back.

const Codec := preload("../core/codec.gd")
const GmcpNodeReads := preload("../core/node_reads.gd")
const Paths := preload("../core/paths.gd")
const Properties := preload("../core/properties.gd")
const GmcpReply := preload("../core/reply.gd")
const Schema := preload("../core/schema.gd")
const GmcpEditChecks := preload("edit_checks.gd")
const GmcpEditorState := preload("editor_state.gd")
const GmcpLoadedFiles := preload("loaded_files.gd")
const NewNodes := preload("new_nodes.gd")
const GmcpOutsideUses := preload("outside_uses.gd")
const GmcpPropertyChange := preload("property_change.gd")
const GmcpReferences := preload("references.gd")
const Stored := preload("stored.gd")
const GmcpUnsavedWork := preload("unsaved_work.gd")

const MAX_PLACES := 20
## A rename or a removal loads the scenes that use the open one.
const LOADS_SCENES := {"timeout_ms": 60_000}
const VALUES := (
	'Values are like [1, 2], "red", "res://icon.png" or '
	+ '{"$type":"Resource","class":"CircleShape2D","properties":{"radius":8}}.'
)

var _editor: GmcpEditorState
var _checks: GmcpEditChecks
var _files: GmcpLoadedFiles
var _work: GmcpUnsavedWork
var _history: EditorUndoRedoManager
var _reads: GmcpNodeReads


func _init(
	editor: GmcpEditorState, checks: GmcpEditChecks, files: GmcpLoadedFiles, work: GmcpUnsavedWork
) -> void:
	_editor = editor
	_checks = checks
	_files = files
	_work = work
	_history = editor.history
	_reads = GmcpNodeReads.new(editor)


func register(mcp: Node) -> void:
	_reads.register(mcp)
	var add_arguments := {
		"parent": GmcpNodeReads.PATH,
		"type": Schema.field("string", "A node class, a script's class_name, or a scene file."),
		"name": Schema.field("string", "A name that no sibling has."),
		"properties": Schema.field("object", "Values to start with.", {"default": {}}),
	}
	mcp.register_command(
		"node_add",
		'Add a node or an instance of a scene file to the open scene, whose root is ".". ' + VALUES,
		Schema.object(add_arguments, ["parent", "type", "name"]),
		_node_add
	)
	var force := Schema.field("boolean", "Past references and OTHERS_WORK.", {"default": false})
	var set_schema := GmcpNodeReads.set_schema()
	set_schema["properties"]["force"] = force
	mcp.register_command(
		"node_set",
		'Set a property of a node. "script" attaches a script file, and "name" renames.',
		set_schema,
		_node_set,
		LOADS_SCENES
	)
	mcp.register_command(
		"node_remove",
		"Remove a node and its children from the open scene.",
		Schema.object({"path": GmcpNodeReads.PATH, "force": force}, ["path"]),
		_node_remove,
		LOADS_SCENES
	)


func _node_add(args: Dictionary) -> GmcpReply:
	var client: Variant = _editor.client
	var scene: Variant = _editor.edited_scene()
	var cancellation := _editor.cancellation
	await _files.refresh_and_list()
	if cancellation.is_requested():
		return GmcpReply.cancelled()
	if _editor.is_person_working():
		return GmcpReply.person_working()
	if _editor.edited_scene() != scene:
		var cause := "another scene was opened while the editor scanned a new folder"
		return GmcpReply.refuse("COMMAND_FAILED", cause, "Open %s and try again." % scene)
	# After a wait for the scan, the edit would count as a person's.
	var acting: Variant = _editor.client
	_editor.client = client
	var wanted := {}
	var reply := _add(args, wanted)
	_editor.client = acting
	if reply.code:
		return reply
	var node := _editor.find_node(reply.data["path"])
	# A Control grows to fit its content at the end of the frame.
	if node is Control and wanted:
		await _editor.tree.process_frame
	var differing := _differing(node, wanted) if is_instance_valid(node) else {}
	if differing:
		reply.data["differs"] = differing
	return reply


func _add(args: Dictionary, wanted: Dictionary) -> GmcpReply:
	var parent := _editor.find_node(args["parent"])
	var error := _checks.uneditable(parent, args["parent"])
	if error == null:
		error = GmcpEditChecks.bad_name(parent, args["name"])
	var root := _editor.scene_root()
	if error == null and NewNodes.is_scene(args["type"]):
		error = _checks.cycle(Paths.normalize(args["type"]), root.scene_file_path)
	var created := error if error else NewNodes.create(args["type"])
	if created.code:
		return created
	var node: Node = created.data
	node.name = args["name"]
	parent.add_child(node, true)
	node.owner = root
	var changes: Array[GmcpPropertyChange] = []
	error = _apply(node, args["properties"], changes, wanted)
	if error:
		parent.remove_child(node)
		node.queue_free()
		return error
	_editor.begin_edit("Add " + args["name"])
	_history.add_do_method(parent, "add_child", node, true)
	_history.add_do_method(node, "set_owner", root)
	_history.add_do_reference(node)
	_history.add_undo_method(parent, "remove_child", node)
	# A resource file outlasts the node.
	_commit(changes.filter(func(it: GmcpPropertyChange) -> bool: return it.file() != ""))
	return _editor.edited({"path": Codec.path_of(node, root)})


func _node_set(args: Dictionary) -> GmcpReply:
	_files.refresh()
	var node := _editor.find_node(args["path"])
	var property: String = args["property"]
	var error := _checks.uneditable(node, args["path"])
	if error == null and property == "name":
		return _rename(node, args)
	var uses: GmcpOutsideUses = null
	if error == null and property == "unique_name_in_owner" and is_same(args["value"], false):
		uses = _uses(node, GmcpOutsideUses.GmcpChange.NOT_UNIQUE)
		error = _in_use(args, uses.certain.keys(), null)
	var changes: Array[GmcpPropertyChange] = []
	if error == null:
		error = _apply(node, {property: args["value"]}, changes, {})
	if error:
		return error
	_editor.begin_edit("Set %s of %s" % [property, node.name])
	_commit(changes)
	return _edited({"value": node.get_indexed(property)}, uses)


## Fills [param changes], or takes them all back and returns the refusal. [param wanted] gets each
## value in the type of its property.
func _apply(
	node: Node, values: Dictionary, changes: Array[GmcpPropertyChange], wanted: Dictionary
) -> GmcpReply:
	var reset := _checks.reset_values(node)
	# The script declares properties that may be among the others.
	var ordered := {"script": values["script"]}.merged(values) if values.has("script") else values
	var refusals := {}
	# One property may limit another, as a range's maximum does its value, so each pass sets those
	# that are not yet right. No chain of limits is longer than the list.
	for _pass in ordered.size():
		var earlier := changes.size()
		for property: String in ordered:
			if not wanted.has(property):
				refusals[property] = _apply_first(node, property, values[property], changes, wanted)
			elif _differing(node, {property: wanted[property]}):
				_apply_one(GmcpPropertyChange.new(node, property), wanted[property], changes)
		if changes.size() == earlier:
			break
		# The least height of wrapped text depends on the width, and is cached.
		if node is Control:
			node.update_minimum_size()
	var error: GmcpReply = refusals.values().filter(is_instance_valid).pop_front()
	if error == null:
		error = GmcpEditChecks.undone_by_reset(node, reset)
	if error == null:
		error = _checks.lost_on_loading(node, changes)
	while error and changes:
		changes.pop_back().revert()
	return error


func _apply_first(
	node: Node,
	property: String,
	value: Variant,
	changes: Array[GmcpPropertyChange],
	wanted: Dictionary
) -> GmcpReply:
	var prepared := Properties.prepare(node, property, value)
	if prepared.code:
		return prepared
	var error := _apply_one(GmcpPropertyChange.new(node, property), prepared.data, changes)
	if error == null:
		wanted[property] = prepared.data
	return error


## Adds the change to [param changes], or leaves the node as it was and returns the refusal.
func _apply_one(
	change: GmcpPropertyChange, value: Variant, changes: Array[GmcpPropertyChange]
) -> GmcpReply:
	var error := _checks.unsavable(change, value)
	if error == null and change.property == "unique_name_in_owner" and not value:
		var sites := GmcpReferences.by_unique_name(_editor.scene_root(), change.node)
		if sites:
			var cause := "%%%s is used by %s" % [change.node.name, GmcpReferences.labels(sites)]
			error = GmcpReply.invalid(cause, "Change those first.")
	if error:
		return error
	change.apply(value)
	error = _checks.without_effect(change, value)
	if error:
		change.revert()
	else:
		changes.append(change)
	return error


## The properties that are not as wanted, with the values that they have.
static func _differing(node: Node, wanted: Dictionary) -> Dictionary:
	var found := {}
	for property: String in wanted:
		if not Stored.is_alike(node.get_indexed(property), wanted[property]):
			found[property] = node.get_indexed(property)
	return found


## Ends an action whose changes have been made.
func _commit(changes: Array) -> void:
	for change: GmcpPropertyChange in changes:
		change.record(_history)
		var file := change.file()
		if file and file != _editor.scene_root().scene_file_path:
			_work.note_resource_edit(file)
			GmcpEditorState.mark_edited(load(file))
	_history.commit_action(false)


func _rename(node: Node, args: Dictionary) -> GmcpReply:
	var root := _editor.scene_root()
	var prepared := Properties.prepare(node, "name", args["value"])
	var wanted := str(prepared.data)
	var error := prepared if prepared.code else _checks.not_own(node, args["path"])
	var uses: GmcpOutsideUses = null
	if error == null and wanted != node.name:
		error = GmcpEditChecks.bad_name(null if node == root else node.get_parent(), wanted)
		if error == null and node.unique_name_in_owner and root.has_node("%" + wanted):
			error = GmcpReply.invalid("another node has the unique name %" + wanted)
		if error == null:
			uses = _uses(node, GmcpOutsideUses.GmcpChange.RENAME)
			var at_risk: GmcpReply = null if node == root else _checks.built_on_by_others()
			error = _in_use(args, uses.certain.keys(), at_risk)
	if error:
		return error
	var values := GmcpReferences.renamed(root, node, wanted)
	var elsewhere := values.keys().filter(_is_saved_elsewhere)
	if elsewhere:
		var cause := "%s is named by %s, which another file holds"
		return GmcpReply.invalid(cause % [args["path"], GmcpReferences.labels(elsewhere)])
	_editor.begin_edit("Rename " + node.name)
	_history.add_do_property(node, "name", wanted)
	_history.add_undo_property(node, "name", node.name)
	for site: GmcpReferences.GmcpSite in values:
		_rewrite(site, values[site])
	_history.commit_action()
	var data := {"value": node.name, "path": Codec.path_of(node, root)}
	if values:
		data["updated"] = GmcpReferences.labels(values.keys())
	return _edited(data, uses)


func _node_remove(args: Dictionary) -> GmcpReply:
	_files.refresh()
	var node := _editor.find_node(args["path"])
	var root := _editor.scene_root()
	if node == null:
		return GmcpNodeReads.no_node(_editor, args["path"])
	if node == root:
		return GmcpReply.invalid("the scene's root cannot be removed")
	var error := _checks.not_own(node, args["path"])
	if error:
		return error
	var sites := GmcpReferences.to_branch(root, node)
	var uses := _uses(node, GmcpOutsideUses.GmcpChange.REMOVE)
	var places := ([GmcpReferences.labels(sites)] if sites else []) + uses.certain.keys()
	error = _in_use(args, places, _checks.built_on_by_others())
	if error:
		return error
	var parent := node.get_parent()
	var data := {"path": Codec.path_of(node, root)}
	_editor.begin_edit("Remove " + node.name)
	_history.add_undo_method(parent, "add_child", node, true)
	_history.add_undo_method(parent, "move_child", node, node.get_index(false))
	# Leaving the tree clears the owner, and a node without one is not saved.
	for member in Stored.nodes(node):
		if member.owner and not (member.owner == node or node.is_ancestor_of(member.owner)):
			_history.add_undo_method(member, "set_owner", member.owner)
	for site in sites:
		_rewrite(site, GmcpReferences.without_branch(site.value(), node))
	var disconnected := _disconnect_from_outside(node)
	if disconnected:
		data["disconnected"] = disconnected
	_history.add_do_method(parent, "remove_child", node)
	_history.add_undo_reference(node)
	_history.commit_action()
	return _edited(data, uses)


func _uses(node: Node, change: GmcpOutsideUses.GmcpChange) -> GmcpOutsideUses:
	return GmcpOutsideUses.new(_editor.scene_root(), node, change, _work)


## The refusal to leave these places leading nowhere, or to risk others' work, or null.
static func _in_use(args: Dictionary, places: Array, at_risk: GmcpReply) -> GmcpReply:
	if args["force"] or places.is_empty():
		return null if args["force"] else at_risk
	var cause := '"%s" is referred to by %s' % [args["path"], ", ".join(_first(places))]
	# One "force" goes past both, so the refusal has to name both.
	if at_risk:
		at_risk.message += ", and " + cause
		return at_risk
	var hint := 'Change those first, or add "force": true to leave them leading nowhere.'
	return GmcpReply.invalid(cause, hint)


func _edited(data: Dictionary, uses: GmcpOutsideUses) -> GmcpReply:
	if uses and uses.certain:
		data["broken"] = _first(uses.certain.keys())
	if uses and uses.possible:
		data["may_be_broken"] = _first(uses.possible.keys())
	return _editor.edited(data)


static func _first(places: Array) -> Array:
	var more := places.size() - MAX_PLACES
	return places.slice(0, MAX_PLACES) + (["and %d more" % more] if more > 0 else [])


## Adds that to the action, and returns the signals.
func _disconnect_from_outside(top: Node) -> PackedStringArray:
	var signals := PackedStringArray()
	var members := Stored.nodes(top)
	for member in members:
		for link in member.get_incoming_connections():
			var source := (link["signal"] as Signal).get_object() as Node
			var title := (link["signal"] as Signal).get_name()
			if link["flags"] & CONNECT_PERSIST and source and source not in members:
				_history.add_do_method(source, "disconnect", title, link["callable"])
				_history.add_undo_method(source, "connect", title, link["callable"], link["flags"])
				signals.append("%s:%s" % [Codec.path_of(source, _editor.scene_root()), title])
	return signals


func _rewrite(site: GmcpReferences.GmcpSite, value: Variant) -> void:
	if not Stored.is_alike(value, site.value()):
		_history.add_do_property(site.holder, site.property, value)
		_history.add_undo_property(site.holder, site.property, site.value())


func _is_saved_elsewhere(site: GmcpReferences.GmcpSite) -> bool:
	var is_here := Stored.file_of(site.holder) in ["", _editor.scene_root().scene_file_path]
	return not is_here or _checks.uneditable(site.node, "") != null
