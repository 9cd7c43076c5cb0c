@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## save_read and script_read: files in pages, under a cap.

const Paging := preload("paging.gd")
const Paths := preload("paths.gd")
const GmcpReply := preload("reply.gd")
const Saves := preload("saves.gd")
const Schema := preload("schema.gd")
const Settings := preload("settings.gd")

const LIMIT_VARIABLE := "GODOT_MCP_SCRIPT_READ_LIMIT"
const CHUNK_BYTES := 1 << 20
const NEWLINE := 10


static func register_save_read(mcp: Node) -> void:
	var arguments := {
		"path": Schema.field("string", "A file in user:// or res://."),
		"offset": Schema.field("integer", "The first byte, from 0.", {"minimum": 0}),
		"max_bytes": Schema.field("integer", "The most to return.", {"minimum": 1}),
		"as_text": Schema.field("boolean", "Return UTF-8 text, not base64.", {"default": false}),
	}
	mcp.register_command(
		"save_read",
		"Read a save file, or any file of the game, whole or in pages of bytes.",
		Schema.object(arguments, ["path"]),
		func(args: Dictionary) -> GmcpReply: return _read(args, "path", Settings.SAVE_CAP, _bytes),
		{"access": "read"}
	)


static func register_script_read(mcp: Node) -> void:
	var arguments := {
		"file_path": Schema.field("string", "A text file in res:// or user://."),
		"start_line": Schema.field("integer", "The first line, from 1.", {"minimum": 1}),
		"end_line": Schema.field("integer", "The last line, inclusive.", {"minimum": 1}),
	}
	mcp.register_command(
		"script_read",
		"Read a script, or any text file, as saved on disk: whole or a range of lines.",
		Schema.object(arguments, ["file_path"]),
		func(args: Dictionary) -> GmcpReply:
			return Saves.as_playtest(_read.bind(args, "file_path", Settings.SCRIPT_CAP, _lines)),
		{"access": "read"}
	)


static func _read(args: Dictionary, key: String, setting: String, page: Callable) -> GmcpReply:
	var cap := _cap(setting)
	if cap.code:
		return cap
	var path := Paths.normalize(args[key])
	var unreadable := Paths.unreadable(path)
	if unreadable:
		return unreadable
	var file := FileAccess.open(path, FileAccess.READ)
	if file == null:
		var cause := error_string(FileAccess.get_open_error())
		return GmcpReply.fail("COMMAND_FAILED", "cannot open %s: %s" % [path, cause])
	var reply: GmcpReply = page.call(file, args, cap.data)
	if reply.code.is_empty():
		reply.data[key] = path
	return reply


## The cap in bytes, as the reply's data.
static func _cap(setting: String) -> GmcpReply:
	var text := OS.get_environment(LIMIT_VARIABLE).strip_edges()
	if text.is_empty():
		var error := Settings.number_error(setting)
		if error:
			return GmcpReply.fail("INVALID_CONFIG", error)
		return GmcpReply.ok(Settings.number(setting) * 1024)
	if not text.is_valid_int() or text.to_int() < 1:
		var cause := '%s is "%s"; it must be a number of bytes.' % [LIMIT_VARIABLE, text]
		return GmcpReply.fail("INVALID_CONFIG", cause)
	return GmcpReply.ok(text.to_int())


static func _bytes(file: FileAccess, args: Dictionary, cap: int) -> GmcpReply:
	var total := file.get_length()
	if not args.has("offset") and not args.has("max_bytes") and total > cap:
		return _too_large("the file", total, cap, "Read it in pages, with offset and max_bytes.")
	var wanted: int = args.get("max_bytes", cap)
	if wanted > cap:
		return _over_cap("max_bytes is %d" % wanted, cap)
	var offset: int = mini(args.get("offset", 0), total)
	file.seek(offset)
	var bytes := file.get_buffer(mini(wanted, total - offset))
	var data := {"offset": offset}
	if args["as_text"]:
		# A page ends between characters: the next byte must not continue one.
		var following := file.get_8() if offset + bytes.size() < total else 0
		while following & 0xC0 == 0x80 and bytes.size() > 1:
			following = bytes[-1]
			bytes.resize(bytes.size() - 1)
		data["text"] = _text(bytes)
		if data["text"] == null:
			return GmcpReply.invalid("these bytes are not UTF-8 text", "Leave out as_text.")
	else:
		data["base64"] = Marshalls.raw_to_base64(bytes) if bytes else ""
	var next := offset + bytes.size()
	data.merge(Paging.fields("bytes", total, bytes.size(), next < total, "offset", next))
	return GmcpReply.ok(data)


static func _lines(file: FileAccess, args: Dictionary, cap: int) -> GmcpReply:
	if not args.has("start_line") and not args.has("end_line") and file.get_length() > cap:
		var hint := "Read it in pages, with start_line and end_line."
		return _too_large("the file", file.get_length(), cap, hint)
	var first: int = args.get("start_line", 1)
	if args.get("end_line", first) < first:
		return GmcpReply.invalid("end_line %d is before start_line %d" % [args["end_line"], first])
	var starts := _line_starts(file)
	var total := starts.size() - 1
	var from := mini(first - 1, total)
	var to := mini(args.get("end_line", total), total)
	if not args.has("end_line"):
		to = maxi(starts.bsearch(starts[from] + cap, false) - 1, mini(from + 1, total))
	var size := starts[to] - starts[from]
	if size > cap and to == from + 1:
		var hint := "Raise the project setting %s." % (Settings.PREFIX + Settings.SCRIPT_CAP)
		return _too_large("line %d" % first, size, cap, hint)
	if size > cap:
		return _over_cap("lines %d to %d are %d bytes" % [first, to, size], cap)
	file.seek(starts[from])
	var data := {"start_line": first, "content": _text(file.get_buffer(size))}
	if data["content"] == null:
		return GmcpReply.invalid("the file is not UTF-8 text", "Save it as UTF-8.")
	data.merge(Paging.fields("lines", total, to - from, to < total, "start_line", to + 1))
	if data["has_more"] and args.has("end_line"):
		# The old end would lie before the new start.
		data["next_end_line"] = to + (to - from)
		data["hint"] = data["hint"].trim_suffix(".") + " and end_line %d." % data["next_end_line"]
	return GmcpReply.ok(data)


## The offset of every line, then the file's length. A final newline starts no line.
static func _line_starts(file: FileAccess) -> PackedInt64Array:
	var starts := PackedInt64Array([0])
	var length := file.get_length()
	for base in range(0, length, CHUNK_BYTES):
		var chunk := file.get_buffer(CHUNK_BYTES)
		var at := chunk.find(NEWLINE)
		while at >= 0:
			starts.append(base + at + 1)
			at = chunk.find(NEWLINE, at + 1)
	if starts[-1] < length:
		starts.append(length)
	return starts


## Null unless the bytes are UTF-8. Godot drops a byte order mark, and stops at a zero byte.
static func _text(bytes: PackedByteArray) -> Variant:
	var text := bytes.get_string_from_utf8()
	var again := text.to_utf8_buffer()
	return text if again == bytes or "efbbbf".hex_decode() + again == bytes else null


static func _too_large(what: String, size: int, cap: int, hint: String) -> GmcpReply:
	var cause := "%s is %d bytes, and the cap is %d bytes" % [what, size, cap]
	return GmcpReply.fail("FILE_TOO_LARGE", cause, hint)


static func _over_cap(request: String, cap: int) -> GmcpReply:
	return GmcpReply.invalid(
		"%s, and the cap is %d bytes" % [request, cap], "Ask for less at a time."
	)
