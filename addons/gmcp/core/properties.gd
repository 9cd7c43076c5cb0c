@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Reads and sets an object's properties by name. "position:x" names a part of one.

const Lazy := preload("lazy.gd")
const GmcpReply := preload("reply.gd")

const SHOWN := PROPERTY_USAGE_EDITOR | PROPERTY_USAGE_SCRIPT_VARIABLE
const HEADINGS := PROPERTY_USAGE_CATEGORY | PROPERTY_USAGE_GROUP | PROPERTY_USAGE_SUBGROUP


## Whether Godot would log an error on taking this text for a node path or a property.
static func is_malformed(path: String) -> bool:
	return "::" in path


static func malformed(path: String) -> GmcpReply:
	var hint := 'One colon goes before a part of a property, as in "position:x".'
	return GmcpReply.invalid('"%s" is not a valid path, as it has "::"' % path, hint)


## Godot would take "Enemy:stats" for the node Enemy, and drop the rest.
static func not_a_node(path: String) -> GmcpReply:
	var hint := 'What follows the colon belongs in the property, as in "stats:speed".'
	return GmcpReply.invalid('"%s" is not a valid path of a node, as it has ":"' % path, hint)


## What the inspector shows, and the script's variables.
static func read_all(object: Object, usage: int = SHOWN) -> Dictionary:
	var values := {}
	for property in object.get_property_list():
		if property["usage"] & usage and not property["usage"] & HEADINGS:
			values[property["name"]] = object.get(property["name"])
	return values


## The value, as the reply's data.
static func read(object: Object, property: String) -> GmcpReply:
	if _declaration(object, property).is_empty():
		return _missing(object, property)
	return GmcpReply.ok(object.get_indexed(property))


## [param value] in the type of the property, as the reply's data. Nothing is changed.
static func prepare(object: Object, property: String, value: Variant) -> GmcpReply:
	var declared := _declaration(object, property)
	if declared.is_empty():
		return _missing(object, property)
	# Every game loads this script, and few of them set a property.
	var coercion: RefCounted = Lazy.script_at("core/coercion.gd").new()
	var typed: Variant = coercion.to_declared(value, declared, object.get_indexed(property))
	if coercion.error:
		return GmcpReply.invalid("%s: %s" % [property, coercion.error])
	return GmcpReply.ok(typed)


## Sets properties in order, and returns the first failure, or null.
static func assign_all(object: Object, values: Dictionary) -> GmcpReply:
	for property: Variant in values:
		var prepared := prepare(object, str(property), values[property])
		if prepared.code:
			return prepared
		object.set_indexed(str(property), prepared.data)
	return null


## Empty if there is no such property.
static func _declaration(object: Object, property: String) -> Dictionary:
	if is_malformed(property):
		return {}
	var holder: Variant = object
	var leaf := property
	if ":" in property:
		leaf = property.substr(property.rfind(":") + 1)
		holder = object.get_indexed(property.left(property.rfind(":")))
	if is_instance_valid(holder):
		for declared: Dictionary in holder.get_property_list():
			if declared["name"] == leaf and not declared["usage"] & HEADINGS:
				return declared
	# Parts of values and dynamic properties are in no list, and have the type they now hold.
	var current: Variant = object.get_indexed(property) if leaf else null
	if current != null:
		return {"type": typeof(current), "part_of": typeof(holder)}
	return {"type": TYPE_NIL} if property.begins_with("metadata/") and leaf == property else {}


static func _missing(object: Object, property: String) -> GmcpReply:
	if is_malformed(property):
		return malformed(property)
	var hint := "node_get without a property lists them."
	var script: Script = object.get_script()
	if script:
		# In the editor, a script that is no tool has only the variables that it exports.
		for declared in script.get_script_property_list():
			if declared["name"] == property:
				hint = "Declare the variable with @export."
	var message := '%s has no property "%s"' % [object.get_class(), property]
	return GmcpReply.fail("NOT_FOUND", message, hint)
