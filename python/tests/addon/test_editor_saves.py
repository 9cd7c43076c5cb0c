"""A save loses no connection or value, and does not bring a deleted scene back."""

from editing import PROBE, Agent, scene

BROKEN = "func (\n"
HUD = """extends Node2D
signal started
@export var lives := 1
@export var levels: Array[int] = []
"""
MAIN = "extends Node2D\nfunc begin():\n\tpass\n"
STARTED = '[connection signal="started" from="Hud" to="." method="begin"]'
ENTERED = '[connection signal="area_entered" from="%s" to="." method="begin" unbinds=1]'
FILES = PROBE | {
    "level.gd": MAIN,
    "hud.gd": HUD,
    "player.tscn": scene('[node name="Player" type="Area2D"]'),
    "level.tscn": scene(
        '[node name="Level" type="Node2D"]\nscript = ExtResource("level")',
        '[node name="Hud" type="Node2D" parent="."]\nscript = ExtResource("hud")',
        "lives = 5\nlevels = Array[int]([1, 2])",
        '[node name="Player" parent="." instance=ExtResource("player")]',
        STARTED,
        ENTERED % "Player",
        level="level.gd",
        hud="hud.gd",
        player="player.tscn",
    ),
}
AIM = """extends Node2D
@export var target: Node2D
@export var all: Array[Node2D]
@export var named: Dictionary[String, Node2D]
"""
AIMING = scene(
    '[node name="Aim" type="Node2D" node_paths=PackedStringArray("target", "all", "named")]',
    'script = ExtResource("aim")\ntarget = NodePath("Mark")\nall = [NodePath("Mark")]',
    'named = {"a": NodePath("Mark")}',
    '[node name="Mark" type="Node2D" parent="."]',
    aim="aim.gd",
)
RANGE = scene(
    '[node name="Range" type="Node2D"]',
    '[node name="Aim" parent="." instance=ExtResource("aim")]',
    aim="aim.tscn",
)
SHAPE = '[gd_resource type="CircleShape2D" format=3]\n[resource]\nradius = %s\n'


def link(source, signal):
    return {"from": source, "signal": signal, "to": ".", "method": "begin"}


def has_no_script_errors(agent):
    errors = agent.call("get_errors")["errors"]
    return not [it for it in errors if "addons/gmcp" in it["file"] and it["level"] == "script"]


