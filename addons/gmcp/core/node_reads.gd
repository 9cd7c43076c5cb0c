@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## scene_tree and node_get, which are the same in a game and in the editor.

const Codec := preload("codec.gd")
const GmcpEngineState := preload("engine_state.gd")
const Paging := preload("paging.gd")
const Properties := preload("properties.gd")
const GmcpReply := preload("reply.gd")
const Schema := preload("schema.gd")

const PATH := {"type": "string", "description": 'A node path from the scene\'s root, which is ".".'}
const PROPERTY := {"type": "string", "description": 'A property, or a part of one: "position:x".'}
const VALUE := {"description": "A JSON value, a tagged one, or a short form such as [1, 2]."}

var _engine: GmcpEngineState


func _init(engine: GmcpEngineState) -> void:
	_engine = engine


## The schema of node_set.
static func set_schema() -> Dictionary:
	var arguments := {"path": PATH, "property": PROPERTY, "value": VALUE}
	return Schema.object(arguments, arguments.keys())


static func no_node(engine: GmcpEngineState, path: String) -> GmcpReply:
	if ":" in path:
		return Properties.not_a_node(path)
	if engine.scene_root() == null:
		var hint := "Open one with scene_open." if engine.kind() == "editor" else "Try again."
		return GmcpReply.fail("NO_SCENE", "no scene is open", hint)
	return GmcpReply.fail(
		"NOT_FOUND", 'there is no node "%s"' % path, "scene_tree lists the nodes."
	)


func register(mcp: Node) -> void:
	var options := {"access": "scene_read" if _engine.kind() == "editor" else "read"}
	var tree_arguments := {
		"path": Schema.field("string", "The node to start from.", {"default": "."}),
		"depth": Schema.field("integer", "How many levels to go down.", {"minimum": 0}),
	}
	mcp.register_command(
		"scene_tree",
		"List the nodes of the current scene, parents first.",
		Schema.object(Paging.with_list_arguments(tree_arguments, 500)),
		_scene_tree,
		options
	)
	mcp.register_command(
		"node_get",
		"Read one property of a node, or all of them.",
		Schema.object({"path": PATH, "property": PROPERTY}, ["path"]),
		_node_get,
		options
	)


func _scene_tree(args: Dictionary) -> GmcpReply:
	var top := _engine.find_node(args["path"])
	if top == null:
		return no_node(_engine, args["path"])
	var nodes: Array[Node] = []
	_collect(top, args.get("depth", -1), nodes)
	var offset: int = mini(args["offset"], nodes.size())
	var rows := []
	for node: Node in nodes.slice(offset, offset + args["limit"]):
		rows.append(_describe(node))
	var root := _engine.scene_root()
	var data := {"scene": root.scene_file_path if root else ""}
	data.merge(Paging.list("nodes", rows, offset, nodes.size()))
	return GmcpReply.ok(data)


func _node_get(args: Dictionary) -> GmcpReply:
	var node := _engine.find_node(args["path"])
	if node == null:
		return no_node(_engine, args["path"])
	return read(node, args)


## The reply of node_get, once its node is found.
func read(node: Node, args: Dictionary) -> GmcpReply:
	if args.has("property"):
		var reply := Properties.read(node, args["property"])
		return reply if reply.code else GmcpReply.ok({"value": reply.data})
	var data := _describe(node)
	data["properties"] = Properties.read_all(node)
	return GmcpReply.ok(data)


## A negative [param depth] has no limit.
static func _collect(node: Node, depth: int, nodes: Array[Node]) -> void:
	nodes.append(node)
	if depth != 0:
		for child in node.get_children():
			_collect(child, depth - 1, nodes)


func _describe(node: Node) -> Dictionary:
	var row := {
		"path": Codec.path_of(node, _engine.scene_root()),
		"name": node.name,
		"type": node.get_class(),
		"children": node.get_child_count(),
	}
	if node.get_script():
		row["script"] = node.get_script().resource_path
	if node.scene_file_path:
		row["scene"] = node.scene_file_path
	return row
