"""Input is a device's: the same record from real X input, and under every clock and stretch."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

PROBE = {"main.gd": (Path(__file__).parent / "input_probe.gd").read_text()}
SIZE = "[display]\nwindow/size/viewport_width=400\nwindow/size/viewport_height=300\n"
BUTTON, FIELD, AREA, EMPTY = [250, 120], [250, 180], [360, 40], [50, 50]
SOURCE, BIN = [60, 180], [60, 240]
IDLE = {"actions": [], "keys": [], "physical": [], "mask": 0, "vector": 0, "axis": 0, "pads": []}
needs_xvfb = pytest.mark.skipif(not shutil.which("Xvfb"), reason="needs Xvfb")

# Each gesture as gmcp's commands, and as xdotool's.
GESTURES = {
    "key": ([{"key": "Space"}], ["keydown space", "keyup space"]),
    "action": ([{"action": "right"}], ["keydown d", "keyup d"]),
    "shortcut": (
        [{"action": "save"}],
        ["keydown Control_L", "keydown s", "keyup s", "keyup Control_L"],
    ),
    "click": (
        [{"mouse_button": "left", "position": BUTTON}],
        ["move 250 120", "mousedown 1", "mouseup 1"],
    ),
    "shift click on an area": (
        [
            {"key": "Shift", "pressed": True},
            {"mouse_button": "right", "position": AREA},
            {"key": "Shift", "pressed": False},
        ],
        ["keydown Shift_L", "move 360 40", "mousedown 3", "mouseup 3", "keyup Shift_L"],
    ),
    "relative": ([{"relative": [-30, 20]}], ["mousemove_relative -- -30 20"]),
    "wheel": ([{"mouse_button": "wheel_down"}], ["click 5"]),
    "drag": (
        [{"mouse_button": "left", "position": SOURCE, "to": BIN}],
        [
            "move 60 180",
            "mousedown 1",
            *(f"move 60 {y}" for y in (195, 210, 225, 240)),
            "mouseup 1",
        ],
    ),
    "text": (
        [{"mouse_button": "left", "position": FIELD}, {"text": "h!"}, {"key": "Enter"}],
        [
            *("move 250 180", "mousedown 1", "mouseup 1"),
            *("keydown h", "keyup h", "keydown Shift_L", "keydown 1", "keyup 1", "keyup Shift_L"),
            *("keydown Return", "keyup Return"),
        ],
    ),
}


def ask(game, method, *options):
    return game.call("node_call", *options, path=".", method=method)["value"]


def record(game):
    """What the probe has recorded, once it has had a frame of each kind to poll in."""
    game.call("input", text="")
    taken = ask(game, "take")
    return taken | {"events": [json.loads(it) for it in taken["events"]]}


def play(game):
    game.call("input", position=[5, 5])
    record(game)
    records = {}
    for name, (commands, _) in GESTURES.items():
        for args in commands:
            assert "warning" not in game.call("input", **args)
        records[name] = record(game)
    return records


def edges(action, ticks=1):
    kinds = [f"{loop} {edge}{action}" for loop in ("process", "physics") for edge in ("+", "-", "")]
    return dict.fromkeys(kinds, 1) | {f"ticks {action}": ticks}


def without_ticks(taken):
    """How long xdotool holds a key is up to the machine."""
    return taken | {"seen": {k: v for k, v in taken["seen"].items() if not k.startswith("ticks")}}


class Xdotool:
    def __init__(self, machine, game, row):
        secret = machine.registry / "slots" / f"{row['slot']}.xauthority"
        self.env = os.environ | {"DISPLAY": row["display"], "XAUTHORITY": str(secret)}
        self.machine, self.game, self.pid = machine, game, row["pid"]
        self.left, self.top, _ = ask(game, "layout")

    def do(self, step):
        words = step.split()
        if words[0] == "move":
            words = ["mousemove", str(self.left + int(words[1])), str(self.top + int(words[2]))]
        before = ask(self.game, "count_events")
        # A real wheel is pressed and released at once. Between the two, Godot sees a side button.
        os.kill(self.pid, signal.SIGSTOP)
        try:
            subprocess.run(["xdotool", *words], env=self.env, check=True)
        finally:
            os.kill(self.pid, signal.SIGCONT)
        self.machine.wait_until(lambda: ask(self.game, "count_events") > before)
        self.game.call("input", text="")


@needs_xvfb
@pytest.mark.skipif(not shutil.which("xdotool"), reason="needs xdotool")
def test_a_game_records_the_same_from_x_and_from_gmcp(project, machine):
    game = project(PROBE, SIZE)
    xdotool = Xdotool(machine, game, game.start(window=True))
    # With no window manager, the first click is spent on giving the window the focus.
    for step in ("move 5 5", "click 2"):
        xdotool.do(step)
    record(game)
    real = {}
    for name, (_, steps) in GESTURES.items():
        for step in steps:
            xdotool.do(step)
        real[name] = without_ticks(record(game))
    assert real["text"]["text"] == "h!"
    for window in (True, False):
        game.gmcp("stop", "--all")
        game.start(window=window)
        for name, taken in play(game).items():
            assert without_ticks(taken) == real[name], (name, window)


def test_every_clock_shows_each_edge_once(project):
    game = project(PROBE, SIZE)
    game.start()
    running = play(game)
    assert {name: taken["seen"] for name, taken in running.items() if "area" not in name} == {
        "key": edges("jump"),
        "action": edges("right"),
        "shortcut": edges("save") | {"button": 1},
        "click": {"hover": 1, "button": 1},
        "relative": {},
        "wheel": {},
        "drag": {"drop": 1},
        "text": {},
    }
    assert running["shift click on an area"]["seen"] == edges("fire") | {"area +": 1, "area -": 1}
    for clock in ("real", "stepped"):
        game.gmcp("stop", "--all")
        game.start("--clock", clock)
        if clock == "real":
            game.call("pause")
        for name, taken in play(game).items():
            assert taken == running[name], (name, clock)
        assert game.call("get_errors")["errors"] == []


@pytest.mark.parametrize("clock", ["real", "stepped"])
def test_a_press_between_steps_waits_for_the_next(project, clock):
    game = project(PROBE, SIZE)
    game.start("--clock", clock)
    game.call("pause")
    start = game.get("ticks")
    for pressed in (True, False):
        assert game.call("input", action="jump", pressed=pressed) == {"queued": True}
        game.call("step", frames=5)
    game.call("input", action="right", frames=3)
    assert game.get("ticks") == start + 13
    taken = record(game)
    assert taken["seen"] == edges("jump", 5) | edges("right", 3)
    assert [it["pressed"] for it in taken["events"] if it["in"] == "unhandled"] == [True, False] * 2


def test_a_slow_game_is_pressed_for_exactly_the_frames_asked(project):
    game = project(PROBE, SIZE)
    game.start(flags=["--max-fps", "15"])
    for frames in (1, 6):
        game.call("input", action="jump", frames=frames)
        assert ask(game, "take")["seen"] == edges("jump", frames)


@pytest.mark.parametrize(
    ("stretch", "scale"),
    [
        ('mode="disabled"', 1),
        ('mode="canvas_items"', 2),
        ('mode="canvas_items"\nwindow/stretch/aspect="expand"', 2),
        ('mode="viewport"', 1),
    ],
)
@needs_xvfb
def test_a_headless_game_is_laid_out_and_clicked_as_in_a_window(project, stretch, scale):
    window = "window/size/window_width_override=1000\nwindow/size/window_height_override=600\n"
    game = project(PROBE, f"{SIZE}{window}window/stretch/{stretch}\n")
    layouts = set()
    for window in (True, False):
        game.start(window=window)
        layouts.add(ask(game, "layout")[2])
        game.call("input", mouse_button="left", position=[it * scale for it in BUTTON])
        assert ask(game, "take")["seen"] == {"hover": 1, "button": 1}
        assert ask(game, "state")["mouse"] == BUTTON
        game.gmcp("stop", "--all")
    assert len(layouts) == 1


def test_gamepads_fingers_wheels_and_double_clicks(project):
    game = project(PROBE, SIZE)
    game.start()

    def send(*fields, **args):
        game.call("input", **args)
        events = [it for it in record(game)["events"] if it["in"] == "input"]
        return [tuple(it[field] for field in fields) for it in events if set(fields) <= set(it)]

    game.call("input", action="right", strength=0.5, pressed=True)
    assert ask(game, "state").items() >= {"actions": ["right"], "vector": 0.5, "axis": 0.6}.items()
    game.call("input", action="right", pressed=True)
    assert ask(game, "state").items() >= {"keys": ["D"], "vector": 1, "axis": 0}.items()
    game.call("input", action="right", pressed=False)
    record(game)
    assert send("axis_value", gamepad_axis="left_x", strength=-0.5) == [(-0.5,), (0,)]
    assert send("strength", "pressed", action="bare", strength=0.25) == [(0.25, 1), (0.25, 0)]
    for args in ({"gamepad_button": "x", "device": 1}, {"action": "pad"}):
        states = [it for (it,) in send("state", **args)]
        assert [(it["pads"], it["actions"]) for it in states] == [([1], ["pad"]), ([], [])]

    clicks = send("pressed", "double_click", mouse_button="left", position=EMPTY, double=True)
    assert clicks == [(1, 0), (0, 0), (1, 1), (0, 0)]
    assert send("button_index", "button_mask", mouse_button="wheel_up") == [(4, 8), (4, 0)]
    assert send("position", "relative", relative=[900, 0]) == [("(399.0, 50.0)", "(900.0, 0.0)")]

    game.call("input", touch=0, position=[210, 230], to=[399, 230])
    assert record(game)["slider"] == 100
    assert send("index", "pressed", touch=1, position=EMPTY, pressed=True) == [(1, True)]
    assert send("index", "relative", touch=1, position=[55, 50], pressed=True) == [
        (1, "(5.0, 0.0)")
    ]
    assert send("index", "position", touch=1, pressed=False) == [(1, "(55.0, 50.0)")]
    assert game.call("get_errors")["errors"] == []


SWIPED = """extends Node
var speeds = []
func _input(event):
	if event.get("relative"):
		speeds.append([event.get_class(), event.velocity.x, event.screen_velocity.x])
