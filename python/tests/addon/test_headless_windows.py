"""A headless game's dialogs and tooltips are as they would be on a screen."""

from test_find_clicks import BASE

DIALOGS = """extends "base.gd"
func _ready():
	add(self, FileDialog.new(), "Files")
func pop(is_dialog, placed, how, args):
	var window = AcceptDialog.new() if is_dialog else Window.new()
	add(self, window, "Popped", {"visible": false, "size": Vector2i(444, 190)})
	window.initial_position = placed
	for again in 2:
		window.hide()
		window.callv(how, args.map(str_to_var))
	var rect = [window.position.x, window.position.y, window.size.x, window.size.y]
	window.free()
	return rect
"""


def test_a_dialog_keeps_its_size_and_a_file_dialogs_field_is_found(project):
    case = project({"base.gd": BASE, "main.gd": DIALOGS})
    case.start("--clock", "stepped")
    for is_dialog in [False, True]:
        least = [55, 80] if is_dialog else [1, 1]
        # The rectangles are those of Godot on an X server.
        for placed, how, args, rect in [
            (0, "popup_centered", [], [354, 229, 444, 190]),
            (0, "popup_centered", ["Vector2i(600, 400)"], [276, 124, 600, 400]),
            (0, "popup", ["Rect2i(50, 60, 300, 200)"], [50, 60, 300, 200]),
            (0, "popup", ["Rect2i(50, 60, 0, 0)"], [50, 60, *least]),
            (2, "popup_centered", [], [354, 229, 444, 190]),
            (2, "popup_centered", ["Vector2i(600, 400)"], [276, 124, 600, 400]),
        ]:
            given = [is_dialog, placed, how, args]
            got = case.call("node_call", path=".", method="pop", args=given)["value"]
            assert all(abs(a - b) <= 1 for a, b in zip(got, rect, strict=True)), (given, got)

    assert case.call("node_find", type="LineEdit")["nodes"] == []
    case.call("node_call", path="Files", method="popup_centered")
    case.call("node_fill", type="LineEdit", index=-1, value="a.txt")
    assert case.call("node_get", path="Files", property="current_file")["value"] == "a.txt"


def test_a_tooltip_in_a_corner_keeps_off_the_pointer_without_a_window_too(project):
    main = """extends "base.gd"
func _ready():
	button(self, "Corner", Vector2(1080, 610), {"tooltip_text": "a long tooltip\\nof two lines"})
"""
    case = project({"base.gd": BASE, "main.gd": main}, "[gui]\ntimers/tooltip_delay_sec=0.0\n")
    case.start("--clock", "stepped")
    case.call("node_hover", name="Corner")
    case.call("wait_for", type="PopupPanel", visible=True)
    case.call("node_click", name="Corner")
    assert case.get("heard") == ["Corner"]
