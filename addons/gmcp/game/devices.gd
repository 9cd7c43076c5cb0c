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
## What was sent while a client had the game paused. A paused node would never get it.
var _queued: Array[Callable] = []
## Actions released just before a client's pause, which no frame has polled yet.
var _unseen_releases: Array[StringName] = []
## Counts undos. A gesture that outlasts one must not go on under the next holder.
var _undos := 0
## The game's own limit of physics frames to a process frame while that is lowered, or else 0.
var _usual_steps := 0


func _init(game: GmcpGameState) -> void:
	_game = game
	state = GmcpInputState.new(game.tree.root)
	game.resumed.connect(_catch_up)
	game.undoing.connect(_undo)


## [param point] is in the root viewport's coordinates.
func move_to(point: Vector2) -> void:
	send(state.move_mouse.bind(state.pointer.from_viewport(point)))


func click(point: Vector2, button: MouseButton = MOUSE_BUTTON_LEFT, double := false) -> void:
	var steps: Array = [state.move_mouse.bind(state.pointer.from_viewport(point))]
	steps += tap(Events.mouse_button(button), 1)
	if double:
		steps += [1] + tap(Events.mouse_button(button, true), 1)
	await perform(steps)


func type_text(text: String) -> void:
	await perform([type_now.bind(text)])


## [param name] is a key with any modifiers, such as "Ctrl+A".
func tap_key(name: String) -> void:
	await perform(tap(Events.chord(OS.find_keycode_from_string(name)), 1))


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
	if _game.is_held:
		_queued.append(step)
		if not _game.tree.process_frame.is_connected(_catch_up):
			# The game may also lift the pause by itself.
			_game.tree.process_frame.connect(_catch_up)
		return false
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
	# The game's own pause stays, as its menu may need that.
	var lifts_pause := _game.is_held
	if lifts_pause:
		_game.resume()
	var pressed: Array[StringName] = []
	for step: Variant in steps if lifts_pause and exact else steps + [1]:
		if undos != _undos or _game.frames.have_ended:
			return
		if step is Callable:
			(step as Callable).call()
		else:
			await _run(step, undos)
			pressed.assign(InputMap.get_actions().filter(Input.is_action_pressed))
	if lifts_pause and undos == _undos:
		_unseen_releases = pressed
		_game.hold()


## Returns as the process frame after exactly [param frames] physics frames begins.
func _run(frames: int, undos: int) -> void:
	var end := Engine.get_physics_frames() + frames
	while Engine.get_physics_frames() < end and undos == _undos and not _game.frames.have_ended:
		# An engine that is behind would run past the end to catch up.
		var left := end - Engine.get_physics_frames()
		if left < Engine.max_physics_steps_per_frame and _usual_steps == 0:
			_usual_steps = Engine.max_physics_steps_per_frame
			Engine.max_physics_steps_per_frame = left
		await _game.frames.next()
		if _usual_steps > 0:
			Engine.max_physics_steps_per_frame = _usual_steps
			_usual_steps = 0


func _catch_up() -> void:
	if _game.tree.paused:
		return
	if _game.tree.process_frame.is_connected(_catch_up):
		_game.tree.process_frame.disconnect(_catch_up)
	for action in _unseen_releases:
		# This dates the release anew, and sends no second event.
		if InputMap.has_action(action) and not Input.is_action_pressed(action):
			Input.action_release(action)
	_unseen_releases = []
	while _queued:
		(_queued.pop_front() as Callable).call()


func _undo() -> void:
	_undos += 1
	_queued.clear()
	_unseen_releases = []
	# A node that keeps track of what is held has to see it released.
	var was_held := _game.is_held
	if was_held:
		_game.tree.paused = false
	state.release_all()
	if was_held:
		_game.tree.paused = true
