@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Keeps a save from deleting connections, and the values that a broken script hides.
##
## Godot cannot make some connections to such a script when it builds a scene, and does not pack the
## signals of one that never compiled. So each newly built scene is compared with what it was built
## from. No edit has happened by then, and so no edit is mistaken for a loss.
##
## A link is {"from", "signal", "to", "method", "binds", "unbinds", "flags"}. Its ends are nodes,
## which follow renames, or paths while it passes from one build of a scene to the next.

const GmcpReply := preload("../core/reply.gd")
const GmcpEditorState := preload("editor_state.gd")
const GmcpNodeLists := preload("node_lists.gd")
const Stored := preload("stored.gd")

## The engine's flag for a connection that an instanced or inherited scene brings.
const CONNECT_INHERITED := 32
const PHRASE := '"{signal}" of {from} to "{method}" of {to}'


class GmcpTab:
	var root: Node
	var lists := GmcpNodeLists.new()
	## The links that could not be made yet.
	var waiting: Array[Dictionary] = []
	## By paths: the links with an end that the scene no longer had when it was built.
	var orphans: Array[Dictionary] = []
	## By paths: all links as of the last time that the scene went off show.
	var last_seen: Array[Dictionary] = []
	## By names: the links that a person's save has left out of the file already.
	var left_out: Array = []


## By the path of each open scene.
var _tabs := {}


func _init(plugin: EditorPlugin) -> void:
	plugin.scene_closed.connect(_forget)
	plugin.scene_saved.connect(_on_saved)
	(Engine.get_main_loop() as SceneTree).process_frame.connect(restore)


## Brings back the connections and values whose scripts have been mended, or nodes put back.
func restore() -> void:
	_follow_tabs()
	for tab: GmcpTab in _tabs.values():
		if not is_instance_valid(tab.root):
			continue
		tab.lists.restore(tab.root)
		for orphan: Dictionary in tab.orphans.duplicate():
			if _is_in(tab.root, _by_nodes(tab.root, orphan)):
				tab.orphans.erase(orphan)
				tab.waiting.append(_by_nodes(tab.root, orphan))
		for link: Dictionary in tab.waiting.duplicate():
			if not _is_in(tab.root, link):
				continue
			if not _is_made(link) and _can_make(link):
				link["from"].connect(link["signal"], _callable(link), link["flags"])
			if _is_made(link):
				tab.waiting.erase(link)


## The refusal to save these scenes, or null if that would cost them nothing.
func conflict(paths: PackedStringArray) -> GmcpReply:
	restore()
	for path in paths:
		var tab: GmcpTab = _tabs.get(path)
		if tab == null or not is_instance_valid(tab.root):
			continue
		for link in _unsavable(tab):
			var end: Node = link["to"] if link["from"].has_signal(link["signal"]) else link["from"]
			if _is_broken(end):
				var loss := "the connection from " + PHRASE.format(_by_paths(tab.root, link))
				return _refusal(path, end, loss)
		for held in tab.lists.waiting(tab.root):
			if _is_broken(held["node"]):
				var loss := '"%s" of %s' % [held["property"], tab.root.get_path_to(held["node"])]
				return _refusal(path, held["node"], loss)
	restore()
	for path in paths:
		var lost := _lost(path).filter(
			func(it: Dictionary) -> bool: return it not in _tabs[path].left_out
		)
		if lost:
			return _refusal_of_lost(path, lost)
	return null


## Removes the open scene's connection with these [param names], as one step to undo, if it is one
## that a save would delete.
func give_up(editor: GmcpEditorState, names: Dictionary) -> bool:
	restore()
	var tab: GmcpTab = _tabs.get(editor.edited_scene())
	for link: Dictionary in _lost_links(tab):
		if _names(link) == _names(names):
			editor.begin_edit("Disconnect " + link["signal"])
			editor.history.add_do_method(self, "_cut", tab, link)
			editor.history.add_undo_method(self, "_keep", tab, link)
			editor.history.commit_action()
			return true
	return false


func _cut(tab: GmcpTab, stored: Dictionary) -> void:
	var link := _by_nodes(tab.root, stored)
	tab.orphans.erase(stored)
	tab.waiting.erase(link)
	if _is_in(tab.root, link) and _is_made(link):
		link["from"].disconnect(link["signal"], _callable(link))


func _keep(tab: GmcpTab, stored: Dictionary) -> void:
	tab.orphans.append(stored)


func _on_saved(path: String) -> void:
	if _tabs.has(path):
		_tabs[path].orphans.clear()
		_tabs[path].left_out = _lost(path)


## By names: the links that a save leaves out, because a signal, a method or a node is gone.
func _lost(path: String) -> Array:
	return _lost_links(_tabs.get(path)).map(_names)


## The same by paths.
static func _lost_links(tab: GmcpTab) -> Array:
	var links := []
	if tab and is_instance_valid(tab.root):
		links.append_array(tab.orphans)
		for link in _unsavable(tab):
			links.append(_by_paths(tab.root, link))
	return links


## As the arguments of signal_disconnect.
static func _names(link: Dictionary) -> Dictionary:
	var names := {}
	for key: String in ["from", "signal", "to", "method"]:
		names[key] = str(link[key]).trim_prefix("./")
	return names


static func _refusal_of_lost(path: String, lost: Array) -> GmcpReply:
	var phrases := ", and from ".join(
		lost.map(func(it: Dictionary) -> String: return PHRASE.format(it))
	)
	var cause := "a signal, method or node is gone: saving %s would delete the connection from %s"
	var hint := "Put that back, or give each up in that scene, as by signal_disconnect %s."
	return GmcpReply.fail(
		"COMMAND_FAILED", cause % [path, phrases], hint % JSON.stringify(lost[0], "", false)
	)


