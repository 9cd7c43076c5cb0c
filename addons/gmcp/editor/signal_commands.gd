@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Connects and disconnects signals in the open scene, as the Node dock does.

const GmcpNodeReads := preload("../core/node_reads.gd")
const GmcpReply := preload("../core/reply.gd")
const Schema := preload("../core/schema.gd")
const GmcpEditChecks := preload("edit_checks.gd")
const GmcpEditorState := preload("editor_state.gd")
const GmcpLoadedFiles := preload("loaded_files.gd")
const GmcpSaveLosses := preload("save_losses.gd")

var _editor: GmcpEditorState
var _checks: GmcpEditChecks
var _files: GmcpLoadedFiles
var _losses: GmcpSaveLosses


func _init(
	editor: GmcpEditorState, checks: GmcpEditChecks, files: GmcpLoadedFiles, losses: GmcpSaveLosses
) -> void:
	_editor = editor
	_checks = checks
	_files = files
	_losses = losses


func register(mcp: Node) -> void:
	var arguments := {
		"from": Schema.field("string", 'The node that emits it. The scene\'s root is ".".'),
		"signal": Schema.field("string", "The signal's name."),
		"to": Schema.field("string", "The node that has the method."),
		"method": Schema.field("string", "The method's name."),
	}
	var schema := Schema.object(arguments, arguments.keys())
	mcp.register_command(
		"signal_connect",
		"Connect a signal between two node paths of the open scene. Write the method first.",
		schema,
		_connect
	)
	mcp.register_command("signal_disconnect", "Remove such a connection.", schema, _disconnect)


func _connect(args: Dictionary) -> GmcpReply:
	_files.refresh()
	var error := _bad_ends(args)
	if error:
		return error
	var source := _editor.find_node(args["from"])
	var target := _editor.find_node(args["to"])
	if _link(_editor.scene_root(), args):
		return _editor.edited({"changed": false})
	var spare := _spare_arguments(source, target, args)
	if spare.code:
		return spare
	var callable := Callable(target, args["method"])
	var link := {"callable": callable.unbind(spare.data) if spare.data else callable}
	link["flags"] = CONNECT_PERSIST
	var reply := _change(args, link, true)
	if spare.data and reply.code.is_empty():
		reply.data["dropped_arguments"] = spare.data
	return reply


func _disconnect(args: Dictionary) -> GmcpReply:
	_files.refresh()
	if _losses.give_up(_editor, args):
		return _editor.edited({"changed": true})
	var error := _bad_ends(args)
	if error:
		return error
	var link := _link(_editor.scene_root(), args)
	if link.is_empty():
		var cause := '"{signal}" of {from} is not connected to "{method}" of {to}'.format(args)
		return GmcpReply.fail(
			"NOT_FOUND", cause, "script_read of the scene's file shows connections."
		)
	return _change(args, link, false)


func _change(args: Dictionary, link: Dictionary, connects: bool) -> GmcpReply:
	var source := _editor.find_node(args["from"])
	var make := ["connect", args["signal"], link["callable"], link["flags"]]
	var cut := ["disconnect", args["signal"], link["callable"]]
	var forward := make if connects else cut
	var back := cut if connects else make
	source.callv(forward[0], forward.slice(1))
	var copy := _checks.loaded_copy()
	var is_kept := copy != null and _link(copy, args).is_empty() != connects
	if copy:
		copy.free()
	if not is_kept:
		source.callv(back[0], back.slice(1))
		var hint := "Open the scene that it belongs to, and edit it there."
		return GmcpReply.invalid("this scene cannot save that change to the connection", hint)
	_editor.begin_edit("%s %s" % [forward[0].capitalize(), args["signal"]])
	_editor.history.callv("add_do_method", [source] + forward)
	_editor.history.callv("add_undo_method", [source] + back)
	_editor.history.commit_action(false)
	return _editor.edited({"changed": true})


func _bad_ends(args: Dictionary) -> GmcpReply:
	var source := _editor.find_node(args["from"])
	var error := _checks.uneditable(source, args["from"])
	if error:
		return error
	if _editor.find_node(args["to"]) == null:
		return GmcpNodeReads.no_node(_editor, args["to"])
	if source.has_signal(args["signal"]):
		return null
	error = _broken_script(source)
	var names := source.get_signal_list().map(func(it: Dictionary) -> String: return it["name"])
	var cause := '{from} has no signal "{signal}"'.format(args)
	return error if error else GmcpReply.fail("NOT_FOUND", cause, "It has: %s." % ", ".join(names))


func _broken_script(node: Node) -> GmcpReply:
	return _checks.broken_script(node.get_script(), node) if node.get_script() else null


## How many of the signal's arguments the method does not take, as the reply's data.
func _spare_arguments(source: Node, target: Node, args: Dictionary) -> GmcpReply:
	var error := _broken_script(target)
	if error:
		return error
	var script: Script = target.get_script()
	var methods := target.get_method_list()
	if script:
		methods = script.get_script_method_list() + methods
	var method := _named(methods, args["method"])
	var given: Array = _named(source.get_signal_list(), args["signal"]).get("args", [])
	var names := ", ".join(given.map(func(it: Dictionary) -> String: return it["name"]))
	var form := "func %s(%s):" % [args["method"], names]
	if method.is_empty():
		var file := script.resource_path if script else "a script, attach that,"
		var hint := 'Write "%s" in %s and try again.' % [form, file]
		return GmcpReply.fail("NOT_FOUND", '{to} has no method "{method}"'.format(args), hint)
	var most: int = method["args"].size()
	var fewest: int = most - method["default_args"].size()
	if given.size() < fewest:
		var cause := "the method needs %d arguments, and the signal has %d" % [fewest, given.size()]
		return GmcpReply.invalid(cause, 'The form is "%s".' % form)
	return GmcpReply.ok(0 if method["flags"] & METHOD_FLAG_VARARG else maxi(0, given.size() - most))


static func _named(list: Array, wanted: String) -> Dictionary:
	for item: Dictionary in list:
		if item["name"] == wanted:
			return item
	return {}


## The saved connection that the arguments name in the scene at [param root], or empty.
static func _link(root: Node, args: Dictionary) -> Dictionary:
	var source := root.get_node_or_null(args["from"])
	var target := root.get_node_or_null(args["to"])
	for link: Dictionary in source.get_signal_connection_list(args["signal"]) if source else []:
		var callable: Callable = link["callable"]
		var is_saved: bool = link["flags"] & CONNECT_PERSIST != 0
		if is_saved and callable.get_object() == target and callable.get_method() == args["method"]:
			return link
	return {}
