@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Remembers the first emission of a signal. Dropping the watch disconnects it.

const GmcpReply := preload("../../core/reply.gd")

## Stands for an argument that was not passed, as functions are variadic only from Godot 4.5 on.
const NONE := &"gmcp: no argument"
const MAX_ARGUMENTS := 10

var path: String
var signal_name: String
var has_fired := false
var args := []
var node_id: int


func _init(node: Node, node_path: String, watched: String) -> void:
	path = node_path
	signal_name = watched
	node_id = node.get_instance_id()
	var surplus := _argument_count(node, watched) - MAX_ARGUMENTS
	node.connect(watched, _record.unbind(surplus) if surplus > 0 else _record)


## Why the signal cannot be watched, or null.
static func refusal(node: Node, node_path: String, watched: String) -> GmcpReply:
	if node.has_signal(watched):
		return null
	var names := node.get_signal_list().map(func(each: Dictionary) -> String: return each["name"])
	var cause := '%s has no signal "%s"' % [node_path, watched]
	return GmcpReply.fail("NOT_FOUND", cause, "It has: %s." % ", ".join(names))


## The reply that ends a wait for it, or null.
func look() -> GmcpReply:
	return GmcpReply.ok({"path": path, "count": 1, "args": args}) if has_fired else null


func describe() -> String:
	return "%s to emit %s" % [path, signal_name]


func last_seen() -> String:
	return "no emission" + ("" if is_instance_id_valid(node_id) else ", and the node was freed")


static func _argument_count(node: Node, watched: String) -> int:
	for declared in node.get_signal_list():
		if declared["name"] == watched:
			return declared["args"].size()
	return 0


func _record(
	a: Variant = NONE,
	b: Variant = NONE,
	c: Variant = NONE,
	d: Variant = NONE,
	e: Variant = NONE,
	f: Variant = NONE,
	g: Variant = NONE,
	h: Variant = NONE,
	i: Variant = NONE,
	j: Variant = NONE
) -> void:
	if has_fired:
		return
	has_fired = true
	for value: Variant in [a, b, c, d, e, f, g, h, i, j]:
		if not is_same(value, NONE):
			args.append(value)
