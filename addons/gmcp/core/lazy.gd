@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Loads a script of the addon when it is first needed. A preload is compiled at every launch.

const ADDON := "res://addons/gmcp/"
const HINT := "If addons/gmcp has changed or gone since the game started, start the game again."


## [param path] is within the addon. Null if the script is missing or does not compile.
static func script_at(path: String) -> GDScript:
	var script := load(ADDON + path) as GDScript
	return script if script and script.can_instantiate() else null
