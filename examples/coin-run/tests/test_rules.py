"""The rules, one step at a time. The pool resets each game between tests.

level 1          level 2
#############    #############
#1.o.o..#..o#    #1..o#o....o#
#.###.#.#.#.#    #.##.#.###..#
#..^..#...#.#    #.....G.....#
#.###.###.#.#    #.##^##.##^.#
#2.o.......E#    #2.o...o...E#
#############    #############
"""

import pytest
from gmcp import GmcpError

START = [1, 1]
LEVEL_1 = "right 6, down 2, right 2, up 2, right 2, left 2, down 4, left 6, right 8"
LEVEL_2 = "right 3, left 3, down 4, right 6, up 2, left 1, up 2, right 5, down 4"


def walk(game, route):
    for direction, steps in map(str.split, route.split(",")):
        state = game.call("move", direction=direction, steps=int(steps))
    return state


def player(state):
    return state["players"][0]


def test_a_new_game(game):
    state = game.call("state")
    assert (state["level"], state["turn"], state["status"]) == (1, 0, "playing")
    assert state["players"] == [{"cell": START, "score": 0, "lives": 3}]


@pytest.mark.parametrize(
    ("direction", "cell"), [("left", [4, 5]), ("right", [6, 5]), ("up", [5, 4])]
)
def test_a_step_takes_a_turn(game, direction, cell):
    game.call("teleport", x=5, y=5)
    state = game.call("move", direction=direction)
    assert (player(state)["cell"], state["turn"]) == (cell, 1)


def test_a_step_into_a_wall_takes_no_turn(game):
    state = walk(game, "up 1, left 1")
    assert (player(state)["cell"], state["turn"]) == (START, 0)


def test_a_walk_ends_at_a_wall(game):
    state = walk(game, "down 9")
    assert (player(state)["cell"], state["moved"]) == ([1, 5], 4)


def test_a_coin_scores_once(game):
    state = walk(game, "right 2, left 1, right 1")
    assert player(state)["score"] == 10
    assert [3, 1] not in state["coins"]


def test_spikes_cost_a_life_and_keep_the_score(game):
    state = walk(game, "right 4, down 2, left 2")
    assert player(state) == {"cell": START, "score": 20, "lives": 2}


def test_the_last_life_ends_the_game(game):
    statuses = [walk(game, "down 2, right 2")["status"] for _ in range(3)]
    assert statuses == ["playing", "playing", "lost"]
    assert walk(game, "right 1")["moved"] == 0


def test_the_exit_is_shut_while_coins_remain(game):
    game.call("teleport", x=10, y=5)
    state = walk(game, "right 1")
    assert (state["exit_open"], state["moved"]) == (False, 0)


def test_the_exit_leads_to_the_next_level(game):
    state = walk(game, LEVEL_1)
    assert (state["level"], player(state)) == (2, {"cell": START, "score": 90, "lives": 3})


def test_the_game_can_be_won(game):
    state = walk(game, f"{LEVEL_1}, {LEVEL_2}")
    assert (state["status"], player(state)["score"]) == ("won", 190)


def test_a_guard_moves_only_when_the_player_does(game):
    game.call("reset", level=2)
    assert walk(game, "up 1")["guards"] == [[6, 3]]
    assert walk(game, "right 2")["guards"] == [[8, 3]]


def test_a_guard_turns_round_at_a_wall(game):
    game.call("reset", level=2)
    assert walk(game, "right 3, left 2")["guards"] == [[11, 3]]
    assert walk(game, "left 1")["guards"] == [[10, 3]]


def test_the_player_cannot_pass_through_a_guard(game):
    game.call("reset", level=2)
    game.call("teleport", x=7, y=3)
    assert player(walk(game, "left 1")) == {"cell": START, "score": 0, "lives": 2}


def test_a_teleport_into_a_wall_is_refused(game):
    with pytest.raises(GmcpError, match="not a free cell"):
        game.call("teleport", x=0, y=0)
    assert player(game.call("state"))["cell"] == START


def test_loading_undoes_what_came_after_the_save(game):
    saved = walk(game, "right 2")
    game.call("save", slot=1)
    walk(game, "right 2, down 2, left 2")
    loaded = game.call("load", slot=1)
    assert (loaded["players"], loaded["coins"]) == (saved["players"], saved["coins"])


def test_an_empty_slot_cannot_be_loaded(game):
    with pytest.raises(GmcpError, match="cannot load"):
        game.call("load", slot=99)
