"""Screenshots have a player's colours, and cost no frame under the stepped clock."""

import base64
import io
from functools import partial
from pathlib import Path

import pytest
from PIL import Image
from wire import Wire

GAME = """extends Node2D
var shade := 0.3:
	set(value):
		shade = value
		queue_redraw()
func _draw():
	draw_rect(Rect2(0, 0, 50, 50), Color(shade, shade, shade))
func renderer():
	return RenderingServer.get_current_rendering_method()
func red_of(png):
	var image := Image.new()
	image.load_png_from_buffer(Marshalls.base64_to_raw(png))
	return image.get_pixel(10, 10).r8
"""
SMALL = "[display]\nwindow/size/viewport_width=160\nwindow/size/viewport_height=120\n"


def red(game):
    return game.run("red_of", game.attempt("screenshot")["image"])


@pytest.mark.parametrize("renderer", ["gl_compatibility", "mobile"])
def test_hdr_2d_does_not_change_the_colours(project, renderer):
    if renderer == "mobile" and not any(Path("/usr/share/vulkan/icd.d").glob("*.json")):
        pytest.skip("needs a Vulkan driver, such as mesa-vulkan-drivers")
    case = project({"main.gd": GAME}, "viewport/hdr_2d=true\n" + SMALL)
    game = Wire(case.start(window=True, flags=("--rendering-method", renderer)))
    if game.run("renderer") != renderer:
        pytest.skip("Vulkan does not work here")
    assert red(game) == pytest.approx(77, abs=1)
    game.call("node_set", path=".", property="shade", value=8 / 255)
    assert red(game) == pytest.approx(8, abs=1)


def test_a_held_game_shows_a_change_without_a_frame(project):
    files = {"main.gd": GAME}
    game = Wire(project(files, SMALL).start("--clock", "stepped", window=True))
    before = game.call("performance")["physics_frames"]
    game.call("node_set", path=".", property="shade", value=1)
    assert red(game) == 255
    assert game.call("performance")["physics_frames"] == before


SLIDING = """extends Node2D
func _ready():
	for spec in [["Card", Color.RED, 10], ["Spinner", Color.BLUE, 60]]:
		var rect := ColorRect.new()
		rect.name = spec[0]
		rect.color = spec[1]
		rect.position = Vector2(10, spec[2])
		rect.size = Vector2(30, 20)
		add_child(rect)
	create_tween().tween_property($Card, "position:x", 100, 0.5)
func _process(_delta):
	$Spinner.color.g = 1 - $Spinner.color.g
"""


def picture_of(game, **args):
    reply = game.attempt("screenshot", **args)
    assert reply["success"], reply
    return Image.open(io.BytesIO(base64.b64decode(reply["image"]))).convert("RGB")


def test_one_node_masks_and_a_steady_picture(project):
    game = Wire(project({"main.gd": SLIDING}, SMALL).start("--clock", "stepped", window=True))
    picture = partial(picture_of, game)

    masked = {"mask": [{"name": "Spinner"}], "steady": True}
    assert "only its holder" in game.attempt("screenshot", **masked)["error"]
    game.hold(1)
    assert game.attempt("screenshot", steady=True, timeout_ms=50)["code"] == "WAIT_TIMEOUT"
    steady = picture(**masked)
    assert [steady.getpixel(it) for it in [(129, 10), (10, 60)]] == [(255, 0, 0), (255, 0, 255)]
    card = picture(name="Card", steady=True)
    assert (card.size, card.getcolors()) == ((30, 20), [(600, (255, 0, 0))])
    assert picture(name="Card", scale=2).size == (60, 40)
    assert game.attempt("screenshot", steady=True, timeout_ms=500)["code"] == "WAIT_TIMEOUT"
    assert game.attempt("screenshot", type="ColorRect", timeout_ms=0)["code"] == "AMBIGUOUS_NODE"
    assert game.attempt("screenshot", mask=[{"nam": "Card"}])["code"] == "INVALID_PARAMS"
