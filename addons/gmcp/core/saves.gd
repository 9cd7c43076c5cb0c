@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Keeps a game that is to have saves of its own away from the player's.
##
## Godot works out user:// from the environment each time, so one variable moves it.

const VARIABLE := "GMCP_SAVES_IN"
const AUTOLOAD := "autoload/Gmcp"
## In an editor, the folder that its latest playtest was given, if any.
const PLAYTEST_META := &"gmcp_playtest_saves"
## The renderer has made these folders before any script runs, and goes on writing to them.
const CACHES: Array[String] = ["shader_cache", "vulkan"]
const REFUSAL := (
	"gmcp: this game was stopped, as it cannot have saves of its own: %s. "
	+ "To play with the real saves, set private_data = false in the profile."
)


## Returns only if user:// is where the launcher wants it, or if it did not say.
static func secure() -> void:
	var folder := OS.get_environment(VARIABLE)
	var problem := _move_into(folder) if folder else ""
	if problem:
		printerr(REFUSAL % problem)
		# After `quit`, the other autoloads and the main scene would still start.
		OS.kill(OS.get_process_id())


## The variable from which Godot derives user://.
static func home_variable() -> String:
	return {"Windows": "APPDATA", "macOS": "HOME"}.get(OS.get_name(), "XDG_DATA_HOME")


## Calls [param function], for which user:// is that of this editor's latest playtest.
static func as_playtest(function: Callable) -> Variant:
	var folder: String = Engine.get_meta(PLAYTEST_META, "")
	var before := set_variables({home_variable(): folder} if folder else {})
	var result: Variant = function.call()
	set_variables(before)
	return result


## A null value unsets its variable. Returns the values that undo the change.
static func set_variables(values: Dictionary) -> Dictionary:
	var before := {}
	for name: String in values:
		before[name] = OS.get_environment(name) if OS.has_environment(name) else null
		if values[name] == null:
			OS.unset_environment(name)
		else:
			OS.set_environment(name, values[name])
	return before


## The names of the autoloads' settings, in the order in which Godot makes them.
static func autoloads() -> Array[String]:
	var settings: Array[String] = []
	for property in ProjectSettings.get_property_list():
		if property["name"].begins_with("autoload/"):
			settings.append(property["name"])
	return settings


## What went wrong, or empty.
static func _move_into(folder: String) -> String:
	if not folder.is_absolute_path():
		return '%s is "%s", and not an absolute path' % [VARIABLE, folder]
	var real := OS.get_user_data_dir()
	var moves := not _is_in(folder)
	if moves:
		var too_late := _what_ran_earlier()
		if too_late:
			return too_late
		OS.set_environment(home_variable(), folder)
	if not _is_in(folder):
		return "user:// stays at %s, outside %s" % [OS.get_user_data_dir(), folder]
	if not _can_write(OS.get_user_data_dir()):
		return "cannot write to %s. Check that folder" % OS.get_user_data_dir()
	for cache: String in CACHES if moves else []:
		_copy_folders(real.path_join(cache), OS.get_user_data_dir().path_join(cache))
	return ""


## Such a script may have read the player's saves, or kept their path or an open file.
static func _what_ran_earlier() -> String:
	var loop := Engine.get_main_loop()
	if loop and loop.get_script():
		var cause := "%s has already run with the real ones. Start Godot with %s set to $%s"
		return cause % [loop.get_script().resource_path, home_variable(), VARIABLE]
	var first := autoloads()[0]
	if first == AUTOLOAD:
		return ""
	return (
		"the autoload %s has already run with the real ones. " % first.get_file()
		+ "Move Gmcp to the top of [autoload] in project.godot"
	)


static func _is_in(folder: String) -> bool:
	var inside := folder.simplify_path().trim_suffix("/") + "/"
	return OS.get_user_data_dir().simplify_path().begins_with(inside)


static func _can_write(folder: String) -> bool:
	var prints_errors := Engine.print_error_messages
	Engine.print_error_messages = false
	DirAccess.make_dir_recursive_absolute(folder)
	Engine.print_error_messages = prints_errors
	var probe := folder.path_join(".gmcp-%d" % OS.get_process_id())
	return FileAccess.open(probe, FileAccess.WRITE) and DirAccess.remove_absolute(probe) == OK


## Without their files.
static func _copy_folders(from: String, to: String) -> void:
	var source := DirAccess.open(from)
	if source:
		DirAccess.make_dir_recursive_absolute(to)
		for inner in source.get_directories():
			_copy_folders(from.path_join(inner), to.path_join(inner))
