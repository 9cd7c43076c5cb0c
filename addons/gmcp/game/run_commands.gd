@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The commands that pause, step, seed, restart and end a game.

const Paths := preload("../core/paths.gd")
const GmcpReply := preload("../core/reply.gd")
const Schema := preload("../core/schema.gd")
const GmcpGameState := preload("game_state.gd")

## An hour at Godot's default 60 a second.
const MAX_STEPPED_FRAMES := 216_000
const STEPPED_TIMEOUT_MS := 600_000
const KEPT := "%s stayed, as the game added that outside its scene. Only a relaunch removes it."

var _game: GmcpGameState


func _init(game: GmcpGameState) -> void:
	_game = game


func register(mcp: Node) -> void:
	var paused := Schema.field("boolean", "False resumes.", {"default": true})
	mcp.register_command(
		"pause",
		"Stop the game, timers and all, but for the frames that a command needs. Or resume it.",
		Schema.object({"paused": paused}),
		_pause
	)
	var on := Schema.field("boolean", "False lets it run again.", {"default": true})
	mcp.register_command(
		"stand_still",
		"Like pause, for a debugger: it outlasts reset_game and a resume.",
		Schema.object({"on": on}),
		_stand_still
	)
	_register_step(mcp)
	var scale := Schema.field("number", "1 is normal speed.", {"minimum": 0, "maximum": 100})
	mcp.register_command(
		"time_scale",
		"Set Engine.time_scale, which multiplies every frame's delta.",
		Schema.object({"value": scale}, ["value"]),
		_time_scale
	)
	mcp.register_command(
		"seed",
		"Seed the global random number generator, which randi() and its kin use.",
		Schema.object({"value": Schema.field("integer", "The seed.")}, ["value"]),
		_seed
	)
	mcp.register_command(
		"reset_game",
		"Undo pause, held input, time scale and seed, and load the main scene. Autoloads stay.",
		Schema.object({"seed": Schema.field("integer", "A seed in place of the launch's.")}),
		_reset_game
	)
	var file := Schema.field("string", "The scene's file, such as res://level.tscn.")
	mcp.register_command(
		"change_scene",
		"Load another scene, and return once it has started.",
		Schema.object({"file_path": file}, ["file_path"]),
		_change_scene
	)
	mcp.register_command(
		"reload_scene",
		"Start the current scene afresh, and return once it is ready.",
		Schema.object(),
		_reload_scene
	)
	var code := Schema.field(
		"integer", "The process's exit status.", {"minimum": 0, "maximum": 125, "default": 0}
	)
	var kill := Schema.field("boolean", "At once, as a crash would, so that no peer is told.")
	var ends := Schema.object({"exit_code": code, "kill": kill})
	mcp.register_command("quit", "End the game.", ends, _quit)
	if _game.is_stepped:
		var limits := {"minimum": 0, "maximum": MAX_STEPPED_FRAMES}
		var frames := Schema.field("integer", "0 ends a lag.", limits)
		mcp.register_command(
			"lag",
			"Stand still for the next frames that the other games of the lease run.",
			Schema.object({"frames": frames}, ["frames"]),
			_lag
		)


## In one command.
func most_frames() -> int:
	return MAX_STEPPED_FRAMES if _game.is_stepped else GmcpGameState.MAX_FRAMES


func _register_step(mcp: Node) -> void:
	var is_stepped := _game.is_stepped
	var limits := {"minimum": 1, "maximum": most_frames(), "default": 1}
	var pause := "False keeps the pause as it is, as the stepped clock always does."
	var arguments := {
		"frames": Schema.field("integer", "How many.", limits),
		"pause": Schema.field("boolean", pause, {"default": true}),
	}
	mcp.register_command(
		"step",
		"Run exactly this many physics frames" + ("." if is_stepped else ", then pause."),
		Schema.object(arguments),
		_step,
		{"timeout_ms": STEPPED_TIMEOUT_MS if is_stepped else GmcpGameState.FRAMES_TIMEOUT_MS}
	)


func _pause(args: Dictionary) -> Dictionary:
	if args["paused"]:
		await _reach_hold()
		_game.hold()
	else:
		_game.resume()
	return _with_pauses({})


