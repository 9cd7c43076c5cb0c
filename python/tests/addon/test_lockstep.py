"""Several stepped games of one lease run on one clock."""

import re
import socket

import pytest

MAIN = """extends Node2D
var ticks := 0
var heard := []
var left := 0
func _ready():
	multiplayer.server_relay = false
	multiplayer.peer_disconnected.connect(func(_id): left += 1)
func _physics_process(_delta):
	ticks += 1
	if multiplayer.get_peers(): tell.rpc(ticks)
func host():
	var peer := ENetMultiplayerPeer.new()
	peer.set_bind_ip("127.0.0.1")
	peer.create_server(PORT)
	multiplayer.multiplayer_peer = peer
func join():
	var peer := ENetMultiplayerPeer.new()
	peer.create_client("127.0.0.1", PORT)
	multiplayer.multiplayer_peer = peer
	await multiplayer.connected_to_server
	return multiplayer.get_unique_id()
func mesh():
	var peer := ENetMultiplayerPeer.new()
	peer.create_mesh(1)
	multiplayer.multiplayer_peer = peer
@rpc("any_peer", "unreliable")
func tell(tick):
	heard.append(tick)
	var who := str(multiplayer.get_remote_sender_id())
	if not has_node(who):
		var node := Node2D.new()
		node.name = who
		add_child(node)
	get_node(who).position.x = tick
"""
HEADER = """import pytest, time
from gmcp import expect
def get(game, name): return game.find(".").get(name)
def meet(host, *guests):
    host.find(".").call("host")
    return [it.find(".").call("join") for it in guests]
"""


@pytest.fixture
def match(run_suite):
    with socket.socket(type=socket.SOCK_DGRAM) as spare:
        spare.bind(("127.0.0.1", 0))
        main = MAIN.replace("PORT", str(spare.getsockname()[1]))

    def run(tests):
        run = run_suite({"main.gd": main}, HEADER + tests, profile=None)
        result = run("--gmcp-pool=3", "--gmcp-clock=stepped", "--gmcp-seed=1")
        assert result.ret == 0

    return run


def test_all_run_when_one_does_and_no_packet_is_late_or_lost(match, machine):
    match("""
@pytest.mark.gmcp(count=2)
def test_it(games):
    host, guest = games
    [id] = meet(host, guest)
    guest.step(300)
    host.step(300)
    ticks, heard = get(host, "ticks"), get(host, "heard")
    assert ticks == get(guest, "ticks") > 600
    assert heard == list(range(heard[0], ticks + 1))
    assert host.find(str(id)).get("position:x") == ticks

    guest.lag(30)
    host.step(20)
    assert (get(host, "ticks"), get(guest, "ticks")) == (ticks + 20, ticks)
    guest.step(5)
    assert (get(host, "ticks"), get(guest, "ticks")) == (ticks + 35, ticks + 5)
""")
    replayed = machine.gmcp("replay", "last")
    assert (replayed["steps"], replayed["difference"]) == (15, None)
    source = machine.gmcp("replay", "last", "--as", "pytest")["test"]
    assert "games[1].step(300)" in source
    assert not re.search(r"\b\d{6,10}\b", source)


def test_one_restarts_or_is_killed_while_the_others_go_on(match):
    match("""
@pytest.mark.gmcp(count=3)
def test_it(games):
    host, first, second = games
    meet(*games)
    first.restart()
    expect(host.find(".")).to_have("left", 1)
    first.find(".").call("join")
    second.step(10)
    second.kill()
    host.step(290)
    assert get(host, "left") == 1
    expect(host.find(".")).to_have("left", 2, timeout=0.5)
    before = get(first, "ticks")
    host.step(600)
    assert get(first, "ticks") == before + 600
""")


def test_a_pause_past_enets_timeouts_keeps_the_match(match):
    match("""
@pytest.mark.gmcp(count=2)
def test_it(games):
    meet(*games)
    games[0].step(2)
    # The host sends a ping, which the guest cannot answer.
    games[1].lag(10)
    time.sleep(1)
    games[0].step(5)
    time.sleep(31)
    games[0].step(60)
    assert [get(it, "left") for it in games] == [0, 0]
""")


def test_each_goes_through_a_start_alone_and_a_later_lease_is_alone_too(match):
    match("""
def start(game): game.step(10)

@pytest.mark.parametrize("round", range(3))
@pytest.mark.gmcp(count=2, start=start)
def test_it(games, round):
    games[1].step(1)
    assert [get(it, "ticks") for it in games] == [13, 13]

def test_alone(game):
    with pytest.raises(Exception, match="no other game runs in step"):
        game.lag(1)
""")


def test_an_enet_mesh_runs_in_step_without_errors(match):
    match("""
@pytest.mark.gmcp(count=2)
def test_it(games):
    games[0].find(".").call("mesh")
    games[0].step(2)
    games[1].step(2)
""")
