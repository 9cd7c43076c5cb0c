@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## What a wait asks of one value: a property's, a method's result or a node's text.

const Appearance := preload("appearance.gd")
const Equality := preload("equality.gd")

## How a message words each test.
const TESTS := {
	"equals": "equal to",
	"above": "above",
	"below": "below",
	"value_contains": "containing",
	"value_matches": "matching",
}

var _wanted := {}
var _pattern := RegEx.new()
## Whether the value is a node's text, in which a line may break at any space.
var _is_read: bool


func _init(args: Dictionary) -> void:
	_is_read = not (args.has("property") or args.has("method"))
	for test: String in TESTS:
		if args.has(test):
			_wanted[test] = args[test]
	if _wanted.has("value_matches"):
		_pattern.compile(_wanted["value_matches"], false)


func is_empty() -> bool:
	return _wanted.is_empty()


## Why no value could be judged, or "".
func problem() -> String:
	if _wanted.has("value_matches") and not _pattern.is_valid():
		return "value_matches is no regular expression: " + _wanted["value_matches"]
	if is_same(_wanted.get("value_contains"), ""):
		return "value_contains is empty, and every text contains that"
	if _wanted.get("above", -INF) >= _wanted.get("below", INF):
		return "no number is above %s and below %s" % [_wanted["above"], _wanted["below"]]
	return ""


## Why [param value] can neither pass nor fail, as a text is not above 3 and not below it, or "".
func misfit(value: Variant) -> String:
	if _wanted.has("above") or _wanted.has("below"):
		if not (value is int or (value is float and not is_nan(value))):
			return "no number"
	if _wanted.has("equals") and not Equality.can_compare(value, _wanted["equals"]):
		return "of another type (%s)" % type_string(typeof(value))
	if _wanted.has("value_matches") and not _is_text(value):
		return "no text"
	if not _wanted.has("value_contains") or typeof(value) >= TYPE_DICTIONARY:
		return ""
	if _is_text(value):
		return "" if _wanted["value_contains"] is String else "a text, which contains only text"
	return "no text, list or dictionary"


func holds(value: Variant) -> bool:
	for test: String in _wanted:
		if not _passes(value, test, _wanted[test]):
			return false
	return true


## [param shown] turns a value into its text.
func describe(shown: Callable) -> String:
	var parts: PackedStringArray = []
	for test: String in _wanted:
		parts.append("%s %s" % [TESTS[test], shown.call(_wanted[test])])
	return " and ".join(parts)


func _passes(value: Variant, test: String, wanted: Variant) -> bool:
	match test:
		"above":
			return value > wanted and not Equality.holds(value, wanted)
		"below":
			return value < wanted and not Equality.holds(value, wanted)
		"value_contains":
			return _contains(value, wanted)
		"value_matches":
			return _pattern.search(str(value)) != null
	return Equality.holds(value, wanted)


## A dictionary contains its keys.
func _contains(value: Variant, wanted: Variant) -> bool:
	if _is_read:
		return Appearance.reads_in(value, wanted)
	if _is_text(value):
		return wanted in str(value)
	for member: Variant in value:
		if Equality.holds(member, wanted):
			return true
	return false


static func _is_text(value: Variant) -> bool:
	return typeof(value) in [TYPE_STRING, TYPE_STRING_NAME, TYPE_NODE_PATH]
