@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Waits for frames, which return when the game ends. Godot reports the locals of a function that is
## still suspended at exit as leaked.

signal ended
signal framed
signal ticked

## No frame will pass any more, so nothing may begin to wait for one.
var have_ended := false

var _tree: SceneTree
var _is_stepped: bool


func _init(tree: SceneTree, is_stepped: bool) -> void:
	_tree = tree
	_is_stepped = is_stepped


## To await in place of `process_frame`.
func next() -> Signal:
	return _relay(_tree.process_frame, framed)


## Waits out exactly [param count] physics frames, and returns at the start of the next, before any
## node has processed it. Call it outside a physics frame, where handlers start.
## Under the stepped clock it returns where the clock holds, just after the last of those frames.
func wait(count: int) -> void:
	if _is_stepped and count > 0:
		var last := Engine.get_physics_frames() + count
		while Engine.get_physics_frames() < last and not have_ended:
			await next()
		return
	for _frame in count + 1:
		if not have_ended:
			await _relay(_tree.physics_frame, ticked)


func end() -> void:
	have_ended = true
	# The commands describe nodes that have left the tree, in replies that nobody gets.
	var prints_errors := Engine.print_error_messages
	Engine.print_error_messages = false
	ended.emit()
	ticked.emit()
	framed.emit()
	Engine.print_error_messages = prints_errors


## Connects only now, so that what the game already awaits runs first.
static func _relay(from: Signal, to: Signal) -> Signal:
	if not from.is_connected(to.emit):
		from.connect(to.emit, CONNECT_ONE_SHOT)
	return to
