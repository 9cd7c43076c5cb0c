@warning_ignore_start("inferred_declaration", "return_value_discarded", "unused_signal")
extends Node
## The Gmcp autoload of an export that leaves the addon out. It has the API of host.gd and does
## nothing, so that a game's calls to it need no guard. It must load no other file.

signal client_connected(client: int)
signal client_disconnected(client: int)
signal command_received(command: String, args: Dictionary)


class NoCancellation:
	func is_requested() -> bool:
		return false


## Unlike core/saves.gd, this only checks that a game which gmcp starts has saves of its own.
func _init() -> void:
	var folder := OS.get_environment("GMCP_SAVES_IN").simplify_path().trim_suffix("/")
	if folder and not OS.get_user_data_dir().simplify_path().begins_with(folder + "/"):
		printerr(
			"gmcp: this game was stopped, as it cannot have saves of its own: ",
			"it was exported without the addon. ",
			"To play with the real saves, set private_data = false in the profile."
		)
		OS.kill(OS.get_process_id())


## As in runtime.gd: the root's children are the game's own.
func _notification(what: int) -> void:
	if what == NOTIFICATION_PARENTED and self in get_parent().get_children():
		var root := get_parent()
		root.remove_child(self)
		root.add_child(self, false, Node.INTERNAL_MODE_FRONT)


func register_command(
	_command: String,
	_description: String,
	_schema: Dictionary,
	_handler: Callable,
	_options: Dictionary = {}
) -> Error:
	return OK


func unregister_command(_command: String) -> bool:
	return false


func register_prompt(
	_prompt: String, _description: String, _arguments: Array, _handler: Callable
) -> Error:
	return OK


func unregister_prompt(_prompt: String) -> bool:
	return false


func reply(_data: Variant, _image: Image = null) -> RefCounted:
	return RefCounted.new()


func fail(_message: String, _code: String = "COMMAND_FAILED", _hint: String = "") -> RefCounted:
	return RefCounted.new()


func cancellation() -> NoCancellation:
	return NoCancellation.new()


func status() -> Dictionary:
	return {"id": "", "port": 0, "clients": 0, "problems": []}
