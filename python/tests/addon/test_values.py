"""A value arrives as it is. One that cannot be sent is marked as such, and hides no others."""

import decimal
import json
import math
import random
import struct

from wire import Wire

MAIN = """extends Node2D
var room := {"name": "hall", "doors": []}
var deep := []
var bytes := PackedByteArray()
var numbers := PackedFloat32Array()
var gone: Variant = Node.new()
var mixed := [1, gone, 3]
var nothing: Node
var last := "still here"
func _ready():
	room.doors.append({"to": room})
	for i in 200:
		deep = [deep]
	bytes.resize(50 << 20)
	numbers.resize(3_000_000)
	gone.free()
"""


def test_unsendable_values_become_placeholders(project):
    game = project({"main.gd": MAIN})
    game.start()
    values = game.call("node_get", path=".")["properties"]
    reasons = {
        "room": "contains itself",
        "deep": "levels deep",
        "bytes": "too large",
        "numbers": "too large",
        "gone": "freed",
    }
    for name, reason in reasons.items():
        assert values[name]["$type"] == "Unsendable", name
        assert reason in values[name]["reason"], name
    assert values["mixed"] == [1, values["gone"], 3]
    assert values["nothing"] is None
    assert values["material"] is None
    assert values["last"] == "still here"
    assert values["position"] == {"$type": "Vector2", "x": 0, "y": 0}

    assert game.get("room") == {"name": "hall", "doors": values["room"]}
    assert game.get("gone") == values["gone"]
    sent_back = game.refused("node_set", path=".", property="gone", value=values["gone"])
    assert "placeholder" in sent_back["message"]


LARGE = """extends Node
var bytes := PackedByteArray()
var text := "x".repeat(1 << 20)
var lines := []
var keys := []
var numbers := PackedInt32Array()
var rows := []
func _ready():
	bytes.resize(50 << 20)
	numbers.resize(40_000_000)
	var keyed := {text: 1}
	for i in 65:
		lines.append(text)
		keys.append(keyed)
	rows = [lines, keys, bytes, "small"]
func peak() -> int:
	return OS.get_static_memory_peak_usage()
"""


def test_a_value_that_cannot_fit_is_refused_before_it_is_written_out(project):
    game = project({"main.gd": LARGE})
    game.start()

    def peak():
        return game.call("node_call", path=".", method="peak")["value"]

    before = peak()
    *large, small = game.get("rows")
    assert [it["reason"].startswith("it is too large") for it in large] == [True] * 3
    assert small == "small"
    for name in ("bytes", "numbers"):
        assert game.refused("node_get", path=".", property=name)["code"] == "RESPONSE_TOO_LARGE"
    waited = game.refused("wait_for", path=".", property="bytes", equals=None, timeout_ms=0)
    assert "too large" in waited["message"]
    assert peak() - before < 32 << 20


STATS = """extends Resource
@export var speed := 1
var rival: Resource
"""
ENEMY = """extends Node
var speed := 50
var stats = load("res://fast.tres")
var spare: Resource
func _ready():
	stats.rival = stats.duplicate()
	stats.rival.rival = stats
"""
FAST = """[gd_resource type="Resource" format=3]
[ext_resource type="Script" path="res://stats.gd" id="1"]
[resource]
script = ExtResource("1")
speed = 9
"""


def test_a_custom_resource_shows_its_fields_and_is_no_node(project):
    game = project({"main.gd": ENEMY, "stats.gd": STATS, "fast.tres": FAST})
    game.start()
    stats = game.get("stats")
    assert (stats["script"], stats["fields"]["speed"]) == ("res://stats.gd", 9)
    back = {"$type": "Resource", "class": "Resource", "path": "res://fast.tres"}
    assert stats["fields"]["rival"]["fields"] == {"speed": 9, "rival": back}
    game.call("node_set", path=".", property="spare", value=stats)
    assert game.get("spare:speed") == 9
    stats["fields"]["speed"] = 2
    edited = game.refused("node_set", path=".", property="spare", value=stats)
    assert "other fields" in edited["message"]

    for command, args in [
        ("node_get", {"property": "speed"}),
        ("node_set", {"property": "speed", "value": 7}),
        ("node_call", {"method": "get_class"}),
        ("scene_tree", {}),
        ("wait_for", {"count": 0}),
    ]:
        assert game.refused(command, path=".:stats", **args)["code"] == "INVALID_PARAMS", command
    assert game.get("speed") == 50


BITS = """extends Node
var kept := 0.0
func bits(numbers: Array) -> String:
	return PackedFloat64Array(numbers).to_byte_array().hex_encode()
"""


def test_a_double_keeps_every_bit(project):
    wire = Wire(project({"main.gd": BITS}).start())
    chance = random.Random(1)
    doubles = [it for it in struct.unpack("400d", chance.randbytes(3200)) if math.isfinite(it)]
    doubles += [chance.random() * 10**it for it in range(-20, 20) for _ in range(10)]
    doubles += [5e-324, 1.5e-323, 2.225073858507201e-308, 2.2250738585072014e-308, 1e23, 0.1]
    texts = [repr(it) for it in doubles] + [f"{chance.random() * 100:.13f}" for _ in range(200)]
    # Halfway between two doubles, and a hair to either side.
    with decimal.localcontext(prec=2000):
        for low in [0.0, *doubles[::20], *doubles[-6:]]:
            tie = (decimal.Decimal(low) + decimal.Decimal(math.nextafter(low, math.inf))) / 2
            texts += [f"{it:e}" for it in (tie, tie.next_plus(), tie.next_minus())]
    texts += ["1.7976931348623157e308", "1.8e308", "-1E+999", "1e-999", "1e99999999999999999999"]
    texts += ["0e5", "-0e0", "0.00000000000000000000123", "9223372036854775809", "1" + "0" * 30]
    call = {"path": ".", "method": "bits", "args": ["NUMBERS"]}
    line = json.dumps({"id": 1, "token": wire.entry["token"], "command": "node_call", "args": call})
    wire.socket.sendall(line.replace('"NUMBERS"', f"[{','.join(texts)}]").encode() + b"\n")
    arrived = struct.iter_unpack("d", bytes.fromhex(wire.receive()["data"]["value"]))
    pairs = zip(texts, arrived, strict=True)
    assert [text for text, (value,) in pairs if value.hex() != float(text).hex()] == []

    for value in doubles[::40]:
        assert wire.call("node_set", path=".", property="kept", value=value)["value"] == value
        wire.call("wait_for", path=".", property="kept", equals=value)
