@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## The game's errors as news: one episode for an error and its repeats, so a flood is told once.

## The most physics frames from one repeat to the next.
const GAP_FRAMES := 60
const SHOWN := 50
## More than are shown, or a flood of many lines would begin new episodes in every frame.
const REMEMBERED := 1000
const MAX_TEXT_CHARS := 400

var _latest: Array[Dictionary] = []
## By text, the longest silent first: an episode, and the frame of its last repeat.
var _open := {}


func note(index: int, summary: String) -> void:
	var text := summary.left(MAX_TEXT_CHARS)
	var frame := Engine.get_physics_frames()
	var open: Dictionary = _open.get(text, {})
	if open.is_empty() or frame - open["frame"] > GAP_FRAMES:
		open = {"episode": {"index": index, "text": text, "count": 0}}
		_latest.append(open["episode"])
		if _latest.size() > SHOWN:
			_latest.pop_front()
	open["episode"]["count"] += 1
	open["frame"] = frame
	_open.erase(text)
	_open[text] = open
	if _open.size() > REMEMBERED:
		for oldest: String in _open:
			_open.erase(oldest)
			break


func latest() -> Array[Dictionary]:
	return _latest.duplicate(true)


func clear() -> void:
	_latest.clear()
	_open.clear()
