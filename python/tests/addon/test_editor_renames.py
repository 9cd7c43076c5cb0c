"""A rename or a removal breaks no path in a script or in another scene without a word."""

from editing import PROBE, Agent, scene

ROOT = '[node name="Root" type="Node2D"]'
INSTANCE = '[node name="In" parent="." instance=ExtResource("base")]'
PARTS = "Plain Quoted Called Unique Inherited Sibling Idle Moved Tinted Wired Aimed Scripted Deep"
HERO = """extends "res://base.gd"
func f(other: Node, n: int) -> void:
	print($Plain/Tip)
	print($"Quoted")
	print(self.get_node_or_null(^"Called:position"))
	print(%Unique)
	print("$Idle # ", n %2, "res://Idle/a.png") # $Idle, get_node("Idle")
	print(other.get_node("Idle"))
	print($Plain/Idle, $Idler)
"""
FILES = PROBE | {
    "base.gd": "extends Node2D\nfunc g() -> void:\n\tprint($Inherited)\n",
    "hero.gd": HERO,
    "tip.gd": 'extends Node2D\nfunc f() -> void:\n\tprint($"../../Sibling", $"../Idle")\n',
    "level.gd": "extends Node2D\n@export var aim: Node\nfunc f() -> void:\n\tprint($In/Scripted)\n",
    "trap.gd": 'extends Node\nfunc f(body: Node) -> bool:\n\treturn body.name == "Root"\n',
    "hero.tscn": scene(
        ROOT + '\nscript = ExtResource("hero")',
        *(
            f'[node name="{it}" type="Node2D" parent="."]\nunique_name_in_owner = true'
            for it in PARTS.split()
        ),
        '[node name="Tip" type="Node2D" parent="Plain"]\nscript = ExtResource("tip")',
        '[node name="Idle" type="Node2D" parent="Plain"]',
        '[node name="Mover" type="RemoteTransform2D" parent="."]',
        'remote_path = NodePath("../Moved")\nupdate_scale = false',
        hero="hero.gd",
        tip="tip.gd",
    ),
    "heir.tscn": scene(
        '[node name="Root" instance=ExtResource("base")]',
        '[node name="Tinted" parent="." index="8"]\nz_index = 3',
        base="hero.tscn",
    ),
    "level.tscn": scene(
        '[node name="Level" type="Node2D" node_paths=PackedStringArray("aim")]',
        'script = ExtResource("level")\naim = NodePath("In/Aimed")',
        INSTANCE,
        '[connection signal="ready" from="In/Wired" to="." method="f"]',
        '[editable path="In"]',
        base="heir.tscn",
        level="level.gd",
    ),
    "world.tscn": scene(
        ROOT,
        INSTANCE,
        '[node name="Eye" type="RemoteTransform2D" parent="."]',
        'remote_path = NodePath("../In/In/Deep")',
        base="level.tscn",
    ),
}
USES = {
    "Plain": "res://hero.gd:3",
    "Quoted": "res://hero.gd:4",
    "Called": "res://hero.gd:5",
    "Unique": "res://hero.gd:6",
    "Inherited": "res://base.gd:3",
    "Sibling": "res://tip.gd:3",
    "Tinted": "Tinted in res://heir.tscn",
    "Wired": '"ready" in res://level.tscn',
    "Aimed": ".:aim in res://level.tscn",
    "Scripted": "res://level.gd:4",
    "Deep": "Eye:remote_path in res://world.tscn",
}


def test_paths_in_scripts_and_other_scenes(project):
    game = project(FILES)
    ada = Agent(game.start(flags=["--editor"]), "ada")
    ada.open("hero.tscn")
    start = ada.call("dump")
    rename = {"property": "name", "value": "New"}
    for name, place in USES.items():
        ada.refused("node_set", "INVALID_PARAMS", place, "force", path=name, **rename)
        ada.refused("node_remove", "INVALID_PARAMS", place, "force", path=name)
    common = {"property": "unique_name_in_owner", "value": False}
    ada.refused("node_set", "INVALID_PARAMS", "res://hero.gd:6", path="Unique", **common)
    assert ada.call("dump") == start
    for name in ["Plain", "Tinted", "Aimed"]:
        ada.call("node_set", path=name, **common)

    # What only may be the node's path is named. Comments and other nodes' paths are not.
    assert ada.set("Idle", "name", "Busy")["may_be_broken"] == ["res://hero.gd:8"]
    assert ada.set(".", "name", "Hero")["may_be_broken"] == ["res://trap.gd:3"]

    # The way past is to change the script first, or force.
    (game.root / "hero.gd").write_text(HERO.replace("Quoted", "New"))
    assert not {"broken", "may_be_broken"} & set(ada.set("Quoted", "name", "New"))
    assert ada.call("node_remove", path="Called", force=True)["broken"] == ["res://hero.gd:5"]

    moved = {"path": "Moved", "property": "position:x", "value": 9}
    ada.refused("node_set", "INVALID_PARAMS", 'Mover sets "position"', **moved)
    ada.set("Moved", "scale", [2, 2])
    assert [it for it in ada.call("get_errors")["errors"] if "gmcp" in str(it["stack"])] == []