func _stand_still(args: Dictionary) -> Dictionary:
	if args["on"]:
		await _reach_hold()
	_game.stands_still = args["on"] and not _game.is_stepped
	return {"on": args["on"]}


## Returns where the clock holds, so that nothing moves after the answer.
func _reach_hold() -> void:
	if not _game.is_still():
		await _game.frames.next()


## A step is only time passing, so a pause that the game made stays in force.
func _step(args: Dictionary) -> Dictionary:
	var pauses: bool = _game.is_paused or (args["pause"] and not _game.is_stepped)
	_game.resume()
	await _game.frames.wait(args["frames"])
	if pauses:
		_game.hold()
	return _with_pauses({"frames": args["frames"]})


func _with_pauses(data: Dictionary) -> Dictionary:
	data["paused"] = _game.is_paused or _game.tree.paused
	if _game.tree.paused:
		data["paused_by_game"] = true
	return data


func _lag(args: Dictionary) -> GmcpReply:
	if _game.lockstep == null:
		var hint := "Take several stepped games in one lease."
		return GmcpReply.refuse("UNSUPPORTED", "no other game runs in step with this one", hint)
	_game.lockstep.lag = args["frames"]
	return GmcpReply.ok({"frames": args["frames"]})


func _time_scale(args: Dictionary) -> Dictionary:
	var value: float = args["value"]
	_game.set_time_scale(value)
	return {"value": Engine.time_scale}


func _seed(args: Dictionary) -> Dictionary:
	var value: int = args["value"]
	_game.seeder.use(value)
	return {"value": value}


func _reset_game(args: Dictionary) -> GmcpReply:
	var path := _game.main_scene()
	if path.is_empty():
		return GmcpReply.fail("NO_SCENE", "the project has no main scene", "Use change_scene.")
	_game.undo()
	await _game.run_as_at_launch()
	if args.has("seed"):
		var value: int = args["seed"]
		_game.seeder.use(value)
	var reply := _loaded(path, await _game.load_scene(path))
	# As for a new holder, so that a replay after a reset is the replay after a launch.
	_game.seeder.rewind()
	var kept := _game.at_launch.strays()
	if kept and not reply.code:
		reply.data["kept"] = kept
		reply.data["warning"] = KEPT % ", ".join(kept)
	return reply


func _change_scene(args: Dictionary) -> GmcpReply:
	var path := Paths.normalize(str(args["file_path"]))
	var refusal := Paths.denial(path)
	if refusal:
		return refusal
	var extensions := ResourceLoader.get_recognized_extensions_for_type("PackedScene")
	if path.get_extension().to_lower() not in extensions or not ResourceLoader.exists(path):
		var hint := "Give a .tscn or .scn file of the project."
		return GmcpReply.fail("NOT_FOUND", "there is no scene %s" % path, hint)
	return _loaded(path, await _game.change_scene(path))


func _loaded(path: String, error: Error) -> GmcpReply:
	if error != OK:
		var cause := "cannot load %s: %s" % [path, error_string(error)]
		return GmcpReply.fail("COMMAND_FAILED", cause, "get_errors has the engine's reasons.")
	return GmcpReply.ok({"scene": _game.scene_path()})


func _reload_scene(_args: Dictionary) -> GmcpReply:
	if _game.tree.current_scene == null:
		return GmcpReply.fail("NO_SCENE", "the game has no current scene")
	if _game.is_resetting:
		await _game.run_as_at_launch()
	var error := _game.tree.reload_current_scene()
	if error != OK:
		return GmcpReply.fail("COMMAND_FAILED", "cannot reload the scene: " + error_string(error))
	while _game.tree.current_scene == null and not _game.frames.have_ended:
		await _game.frames.pass_one(_game.is_paused)
	return GmcpReply.ok({"scene": _game.scene_path()})


## The engine ends after this frame, by which time the reply is on its way.
func _quit(args: Dictionary) -> Dictionary:
	if args.get("kill"):
		_game.killing.emit()
		OS.kill.call_deferred(OS.get_process_id())
	else:
		_game.quit(args["exit_code"])
	return {"exit_code": args["exit_code"]}
