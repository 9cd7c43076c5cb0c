@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Carries Godot's values through JSON. What JSON lacks becomes an object tagged with "$type".
##
## Use one codec for one value, and read [member error] after. In a result that is a Dictionary, a
## part that cannot be sent becomes a placeholder instead, so that it hides no others.

const Coercion := preload("coercion.gd")
const GmcpEngineState := preload("engine_state.gd")
const GmcpReply := preload("reply.gd")
const JsonLine := preload("../net/json_line.gd")
const Properties := preload("properties.gd")

const TAG := "$type"
## Leaves room, within the protocol's 128 levels, for the message and the deepest tagged value.
const MAX_DEPTH := 120
## The depth of a result's parts: a node's properties, a signal's arguments, the rows of a list.
const PART_DEPTH := 2
## Containers that share their contents can unfold to more values than there is time to visit.
const MAX_PART_VALUES := 2_000_000
## Of a message's 64 MiB. The rest is for names, small values and placeholders.
const MAX_PARTS_BYTES := 63 << 20
## How many objects within one another show their fields. They often refer to each other.
const MAX_OPEN_OBJECTS := 2
const TOO_LARGE := "it is too large for a reply of at most 64 MiB"
const UNSENDABLE := "Unsendable"
const SPECIAL_FLOATS := {"inf": INF, "-inf": -INF, "nan": NAN}

static var _types_by_name := {}

var error := ""

var _engine: GmcpEngineState
var _has_parts := false
var _is_in_part := false
var _part_values := 0
## The size of the JSON so far, counted low until a part is finished. Writing a value out takes some
## twenty times its size in memory, so one that cannot fit is refused by this count first.
var _bytes := 0
var _open_objects := 0


func _init(engine: GmcpEngineState) -> void:
	_engine = engine
	if _types_by_name.is_empty():
		for type in TYPE_MAX:
			_types_by_name[type_string(type)] = type


## How clients name a node: from the scene's root where it is in the scene.
static func path_of(node: Node, root: Node) -> String:
	if root and (node == root or root.is_ancestor_of(node)):
		return str(root.get_path_to(node))
	return str(node.get_path()) if node.is_inside_tree() else ""


func encode(value: Variant, depth: int = 0) -> Variant:
	if depth == 0:
		_has_parts = typeof(value) == TYPE_DICTIONARY
	if depth > MAX_DEPTH:
		_fail("it contains itself, or is more than %d levels deep" % MAX_DEPTH)
	if error:
		return null
	if not _has_parts or _is_in_part or depth < PART_DEPTH:
		return _encode_any(value, depth)
	return _encode_part(value, depth)


## The reply in place of a result whose encoding ended in [member error].
func error_reply() -> GmcpReply:
	if error == TOO_LARGE:
		return GmcpReply.too_large()
	return GmcpReply.fail("COMMAND_FAILED", "cannot send the result: " + error)


func decode(json: Variant) -> Variant:
	if json is Array:
		return json.map(decode)
	if json is Dictionary and is_same(json.get(TAG), "Resource") and json.has("fields"):
		return _decode_shown_resource(json)
	if json is Dictionary:
		return _decode_tagged(json) if json.has(TAG) else decode_fields(json)
	return json


func decode_fields(json: Dictionary) -> Dictionary:
	var fields := {}
	for key: String in json:
		fields[key] = decode(json[key])
	return fields


func _encode_part(value: Variant, depth: int) -> Variant:
	var before := _bytes
	_part_values = 0
	_is_in_part = true
	var json: Variant = _encode_any(value, depth)
	if error.is_empty() and (json is String or json is Array or json is Dictionary):
		_bytes = before
		_admit_bytes(JsonLine.encode({"": json}).size())
	_is_in_part = false
	if error:
		json = _placeholder(error)
		error = ""
		_bytes = before
	return json


func _encode_any(value: Variant, depth: int) -> Variant:
	match typeof(value):
		TYPE_NIL, TYPE_BOOL, TYPE_INT:
			return value
		TYPE_STRING, TYPE_STRING_NAME:
			return value if _admit_bytes(value.length()) else ""
		TYPE_ARRAY:
			return _encode_list(value, depth)
		TYPE_DICTIONARY:
			return _encode_dictionary(value, depth)
		TYPE_OBJECT:
			return (
				_encode_object(value, depth) if is_instance_valid(value) else _encode_absent(value)
			)
	return value if value is float and is_finite(value) else _encode_tagged(value, depth)


static func _placeholder(reason: String) -> Dictionary:
	return {TAG: UNSENDABLE, "reason": reason}


## Only its text tells a freed object from a property that holds none.
static func _encode_absent(object: Variant) -> Variant:
	return _placeholder("it is a freed object") if str(object) == "<Freed Object>" else null


## Counts the contents of a container against the limits, and tells whether to go on.
func _admit(size: int) -> bool:
	if _is_in_part:
		_part_values += size
		if _part_values > MAX_PART_VALUES:
			_fail("it is too large: more than %d values" % MAX_PART_VALUES)
	# A digit and a comma each.
	return _admit_bytes(2 * size)


func _admit_bytes(count: int) -> bool:
	_bytes += count
	if _bytes > (MAX_PARTS_BYTES if _is_in_part else JsonLine.MAX_BYTES):
		_fail(TOO_LARGE)
	return error.is_empty()


