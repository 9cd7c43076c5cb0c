"""Two games, leased together, playing one match."""

import pytest


@pytest.mark.gmcp(count=2)
def test_two_players_share_one_board(games):
    host, guest = games
    guest.call("join", port=host.call("host")["port"])

    guest.call("move", direction="right", steps=2)
    players = host.call("state")["players"]
    assert [(it["cell"], it["score"]) for it in players] == [([1, 1], 0), ([3, 5], 10)]

    host.call("move", direction="down", steps=4)
    blocked = guest.call("move", direction="left", steps=2)
    assert blocked["moved"] == 1
    assert [it["cell"] for it in blocked["players"]] == [[1, 5], [2, 5]]
