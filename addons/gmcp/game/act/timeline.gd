@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## The inputs of one act, each begun in its frame and played beside any others.

const GmcpCancellation := preload("../../core/cancellation.gd")
const GmcpReply := preload("../../core/reply.gd")
const GmcpGameState := preload("../game_state.gd")


## One entry of `inputs`.
class GmcpTrack:
	## The frame in which it begins, or -1 to follow all those before it.
	var frame := -1
	## After how many frames it begins again, or 0.
	var every := 0
	## Takes no arguments, and may await. Its reply's data is the steps to play, if it is an Array.
	var begin: Callable
	var has_begun := false
	var has_repeated := false
	var begun_in := 0
	## Whether [member begin] has yet to return.
	var is_busy := false
	## Each is a Callable, or a number of frames to wait.
	var steps := []
	## The frame of the next step.
	var due := 0

	func is_done(now: int) -> bool:
		return has_repeated or is_idle(now)

	func is_idle(now: int) -> bool:
		return has_begun and not is_busy and steps.is_empty() and due <= now


## That of the first entry to fail, or null.
var failure: GmcpReply

var _game: GmcpGameState
var _caller: GmcpCancellation
var _tracks: Array[GmcpTrack] = []
## The frame in which an entry last began.
var _last_begun := -1


func _init(game: GmcpGameState) -> void:
	_game = game
	_caller = game.cancellation


func add(frame: int, every: int, begin: Callable) -> void:
	var track := GmcpTrack.new()
	track.frame = frame
	track.every = every
	track.begin = begin
	_tracks.append(track)


## Sends what is due in frame [param now]. Call it as a process frame begins.
func play(now: int) -> void:
	# Releases go first, so that a key can be pressed again in the same frame.
	for track in _tracks:
		_advance(track, now)
	var is_turn := true
	for track in _tracks:
		var is_due := is_turn if track.frame < 0 else track.frame <= now
		var is_due_again := track.every > 0 and now >= track.begun_in + track.every
		if failure == null and (is_due_again and track.is_idle(now) if track.has_begun else is_due):
			_begin(track, now)
			_advance(track, now)
		is_turn = is_turn and track.is_done(now)


## The next frame in which something is to be sent, or else [param latest].
func next_due(now: int, latest: int) -> int:
	for track in _tracks:
		var due := track.due if track.has_begun else track.frame
		if track.every > 0 and track.is_idle(now):
			due = track.begun_in + track.every
		if due > now:
			latest = mini(latest, due)
	return latest


func is_done(now: int) -> bool:
	return _tracks.all(func(track: GmcpTrack) -> bool: return track.is_done(now))


## Whether a click or the like is under way, which cannot be cut short.
func is_busy() -> bool:
	return _tracks.any(func(track: GmcpTrack) -> bool: return track.is_busy)


## Whether the game has had every input for a frame, and at most their releases are left.
func is_sent(now: int) -> bool:
	for track in _tracks:
		if not track.has_begun or track.is_busy or _sends(track).size() > 1:
			return false
	return failure == null and now > _last_begun


## Lets go of what is pressed for a number of frames. Of a longer gesture, that is its last step.
func release() -> void:
	for track in _tracks:
		for step: Callable in _sends(track).slice(-1):
			step.call()
		track.steps.clear()


func _begin(track: GmcpTrack, now: int) -> void:
	track.has_repeated = track.has_begun
	track.has_begun = true
	track.begun_in = now
	track.is_busy = true
	_last_begun = now
	# A command that waits takes its caller from there, as a handler does.
	var running := _game.cancellation
	_game.cancellation = _caller
	_game.coroutines.start(_await_reply.bind(track, now))
	_game.cancellation = running


func _await_reply(track: GmcpTrack, now: int) -> void:
	var reply: GmcpReply = await track.begin.call()
	track.is_busy = false
	if reply == null:
		reply = GmcpReply.fail("SCRIPT_ERROR", "it ended in an error, which get_errors has")
	if reply.code and failure == null:
		failure = reply
		failure.message = "inputs[%d]: %s" % [_tracks.find(track), reply.message]
	elif reply.data is Array:
		# One more frame shows the game the last step, before the next entry begins.
		track.steps = reply.data + [1]
		track.due = now


static func _advance(track: GmcpTrack, now: int) -> void:
	while track.steps and track.due <= now:
		var step: Variant = track.steps.pop_front()
		if step is Callable:
			(step as Callable).call()
		else:
			track.due = now + step


static func _sends(track: GmcpTrack) -> Array:
	return track.steps.filter(func(step: Variant) -> bool: return step is Callable)
