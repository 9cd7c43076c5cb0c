"""A game sees the same tree, log and exit with the addon as without."""

import os
import shutil
import subprocess

import pytest
from conftest import ADDON
from wire import Wire

LOOKS = """extends Node
var first := look("member")
func _init(): look("init")
func _enter_tree(): look("enter")
func _ready(): look("ready")
func _exit_tree(): look("exit")
func _process(_delta):
	var unnamed := Node.new()
	add_child(unnamed)
	look(unnamed.name)
	print(Performance.get_monitor(Performance.OBJECT_ORPHAN_NODE_COUNT))
func look(moment: String) -> bool:
	var root: Window = Engine.get_main_loop().root
	var names := root.get_children().map(func(it): return [it.name, it.get_index()])
	var ends := [root.get_child(0).name, root.get_child(-1).name] if names else []
	print(moment, names, ends, root.get_child_count(), Engine.get_meta_list())
	return true
"""
USES = """extends Node
func _ready():
	print("found: ", get_node("/root/Gmcp") == Gmcp, Gmcp.register_command("a", "", {}, print))
"""
REGISTERS = "extends Node\nfunc register(_mcp): pass\n"
GMCP = 'Gmcp="*res://addons/gmcp/runtime.gd"\n'
OWN = ['Early="*res://main.gd"\n', 'Late="*res://main.gd"\n']

QUITS = """extends Node2D
signal never
func _ready():
	if Engine.get_process_frames() > 0:
		get_tree().quit()
	var button := Button.new()
	button.text = "Quit"
	button.button_down.connect(get_tree().quit)
	add_child(button)
	var field := LineEdit.new()
	field.position.y = 100
	field.text_changed.connect(get_tree().quit.unbind(1))
	add_child(field)
	Gmcp.register_command("of_node", "", {}, func(_args): await hang())
	Gmcp.command_received.connect(func(command, _args): is_due = command != "node_fill")
var is_due := false
var frames := 0
func _process(_delta):
	frames += int(is_due)
	if frames == 20:
		get_tree().quit()
func hang():
	await never
"""
HANDLERS = """extends RefCounted
signal never
func register(mcp):
	mcp.register_command("of_method", "", {}, hang)
	mcp.register_command("of_lambda", "", {}, func(args): return await hang(args))
	mcp.register_command("of_timer", "", {}, sleep)
func hang(_args):
	var local := RefCounted.new()
	await never
	return local
func sleep(_args):
	await Engine.get_main_loop().create_timer(1000).timeout
"""
IN_FLIGHT = {
    "node_click": {"text": "Quit"},
    "node_fill": {"type": "LineEdit", "value": "a"},
    "wait_for": {"name": "Nothing", "timeout_ms": 600_000},
    "step": {"frames": 3000},
    "input": {"key": "A", "frames": 3000},
    "node_call": {"path": ".", "method": "hang"},
    "of_node": {},
    "of_method": {},
    "of_lambda": {},
    "of_timer": {},
    "reset_game": {},
    "reload_scene": {},
}


@pytest.mark.parametrize("autoload", ["on", "off", "stand-in"])
def test_the_game_prints_the_same_wherever_the_autoload_is(project, autoload):
    case = project({"main.gd": LOOKS, "uses.gd": USES, "mcp/register.gd": REGISTERS})
    runtime = case.root / "addons/gmcp/runtime.gd"
    if autoload == "stand-in":
        shutil.copy(ADDON / "editor/stand_in.gd", runtime)
    elif autoload == "off":
        runtime.write_text(runtime.read_text().replace("OS.is_debug_build()", "false"))
    settings = (case.root / "project.godot").read_text().replace(GMCP, "")

    def output(*autoloads):
        (case.root / "project.godot").write_text(f"{settings}\n[autoload]\n{''.join(autoloads)}")
        words = [os.environ["GODOT_PATH"], "--headless", "--path", case.root, "--quit-after", "4"]
        done = subprocess.run(words, capture_output=True, text=True, timeout=120, check=True)
        return done.stdout + done.stderr

    without = output(*OWN)
    assert 'ready[[&"Early", 0], [&"Late", 1], [&"Main", 2]]' in without
    for place in range(3):
        assert output(*OWN[:place], GMCP, *OWN[place:]) == without
    assert "found: true0" in output('Uses="*res://uses.gd"\n', GMCP)


@pytest.mark.parametrize("clock", ["real", "stepped"])
@pytest.mark.parametrize("command", IN_FLIGHT)
def test_a_game_that_quits_during_a_command_leaks_nothing(project, by_hand, clock, command):
    case = project({"main.gd": QUITS, "mcp/register.gd": HANDLERS})
    flags = ["--fixed-fps", "60"] if clock == "stepped" else []
    game = by_hand(case, *flags, GMCP_CLOCK=clock)
    wire = Wire(game.row())
    wire.send(command, **IN_FLIGHT[command])
    assert game.end() == (0, "")
