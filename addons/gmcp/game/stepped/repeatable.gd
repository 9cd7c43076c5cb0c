@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Ties to game time what the engine would leave to threads and to real time. Only a game under the
## stepped clock loads this folder.

const GmcpBackground := preload("background.gd")
const GmcpSounds := preload("sounds.gd")
const Worlds := preload("worlds.gd")

## With any of these on, a thread's timing decides when a map is there or how agents give way.
const THREADED_NAVIGATION: Array[String] = [
	"navigation/world/map_use_async_iterations",
	"navigation/world/region_use_async_iterations",
	"navigation/avoidance/thread_model/avoidance_use_multiple_threads",
]
const TIME_ROLLOVER := "rendering/limits/time/time_rollover_secs"
## Too short to change any sum of seconds, and yet not 0.
const INSTANT := 1e-30

var background := GmcpBackground.new()

var _tree: SceneTree
var _sounds := GmcpSounds.new()


## A map or region reads the settings when it is made, so this goes before the main scene loads.
static func prepare() -> void:
	for setting in THREADED_NAVIGATION:
		if ProjectSettings.get_setting(setting, false):
			ProjectSettings.set_setting(setting, false)
			# A game that saves its settings leaves out those that have their initial value.
			ProjectSettings.set_initial_value(setting, false)
	for dimension in Worlds.DIMENSIONS:
		var server := Worlds.server("NavigationServer" + dimension)
		if server:
			for map: RID in server.get_maps():
				server.map_set_use_async_iterations(map, false)


func _init(tree: SceneTree) -> void:
	_tree = tree
	tree.node_added.connect(_note)
	tree.process_frame.connect(_sounds.advance)
	# Autoloads that are listed before gmcp's.
	for node in tree.root.find_children("*", "", true, false):
		if node.is_inside_tree():
			_note(node)


## Returns in a frame in which a change of scene starts the new one as a launch would.
##
## The engine adds a scene ahead of its frame's timers, tweens and drawing, all of which a launch
## reaches only after the first step. That frame must therefore take no time, and a frame's delta is
## settled before it begins.
func clear_stage(next_frame: Signal) -> void:
	var time_scale := Engine.time_scale
	var was_paused := _tree.paused
	Engine.time_scale = 0.0
	_tree.paused = true
	await next_frame
	Engine.time_scale = time_scale
	_tree.paused = was_paused
	_between_scenes.call_deferred()


func _between_scenes() -> void:
	if _tree.current_scene:
		return
	Worlds.renew(_tree.root)
	if DisplayServer.get_name() != "headless" and RenderingServer.render_loop_enabled:
		_rewind_shader_time()
		RenderingServer.render_loop_enabled = false
		_tree.physics_frame.connect(_draw_again, CONNECT_ONE_SHOT)


func _draw_again() -> void:
	RenderingServer.render_loop_enabled = true


## Nothing sets a shader's TIME, but each drawing takes it modulo this setting.
func _rewind_shader_time() -> void:
	var rollover: Variant = ProjectSettings.get_setting(TIME_ROLLOVER)
	ProjectSettings.set_setting(TIME_ROLLOVER, INSTANT)
	RenderingServer.force_draw(false, INSTANT)
	RenderingServer.force_sync()
	ProjectSettings.set_setting(TIME_ROLLOVER, rollover)


func _note(node: Node) -> void:
	if node is AudioStreamPlayer or node is AudioStreamPlayer2D or node is AudioStreamPlayer3D:
		_sounds.add(node)
	elif node is HTTPRequest:
		background.add(node as HTTPRequest)
	elif node is NavigationRegion2D or node is NavigationRegion3D:
		# An earlier autoload's were made before the settings changed.
		var server := Worlds.server("NavigationServer" + ("2D" if node is Node2D else "3D"))
		if server.has_method("region_set_use_async_iterations"):
			server.call("region_set_use_async_iterations", node.get_rid(), false)
