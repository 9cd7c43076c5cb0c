@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The time that one command may wait, and the moments at which it looks.

signal ticked
signal framed

const GmcpCancellation := preload("../../core/cancellation.gd")
const GmcpReply := preload("../../core/reply.gd")
const GmcpGameState := preload("../game_state.gd")

const MAX_MS := 600_000
const TIMEOUT := {
	"type": "integer",
	"description": "How long to wait, in game time under the stepped clock. 0 looks once.",
	"minimum": 0,
	"maximum": MAX_MS,
	"default": 5000,
}
## For register_command: the longest wait, and time to act after it.
const CALL_TIMEOUT_MS := MAX_MS + 10_000
## How often a wait that passes no frames looks at a game that stands still.
const STILL_LOOK_MS := 20

## Whether the game was handed on or reset meanwhile.
var is_undone := false
## Whether that happened, or the caller gave up. The command must then do no more.
var is_cancelled := false

var _cancellation: GmcpCancellation
var _game: GmcpGameState
var _timeout_ms: int
var _start_ms: float
var _next_still_look_ms := 0


## To be made before the handler first awaits.
func _init(game: GmcpGameState, timeout_ms: int) -> void:
	_game = game
	_timeout_ms = timeout_ms
	_start_ms = game.now_ms()
	_cancellation = game.cancellation
	_cancellation.requested.connect(_cancel)
	game.undoing.connect(_undo)
	game.frames.ended.connect(_cancel)
	game.tree.physics_frame.connect(_tick)
	game.tree.process_frame.connect(_on_frame)
	if not _cancellation.is_holders:
		_cancellation.is_passive = true
		game.polled.connect(_on_poll)


func is_over() -> bool:
	# The margin keeps a rounding error from adding a frame under the stepped clock.
	return is_cancelled or _game.now_ms() - _start_ms >= _timeout_ms - 0.001


## Returns before the next physics or process step, so that a look sees what each one leaves.
func next_step() -> void:
	await ticked


## Returns as the next process frame begins.
func next_frame() -> void:
	await framed


## To ask just before acting, as the caller may have given up during a long frame.
func may_act() -> bool:
	return not (is_cancelled or _cancellation.is_requested())


func failure(expected: String, seen: String, is_ambiguous: bool = false) -> GmcpReply:
	if is_undone:
		var cause := "the game was reset or handed on during the wait for " + expected
		return GmcpReply.fail("COMMAND_FAILED", cause)
	if is_cancelled:
		return GmcpReply.cancelled()
	var message := "waited %d ms for %s; last seen: %s" % [_timeout_ms, expected, seen]
	if is_ambiguous:
		return GmcpReply.fail("AMBIGUOUS_NODE", message, "Narrow the query, or give an index.")
	var hint := "node_find lists the matches, and timeout_ms allows more time."
	if _game.is_stepped:
		hint += " That is game time, in which a Thread or a socket hardly moves."
	if _cancellation.is_passive and _game.is_still():
		hint = "The game is paused, and only its holder's wait runs it. Use act's until, or resume."
	return GmcpReply.fail("WAIT_TIMEOUT", message, hint)


func _tick() -> void:
	ticked.emit()


func _on_frame() -> void:
	if _game.repeatable:
		_game.repeatable.background.keep_pace()
	_frame()


func _on_poll() -> void:
	if _game.is_still() and Time.get_ticks_msec() >= _next_still_look_ms:
		_next_still_look_ms = Time.get_ticks_msec() + STILL_LOOK_MS
		_frame()


func _frame() -> void:
	ticked.emit()
	framed.emit()


func _undo() -> void:
	is_undone = true
	is_cancelled = true


## Ends the wait without another frame, so that the next command finds the game free.
func _cancel() -> void:
	is_cancelled = true
	_frame()
