"""No command drops, saves or overwrites what another agent or a person did."""

import json

from editing import PROBE, Agent, scene

SHAPE = """; written by hand
[gd_resource type="CapsuleShape2D" format=3]
[resource]
radius = %s
height = 100.0
"""
BODY = "extends CollisionShape2D\n"
FILES = PROBE | {
    "a.tscn": scene('[node name="A" type="Node2D"]'),
    "b.tscn": scene('[node name="B" type="Node2D"]'),
    "body.tscn": scene(
        '[node name="Body" type="CollisionShape2D"]',
        'shape = ExtResource("shape")',
        'script = ExtResource("script")',
        '[node name="Part" parent="." instance=ExtResource("part")]',
        shape="shape.tres",
        script="body.gd",
        part="part.tscn",
    ),
    "part.tscn": scene('[node name="Part" type="Node2D"]', "z_index = 1"),
    "inline.tscn": scene(
        '[sub_resource type="GDScript" id="code"]\nscript/source = "extends Node\n"',
        '[node name="Inline" type="Node"]\nscript = SubResource("code")',
    ),
    "shape.tres": SHAPE % 5.0,
    "body.gd": BODY,
    "glow.gdshader": "shader_type canvas_item;\n",
    "data.json": '{\n    "a": 1\n}\n',
}


def test_unsaved_edits_belong_to_whoever_made_them(project):
    game = project(FILES)
    row = game.start(flags=["--editor"])
    ada, bob, shell = Agent(row, "ada"), Agent(row, "bob"), Agent(row)

    def saved(name):
        return (game.root / name).read_text()

    def is_kept(agent, path, *words):
        agent.refused("scene_open", "OTHERS_WORK", path, *words, file_path=path, reload=True)
        assert agent.refused("play", "OTHERS_WORK", "force", *words)["ran"] is False

    ada.open("a.tscn")
    assert ada.add("Adas")["scene"] == "res://a.tscn"
    bob.open("b.tscn")
    is_kept(bob, "a.tscn", '"ada"')
    is_kept(shell, "a.tscn", '"ada"')
    assert "Adas" not in saved("a.tscn")
    assert "also_saved" not in bob.call("scene_save")
    bob.open("a.tscn")
    assert bob.call("scene_save")["also_saved"] == [
        {"file": "res://a.tscn", "by": 'the client "ada"'}
    ]
    bob.open("a.tscn", reload=True)

    # One's own edits may go, and with force anyone's.
    shell.add("Mine")
    is_kept(ada, "a.tscn", "a command line")
    Agent(row).open("a.tscn", reload=True)
    ada.add("Gone")
    bob.open("a.tscn", reload=True, force=True)
    assert list(ada.call("dump")) == [".", "Adas"]

    # A person's edit counts until it is undone, and so does undoing past the save.
    ada.person('edit(root(), "z_index", 3)')
    is_kept(ada, "a.tscn", "a person")
    ada.person("undo()")
    ada.open("a.tscn", reload=True)
    ada.set(".", "z_index", 1)
    ada.call("scene_save")
    ada.person("undo()")
    is_kept(ada, "a.tscn", "a person")
    ada.person('edit(root(), "z_index", 4)')
    is_kept(ada, "a.tscn", "a person")
    ada.person("editor.save_scene_as('res://a.tscn', false)")
    ada.open("a.tscn", reload=True)
    ada.person("editor.mark_scene_as_unsaved()")
    is_kept(ada, "a.tscn", "a person")
    ada.call("scene_save")

    ada.open("inline.tscn")
    ada.person("buffer('res://inline.tscn::code').insert_line_at(1, '# typed')")
    is_kept(ada, "inline.tscn", "a person")
    ada.refused("scene_save", "OTHERS_WORK", "a person to res://inline.tscn")
    ada.call("scene_save", force=True)
    assert "# typed" in saved("inline.tscn")

    # Any save writes resource files and open scripts too.
    ada.open("body.tscn")
    ada.set(".", "shape:radius", 7)
    ada.open("body.tscn", reload=True)
    assert ada.get("shape:radius") == 5
    ada.set(".", "shape:radius", 8)
    ada.person("buffer('res://body.gd').insert_line_at(1, '# typed')")
    bob.refused("play", "OTHERS_WORK", '"ada" to res://shape.tres', "a person to res://body.gd")
    bob.open("b.tscn")
    bob.refused("scene_save", "OTHERS_WORK", '"ada" to res://shape.tres', "a person to res://body")
    ada.refused("gmcp.admit", "OTHERS_WORK", "a person to res://body.gd", saves="scene")
    assert "radius = 5" in saved("shape.tres") and "# typed" not in saved("body.gd")
    files = [it["file"] for it in bob.call("scene_save", force=True)["also_saved"]]
    assert files == ["res://shape.tres", "res://body.gd"]
    assert "radius = 8" in saved("shape.tres") and "# typed" in saved("body.gd")
    ada.open("body.tscn")
    ada.person('edit(root().shape, "height", 130.0)')
    ada.refused("scene_save", "OTHERS_WORK", "a person to resources")
    ada.call("scene_save", force=True)

    # The editor rebuilds a scene whose instance changed, and forgets that it has edits.
    ada.open("body.tscn")
    ada.add("Pending")
    bob.open("part.tscn")
    bob.set(".", "z_index", 2)
    bob.call("scene_save")
    bob.open("body.tscn")
    assert bob.get("z_index", "Part") == 2
    is_kept(bob, "body.tscn", '"ada"')
    assert bob.call("play", force=True)["also_saved"][0]["file"] == "res://body.tscn"
    assert "Pending" in saved("body.tscn")

    listed = ada.call("list_commands")["commands"]
    assert {it["name"] for it in listed if it.get("ends_playtest")} == {"play", "stop"}
    assert ada.call("stop")["stopped"]
    ada.person("editor.play_main_scene()")
    for command in ["play", "stop"]:
        ada.refused(command, "OTHERS_WORK", "a person started")

    ada.person("switch().set_pressed(true)")
    assert ada.call("gmcp.status")["person_working"] is True
    changing = [it["name"] for it in listed if it["access"] in ["write", "file_write"]]
    assert {"scene_open", "node_set", "rescan", "stop"} <= set(changing)
    for command, args in [(it, {"force": True}) for it in changing] + [
        ("screenshot", {"view": "2d"})
    ]:
        reply = ada.refused(command, "PERSON_WORKING", "a person is working", **args)
        assert reply["ran"] is False
        assert not any(word in json.dumps(reply) for word in ["force", "switch", "dock"])
    assert ada.get("name") == "Body" and ada.call("get_errors")["playtest"] == "running"
    ada.person("switch().set_pressed(false)")
    assert "person_working" not in ada.call("gmcp.status")
    assert ada.call("stop", force=True)["stopped"]
    assert not [it for it in ada.call("get_errors")["errors"] if it["level"] == "script"]


