"""What wait_for can compare, call, negate and choose from."""

from wire import Wire

MAIN = """extends Node2D
signal rang
var height := 0.0
var title := "Level 12"
var bag := ["key", 3]
var calls := 0
var nothing: Variant
func _ready():
	for spec in [["Score", "Score:\\n10", 1], ["Error", "Oops", 0], ["Twin", "Oops", 1]]:
		var label := Label.new()
		label.name = spec[0]
		label.text = spec[1]
		label.modulate.a = spec[2]
		add_child(label)
func _physics_process(_delta): height += 1
func is_over(limit: Vector2) -> bool:
	calls += 1
	return height > limit.y
func twice(): return height * 2
func broken(): return [][0]
func slow(): await get_tree().process_frame
"""


def test_comparisons_and_their_negations(project):
    game = Wire(project({"main.gd": MAIN}).start("--clock", "stepped"))

    def truth(**args):
        """None if neither it nor its negation holds."""
        replies = [
            game.attempt("wait_for", timeout_ms=0, negate=it, **args) for it in (False, True)
        ]
        codes = [it.get("code") for it in replies]
        assert set(codes) <= {None, "WAIT_TIMEOUT", "AMBIGUOUS_NODE"}, replies
        assert any(codes)
        return None if all(codes) else not codes[0]

    assert game.call("wait_for", path=".", property="height", above=30)["value"] == 31
    for expected, name, test in [
        (True, "height", {"above": 30, "below": 32}),
        (False, "height", {"above": 31}),
        (False, "height", {"below": 31}),
        (True, "title", {"value_contains": "l 1", "value_matches": r"^Level \d+$"}),
        (False, "title", {"value_matches": "^12"}),
        (True, "bag", {"value_contains": 3}),
        (False, "bag", {"value_contains": "ke"}),
        (None, "title", {"above": 1}),
        (None, "title", {"value_contains": 12}),
        (None, "nothing", {"value_contains": 1}),
        (None, "height", {"value_matches": "3"}),
        (None, "heigth", {"equals": 5}),
    ]:
        assert truth(path=".", property=name, **test) is expected, (name, test)
    assert truth(name="Score", value_contains="Score: 1") is True
    assert truth(name="Score", value_matches="11") is False
    assert truth(name="Scoer", has_text="x") is truth(type="Label", has_text="x") is None
    assert truth(path=".", value_contains="x") is None
    assert truth(name="Scoer") is truth(type="Label", count=2) is False
    assert truth(name="Error", visible=True) is False
    assert truth(query={"text": "Oops", "visible": False}, property="name", equals="Error") is True

    for args, cause in [
        ({"above": 1}, "needs a property"),
        ({"property": "height", "above": 2, "below": 1}, "no number is"),
        ({"value_matches": "("}, "no regular expression"),
        ({"value_contains": ""}, "is empty"),
        ({"property": "height", "method": "twice"}, "not both"),
        ({"signal": "rang", "negate": True}, "met at once"),
        ({"any_of": [{"name": "Score"}]}, "any_of cannot go with path"),
        ({"query": {"name": "Score"}}, "belongs in it"),
    ]:
        reply = game.attempt("wait_for", path=".", **args)
        assert (reply["code"], cause in reply["error"]) == ("INVALID_PARAMS", True), reply

    options = [{"name": "Nobody"}, {"path": ".", "property": "height", "above": 40}]
    assert game.call("wait_for", any_of=options)["which"] == 1
    reply = game.attempt("wait_for", any_of=[options[0], {"path": ".", "signal": "rang"}])
    assert "to exist, or" in reply["error"]
    assert "any_of[1] has no" in game.attempt("wait_for", any_of=[options[0], {"nam": 1}])["error"]
    assert game.call("get_errors")["errors"] == []


def test_only_the_holder_may_wait_for_a_method(project):
    game = Wire(project({"main.gd": MAIN}).start())
    over = {"path": ".", "method": "is_over", "args": [[0, 20]], "timeout_ms": 60_000}
    assert "lease" in game.attempt("wait_for", **over)["error"]
    assert "lease" in game.attempt("wait_for", any_of=[{"path": ".", "method": "twice"}])["error"]
    assert game.get("calls") == 0
    assert game.hold(1).call("wait_for", **over)["value"] is True
    assert game.call("wait_for", path=".", method="twice", above=40)["value"] > 40
    assert "no bool" in game.attempt("wait_for", path=".", method="twice", timeout_ms=0)["error"]
    for method, code in [
        ("broken", "SCRIPT_ERROR"),
        ("slow", "INVALID_PARAMS"),
        ("is_over", "INVALID_PARAMS"),
        ("missing", "NOT_FOUND"),
    ]:
        assert game.attempt("wait_for", path=".", method=method, negate=True)["code"] == code
