@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Waits for frames, which return when the game ends. Godot reports the locals of a function that is
## still suspended at exit as leaked.

signal ended
signal framed

## No frame will pass any more, so nothing may begin to wait for one.
var have_ended := false

var _tree: SceneTree
## The game's own limit of physics frames to a process frame while that is lowered, or else 0.
var _usual_steps := 0


func _init(tree: SceneTree) -> void:
	_tree = tree
	tree.process_frame.connect(_lift_limit)


## To await in place of `process_frame`.
func next() -> Signal:
	return _relay(_tree.process_frame, framed)


## Lets at most [param steps] physics frames come before the next process frame. An engine that is
## behind would run more, to catch up.
func limit(steps: int) -> void:
	if steps < Engine.max_physics_steps_per_frame:
		if _usual_steps == 0:
			_usual_steps = Engine.max_physics_steps_per_frame
		Engine.max_physics_steps_per_frame = steps


## Returns as the process frame after exactly [param count] physics frames begins, which is where
## the clock holds. Call it outside a physics frame, where handlers start.
func wait(count: int) -> void:
	var last := Engine.get_physics_frames() + count
	while Engine.get_physics_frames() < last and not have_ended:
		limit(last - Engine.get_physics_frames())
		await next()


## With [param is_exact] it has one physics frame, whatever the real clock says.
func pass_one(is_exact: bool) -> void:
	if is_exact:
		await wait(1)
	else:
		await next()


func end() -> void:
	have_ended = true
	# The commands describe nodes that have left the tree, in replies that nobody gets.
	var prints_errors := Engine.print_error_messages
	Engine.print_error_messages = false
	ended.emit()
	framed.emit()
	Engine.print_error_messages = prints_errors


func _lift_limit() -> void:
	if _usual_steps > 0:
		Engine.max_physics_steps_per_frame = _usual_steps
		_usual_steps = 0


## Connects only now, so that what the game already awaits runs first.
static func _relay(from: Signal, to: Signal) -> Signal:
	if not from.is_connected(to.emit):
		from.connect(to.emit, CONNECT_ONE_SHOT)
	return to
