extends RefCounted
## The commands that pause, step, restart and end a game.

const Reply := preload("../core/reply.gd")
const Schema := preload("../core/schema.gd")
const GameState := preload("game_state.gd")

var _game: GameState


func _init(game: GameState) -> void:
	_game = game


func register(mcp: Node) -> void:
	var paused := Schema.field("boolean", "False resumes.", {"default": true})
	mcp.register_command(
		"pause", "Pause or resume the scene tree.", Schema.object({"paused": paused}), _pause
	)
	var limits := {"minimum": 1, "maximum": GameState.MAX_FRAMES, "default": 1}
	mcp.register_command(
		"step",
		"Run exactly this many physics frames, then pause.",
		Schema.object({"frames": Schema.field("integer", "How many.", limits)}),
		_step,
		{"timeout_ms": GameState.FRAMES_TIMEOUT_MS}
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
	mcp.register_command("quit", "End the game.", Schema.object({"exit_code": code}), _quit)


func _pause(args: Dictionary) -> Dictionary:
	_game.tree.paused = args["paused"]
	return {"paused": _game.tree.paused}


func _step(args: Dictionary) -> Dictionary:
	_game.tree.paused = false
	await _game.wait_frames(args["frames"])
	_game.tree.paused = true
	return {"frames": args["frames"], "paused": true}


func _reload_scene(_args: Dictionary) -> Reply:
	if _game.tree.current_scene == null:
		return Reply.fail("NO_SCENE", "the game has no current scene")
	var error := _game.tree.reload_current_scene()
	if error != OK:
		return Reply.fail("COMMAND_FAILED", "cannot reload the scene: " + error_string(error))
	while _game.tree.current_scene == null:
		await _game.tree.process_frame
	return Reply.ok({"scene": _game.tree.current_scene.scene_file_path})


## The engine ends after this frame, by which time the reply is on its way.
func _quit(args: Dictionary) -> Dictionary:
	_game.tree.quit(args["exit_code"])
	return {"exit_code": args["exit_code"]}
