@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Decides whose an error is, and where in the game it points.

const ADDON := "res://addons/gmcp/"
const COUNTED_LEVELS: Array[String] = ["error", "script", "shader"]
## These scripts call the engine on a client's word. The others deliver input and load scenes, and
## what fails beneath them, such as a button that is wired wrongly, would fail for a player too.
const ACTS_FOR_CLIENT: Array[String] = [
	"core/",
	"net/",
	"editor/",
	"host.gd",
	"game/clock.gd",
	"game/node_commands.gd",
	"game/watch_commands.gd",
]
## The engine's sources that complain about the machine: its sound card, display and video driver.
const DRIVERS: Array[String] = [
	"platform/",
	"drivers/alsa",
	"drivers/coreaudio",
	"drivers/d3d12",
	"drivers/egl",
	"drivers/metal",
	"drivers/pulseaudio",
	"drivers/sdl",
	"drivers/vulkan",
	"drivers/wasapi",
	"drivers/xaudio2",
]
## What correct games log only under --headless: a part of the source file's path, and a part of the
## function's name or of the message, in lower case.
const HEADLESS: Array[Array] = [
	["display_server.cpp", "not supported by this display server"],
	# The dummy renderer has no samplers for a shader that passes TEXTURE to a function.
	["shader_compiler.cpp", "actions.custom_samplers.has("],
	# It has no picture of a viewport either.
	["rendering/dummy/", "texture_2d_get"],
]


## "game", "gmcp" or "driver", for an entry as the engine logged it.
static func source(entry: Dictionary) -> String:
	var stack: Array = entry["stack"]
	var file: String = entry["file"]
	if _is_from_headless(entry):
		return "driver"
	if _is_project_file(file) or stack.any(_is_games) or entry["function"] == "emit_signalp":
		return "game"
	if file.begins_with(ADDON):
		return "gmcp"
	if stack:
		var caller: String = stack[0]["file"]
		return "gmcp" if _starts_with_any(caller.trim_prefix(ADDON), ACTS_FOR_CLIENT) else "game"
	# It says there that no driver works. The audio server's other complaints are about the game.
	if file.ends_with("audio_server.cpp") and entry["function"] == "initialize":
		return "driver"
	return "driver" if _starts_with_any(file.trim_prefix("./"), DRIVERS) else "game"


## Whether an entry is an error of the game's, and not a warning or someone else's.
static func counts(entry: Dictionary) -> bool:
	return entry["source"] == "game" and entry["level"] in COUNTED_LEVELS


## A copy for clients: without gmcp's frames, and placed in the game's script if that has a part.
static func shown(entry: Dictionary) -> Dictionary:
	var copy := entry.duplicate()
	var frames: Array = entry["stack"]
	var stack := frames.filter(_is_games)
	copy["stack"] = stack
	if stack and not _is_project_file(str(entry["file"])):
		var innermost: Dictionary = stack[0]
		copy.merge(innermost, true)
	return copy


## One line, led by the place if that is in the project.
static func summary(entry: Dictionary) -> String:
	var placed := shown(entry)
	var is_placed := _is_project_file(str(placed["file"]))
	return ("{file}:{line}: {message}" if is_placed else "{message}").format(placed)


static func _is_from_headless(entry: Dictionary) -> bool:
	for parts in HEADLESS:
		if (
			parts[0] in entry["file"]
			and parts[1] in "{function} {message}".format(entry).to_lower()
		):
			return DisplayServer.get_name() == "headless"
	return false


static func _is_project_file(file: String) -> bool:
	return file.begins_with("res://") and not file.begins_with(ADDON)


static func _is_games(frame: Dictionary) -> bool:
	return not str(frame["file"]).begins_with(ADDON)


static func _starts_with_any(text: String, prefixes: Array[String]) -> bool:
	return prefixes.any(func(prefix: String) -> bool: return text.begins_with(prefix))
