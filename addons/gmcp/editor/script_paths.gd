@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Finds what could be a node's path in the text of a script: `$A/B`, `%A`, and every string.

const LOOKUP := (
	r"(?:(?<![\w.])|(?<=\bself\.))"
	+ r"(?:get_node\w*|has_node\w*|GetNode\w*(?:<\w+>)?|HasNode)\(\s*[&^]?"
)
const TOKEN := (
	r"#.*(*SKIP)(*FAIL)"
	+ (r"|(?<lookup>\$|(?<![\w)\]\x22'])%%|%s)?" % LOOKUP)
	+ r"(?<quote>\x22{3}|'{3}|[\x22'])(?<text>(?s:\\.|.)*?)\k<quote>"
	+ r"|(?<bare>(?:\$|(?<![\w)\]])(?=%\p{Xan}|%_))[%/\p{Xwd}]+)"
)


## Those that have one of [param names] in them, each as {"place", "path", "is_own"}. A path
## `is_own` if it starts at the script's node.
static func naming(file: String, text: String, names: Array) -> Array[Dictionary]:
	var found: Array[Dictionary] = []
	if not names.any(func(it: String) -> bool: return it.trim_prefix("%") in text):
		return found
	for token in RegEx.create_from_string(TOKEN).search_all(text):
		var lookup := token.get_string("lookup")
		var bare := token.get_string("bare")
		var path := bare.trim_prefix("$") if bare else token.get_string("text")
		path = ("%" if lookup == "%" else "") + path
		var parts := path.get_slice(":", 0).split("/")
		if names.any(func(it: String) -> bool: return it in parts):
			var line := text.left(token.get_start()).count("\n") + 1
			var place := "%s:%d" % [file, line]
			found.append({"place": place, "path": "/".join(parts), "is_own": lookup + bare != ""})
	return found
