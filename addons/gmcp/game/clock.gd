@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Holds the main loop, and serves clients from there: between commands under the stepped clock, and
## under the real one while a pool's game waits for its next holder or a client has paused it.
##
## It holds in a deferred call that follows `process_frame`. A handler that awaits that signal
## therefore answers with the very state that is then held, and input sent from the hold is new to
## every `_process` of this frame and to the next physics frame.

const GmcpDispatcher := preload("../core/dispatcher.gd")
const Lazy := preload("../core/lazy.gd")
const GmcpReply := preload("../core/reply.gd")
const GmcpGameState := preload("game_state.gd")

## The nap between looks at the sockets is this fraction of the time since the last request.
const NAP_DIVISOR := 50.0
const SHORTEST_NAP_USEC := 100
const LONGEST_NAP_USEC := 20_000
## While frames run, a look at the sockets would cost more than a light frame does.
const RUNNING_POLL_USEC := 2000
## How long a chain of deferred calls is run out after a command: layout, then resize, then redraw.
const SETTLE_ROUNDS := 8
## The engine frees its queue of deferred calls only when a frame goes on, and that queue is finite.
const MAX_SETTLES_A_FRAME := 10_000
## A reset may have asked for a change of scene, which takes place at the end of the frame.
const FRAMES_AFTER_RESET := GmcpGameState.START_FRAMES + 1
const NEVER := 1 << 62
## The audio server takes no speed of 0.
const HALTED := 1.0 / (1 << 30)

var _game: GmcpGameState
var _dispatcher: GmcpDispatcher
## Serves what has arrived, and tells whether anything had.
var _serve: Callable
var _has_window := DisplayServer.get_name() != "headless"
var _close_requested := false
## Whether a person is watching a replay, whose frames are then to take their real time.
var _is_paced := OS.get_environment("GMCP_PACED") == "1"
var _next_frame_usec := 0
var _last_request_usec := 0
var _next_poll_usec := 0
var _settled_changes := 0
var _settles := 0
## The process frame from which the loop is held.
var _holds_from := 0


func _init(game: GmcpGameState, dispatcher: GmcpDispatcher, serve: Callable) -> void:
	_game = game
	_dispatcher = dispatcher
	_serve = serve
	game.tree.process_frame.connect(_on_frame)
	game.tree.root.close_requested.connect(_on_close_requested)
	if game.waits:
		dispatcher.needed.connect(_on_needed)
		dispatcher.was_reset.connect(_on_reset)
	elif not game.is_stepped:
		_holds_from = NEVER
	elif _has_window:
		DisplayServer.window_set_vsync_mode(DisplayServer.VSYNC_DISABLED)


## Serves the requests by which games run in step. Null if the reply follows a frame.
func route(connection: RefCounted, request: Dictionary) -> GmcpReply:
	var args: Dictionary = request["args"] if request.get("args") else {}
	if request["command"] == "gmcp.partners" and args.get("partners") is Array:
		if _game.lockstep == null:
			_game.lockstep = Lazy.script_at("game/stepped/lockstep.gd").new(_game.tree, args["id"])
		_game.lockstep.introduce(args["partners"], request.get("fence", 0))
		return GmcpReply.ok({})
	if _game.lockstep == null or not args.get("present") is Dictionary:
		return GmcpReply.refuse("UNSUPPORTED", "no other game runs in step with this one")
	_game.repeatable.background.keep_pace()
	return _game.lockstep.follow(connection, request, _dispatcher.needs_frames())


func _on_frame() -> void:
	_close_requested = false
	_settles = 0
	if _is_paced and _game.is_stepped:
		OS.delay_usec(maxi(_next_frame_usec - Time.get_ticks_usec(), 0))
		_next_frame_usec = Time.get_ticks_usec() + int(1e6 / Engine.physics_ticks_per_second)
	if _game.is_ready():
		# A command that this frame ends may yet pause the game.
		_hold_or_wait.call_deferred()


func _hold_or_wait() -> void:
	if _game.is_still():
		_hold(0)
	elif _may_hold():
		_wait()


func _on_needed() -> void:
	_holds_from = NEVER


func _on_reset() -> void:
	_holds_from = Engine.get_process_frames() + FRAMES_AFTER_RESET


func _may_hold() -> bool:
	var is_due := _game.is_still() or Engine.get_process_frames() >= _holds_from
	return is_due and not (_game.is_quitting or _close_requested)


## Stands still under the real clock, until the game is needed.
func _wait() -> void:
	if _dispatcher.needs_frames():
		return
	_last_request_usec = Time.get_ticks_usec()
	while _may_hold() and not _dispatcher.needs_frames():
		_serve_or_nap(false)
	forget_lost_time()


## The engine would make up for it with up to this many steps, and a delta to match.
func forget_lost_time() -> void:
	if not _game.is_stepped:
		_game.frames.limit(1)


## The engine ends, or the game decides not to, in the rest of the frame.
func _on_close_requested() -> void:
	_close_requested = true


## Returns when a frame is to pass, or to let deferred calls run and be called again behind them.
func _hold(rounds: int) -> void:
	while _may_hold():
		if _settled_changes != _dispatcher.changes and _settles < MAX_SETTLES_A_FRAME:
			_settled_changes = _dispatcher.changes
			_settles += 1
			rounds = SETTLE_ROUNDS
		if rounds > 0:
			_hold.call_deferred(rounds - 1)
			return
		if _game.lockstep and _game.lockstep.owes_frame():
			return
		var is_running := _dispatcher.needs_frames()
		if is_running and Time.get_ticks_usec() < _next_poll_usec:
			if _game.lockstep == null or _game.lockstep.lead(_goes_on):
				return
			continue
		if not is_running:
			forget_lost_time()
		_serve_or_nap(is_running)


## While another game runs its frame.
func _goes_on() -> bool:
	if Time.get_ticks_usec() >= _next_poll_usec:
		_serve_or_nap(true)
	return _may_hold() and _dispatcher.needs_frames()


func _serve_or_nap(is_running: bool) -> void:
	var was_asked: bool = _serve.call()
	var now := Time.get_ticks_usec()
	_next_poll_usec = now + RUNNING_POLL_USEC
	if was_asked or is_running:
		_last_request_usec = now
	else:
		_nap(now - _last_request_usec)


func _nap(idle_usec: int) -> void:
	# A sound would otherwise play on. Commands run between naps, and so see the game's own speed.
	var speed := AudioServer.playback_speed_scale
	if _game.is_still() and not _game.is_stepped:
		AudioServer.playback_speed_scale = HALTED
	OS.delay_usec(clampi(int(idle_usec / NAP_DIVISOR), SHORTEST_NAP_USEC, LONGEST_NAP_USEC))
	AudioServer.playback_speed_scale = speed
	if _has_window:
		DisplayServer.process_events()
