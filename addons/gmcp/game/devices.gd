@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## A player's keyboard, mouse, gamepad and fingers, in time with the game's frames.
##
## Godot shows a press or a release as "just" made to one process frame and to the next physics
## frame. So events are sent as a process frame begins, before any node of the game has run.

const Events := preload("input_events.gd")
const GmcpGameState := preload("game_state.gd")
const GmcpInputState := preload("input_state.gd")

var state: GmcpInputState

var _game: GmcpGameState
## What was sent while a client had the game paused, which is not to change until it runs.
var _queued: Array[Callable] = []
## Counts undos. A gesture that outlasts one must not go on under the next holder.
var _undos := 0


func _init(game: GmcpGameState) -> void:
	_game = game
	state = GmcpInputState.new(game.tree.root)
	game.resumed.connect(_catch_up)
	game.undoing.connect(_undo)


func type_now(text: String) -> void:
	for character in text:
		var events := state.still_needed(Events.typed(character))
		state.press(events)
		state.release(events)


## The steps of a press that lasts [param frames], for [method perform].
func tap(events: Array[InputEvent], frames: int) -> Array:
	var needed: Array[InputEvent] = []
	var press := func() -> void:
		needed.assign(state.still_needed(events))
		state.press(needed)
	var release := state.release.bind(needed)
	var button := events.back() as InputEventMouseButton
	# A wheel cannot be held.
	if button and button.button_index in range(MOUSE_BUTTON_WHEEL_UP, MOUSE_BUTTON_XBUTTON1):
		return [press, release, frames]
	return [press, frames, release]


## Calls [param step] now or, after a client's pause, when the game next runs. True if now.
func send(step: Callable) -> bool:
	if _game.is_paused:
		_queued.append(step)
		if not _game.tree.process_frame.is_connected(_catch_up):
			# A wait or a call may also run the game.
			_game.tree.process_frame.connect(_catch_up, CONNECT_ONE_SHOT)
		return false
	_catch_up()
	step.call()
	return true


func has_queued() -> bool:
	return not _queued.is_empty()


## Each of [param steps] is a Callable, or a number of physics frames to run. One more frame shows
## the game the last of them, unless it is to be paused again after [param exact] frames.
func perform(steps: Array, exact := false) -> void:
	var undos := _undos
	if Engine.is_in_physics_frame():
		await _game.frames.next()
	var was_paused := _game.is_paused
	_game.resume()
	for step: Variant in steps if was_paused and exact else steps + [1]:
		if undos != _undos or _game.frames.have_ended:
			return
		if step is Callable:
			(step as Callable).call()
		else:
			await _run(step, undos)
	if was_paused and undos == _undos:
		_game.hold()


## Like [method GmcpFrames.wait], but an undo ends it.
func _run(frames: int, undos: int) -> void:
	var end := Engine.get_physics_frames() + frames
	while Engine.get_physics_frames() < end and undos == _undos and not _game.frames.have_ended:
		_game.frames.limit(end - Engine.get_physics_frames())
		await _game.frames.next()


func _catch_up() -> void:
	while _queued:
		(_queued.pop_front() as Callable).call()


func _undo() -> void:
	_undos += 1
	_queued.clear()
	state.release_all()
