@tool
extends RefCounted
## Carries Godot's values through JSON. What JSON lacks becomes an object tagged with "$type".
##
## Use one codec for one value, and read [member error] after.

const Coercion := preload("coercion.gd")
const GmcpEngineState := preload("engine_state.gd")
const Properties := preload("properties.gd")

const TAG := "$type"
## Leaves room, within the protocol's 128 levels, for the message and the deepest tagged value.
const MAX_DEPTH := 120
const SPECIAL_FLOATS := {"inf": INF, "-inf": -INF, "nan": NAN}

static var _types_by_name := {}

var error := ""

var _engine: GmcpEngineState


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
	if depth > MAX_DEPTH:
		error = "it contains itself, or is more than %d levels deep" % MAX_DEPTH
	if error:
		return null
	match typeof(value):
		TYPE_NIL, TYPE_BOOL, TYPE_INT, TYPE_STRING, TYPE_STRING_NAME:
			return value
		TYPE_ARRAY:
			return _encode_list(value, depth)
		TYPE_DICTIONARY:
			return _encode_dictionary(value, depth)
		TYPE_OBJECT:
			return _encode_object(value) if is_instance_valid(value) else null
	return value if value is float and is_finite(value) else _encode_tagged(value, depth)


func decode(json: Variant) -> Variant:
	if json is Array:
		return json.map(decode)
	if json is Dictionary:
		return _decode_tagged(json) if json.has(TAG) else decode_fields(json)
	return json


func decode_fields(json: Dictionary) -> Dictionary:
	var fields := {}
	for key: String in json:
		fields[key] = decode(json[key])
	return fields


func _encode_list(items: Variant, depth: int) -> Array:
	var list := []
	for item: Variant in items:
		list.append(encode(item, depth + 1))
	return list


func _encode_dictionary(dictionary: Dictionary, depth: int) -> Dictionary:
	var fields := {}
	var is_plain := true
	for key: Variant in dictionary:
		is_plain = is_plain and (key is String or key is StringName) and key != TAG
	if is_plain:
		for key: String in dictionary:
			fields[key] = encode(dictionary[key], depth + 1)
		return fields
	var pairs := []
	for key: Variant in dictionary:
		pairs.append([key, dictionary[key]])
	return {TAG: "Dictionary", "value": _encode_list(pairs, depth + 1)}


func _encode_object(object: Object) -> Dictionary:
	var fields := {TAG: "Object", "class": object.get_class()}
	if object is Node:
		fields[TAG] = "Node"
		fields["path"] = path_of(object as Node, _engine.scene_root())
	elif object is Resource:
		fields[TAG] = "Resource"
		fields["path"] = (object as Resource).resource_path
	return fields


func _encode_tagged(value: Variant, depth: int) -> Dictionary:
	var type := typeof(value)
	var fields := {TAG: type_string(type)}
	if Coercion.MEMBERS.has(type):
		for member: String in Coercion.MEMBERS[type]:
			fields[member] = encode(value[member], depth + 1)
	elif type == TYPE_PACKED_BYTE_ARRAY:
		fields["base64"] = Marshalls.raw_to_base64(value) if value else ""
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
