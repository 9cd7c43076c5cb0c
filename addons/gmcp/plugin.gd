@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends EditorPlugin
## Makes the editor an instance, shows its dock, and looks after exports.

const Saves := preload("core/saves.gd")
const Settings := preload("core/settings.gd")
const GmcpDock := preload("editor/dock.gd")
const GmcpEditorHost := preload("editor/editor_host.gd")
const GmcpExportPlugin := preload("editor/export_plugin.gd")

const AUTOLOAD := "Gmcp"

var _host: GmcpEditorHost
var _dock: GmcpDock
var _exports := GmcpExportPlugin.new()


func _enter_tree() -> void:
	Settings.declare()
	_host = GmcpEditorHost.new(self)
	add_child(_host)
	_dock = GmcpDock.new(_host)
	add_control_to_dock(DOCK_SLOT_RIGHT_BL, _dock)
	add_export_plugin(_exports)
	add_debugger_plugin(_host.playtest.debugger)


func _exit_tree() -> void:
	remove_debugger_plugin(_host.playtest.debugger)
	remove_export_plugin(_exports)
	remove_control_from_docks(_dock)
	_dock.free()
	# Switching the plugin off does not end a playtest. A later editor then removes them.
	if not EditorInterface.is_playing_scene():
		_host.playtest.saves.delete()
	_host.queue_free()


func _enable_plugin() -> void:
	if not ProjectSettings.has_setting("autoload/" + AUTOLOAD):
		add_autoload_singleton(AUTOLOAD, GmcpExportPlugin.RUNTIME)
	# It has to look at user:// before any script of the game has run.
	var settings := Saves.autoloads()
	var orders := settings.map(ProjectSettings.get_order)
	settings.erase(Saves.AUTOLOAD)
	settings.push_front(Saves.AUTOLOAD)
	for index in orders.size():
		ProjectSettings.set_order(settings[index], orders[index])


func _disable_plugin() -> void:
	remove_autoload_singleton(AUTOLOAD)


## The editor calls this before every playtest.
func _build() -> bool:
	_host.playtest.begin()
	return true


# Needs Godot 4.6: older editors never call this, so their playtests get no flags.
func _run_scene(_scene: String, args: PackedStringArray) -> PackedStringArray:
	return _host.playtest.arguments(args)
