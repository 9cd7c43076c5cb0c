@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Compares a game's value with a client's, in the type that the game's has.

const Coercion := preload("../../core/coercion.gd")


static func holds(actual: Variant, expected: Variant) -> bool:
	var type := typeof(actual)
	if type == TYPE_NIL or (type == TYPE_OBJECT and not is_instance_valid(actual)):
		return typeof(expected) == TYPE_NIL
	if type == TYPE_ARRAY:
		return expected is Array and _lists_agree(actual, expected)
	if type == TYPE_DICTIONARY:
		return expected is Dictionary and _dictionaries_agree(actual, expected)
	var coercion := Coercion.new()
	var typed: Variant = coercion.to_type(
		str(expected) if expected is StringName else expected, type
	)
	if coercion.error:
		return false
	if type == TYPE_FLOAT:
		# The engine keeps most numbers in 32 bits, so that 0.1 reads back as 0.10000000149.
		var narrowed := PackedFloat32Array([typed])[0]
		return actual == typed or actual == narrowed or (is_nan(actual) and is_nan(typed))
	return actual == typed


## Whether [param expected] is of a kind that [param actual] could be. Null is, for any value.
static func can_compare(actual: Variant, expected: Variant) -> bool:
	var type := typeof(actual)
	if type in [TYPE_NIL, TYPE_OBJECT] or typeof(expected) == TYPE_NIL:
		return true
	if type in [TYPE_ARRAY, TYPE_DICTIONARY]:
		return typeof(expected) == type
	if type == TYPE_INT and expected is float:
		return true
	var coercion := Coercion.new()
	coercion.to_type(str(expected) if expected is StringName else expected, type)
	return not coercion.error


static func _lists_agree(actual: Array, expected: Array) -> bool:
	if actual.size() != expected.size():
		return false
	for i in actual.size():
		if not holds(actual[i], expected[i]):
			return false
	return true


static func _dictionaries_agree(actual: Dictionary, expected: Dictionary) -> bool:
	if actual.size() != expected.size():
		return false
	for key: Variant in expected:
		if not actual.has(key) or not holds(actual[key], expected[key]):
			return false
	return true