"""


@pytest.mark.parametrize(("clock", "window"), [("stepped", False), ("real", True)])
@pytest.mark.parametrize("device", [{"mouse_button": "left"}, {"touch": 0}], ids=str)
def test_a_swipe_has_the_speed_of_its_frames(project, device, clock, window):
    game = project({"main.gd": SWIPED}, SIZE)
    game.start("--clock", clock, window=window)
    game.call("input", position=[10, 10], to=[50, 10], frames=5, **device)
    kinds = ["InputEventMouseMotion", *["InputEventScreenDrag"] * ("touch" in device)]
    speeds = game.call("node_get", path=".", property="speeds")["value"]
    assert speeds == [[kind, 600, 600] for kind in kinds] * 4


def test_input_without_a_target_or_a_meaning_is_refused(project):
    menu = "extends Node\nvar field := LineEdit.new()\nfunc _ready(): add_child(field)\n"
    game = project({"main.gd": menu}, SIZE)
    game.start()
    for args, cause in [
        ({"mouse_button": "left", "position": [400, 10]}, "outside the game's 400 by 300"),
        ({"mouse_button": "left", "position": EMPTY, "to": [-1, 0]}, "outside"),
        ({"touch": 0}, "needs a position"),
        ({"text": "hello"}, "nothing would receive"),
        ({"key": "Crtl+S"}, "no key"),
        ({"key": "A", "strength": 0.5}, "goes only with"),
        ({"action": "ui_left", "strength": -1}, "only a stick"),
        ({"mouse_button": "left", "double": True, "pressed": True}, "not both"),
    ]:
        assert cause in game.refused("input", **args)["message"]
    game.call("input", mouse_button="left", position=[10, 10])
    game.call("input", text="Zoë 1?")
    assert game.get("field:text") == "Zoë 1?"


@contextlib.contextmanager
def leased(game):
    lease = game.gmcp("lease", "acquire")["lease"]
    yield ("--lease", lease)
    game.gmcp("lease", "release", lease)


@pytest.mark.parametrize("window", [False, pytest.param(True, marks=needs_xvfb)])
def test_the_next_holder_finds_nothing_held(project, window):
    game = project(PROBE, SIZE)
    game.start(window=window)
    home = ask(game, "state")["mouse"]
    with leased(game) as lease:
        for args in [
            {"mouse_button": "left", "position": BUTTON},
            {"key": "Shift+D"},
            {"action": "bare"},
            {"gamepad_axis": "left_x"},
            {"gamepad_button": "x"},
        ]:
            game.call("input", *lease, pressed=True, **args)
        game.call("pause", *lease)
        game.call("input", *lease, key="Space", pressed=True)
        ask(game, "take", *lease)
    with leased(game) as lease:
        game.call("step", *lease, frames=2)
        assert ask(game, "state", *lease) == IDLE | {"mouse": home}
        taken = ask(game, "take", *lease)
    assert "button" not in taken["seen"]
    events = [json.loads(it) for it in taken["events"]]
    keys = [(it["keycode"], it["pressed"]) for it in events if "keycode" in it]
    assert (ord("D"), False) in keys
    assert (ord(" "), True) not in keys


@needs_xvfb
def test_a_pointer_that_may_not_be_moved_is_reported(project, monkeypatch):
    monkeypatch.setenv("GMCP_WARP_POINTER", "0")
    game = project(PROBE, SIZE)
    game.start(window=True)
    home = ask(game, "state")["mouse"]
    assert "does not follow" in game.call("input", mouse_button="left", position=BUTTON)["warning"]
    assert ask(game, "take")["seen"]["button"] == 1
    assert ask(game, "state")["mouse"] == home


def test_a_key_may_be_named_by_its_sign(project):
    main = """extends Node
var keys := []
func _input(event):
	if event.pressed and event.keycode < KEY_SPECIAL: keys.append(event.as_text_keycode())
"""
    game = project({"main.gd": main})
    game.start()
    for key in ("Ctrl+,", "Ctrl+Comma", "/", "?", "Ctrl++", "a"):
        game.call("input", key=key)
    expected = ["Ctrl+Comma", "Ctrl+Comma", "Slash", "Shift+Slash", "Ctrl+Shift+Equal", "A"]
    assert [sorted(it.split("+")) for it in game.get("keys")] == [
        sorted(it.split("+")) for it in expected
    ]
    for key in ("Ctrl+", "Crtl+,", "", ",,"):
        assert "no key" in game.refused("input", key=key)["message"]
