extends Node
## Two-player play over loopback. The host runs the rules; the guest sends moves and is sent the
## state.

## The other player came or went, so this process starts a new game.
signal roster_changed
signal state_received
signal answered(moved: bool)

const Rules := preload("rules.gd")

const ADDRESS := "127.0.0.1"

var rules: Rules
## "solo", "host" or "guest".
var role := "solo"
var port := 0
## For a guest, true from the first state that the host sends.
var connected := false


func _ready() -> void:
	multiplayer.peer_connected.connect(_on_peer.bind(true))
	multiplayer.peer_disconnected.connect(_on_peer.bind(false))
	multiplayer.server_disconnected.connect(leave, CONNECT_DEFERRED)
	multiplayer.connection_failed.connect(leave, CONNECT_DEFERRED)


func _exit_tree() -> void:
	_close()


func player_count() -> int:
	return 2 if connected else 1


## Port 0 takes any free one.
func host(wanted_port: int) -> Error:
	leave()
	var peer := ENetMultiplayerPeer.new()
	peer.set_bind_ip(ADDRESS)
	var error := peer.create_server(wanted_port, 1)
	if error == OK:
		_use(peer, "host", peer.host.get_local_port())
	return error


func join(host_port: int) -> Error:
	leave()
	var peer := ENetMultiplayerPeer.new()
	var error := peer.create_client(ADDRESS, host_port)
	if error == OK:
		_use(peer, "guest", host_port)
	return error


func leave() -> void:
	if role != "solo":
		_close()
		roster_changed.emit()


func share() -> void:
	if role == "host" and connected:
		_receive_state.rpc(rules.snapshot())


## Returns once the host has played the move and its result is here.
func ask_host(direction: String) -> bool:
	if not connected:
		return false
	_receive_move.rpc_id(1, direction)
	return await answered


func _use(peer: MultiplayerPeer, new_role: String, new_port: int) -> void:
	multiplayer.multiplayer_peer = peer
	role = new_role
	port = new_port


func _close() -> void:
	connected = false
	multiplayer.multiplayer_peer.close()
	_use(OfflineMultiplayerPeer.new(), "solo", 0)
	answered.emit(false)


func _on_peer(_id: int, present: bool) -> void:
	if role == "host":
		connected = present
		roster_changed.emit()


@rpc("any_peer", "reliable")
func _receive_move(direction: String) -> void:
	var moved := Rules.DIRECTIONS.has(direction) and rules.move(2, direction)
	share()
	state_received.emit()
	_receive_answer.rpc(moved)


@rpc("authority", "reliable")
func _receive_state(state: Dictionary) -> void:
	connected = true
	rules.restore(state)
	state_received.emit()


@rpc("authority", "reliable")
func _receive_answer(moved: bool) -> void:
	answered.emit(moved)
