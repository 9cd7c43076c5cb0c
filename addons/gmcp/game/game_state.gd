@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@warning_ignore_start("missing_tool")
extends "../core/engine_state.gd"
## A running game: its scene, and its clock.

## Whatever a holder changed through gmcp is to be put back now, for the next.
signal undoing
## A client is having the process killed.
@warning_ignore("unused_signal")
signal killing
## A client has lifted the pause.
signal resumed
## The sockets are about to be read, which goes on while no frame passes.
signal polled

const GmcpClosing := preload("closing.gd")
const GmcpFrames := preload("frames.gd")
const GmcpLaunchState := preload("launch_state.gd")
const GmcpSeeder := preload("seeder.gd")

## An editor sets this variable to its id, and its playtests carry that in this label.
const EDITOR_VARIABLE := "GMCP_EDITOR"
const EDITOR_LABEL := "playtest-of"
const CLOCK_VARIABLE := "GMCP_CLOCK"
const WAITS_VARIABLE := "GMCP_WAITS"
## Loaded only under the stepped clock.
const REPEATABLE := "res://addons/gmcp/game/stepped/repeatable.gd"
const MAX_FRAMES := 3600
## Time for MAX_FRAMES at Godot's default 60 a second, and some to spare.
const FRAMES_TIMEOUT_MS := 90_000
## A scene has started once it has been through one whole frame.
const START_FRAMES := 1

var tree: SceneTree
var is_quitting := false
var frames: GmcpFrames
var seeder: GmcpSeeder
var at_launch: GmcpLaunchState
## Null under the real clock.
var repeatable: RefCounted
## Null unless its lease has other stepped games. An object of stepped/lockstep.gd.
var lockstep: RefCounted
## Whether the current holder is a pool's reset.
var is_resetting := false

var _closing: GmcpClosing
var _first_scene := ""
## What to go back to: a float or null, and a path or empty.
var _time_scale_before: Variant
var _scene_before := ""
var _is_undoing := false


func _init(scene_tree: SceneTree, scene_seeder: GmcpSeeder) -> void:
	is_stepped = OS.get_environment(CLOCK_VARIABLE) == "stepped"
	waits = OS.get_environment(WAITS_VARIABLE) == "1" and not is_stepped
	# Nobody would tell a Godot that the game starts to begin.
	OS.unset_environment(WAITS_VARIABLE)
	tree = scene_tree
	frames = GmcpFrames.new(tree)
	seeder = scene_seeder
	seeder.watch(tree)
	_first_scene = scene_path()
	at_launch = GmcpLaunchState.new(tree)
	if is_stepped:
		repeatable = load(REPEATABLE).new(tree)
		frames.ended.connect(repeatable.background.end_roll_call)


func is_ready() -> bool:
	return Engine.get_process_frames() >= START_FRAMES


func begin_holder(undoes: bool, is_reset: bool) -> void:
	is_resetting = is_reset
	if lockstep:
		lockstep.end()
	lockstep = null
	if not undoes:
		return
	var scene := _scene_before
	undo()
	if scene:
		_is_undoing = true
		await _clear_stage()
		await load_scene(scene)
		_is_undoing = false
		seeder.restore()


func is_undoing() -> bool:
	return _is_undoing


## Puts back what clients changed, except for the scene, which is the caller's to load.
func undo() -> void:
	undoing.emit()
	is_paused = false
	if _time_scale_before != null:
		Engine.time_scale = _time_scale_before
	_time_scale_before = null
	_scene_before = ""
	seeder.restore()


## Ends the game's own pause, slow motion and mouse capture too, which would outlive their scene.
## A change of scene is to follow at once.
func run_as_at_launch() -> void:
	tree.paused = false
	at_launch.restore()
	await _clear_stage()


## To await just before a change of scene that is to repeat a launch. It takes a frame under the
## stepped clock, and does nothing under the real one.
func _clear_stage() -> void:
	if repeatable and not frames.have_ended:
		await repeatable.clear_stage(frames.next())
		seeder.rewind()


func set_time_scale(value: float) -> void:
	if _time_scale_before == null:
		_time_scale_before = Engine.time_scale
	Engine.time_scale = value


## The file of the current scene, or empty.
func scene_path() -> String:
	return tree.current_scene.scene_file_path if tree.current_scene else ""


## The scene that the game was launched with: the project's main one, unless another was named.
func main_scene() -> String:
	if _first_scene:
		return _first_scene
	return str(ProjectSettings.get_setting_with_override("application/run/main_scene"))


## Like [method load_scene], but the next holder gets back the scene that was there.
func change_scene(path: String) -> Error:
	var before := scene_path() if scene_path() else main_scene()
	var error := await load_scene(path)
	if error == OK and _scene_before.is_empty():
		_scene_before = before
	return error


## Returns when the scene has run as far as the main scene has when the first command is served.
func load_scene(path: String) -> Error:
	var error := tree.change_scene_to_file(path)
	if error == OK:
		for _frame in START_FRAMES + 1:
			if not frames.have_ended:
				await frames.pass_one(is_paused)
	return error


## The engine ends after this frame.
func quit(exit_code: int) -> void:
	is_quitting = true
	tree.quit(exit_code)


func close() -> bool:
	if not is_quitting:
		is_quitting = true
		_closing = GmcpClosing.new(tree)
	return true


func poll() -> void:
	polled.emit()


## Pauses for a client. Call it as a process frame begins, or the rest of the frame still runs.
func hold() -> void:
	is_paused = true


func resume() -> void:
	is_paused = false
	resumed.emit()


## The time by which commands wait. Under the stepped clock it is the game's own.
func now_ms() -> float:
	if is_stepped:
		return Engine.get_physics_frames() * 1000.0 / Engine.physics_ticks_per_second
	return Time.get_ticks_usec() / 1000.0


func stepped_ms() -> float:
	return now_ms() if is_stepped else 0.0


func scene_root() -> Node:
	return tree.current_scene


func find_node(path: String) -> Node:
	var base: Node = tree.root if path.begins_with("/") else tree.current_scene
	return base.get_node_or_null(path) if base and ":" not in path else null


func labels() -> Dictionary:
	var editor := OS.get_environment(EDITOR_VARIABLE)
	return {EDITOR_LABEL: editor} if editor else {}