def test_a_broken_script_costs_no_connection_or_value(project):
    broken = {"hud.gd": HUD + BROKEN, "aim.gd": AIM + BROKEN}
    game = project(FILES | broken | {"aim.tscn": AIMING, "range.tscn": RANGE})
    ada = Agent(game.start(flags=["--editor"]), "ada")

    def write(name, text):
        (game.root / name).write_text(text)

    def saved():
        ada.call("scene_save")
        return (game.root / "level.tscn").read_text()

    def rebuild():
        # The editor notices a changed instance only by its file's time, in whole seconds.
        before = ada.person("str(root().get_instance_id())")
        while ada.person("str(root().get_instance_id())") == before:
            ada.open("player.tscn")
            ada.call("scene_save")
            ada.open("level.tscn")

    # A script that has never compiled.
    ada.open("level.tscn")
    ada.set(".", "z_index", 1)
    for command in ["scene_save", "play"]:
        ada.refused(command, "COMMAND_FAILED", "res://hud.gd", '"started" of Hud', "script_check")
    rebuild()
    ada.refused("scene_save", "COMMAND_FAILED", "res://hud.gd")
    assert (game.root / "level.tscn").read_text() == FILES["level.tscn"]
    write("hud.gd", HUD)
    text = saved()
    assert all(it in text for it in [STARTED, "lives = 5", "([1, 2])", "z_index = 1"]), text

    # One that is broken while the scene is built again.
    for build in [rebuild, lambda: ada.open("level.tscn", reload=True)]:
        write("level.gd", MAIN + BROKEN)
        build()
        ada.refused("scene_save", "COMMAND_FAILED", "res://level.gd", '"area_entered" of Player')
        write("level.gd", MAIN)
        assert ENTERED % "Player" in saved()

    # Unsaved connects and disconnects last through that, and a rename is followed.
    ada.call("signal_connect", **link("Player", "body_entered"))
    ada.call("signal_disconnect", **link("Hud", "started"))
    write("level.gd", MAIN + BROKEN)
    rebuild()
    ada.person('edit(root().get_node("Player"), "name", "Hero")')
    write("level.gd", MAIN)
    text = saved()
    assert ENTERED % "Hero" in text and "body_entered" in text and "started" not in text

    # What is removed on purpose stays so.
    write("level.gd", MAIN + BROKEN)
    rebuild()
    write("level.gd", MAIN)
    ada.call("signal_disconnect", **link("Hero", "body_entered"))
    assert "body_entered" not in saved()
    write("level.gd", MAIN + BROKEN)
    rebuild()
    ada.call("node_remove", path="Hero")
    assert "[connection" not in saved()
    write("level.gd", MAIN)
    ada.call("signal_connect", **link("Hud", "started"))
    assert STARTED in saved()
    ada.person("root().get_node('Hud').disconnect('started', Callable(root(), 'begin'))")
    assert "[connection" not in saved()

    # Of exports, Godot loses only the collections of nodes.
    ada.open("aim.tscn")
    ada.refused("scene_save", "COMMAND_FAILED", "res://aim.gd", '"all" of .')
    ada.open("range.tscn")
    write("aim.gd", AIM)
    ada.call("scene_save")
    assert "all = " not in (game.root / "range.tscn").read_text()
    ada.open("aim.tscn")
    ada.call("scene_save")
    text = (game.root / "aim.tscn").read_text()
    assert 'target = NodePath("Mark")' in text and 'all = [NodePath("Mark")]' in text, text
    assert '"a": NodePath("Mark")' in text, text

    ada.open("level.tscn")
    ada.add("Aim", script="aim.gd")
    ada.person("root().get_node('Aim').set('all', [root().get_node('Hud')])")
    ada.add("Player", "player.tscn")
    write("aim.gd", AIM + BROKEN)
    rebuild()
    write("aim.gd", AIM)
    ada.call("scene_save")
    assert 'all = [NodePath("../Hud")]' in (game.root / "level.tscn").read_text()
    assert has_no_script_errors(ada)


def test_a_connection_that_has_lost_an_end_is_kept_until_it_is_given_up(project):
    gone = '[connection signal="ready" from="Gone" to="." method="begin"]\n'
    game = project(FILES | {"orphan.tscn": FILES["level.tscn"] + gone})
    ada = Agent(game.start(flags=["--editor"]), "ada")

    def write(name, text):
        (game.root / name).write_text(text)

    def saved(name="level.tscn"):
        ada.call("scene_save")
        return (game.root / name).read_text()

    def is_kept(words):
        for command in ["scene_save", "play"]:
            ada.refused(command, "COMMAND_FAILED", words, "signal_disconnect", force=True)
        ada.refused("gmcp.admit", "COMMAND_FAILED", words, saves="scene")

    # The signal is gone.
    ada.open("level.tscn")
    write("hud.gd", HUD.replace("signal started\n", ""))
    is_kept('"started" of Hud')
    ada.call("signal_disconnect", **link("Hud", "started"))
    ada.person("undo()")
    is_kept('"started" of Hud')
    write("hud.gd", HUD)
    assert STARTED in saved()
    write("hud.gd", HUD.replace("signal started\n", ""))
    ada.call("signal_disconnect", **link("Hud", "started"))
    assert STARTED not in saved()
    write("hud.gd", HUD)
    assert STARTED not in saved()

    # The method of one that drops arguments. What a person's save has deleted is not in the way.
    write("level.gd", "extends Node2D\n")
    ada.open("level.tscn", reload=True)
    is_kept('"area_entered" of Player')
    ada.person("editor.save_scene_as('res://level.tscn', false)")
    assert "[connection" not in saved()
    write("level.gd", MAIN)

    # The node.
    ada.open("orphan.tscn")
    is_kept('"ready" of Gone')
    ada.add("Gone")
    assert gone in saved("orphan.tscn")
    write("orphan.tscn", FILES["level.tscn"] + gone)
    ada.open("orphan.tscn", reload=True)
    ada.call("signal_disconnect", **link("Gone", "ready"))
    assert "Gone" not in saved("orphan.tscn") and STARTED in saved("orphan.tscn")
    assert has_no_script_errors(ada)


