@tool
extends EditorPlugin
## Makes the editor an instance, and shows its dock.

const Settings := preload("core/settings.gd")
const GmcpDock := preload("editor/dock.gd")
const GmcpEditorHost := preload("editor/editor_host.gd")

const AUTOLOAD := "Gmcp"

var _host: GmcpEditorHost
var _dock: GmcpDock


func _enter_tree() -> void:
	Settings.declare()
	_host = GmcpEditorHost.new(self)
	add_child(_host)
	_dock = GmcpDock.new(_host)
	add_control_to_dock(DOCK_SLOT_RIGHT_BL, _dock)


func _exit_tree() -> void:
	remove_control_from_docks(_dock)
	_dock.free()
	_host.queue_free()


func _enable_plugin() -> void:
	if not ProjectSettings.has_setting("autoload/" + AUTOLOAD):
		add_autoload_singleton(AUTOLOAD, "res://addons/gmcp/runtime.gd")


func _disable_plugin() -> void:
	remove_autoload_singleton(AUTOLOAD)


func _run_scene(_scene: String, args: PackedStringArray) -> PackedStringArray:
	return _host.playtest.engine_flags() + args
