@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Ends a game as closing its window does, but without leaving it the choice.

## For what the game defers or awaits before it quits by itself.
const GRACE_FRAMES := 10

var _tree: SceneTree
var _frames := 0


func _init(tree: SceneTree) -> void:
	_tree = tree
	_request.call_deferred()


func _request() -> void:
	_tree.process_frame.connect(_on_frame)
	_notify(_tree.root)
	_tree.root.close_requested.emit()


func _on_frame() -> void:
	_frames += 1
	if _frames == GRACE_FRAMES:
		_tree.quit()


## Unlike propagate_notification, Godot leaves out other windows. A dialog would take it for Cancel.
static func _notify(node: Node) -> void:
	node.notification(Node.NOTIFICATION_WM_CLOSE_REQUEST)
	for child: Variant in node.get_children(true):
		if is_instance_valid(child) and not child is Window:
			_notify(child)
