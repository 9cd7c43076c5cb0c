extends RefCounted
## The commands that observe a game: its picture, figures, errors and files.

const GmcpErrorLog := preload("../core/error_log.gd")
const FileReads := preload("../core/file_reads.gd")
const Paging := preload("../core/paging.gd")
const GmcpReply := preload("../core/reply.gd")
const Schema := preload("../core/schema.gd")
const Screenshot := preload("../core/screenshot.gd")
const GmcpGameState := preload("game_state.gd")

const READ := {"access": "read"}
const COUNTS := {
	"fps": Performance.TIME_FPS,
	"static_memory_bytes": Performance.MEMORY_STATIC,
	"video_memory_bytes": Performance.RENDER_VIDEO_MEM_USED,
	"objects": Performance.OBJECT_COUNT,
	"nodes": Performance.OBJECT_NODE_COUNT,
	"orphan_nodes": Performance.OBJECT_ORPHAN_NODE_COUNT,
	"resources": Performance.OBJECT_RESOURCE_COUNT,
	"draw_calls": Performance.RENDER_TOTAL_DRAW_CALLS_IN_FRAME,
}

var _game: GmcpGameState
var _errors: GmcpErrorLog


func _init(game: GmcpGameState, errors: GmcpErrorLog) -> void:
	_game = game
	_errors = errors


func register(mcp: Node) -> void:
	mcp.register_command(
		"screenshot",
		"Take a picture of the game's window.",
		Schema.object({"scale": Screenshot.SCALE}),
		_screenshot,
		READ
	)
	mcp.register_command(
		"performance",
		"Read frame times, memory, object counts and the game's custom monitors.",
		Schema.object(),
		_performance,
		READ
	)
	mcp.register_command(
		"get_errors",
		"List the errors and warnings logged so far, oldest first, with their stacks.",
		Schema.object(Paging.with_list_arguments({}, 50)),
		_get_errors,
		READ
	)
	FileReads.register_save_read(mcp)


func _screenshot(args: Dictionary) -> GmcpReply:
	return await Screenshot.take(_game.tree.root, args["scale"])


func _performance(_args: Dictionary) -> Dictionary:
	var figures := {
		"process_ms": Performance.get_monitor(Performance.TIME_PROCESS) * 1000.0,
		"physics_ms": Performance.get_monitor(Performance.TIME_PHYSICS_PROCESS) * 1000.0,
		"process_frames": Engine.get_process_frames(),
		"physics_frames": Engine.get_physics_frames(),
		"uptime_ms": Time.get_ticks_msec(),
		"paused": _game.tree.paused,
		"custom": {},
	}
	for figure: String in COUNTS:
		figures[figure] = int(Performance.get_monitor(COUNTS[figure]))
	for monitor in Performance.get_custom_monitor_names():
		figures["custom"][monitor] = Performance.get_custom_monitor(monitor)
	return figures


func _get_errors(args: Dictionary) -> GmcpReply:
	if not GmcpErrorLog.is_supported():
		var hint := "Read the game's output with `gmcp logs`."
		return GmcpReply.fail("UNSUPPORTED", "scripts can see errors only from Godot 4.5 on", hint)
	var entries := _errors.since(args["offset"])
	# The oldest may have been dropped, so the page can start later than was asked.
	var offset: int = entries[0]["index"] if entries else _errors.total()
	var total := offset + entries.size()
	return GmcpReply.ok(Paging.list("errors", entries.slice(0, args["limit"]), offset, total))
