@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Takes real time out of the tree's ENet connections, while games run in step.
##
## ENet would drop a peer that has been silent during a pause, and drops unreliable packets when
## round trips grow. So it is told to do neither, and a game that has ended is dropped here.

## The least that ENet takes to notice that a peer has gone.
const SECONDS_TO_NOTICE := 5
## Of ENetPacketPeer.set_timeout: almost the day after which its clock wraps.
const NO_TIMEOUTS: Array[int] = [32, 80_000_000, 80_000_000]
## Of ENetPacketPeer.throttle_configure. It never slows down.
const NO_THROTTLE: Array[int] = [5000, 32, 0]
const CONNECTED := 5
const META := &"gmcp_in_step"

## Each id of a peer that this game has known, but the server's. They are drawn anew in each run.
var peer_ids: Array[int] = []

var _tree: SceneTree
## The UDP port of each game that runs, by its id, or 0.
var _ports := {}
## The peers that have gone without a word, each with the physics frame in which that is noticed.
var _gone := {}


func _init(tree: SceneTree) -> void:
	_tree = tree


func own_port() -> int:
	return _host().call("get_local_port") if _peers() else 0


## [param ports] is as [member _ports], with 0 where the last one stands.
func note(ports: Dictionary) -> void:
	for id: String in _ports.keys().filter(func(it: String) -> bool: return it not in ports):
		var due := Engine.get_physics_frames() + SECONDS_TO_NOTICE * Engine.physics_ticks_per_second
		for peer: Object in _peers():
			if peer.call("get_remote_port") == _ports[id]:
				_gone[peer] = due
		_ports.erase(id)
	for id: String in ports:
		_ports[id] = int(ports[id]) if ports[id] else _ports.get(id, 0)


func before_frame() -> void:
	for peer: Object in _peers():
		if not peer.has_meta(META):
			peer.set_meta(META, true)
			peer.callv("set_timeout", NO_TIMEOUTS)
			peer.callv("throttle_configure", NO_THROTTLE)
		if _gone.has(peer) and Engine.get_physics_frames() >= _gone[peer]:
			_gone.erase(peer)
			peer.call("peer_disconnect_now")
			# The game must hear of it before it sends again.
			_tree.get_multiplayer().poll()
	note_ids()


func note_ids() -> void:
	var api := _tree.get_multiplayer()
	if _is_open(api.multiplayer_peer):
		for id: int in [api.get_unique_id()] + Array(api.get_peers()):
			if id != MultiplayerPeer.TARGET_PEER_SERVER and id not in peer_ids:
				peer_ids.append(id)


## By name, as an export may lack the classes. A mesh has no relay, and no host to ask for.
func _host() -> Object:
	var own := _tree.get_multiplayer().multiplayer_peer
	var is_enet := _is_open(own) and own.is_class("ENetMultiplayerPeer")
	return own.get("host") if is_enet and own.is_server_relay_supported() else null


func _peers() -> Array:
	var host := _host()
	var peers: Array = host.call("get_peers") if host else []
	return peers.filter(func(peer: Object) -> bool: return peer.call("get_state") == CONNECTED)


static func _is_open(peer: MultiplayerPeer) -> bool:
	return peer and peer.get_connection_status() != MultiplayerPeer.CONNECTION_DISCONNECTED