def test_files_that_are_deleted_or_changed_behind_the_editor(project):
    game = project(FILES | {"shape.tres": SHAPE % 5.0})
    row = game.start(flags=["--editor"])
    ada, bob = Agent(row, "ada"), Agent(row, "bob")
    coin = game.root / "coin.tscn"
    can_close = ada.person("editor.has_method('close_scene')")

    def new_coin():
        ada.call("scene_new", file_path="coin.tscn", type="Area2D")

    new_coin()
    text = coin.read_text()
    coin.unlink()
    ada.refused("scene_save", "COMMAND_FAILED", "deleted or moved")
    assert ada.call("unsaved_edits")["others"] == [] and not coin.exists()
    if can_close:
        new_coin()
        ada.open("level.tscn")
        coin.rename(game.root / "gem.tscn")
        assert ada.call("rescan")["closed"] == ["res://coin.tscn"]
        assert ada.call("gmcp.status")["scene"] == "res://level.tscn"
        new_coin()
        coin.unlink()
        ada.call("play")
        ada.call("stop")
        assert not coin.exists()

        # Edits keep the tab open.
        new_coin()
        ada.add("Shine")
        coin.unlink()
        assert '"ada"' in bob.call("rescan")["not_reloaded"]["res://coin.tscn"]
        bob.refused("play", "COMMAND_FAILED", "deleted or moved", '"ada"', force=True)
        bob.refused("scene_new", "INVALID_PARAMS", '"ada"', file_path="coin.tscn", type="Node")
        bob.refused("scene_open", "OTHERS_WORK", '"ada"', file_path="coin.tscn", reload=True)
        assert ada.open("coin.tscn", reload=True)["closed"]
        assert bob.call("unsaved_edits")["others"] == [] and not coin.exists()
    else:
        coin.write_text(text)

    # A resource that changed on both sides.
    ada.open("player.tscn")
    ada.add("Shape", "CollisionShape2D", shape="shape.tres")
    ada.call("scene_save")
    ada.set("Shape", "shape:radius", 9)
    (game.root / "shape.tres").write_text(SHAPE % 6.0)
    bob.open("level.tscn")
    for command in ["scene_save", "play"]:
        bob.refused(command, "OTHERS_WORK", "shape.tres changed on disk", '"ada"')
        ada.refused(command, "COMMAND_FAILED", "shape.tres changed on disk")
    assert '"ada"' in bob.call("rescan")["not_reloaded"]["res://shape.tres"]
    dropped = bob.call("rescan", force=True)["dropped"]
    assert dropped == [{"file": "res://shape.tres", "by": 'the client "ada"'}]

    # The editor's own writing of the settings calls for no restart, but a new autoload does.
    settings = game.root / "project.godot"
    settings.write_text(settings.read_text() + "\n; a remark\n")
    assert "hint" not in ada.call("script_check")
    (game.root / "score.gd").write_text("extends Node\nvar points := 0\n")
    (game.root / "use.gd").write_text("extends Node\nfunc _ready():\n\tScore.points += 1\n")
    autoload = '[autoload]\nScore="*res://score.gd"\n'
    settings.write_text(settings.read_text().replace("[autoload]\n", autoload))
    assert "Restart the editor" in ada.call("script_check")["hint"]
    assert has_no_script_errors(ada)
