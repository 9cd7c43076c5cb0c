@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Reads one JSON object a line. Godot's JSON class alone reads every number as a float, and not
## always as the nearest.

const Decimals := preload("decimals.gd")

const MAX_DEPTH := 128
const LARGEST_INT := "9223372036854775807"
const SMALLEST_INT := "-9223372036854775808"

## Matches a number that is not inside a string, unless it is a fraction of up to 15 digits with no
## exponent, which Godot reads exactly.
static var _misread := RegEx.create_from_string(
	(
		r'"[^"]*+"(*SKIP)(*FAIL)|(?<![\w.+-])'
		+ r"(-?(?!(?=\d++\.)[\d.]{1,16}+(?![\w.]))\d++(?:\.\d++)?+(?:[eE][+-]?\d++)?+)(?![\w.])"
	)
)
## Those numbers cross the parser as strings with this prefix, which no client can know.
static var _marker := Crypto.new().generate_random_bytes(8).hex_encode()

var too_deep := false


## The object on a line, or null if it holds none.
func decode(line: PackedByteArray) -> Variant:
	var json := JSON.new()
	# With these two escapes respelled, every remaining quote opens or closes a string.
	var text := line.get_string_from_utf8().replace("\\\\", "\\u005c").replace('\\"', "\\u0022")
	var marked := _misread.sub(text, '"%s$1"' % _marker, true)
	if json.parse(marked) != OK or not json.data is Dictionary:
		return null
	return _restore(json.data, 1)


func _restore(value: Variant, depth: int) -> Variant:
	if value is String and value.begins_with(_marker):
		return _number(value.trim_prefix(_marker))
	if value is Array or value is Dictionary:
		if depth > MAX_DEPTH:
			too_deep = true
			return null
		for key: Variant in value.keys() if value is Dictionary else range(value.size()):
			value[key] = _restore(value[key], depth + 1)
	return value


static func _number(text: String) -> Variant:
	var limit := SMALLEST_INT if text.begins_with("-") else LARGEST_INT
	var fits := (
		text.length() < limit.length() or (text.length() == limit.length() and text <= limit)
	)
	if fits and text.is_valid_int():
		return text.to_int()
	return Decimals.to_float(text)
