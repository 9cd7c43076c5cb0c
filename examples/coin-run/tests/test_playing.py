"""As a player, with none of Coin Run's own commands. Any Godot game can be tested this way."""

import pytest
from gmcp import expect


@pytest.fixture
def started(game):
    game.find(text="Start").click()
    return game


def test_the_title_waits_for_start(game):
    expect(game.find(name="Heading")).to_have_text("Coin Run")
    game.step(frames=60)
    expect(game.find(text="Start")).to_be_visible()
    expect(game.find(group="fireflies")).to_have_count(0)


def test_start_leaves_the_title(game):
    start = game.find(text="Start")
    with game.expect_signal(start, "pressed"):
        start.click()
    expect(start).to_be_hidden()


def test_the_player_is_greeted_by_name(game):
    game.find(type="LineEdit").fill("Ada")
    game.find(text="Start").click()
    expect(game.find(name="Banner")).to_have_text("Go, Ada!")
    expect(game.find("/root/Profile")).to_have("player_name", "Ada")


def test_the_greeting_goes_by_itself(started):
    banner = started.find(name="Banner")
    expect(banner).to_have_text("Go, runner!")
    expect(banner).to_be_hidden(timeout=30)


def test_fireflies_come_out(started):
    expect(started.find(type="Firefly")).to_exist(timeout=30)


def test_two_steps_right_collect_a_coin(started):
    started.press("move_right")
    started.key("D")
    expect(started.find(name="Hud")).to_contain_text("P1: 10 pts")