static func _refusal(path: String, node: Node, loss: String) -> GmcpReply:
	var script: String = node.get_script().resource_path
	return GmcpReply.fail(
		"COMMAND_FAILED",
		"%s does not compile, and saving %s would delete %s" % [script, path, loss],
		"Mend the script and try again; script_check says where. Unsaved edits are kept."
	)


static func _is_broken(node: Node) -> bool:
	var script := node.get_script() as GDScript
	return script != null and script.reload(true) != OK


func _follow_tabs() -> void:
	var open := EditorInterface.get_open_scenes()
	for path: String in _tabs.keys():
		if path not in open:
			_forget(path)
	var roots := [EditorInterface.get_edited_scene_root()]
	if EditorInterface.has_method("get_open_scene_roots"):
		roots = EditorInterface.call("get_open_scene_roots")
	for root: Node in roots:
		if root and root.scene_file_path and root.scene_file_path in open:
			_follow(root)


func _follow(root: Node) -> void:
	var is_from_file := not _tabs.has(root.scene_file_path)
	if is_from_file:
		_tabs[root.scene_file_path] = GmcpTab.new()
	var tab: GmcpTab = _tabs[root.scene_file_path]
	# When an instanced scene has changed, the editor packs this one and builds it anew.
	var is_new := not is_instance_valid(tab.root)
	if not is_new and tab.root == root:
		return
	tab.root = root
	if not root.tree_exiting.is_connected(_remember):
		root.tree_exiting.connect(_remember.bind(root))
	if not is_new:
		return
	tab.waiting.clear()
	var state := _state_of(root.scene_file_path) if is_from_file else null
	tab.lists.note_build(root, state)
	for stored: Dictionary in _links_in(state) if state else tab.last_seen:
		var link := _by_nodes(root, stored)
		if not _is_in(root, link):
			tab.orphans.append(stored)
		# One of the file's that could be made was cut before the plugin began.
		elif not _is_made(link) and not (is_from_file and _can_make(link)):
			tab.waiting.append(link)


func _remember(root: Node) -> void:
	var tab: GmcpTab = _tabs.get(root.scene_file_path)
	if tab == null or tab.root != root:
		return
	tab.lists.remember(root)
	tab.last_seen.clear()
	for link: Dictionary in _made(root) + tab.waiting:
		if _is_in(root, link):
			tab.last_seen.append(_by_paths(root, link))


func _forget(path: String) -> void:
	_tabs.erase(path)


static func _unsavable(tab: GmcpTab) -> Array[Dictionary]:
	var found: Array[Dictionary] = []
	for link: Dictionary in _made(tab.root) + tab.waiting:
		if _is_in(tab.root, link):
			if not _is_made(link) or not link["from"].has_signal(link["signal"]):
				found.append(link)
	return found


static func _state_of(path: String) -> SceneState:
	if not FileAccess.file_exists(path):
		return null
	var packed := ResourceLoader.load(path, "", ResourceLoader.CACHE_MODE_IGNORE) as PackedScene
	return packed.get_state() if packed else null


static func _links_in(state: SceneState) -> Array[Dictionary]:
	var links: Array[Dictionary] = []
	for i in state.get_connection_count():
		var link := {
			"from": state.get_connection_source(i),
			"signal": state.get_connection_signal(i),
			"to": state.get_connection_target(i),
			"method": state.get_connection_method(i),
			"binds": state.get_connection_binds(i),
			"unbinds": state.get_connection_unbinds(i),
			"flags": state.get_connection_flags(i) | CONNECT_PERSIST,
		}
		links.append(link)
	return links


## The scene's own connections. Only their targets know of those whose signal is not listed.
static func _made(root: Node) -> Array[Dictionary]:
	var links: Array[Dictionary] = []
	for node in Stored.nodes(root):
		for made in node.get_incoming_connections():
			if made["flags"] & (CONNECT_PERSIST | CONNECT_INHERITED) != CONNECT_PERSIST:
				continue
			var callable: Callable = made["callable"]
			var link := {
				"from": made["signal"].get_object(),
				"signal": made["signal"].get_name(),
				"to": node,
				"method": callable.get_method(),
				"binds": callable.get_bound_arguments(),
				"unbinds": callable.get_unbound_arguments_count(),
				"flags": made["flags"],
			}
			links.append(link)
	return links


static func _is_made(link: Dictionary) -> bool:
	for made: Dictionary in link["to"].get_incoming_connections():
		if (
			made["signal"] == Signal(link["from"], link["signal"])
			and made["callable"].get_method() == link["method"]
		):
			return true
	return false


static func _can_make(link: Dictionary) -> bool:
	var callable := _callable(link)
	return (
		link["from"].has_signal(link["signal"]) and (callable.is_standard() or callable.is_valid())
	)


static func _callable(link: Dictionary) -> Callable:
	var callable := Callable(link["to"], link["method"])
	if link["binds"]:
		callable = callable.bindv(link["binds"])
	return callable.unbind(link["unbinds"]) if link["unbinds"] else callable


## A removed node lives on in the undo history, outside the scene.
static func _is_in(root: Variant, link: Dictionary) -> bool:
	for end: Variant in [link["from"], link["to"]]:
		if not is_instance_valid(root) or not is_instance_valid(end) or not end is Node:
			return false
		if end != root and not root.is_ancestor_of(end):
			return false
	return true


static func _by_nodes(root: Node, link: Dictionary) -> Dictionary:
	var ends := {
		"from": root.get_node_or_null(link["from"]), "to": root.get_node_or_null(link["to"])
	}
	return link.merged(ends, true)


static func _by_paths(root: Node, link: Dictionary) -> Dictionary:
	var ends := {"from": root.get_path_to(link["from"]), "to": root.get_path_to(link["to"])}
	return link.merged(ends, true)
