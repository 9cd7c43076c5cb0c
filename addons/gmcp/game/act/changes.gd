@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## How one snapshot differs from an earlier one. A box alone is no change, as animations move them.

const BOX := r" \[box=[-\d,]+\]"
## The last on its line, behind whatever the game's own text says.
const REF := r".*\[ref=(\w+)\]"


## The lines that are new or have changed, and then the refs of those that have gone.
static func between(before: String, after: String) -> String:
	var box := RegEx.create_from_string(BOX)
	var earlier := box.sub(before, "", true).split("\n", false)
	var later := after.split("\n", false)
	var changes: PackedStringArray = []
	for line in later:
		if box.sub(line, "", true) not in earlier:
			changes.append(line)
	var kept := _refs(later)
	var gone := _refs(earlier).filter(func(ref: String) -> bool: return ref not in kept)
	if gone:
		changes.append("gone: " + " ".join(gone))
	return "\n".join(changes) if changes else "no changes"


static func _refs(lines: PackedStringArray) -> Array:
	var pattern := RegEx.create_from_string(REF)
	var found := Array(lines).map(pattern.search)
	return found.filter(is_instance_valid).map(func(it: RegExMatch) -> String: return it.strings[1])