def test_what_changed_on_disk_is_reloaded_and_never_saved_over(project):
    game = project(FILES)
    ada = Agent(game.start(flags=["--editor"]), "ada")

    def write(files):
        for name, text in files.items():
            (game.root / name).write_text(text)
        return files

    def on_disk(files):
        return {name: (game.root / name).read_text() for name in files}

    ada.open("body.tscn")
    for name in ["body.gd", "data.json"]:
        ada.person(f"buffer('res://{name}')")
    ada.person("editor.edit_resource(loader.load('res://glow.gdshader'))")

    # Twice, so that some changes fall within the second in which the file was last read.
    for n in [3, 4]:
        write(
            {
                "shape.tres": SHAPE % f"3{n}.0",
                "body.gd": f"{BODY}@export var fresh{n} := {n}\n",
                "part.tscn": scene('[node name="Part" type="Node2D"]', f"z_index = {n}"),
            }
        )
        assert "res://body.tscn" in ada.call("rescan")["reloaded"]
        seen = [ada.get("shape:radius"), ada.get(f"fresh{n}"), ada.get("z_index", "Part")]
        assert seen == [30 + n, n, n]
        ada.call("scene_save")
        assert "z_index" not in on_disk(["body.tscn"])["body.tscn"]

    # With no rescan, and in a style that the editor would tidy.
    for n, command in enumerate(["scene_save", "play"]):
        ada.set(".", "z_index", n + 1)
        files = write(
            {
                "shape.tres": SHAPE % f"4{n}.0",
                "body.gd": f"{BODY}@export var late{n} := 1\nfunc f():\n    pass",
                "data.json": f'{{\n    "b": {n}\n}}\n',
                "glow.gdshader": f"shader_type canvas_item;\nuniform float u{n};\n",
            }
        )
        ada.call(command)
        assert on_disk(files) == files
        ada.set(".", f"late{n}", 9)
        ada.call("scene_save")
        assert on_disk(files) == files and f"late{n} = 9" in on_disk(["body.tscn"])["body.tscn"]
    ada.call("stop")

    files = write({"shape.tres": "[gd_resource"})
    assert "damaged" in ada.call("rescan")["not_reloaded"]["res://shape.tres"]
    ada.call("scene_save")
    assert on_disk(files) == files
    write({"shape.tres": SHAPE % 6.0})

    # Changed on both sides.
    both = [
        ("shape.tres", SHAPE % 9.0, lambda: ada.set(".", "shape:height", 120)),
        ("shape.tres", SHAPE % 8.0, lambda: ada.person('edit(root().shape, "height", 130.0)')),
        ("body.gd", BODY, lambda: ada.person("buffer('res://body.gd').insert_line_at(1, '#')")),
    ]
    for name, text, edit in both:
        edit()
        files = write({name: text})
        code = "COMMAND_FAILED" if edit is both[0][2] else "OTHERS_WORK"
        ada.refused("scene_save", code, f"{name} changed on disk")
        ada.refused("play", code, f"{name} changed on disk", force=True)
        assert list(ada.call("rescan")["not_reloaded"]) == [f"res://{name}"]
        assert f"res://{name}" in ada.call("rescan", force=True)["reloaded"]
        ada.call("scene_save")
        assert on_disk(files) == files and ada.get("shape:height") == 100

    # An open scene is reloaded, unless it has edits, and the tabs stay as they were.
    for name in ["a", "b"]:
        ada.open(f"{name}.tscn")
    ada.add("Unsaved")
    ada.open("body.tscn")
    extra = '[node name="Disk" type="Node" parent="."]\n'
    write({name: FILES[name] + extra for name in ["a.tscn", "b.tscn"]})
    done = ada.call("rescan", force=True)
    assert (done["reloaded"], list(done["not_reloaded"])) == (["res://a.tscn"], ["res://b.tscn"])
    assert ada.call("gmcp.status")["scene"] == "res://body.tscn"
    for name, child in [("a", "Disk"), ("b", "Unsaved")]:
        ada.open(f"{name}.tscn")
        assert list(ada.call("dump")) == [".", child]
