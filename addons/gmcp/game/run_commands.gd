extends RefCounted
## The commands that pause, step, restart and end a game.

const GmcpReply := preload("../core/reply.gd")
const Schema := preload("../core/schema.gd")
const GmcpGameState := preload("game_state.gd")

var _game: GmcpGameState


func _init(game: GmcpGameState) -> void:
	_game = game


func register(mcp: Node) -> void:
	var paused := Schema.field("boolean", "False resumes.", {"default": true})
	mcp.register_command(
		"pause", "Pause or resume the scene tree.", Schema.object({"paused": paused}), _pause
	)
	var limits := {"minimum": 1, "maximum": GmcpGameState.MAX_FRAMES, "default": 1}
	mcp.register_command(
		"step",
		"Run exactly this many physics frames, then pause.",
		Schema.object({"frames": Schema.field("integer", "How many.", limits)}),
		_step,
		{"timeout_ms": GmcpGameState.FRAMES_TIMEOUT_MS}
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
	if args["paused"]:
		_game.hold()
	else:
		_game.resume()
	return {"paused": _game.tree.paused}


func _step(args: Dictionary) -> Dictionary:
	var is_games_pause := _game.tree.paused and not _game.is_held
	_game.resume()
	await _game.wait_frames(args["frames"])
	if is_games_pause:
		_game.tree.paused = true
	else:
		_game.hold()
	return {"frames": args["frames"], "paused": true}


func _reload_scene(_args: Dictionary) -> GmcpReply:
	if _game.tree.current_scene == null:
		return GmcpReply.fail("NO_SCENE", "the game has no current scene")
	var error := _game.tree.reload_current_scene()
	if error != OK:
		return GmcpReply.fail("COMMAND_FAILED", "cannot reload the scene: " + error_string(error))
	while _game.tree.current_scene == null:
		await _game.tree.process_frame
	return GmcpReply.ok({"scene": _game.tree.current_scene.scene_file_path})


## The engine ends after this frame, by which time the reply is on its way.
func _quit(args: Dictionary) -> Dictionary:
	_game.tree.quit(args["exit_code"])
	return {"exit_code": args["exit_code"]}