func _encode_list(items: Variant, depth: int) -> Array:
	var list := []
	if not _admit(items.size()):
		return list
	for item: Variant in items:
		list.append(encode(item, depth + 1))
	return list


func _encode_dictionary(dictionary: Dictionary, depth: int) -> Dictionary:
	var fields := {}
	if not _admit(dictionary.size()):
		return fields
	var is_plain := true
	for key: Variant in dictionary:
		is_plain = is_plain and (key is String or key is StringName) and key != TAG
	if is_plain:
		for key: String in dictionary:
			_admit_bytes(key.length())
			fields[key] = encode(dictionary[key], depth + 1)
		return fields
	var pairs := []
	for key: Variant in dictionary:
		pairs.append([key, dictionary[key]])
	return {TAG: "Dictionary", "value": _encode_list(pairs, depth + 1)}


func _encode_object(object: Object, depth: int) -> Dictionary:
	var fields := {TAG: "Object", "class": object.get_class()}
	if object is Node:
		fields[TAG] = "Node"
		fields["path"] = path_of(object as Node, _engine.scene_root())
		return fields
	if object is Resource:
		fields[TAG] = "Resource"
		fields["path"] = (object as Resource).resource_path
	if object.get_script() and _open_objects < MAX_OPEN_OBJECTS:
		fields["script"] = object.get_script().resource_path
		_open_objects += 1
		var variables := Properties.read_all(object, PROPERTY_USAGE_SCRIPT_VARIABLE)
		fields["fields"] = _encode_dictionary(variables, depth + 1)
		_open_objects -= 1
	return fields


func _encode_tagged(value: Variant, depth: int) -> Dictionary:
	var type := typeof(value)
	var fields := {TAG: type_string(type)}
	if Coercion.MEMBERS.has(type):
		for member: String in Coercion.MEMBERS[type]:
			fields[member] = encode(value[member], depth + 1)
	elif type == TYPE_PACKED_BYTE_ARRAY:
		var fits := _admit_bytes(ceili(value.size() / 3.0) * 4)
		fields["base64"] = Marshalls.raw_to_base64(value) if value and fits else ""
	elif Coercion.ELEMENTS.has(type):
		fields["value"] = _encode_list(value, depth + 1)
	else:
		fields["value"] = str(value)
	return fields


func _decode_tagged(json: Dictionary) -> Variant:
	var tag := str(json[TAG])
	var fields := decode_fields(json)
	fields.erase(TAG)
	match tag:
		"Node":
			var node := _engine.find_node(str(fields.get("path")))
			return node if node else _fail('there is no node "%s"' % fields.get("path"))
		"Resource":
			return _decode_resource(fields)
		"Dictionary":
			return _decode_pairs(fields.get("value"))
		"float" when SPECIAL_FLOATS.has(fields.get("value")):
			return SPECIAL_FLOATS[fields["value"]]
		"PackedByteArray" when fields.get("base64") is String:
			return _decode_bytes(fields["base64"])
	return _decode_value(tag, fields)


func _decode_value(tag: String, fields: Dictionary) -> Variant:
	if tag == UNSENDABLE:
		return _fail("an Unsendable is a placeholder, and cannot be sent back")
	if not _types_by_name.has(tag):
		return _fail('"%s" is not a %s that Godot has' % [tag, TAG])
	var coercion := Coercion.new()
	var value: Variant = coercion.to_type(fields.get("value", fields), _types_by_name[tag])
	return _fail(coercion.error) if coercion.error else value


func _decode_bytes(base64: String) -> Variant:
	var bytes := Marshalls.base64_to_raw(base64)
	return _fail("a PackedByteArray's base64 is damaged") if base64 and not bytes else bytes


func _decode_pairs(pairs: Variant) -> Variant:
	var dictionary := {}
	for pair: Variant in pairs if pairs is Array else [null]:
		if not pair is Array or pair.size() != 2:
			return _fail('a tagged Dictionary needs a "value" of [key, value] pairs')
		dictionary[pair[0]] = pair[1]
	return dictionary


## One that a client has read, and sends back.
func _decode_shown_resource(json: Dictionary) -> Variant:
	var resource: Variant = _decode_resource({"path": json.get("path")})
	if resource and _as_text(encode(resource).get("fields")) != _as_text(json["fields"]):
		var cause := '%s has other fields than these. Send only its path, or set "property:field"'
		return _fail(cause % json["path"])
	return resource


## The same for 1 and 1.0, and for any order of keys.
static func _as_text(json: Variant) -> String:
	return JSON.stringify(JSON.parse_string(JSON.stringify(json)))


## One to load, by its path, or a new one, by its class and properties.
func _decode_resource(fields: Dictionary) -> Variant:
	if fields.get("path"):
		var coercion := Coercion.new()
		var loaded: Variant = coercion.to_type(str(fields["path"]), TYPE_OBJECT)
		return _fail(coercion.error) if coercion.error else loaded
	var type := str(fields.get("class"))
	var properties: Variant = fields.get("properties")
	if not properties is Dictionary:
		return _fail('a Resource needs a "path", or a "class" and "properties"')
	if not ClassDB.is_parent_class(type, "Resource") or not ClassDB.can_instantiate(type):
		return _fail('"%s" is not a class of Resource that can be created' % type)
	var resource: Resource = ClassDB.instantiate(type)
	var failure := Properties.assign_all(resource, properties)
	return _fail(failure.message) if failure else resource


func _fail(cause: String) -> Variant:
	if error.is_empty():
		error = cause
	return null
