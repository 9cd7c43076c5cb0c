@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The commands that observe a game: its figures, errors and files.

const GmcpErrorLog := preload("../core/error_log.gd")
const FileReads := preload("../core/file_reads.gd")
const Paging := preload("../core/paging.gd")
const GmcpReply := preload("../core/reply.gd")
const Schema := preload("../core/schema.gd")
const GmcpGameState := preload("game_state.gd")

const READ := {"access": "read"}
const SCOPE := {
	"type": "string",
	"description": "All, only start-up's, or those that the current lease answers for.",
	"enum": ["all", "start", "lease"],
	"default": "all",
}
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
		"performance",
		"Read frame times, memory, object counts and the game's custom monitors.",
		Schema.object(),
		_performance,
		READ
	)
	mcp.register_command(
		"get_errors",
		"List the errors and warnings logged so far, oldest first, with their stacks.",
		Schema.object(Paging.with_list_arguments({"scope": SCOPE}, 50)),
		_get_errors,
		READ
	)
	FileReads.register_save_read(mcp)


func _performance(_args: Dictionary) -> Dictionary:
	var figures := {
		"process_ms": Performance.get_monitor(Performance.TIME_PROCESS) * 1000.0,
		"physics_ms": Performance.get_monitor(Performance.TIME_PHYSICS_PROCESS) * 1000.0,
		"process_frames": Engine.get_process_frames(),
		"physics_frames": Engine.get_physics_frames(),
		"ticks_per_second": Engine.physics_ticks_per_second,
		"uptime_ms": Time.get_ticks_msec(),
		"paused": _game.is_paused or _game.tree.paused,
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
	var scope: String = args["scope"]
	var limit: int = args["limit"]
	var in_scope := _errors.since(0, scope)
	# The offset is an index, which stays good however many are dropped or out of scope.
	var rest := in_scope.filter(func(it: Dictionary) -> bool: return it["index"] >= args["offset"])
	var page := rest.slice(0, limit)
	var total := _errors.total() if scope == "all" else in_scope.size()
	var next: int = page[-1]["index"] + 1 if page else 0
	var data := {"errors": page}
	data.merge(Paging.fields("errors", total, page.size(), rest.size() > limit, "offset", next))
	return GmcpReply.ok(data)
