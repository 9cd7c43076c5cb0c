"""A game that gmcp or an agent starts has saves of its own, or does not start."""

import shutil

import psutil
import pytest
from conftest import ADDON
from editing import PROBE, Agent
from wire import Wire

pytestmark = pytest.mark.linux("it sets XDG_DATA_HOME")

EARLY = """extends Node
static var first := FileAccess.open("user://static", FileAccess.WRITE) != null
var second := FileAccess.open("user://member", FileAccess.WRITE) != null
"""
SAVES = """extends Node
var found := FileAccess.get_file_as_string("user://save")
func _ready():
	FileAccess.open("user://save", FileAccess.WRITE).store_string(found + "+")
	DirAccess.open("user://").make_dir("folder")
	var settings := ConfigFile.new()
	settings.set_value("a", "b", 1)
	settings.save("user://folder/settings.cfg")
	ResourceSaver.save(Resource.new(), "user://resource.tres")
"""
WRITTEN = {"static", "member", "save", "folder/settings.cfg", "resource.tres"}
GMCP = 'Gmcp="*res://addons/gmcp/runtime.gd"\n'
OWN = 'Early="*res://early.gd"\n'
USER = "godot/app_userdata/case"


@pytest.fixture
def real(tmp_path):
    folder = tmp_path / "data" / USER
    folder.mkdir(parents=True)
    (folder / "save").write_text("forty hours")
    return folder


@pytest.fixture
def private(tmp_path):
    (tmp_path / "privé").mkdir()
    return tmp_path / "privé"


def write(project, autoloads, files=None):
    own = {"main.gd": SAVES, "early.gd": EARLY}
    return project(own | (files or {}), f"[autoload]\n{autoloads}")


def contents(folder):
    """Without the log, which Godot opens before any script."""
    files = [it for it in folder.rglob("*") if it.is_file() and it.parent.name != "logs"]
    return {str(it.relative_to(folder)): it.read_text() for it in files}


@pytest.mark.parametrize("autoload", ["on", "off"])
def test_user_is_moved_before_the_games_first_line(project, by_hand, real, private, autoload):
    case = write(project, GMCP + OWN)
    if autoload == "off":
        runtime = case.root / "addons/gmcp/runtime.gd"
        runtime.write_text(runtime.read_text().replace("OS.is_debug_build()", "false"))
    assert by_hand(case, "--quit-after", "3", GMCP_SAVES_IN=private).end() == (0, "")
    assert contents(real) == {"save": "forty hours"}
    assert set(contents(private / USER)) == WRITTEN


def test_the_order_of_autoloads_is_free_if_user_is_in_place(project, by_hand, real, private):
    variables = {"GMCP_SAVES_IN": f"{private}/", "XDG_DATA_HOME": private}
    assert by_hand(write(project, OWN + GMCP), "--quit-after", "3", **variables).end() == (0, "")
    assert set(contents(private / USER)) == WRITTEN


def test_a_renderer_follows_the_move_without_an_error(project, real, private, monkeypatch):
    monkeypatch.setenv("GMCP_SAVES_IN", str(private))
    case = write(project, GMCP)
    game = Wire(case.start(window=True))
    game.call("screenshot")
    assert [it for it in game.call("get_errors")["errors"] if "shader" in str(it)] == []
    assert (real / "save").read_text() == "forty hours"


@pytest.mark.parametrize("cause", ["autoload Early", "cannot write", "absolute", "without the"])
def test_a_game_that_cannot_have_its_own_is_stopped(project, by_hand, real, private, cause):
    case = write(project, OWN + GMCP, {"early.gd": "extends Node"})
    if cause != "autoload Early":
        case = write(project, GMCP + OWN)
    if cause == "cannot write":
        (private / "godot").write_text("in the way")
    if cause == "without the":
        shutil.copy(ADDON / "editor/stand_in.gd", case.root / "addons/gmcp/runtime.gd")
    status, output = by_hand(case, GMCP_SAVES_IN="here" if cause == "absolute" else private).end()
    assert status != 0
    assert cause in output
    assert "private_data = false" in output
    assert len(output.splitlines()) == 1
    assert contents(real) == {"save": "forty hours"}


def played(editor, **args):
    """The save that a new playtest found."""
    return Wire({"id": editor.call("play", **args)["instance"]}).get("found")


def test_only_an_agents_playtest_has_the_editors_saves(project, by_hand, machine, real):
    case = write(project, OWN + GMCP, PROBE)
    started = by_hand(case, "--editor")
    ada = Agent(started.row(), "ada")
    assert [played(ada), played(ada)] == ["", "+"]
    assert ada.call("script_read", file_path="user://save")["content"] == "++"
    assert contents(real) == {"save": "forty hours"}
    assert not (real / "logs").exists()

    assert played(ada, private_data=False) == "forty hours"
    assert ada.call("script_read", file_path="user://save")["content"] == "forty hours+"
    ada.call("stop")
    ada.person("editor.play_main_scene()")
    machine.wait_until(lambda: (real / "save").read_text() == "forty hours++")
    assert played(ada, force=True) == "++"

    (folder,) = case.root.glob(".godot/editor/gmcp-saves-*")
    (folder / "link").symlink_to(real)
    ada.call("stop")
    close_window = "editor.get_base_control().get_parent().call_deferred('notification', 1006)"
    ada.send("person", does=close_window)
    assert started.end()[0] == 0
    assert not folder.exists()
    assert (real / "save").exists()


def test_an_editor_may_be_launched_with_the_real_saves(project, by_hand, real):
    editor = Agent(by_hand(write(project, GMCP), "--editor", GMCP_REAL_SAVES=1).row())
    assert [played(editor), played(editor, private_data=True)] == ["forty hours", ""]


def test_an_editor_keeps_a_launchers_folder_for_agents(project, by_hand, machine, real, private):
    started = by_hand(write(project, GMCP, PROBE), "--editor", GMCP_SAVES_IN=private)
    editor = Agent(started.row())
    editor.person("editor.play_main_scene()")
    machine.wait_until(lambda: (real / "save").read_text() == "forty hours+")
    assert played(editor, force=True) == ""
    assert (private / USER / "save").read_text() == "+"


def test_the_next_editor_removes_only_a_dead_ones_saves(project, by_hand, machine):
    case = write(project, GMCP)

    def folders():
        return {it.name.split("-")[2] for it in case.root.glob(".godot/editor/gmcp-saves-*")}

    first = by_hand(case, "--editor").row()
    played(Agent(first))
    by_hand(case, "--editor").row()
    assert folders() == {first["id"]}
    psutil.Process(first["pid"]).kill()
    machine.wait_until(lambda: first["id"] not in [it["id"] for it in case.gmcp("ls")])
    by_hand(case, "--editor").row()
    assert folders() == set()


def test_enabling_the_plugin_puts_its_autoload_first(project, by_hand, machine):
    toggle = """@tool
extends Node
func register(mcp):
	mcp.register_command("toggle", "", {}, toggle)
func toggle(_args):
	Callable(EditorInterface, "set_plugin_enabled").call_deferred("gmcp", false)
	Callable(EditorInterface, "set_plugin_enabled").call_deferred("gmcp", true)
"""
    case = write(project, OWN + GMCP, {"mcp/register.gd": toggle})
    Wire(by_hand(case, "--editor").row()).send("toggle")
    settings = case.root / "project.godot"
    machine.wait_until(lambda: 0 < (it := settings.read_text()).find("Gmcp=") < it.find("Early="))
