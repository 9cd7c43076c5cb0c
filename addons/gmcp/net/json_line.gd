@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Writes one JSON object a line. Godot's JSON class alone writes control characters that no other
## parser accepts.

## The protocol's limit for a message.
const MAX_BYTES := 64 << 20

static var _unescaped := RegEx.create_from_string(r"[\x01-\x1f]|\\v")


static func encode(message: Dictionary) -> PackedByteArray:
	var text := JSON.stringify(message, "", false, true)
	if _unescaped.search(text):
		# Escaped backslashes go first, so that a remaining \v is a vertical tab.
		text = text.replace("\\\\", "\\u005c").replace("\\v", "\\u000b")
		for code in range(1, 32):
			text = text.replace(char(code), "\\u%04x" % code)
	return (text + "\n").to_utf8_buffer()
