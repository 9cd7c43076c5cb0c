@tool
extends Node
## Commands that let the tests provoke and observe the addon from inside the engine.

signal released

const READS: Array[String] = ["events", "echo", "release", "sleep", "big", "cyclic"]
const WRITES: Array[String] = ["hang", "crash", "crash_later", "setting", "withdraw"]

var _mcp: Node
var _log: Array[String] = []
var _normal_sleep := OS.low_processor_usage_mode_sleep_usec
var _normal_frames := 0


func register(mcp: Node) -> void:
	_mcp = mcp
	mcp.client_connected.connect(func(_client: int) -> void: _log.append("connected"))
	mcp.client_disconnected.connect(func(_client: int) -> void: _log.append("disconnected"))
	mcp.command_received.connect(
		func(command: String, _args: Dictionary) -> void: _log.append(command)
	)
	for command in READS:
		mcp.register_command(command, "", {}, Callable(self, "_" + command), {"access": "read"})
	for command in WRITES:
		mcp.register_command(command, "", {}, Callable(self, "_" + command))
	mcp.register_prompt("greet", "Greets.", [{"name": "who", "required": true}], _greet)
	if Engine.is_editor_hint():
		var editor: GDScript = load("res://mcp/editor.gd")
		add_child(editor.new(mcp, _log))


func _process(_delta: float) -> void:
	if OS.low_processor_usage_mode_sleep_usec == _normal_sleep:
		_normal_frames += 1


func _events(_args: Dictionary) -> Array[String]:
	return _log


func _echo(args: Dictionary) -> Dictionary:
	return args


func _sleep(_args: Dictionary) -> Dictionary:
	await get_tree().process_frame
	var now := OS.low_processor_usage_mode_sleep_usec
	return {"now": now, "normal": _normal_sleep, "normal_frames": _normal_frames}


func _big(args: Dictionary) -> Dictionary:
	return {"text": "x".repeat(args["bytes"])}


func _cyclic(_args: Dictionary) -> Array:
	var list := []
	list.append_array([list, list])
	return list


func _hang(_args: Dictionary) -> void:
	await released


func _release(_args: Dictionary) -> void:
	released.emit()


func _crash(args: Dictionary) -> Dictionary:
	return args["missing"]


func _crash_later(args: Dictionary) -> Dictionary:
	await get_tree().process_frame
	return args["missing"]


func _setting(args: Dictionary) -> void:
	ProjectSettings.set_setting(args["name"], args["value"])


func _withdraw(_args: Dictionary) -> Array[bool]:
	return [_mcp.unregister_command("echo"), _mcp.unregister_prompt("greet")]


func _greet(args: Dictionary) -> String:
	return "Hello, %s." % args["who"]
