@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## The saves of the playtests that clients start, which last as long as this editor does.

const Registry := preload("../core/registry.gd")
const Saves := preload("../core/saves.gd")

const REAL_VARIABLE := "GMCP_REAL_SAVES"
const PREFIX := "gmcp-saves-"
## Has the path of the registry entry of the editor that a folder belongs to.
const OWNER_FILE := "owner"
## For a folder whose editor's registry cannot be seen from here.
const KEPT_SECONDS := 7 * 86_400
## Switching the plugin off and on must not lose what the launcher said.
const GIVEN_META := &"gmcp_given_saves"

## Whether a client's playtest gets these saves when it does not say.
var is_default := OS.get_environment(REAL_VARIABLE) != "1"

var _id: String
var _own: String
## The environment to go back to once the playtest has been started.
var _before := {}


func _init(parent: String, id: String) -> void:
	_id = id
	_own = parent.path_join(PREFIX + id)
	if OS.get_environment(Saves.VARIABLE):
		Engine.set_meta(GIVEN_META, OS.get_environment(Saves.VARIABLE))
		# A person's playtest must not inherit it.
		OS.unset_environment(Saves.VARIABLE)
	for name in DirAccess.get_directories_at(parent):
		var folder := parent.path_join(name)
		if name.begins_with(PREFIX) and folder != _own and _is_abandoned(folder):
			_remove(folder)


## Sets the environment that the next playtest inherits, until the end of the frame at the latest.
func lend(is_private: bool) -> void:
	take_back()
	var folder := _folder() if is_private else ""
	Engine.set_meta(Saves.PLAYTEST_META, folder)
	if is_private:
		# With Godot's own variable, even its log and the first autoloads find them.
		_before = Saves.set_variables({Saves.VARIABLE: folder, Saves.home_variable(): folder})
		take_back.call_deferred()


func take_back() -> void:
	Saves.set_variables(_before)
	_before = {}


func delete() -> void:
	_remove(_own)


func _folder() -> String:
	if Engine.has_meta(GIVEN_META):
		return Engine.get_meta(GIVEN_META)
	var folder := _own.path_join("data")
	DirAccess.make_dir_recursive_absolute(folder)
	var file := FileAccess.open(_own.path_join(OWNER_FILE), FileAccess.WRITE)
	if file:
		file.store_string(Registry.instances_folder().path_join(_id + ".json"))
	return folder


static func _is_abandoned(folder: String) -> bool:
	var record := folder.path_join(OWNER_FILE)
	if not FileAccess.file_exists(record):
		return false
	var entry := FileAccess.get_file_as_string(record)
	if entry.is_absolute_path() and DirAccess.dir_exists_absolute(entry.get_base_dir()):
		return not FileAccess.file_exists(entry)
	return Time.get_unix_time_from_system() - FileAccess.get_modified_time(record) > KEPT_SECONDS


## Follows no link.
static func _remove(folder: String) -> void:
	var files := DirAccess.open(folder)
	if files == null:
		return
	files.include_hidden = true
	for name in files.get_directories() + files.get_files():
		if files.dir_exists(name) and not files.is_link(name):
			_remove(folder.path_join(name))
		else:
			files.remove(name)
	DirAccess.remove_absolute(folder)
