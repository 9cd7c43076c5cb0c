@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Lists of names and texts for error messages.

const MOST_NAMED := 5
const LEAST_SIMILARITY := 0.4


## Those of [param known] that are like [param wanted], to end a message, or "".
static func nearest(wanted: String, known: Array) -> String:
	var lower := wanted.to_lower()
	var scored := []
	for value: String in known:
		var score := value.to_lower().similarity(lower) + (1.0 if value.containsn(lower) else 0.0)
		if score >= LEAST_SIMILARITY:
			scored.append([-score, value])
	scored.sort()
	var near := scored.map(func(pair: Array) -> String: return pair[1])
	return "; near: " + listed(near.slice(0, MOST_NAMED).map(quoted)) if near else ""


static func quoted(text: String, longest: int = 60) -> String:
	return JSON.stringify(text if text.length() <= longest else text.left(longest) + "...")


static func listed(names: Array) -> String:
	var more := names.size() - MOST_NAMED
	return ", ".join(names.slice(0, MOST_NAMED)) + (" and %d more" % more if more > 0 else "")
