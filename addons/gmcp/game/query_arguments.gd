@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The arguments that make a query. Only node_find describes them, as agents read every schema.

const Schema := preload("../core/schema.gd")

const PIXEL := {"type": "array", "items": {"type": "number"}}
## Each key's type and meaning.
const KEYS := {
	"path": ["string", 'A node path from the scene\'s root, which is ".".'],
	"ref": ["string", "From snapshot."],
	"name": ["string", "The node's name."],
	"text": ["string", "All of the text on the node, or on a tab, item or link of it."],
	"contains": ["string", "A part of that text."],
	"matches": ["string", "A regular expression found in that text."],
	"tooltip": ["string", "All of its tooltip."],
	"group": ["string", "A group that the node is in."],
	"type": ["string", "The node's class or class_name, or a base of either."],
	"where": ["object", "Properties, and the values that they have."],
	"visible": ["boolean", "Whether it is shown, on screen and not transparent."],
	"within": ["object", "A query for one of its ancestors."],
	"at": ["array", "Only the match in front at this screenshot [x, y]."],
	"index": ["integer", "Only the nth match, from 0. Negative is from the end."],
}


## The schema of a command that takes a query and [param more].
static func schema(more: Dictionary = {}, required: Array = [], describes := false) -> Dictionary:
	var arguments := {}
	for key: String in KEYS:
		arguments[key] = PIXEL.duplicate() if key == "at" else {"type": KEYS[key][0]}
		if describes:
			arguments[key]["description"] = KEYS[key][1]
	arguments.merge(more, true)
	return Schema.object(arguments, required)


## Those of a command's arguments that are its query.
static func among(args: Dictionary) -> Dictionary:
	var query := {}
	for key: String in KEYS:
		if args.has(key):
			query[key] = args[key]
	return query
