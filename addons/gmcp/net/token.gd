@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## The instance's secret. Hashes are compared, which takes a time that says nothing about it.

const SEARCH_BYTES := 1 << 18

var _hash: PackedByteArray
var _length: int
## Matches a string as long as the token.
var _candidate: RegEx


func _init(token: String) -> void:
	_hash = token.sha256_buffer()
	_length = token.length()
	_candidate = RegEx.create_from_string('"([^"]{%d})(?=")' % _length)


func matches(given: Variant) -> bool:
	return given is String and given.sha256_buffer() == _hash


## Whether unparsed JSON has it as a string that ends at [param from] or later.
func is_in(bytes: PackedByteArray, from: int) -> bool:
	for start in range(from, bytes.size(), SEARCH_BYTES):
		var part := bytes.slice(maxi(0, start - _length - 1), start + SEARCH_BYTES)
		for found in _candidate.search_all(part.get_string_from_ascii()):
			if matches(found.get_string(1)):
				return true
	return false
