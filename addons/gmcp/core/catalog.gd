@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## The commands and prompts on offer.

const Schema := preload("schema.gd")

const ACCESS_CLASSES: Array[String] = ["read", "scene_read", "write", "file_write"]
const OPTIONS := {
	"type": "object",
	"properties":
	{
		"access": {"enum": ACCESS_CLASSES, "default": "write"},
		"needs_idle": {"type": "boolean", "default": false},
		"any_scene": {"type": "boolean"},
		"moves_scene": {"type": "string"},
		"ends_playtest": {"type": "boolean"},
		"timeout_ms": {"type": "integer", "minimum": 1},
	},
	"additionalProperties": false,
}
const PROMPT_ARGUMENT := {
	"type": "object",
	"properties":
	{
		"name": {"type": "string"},
		"description": {"type": "string", "default": ""},
		"required": {"type": "boolean", "default": false},
	},
	"required": ["name"],
}

## Both map a name to {"listing": what clients are shown, "handler": Callable}. An entry
## with "is_lazy" has a function in the handler's place that returns the handler.
var _commands := {}
var _prompts := {}


static func is_built_in(command: String) -> bool:
	return command == "list_commands" or command.begins_with("gmcp.")


func add_command(
	command: String, description: String, schema: Dictionary, handler: Callable, options: Dictionary
) -> Error:
	var listing := options.duplicate()
	var error := Schema.check(listing, OPTIONS, "options")
	if is_built_in(command):
		error = "that name is reserved"
	if error:
		return _reject(command, error)
	var full_schema := schema.duplicate(true)
	full_schema.merge({"type": "object"})
	listing["name"] = command
	listing["description"] = description
	listing["schema"] = full_schema
	listing["args"] = Schema.summary(full_schema)
	return _add(_commands, listing, handler)


## Like [method add_command], for a handler that is loaded when the command first runs.
## [param loader] takes the command's name and returns that handler, or an invalid Callable.
func add_lazy_command(
	command: String, description: String, schema: Dictionary, loader: Callable, options: Dictionary
) -> void:
	if add_command(command, description, schema, loader, options) == OK:
		_commands[command]["is_lazy"] = true


## The commands that [param register] adds count as older than those that are there.
func add_beneath(register: Callable) -> void:
	var newer := _commands
	_commands = {}
	register.call()
	_commands.merge(newer, true)


## The handler of what [method find_command] gave. It is invalid if it cannot be loaded.
static func handler_of(found: Dictionary) -> Callable:
	var handler: Callable = found["handler"]
	return handler.call(found["listing"]["name"]) if found.has("is_lazy") else handler


func add_prompt(prompt: String, description: String, arguments: Array, handler: Callable) -> Error:
	var declared := arguments.duplicate(true)
	var error := Schema.check(declared, {"items": PROMPT_ARGUMENT}, "arguments")
	if error:
		return _reject(prompt, error)
	var listing := {"name": prompt, "description": description, "arguments": declared}
	return _add(_prompts, listing, handler)


func remove_command(command: String) -> bool:
	return _commands.erase(command)


func remove_prompt(prompt: String) -> bool:
	return _prompts.erase(prompt)


## Empty if there is none.
func find_command(command: String) -> Dictionary:
	return _find(_commands, command)


## Empty if there is none.
func find_prompt(prompt: String) -> Dictionary:
	return _find(_prompts, prompt)


func list_commands() -> Array:
	return _list(_commands)


func list_prompts() -> Array:
	return _list(_prompts)


static func _add(table: Dictionary, listing: Dictionary, handler: Callable) -> Error:
	var key: String = listing["name"]
	if key.is_empty():
		return _reject(key, "the name is empty")
	if not handler.is_valid() or handler.get_argument_count() < 1:
		return _reject(key, "its handler must be a function that takes one Dictionary")
	table[key] = {"listing": listing, "handler": handler}
	return OK


static func _reject(key: String, cause: String) -> Error:
	push_error('gmcp: cannot register "%s": %s.' % [key, cause])
	return ERR_INVALID_PARAMETER


## What a node registered goes with that node, as at a change of scene.
static func _find(table: Dictionary, key: String) -> Dictionary:
	if table.has(key) and not table[key]["handler"].is_valid():
		table.erase(key)
	return table.get(key, {})


static func _list(table: Dictionary) -> Array:
	var listings := []
	for key: String in table.keys():
		if _find(table, key):
			listings.append(table[key]["listing"])
	return listings
