"""What a player presses and sees, through the commands that every Godot game has."""

import re

import pytest
from gmcp import expect


def cell(game):
    return game.call("state")["players"][0]["cell"]


@pytest.mark.parametrize(
    ("key", "reached"), [("Right", [2, 1]), ("D", [2, 1]), ("Down", [1, 2]), ("S", [1, 2])]
)
def test_arrows_and_letters_both_move(game, key, reached):
    game.key(key)
    assert cell(game) == reached


def test_r_starts_again(game):
    game.call("move", direction="right", steps=2)
    game.key("R")
    assert game.call("state")["players"] == [{"cell": [1, 1], "score": 0, "lives": 3}]


def test_a_paused_game_ignores_keys(game):
    game.call("pause")
    game.call("input", key="Right", pressed=True)
    game.call("input", key="Right", pressed=False)
    assert cell(game) == [1, 1]


def test_the_hud_shows_score_and_lives(game):
    game.call("move", direction="right", steps=4)
    expect(game.find("Hud")).to_contain_text("P1: 20 pts, lives 3")


def test_the_hud_counts_seconds(game):
    game.call("pause")
    before = game.call("state")["ticks"]
    game.call("step", frames=60)
    assert game.call("state")["ticks"] == before + 60
    expect(game.find("Hud")).to_have_text(re.compile(f" {before // 60 + 1} s$"), timeout=0)


def test_time_does_not_move_guards(game):
    game.call("reset", level=2)
    game.call("step", frames=60)
    assert game.call("state")["guards"] == [[6, 3]]
