@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## What the record of a command needs from the game: its frames, and the state and screen after it.

const Lazy := preload("../core/lazy.gd")
const GmcpGameState := preload("game_state.gd")
const GmcpStateDigest := preload("state_digest.gd")

## The commands that take queries, and whether a node's text is a good name for it in each.
const BY_WORDS := {
	"act": true,
	"node_click": true,
	"node_drag": true,
	"node_hover": true,
	"node_fill": false,
	"node_call": false,
	"node_find": false,
	"node_get": false,
	"node_set": false,
	"screenshot": false,
	"signal_watch": false,
	"wait_for": false,
}
const SNAPSHOT := "game/find/snapshot.gd"
const SNAPSHOT_LINES := 120
## Snapshots take at most this share of the time that passes. What is not used is saved up.
const SHARE := 0.05
const FIRST_CREDIT_USEC := 5000
const MOST_CREDIT_USEC := 400_000
## Guesses at the first snapshot's cost.
const USEC_A_NODE := 20
const USEC_TO_LOAD := 300_000

var _game: GmcpGameState
var _host: Node
var _digest := GmcpStateDigest.new()
## What the last snapshot took, or -1.
var _cost_usec := -1
var _credit_usec := FIRST_CREDIT_USEC
var _credited_at := Time.get_ticks_usec()
var _snapshot: GDScript
var _made_up := RegEx.create_from_string(r'"ref":|"path":"[^"]*@')


func _init(game: GmcpGameState, host: Node) -> void:
	_game = game
	_host = host


## Before the command runs. [param args] are as they were sent.
func begin(command: String, args: Dictionary) -> Dictionary:
	var trace := {"frames": [Engine.get_physics_frames()], "scene": _game.scene_path()}
	var text := JSON.stringify(args) if BY_WORDS.has(command) else ""
	var has_id := _peer_ids().any(func(id: int) -> bool: return str(id) in text)
	var names := has_id or _made_up.search(text)
	var lasting := Lazy.script_at("game/find/lasting.gd") if names else null
	if lasting:
		trace["args"] = lasting.new(_game, _host, _peer_ids()).rewrite(args, BY_WORDS[command])
	return trace


func end(trace: Dictionary, has_acted: bool) -> Dictionary:
	trace["frames"].append(Engine.get_physics_frames())
	if _game.lockstep:
		trace["peers"] = _peer_ids()
	if not has_acted or _game.frames.have_ended:
		return trace
	# Under the real clock no replay could arrive at the same.
	if _game.is_stepped:
		trace["state"] = _digest.of(_game.tree.root, _peer_ids())
	if _is_cheap():
		_snapshot = Lazy.script_at(SNAPSHOT)
		var began := Time.get_ticks_usec()
		if _snapshot:
			trace["screen"] = _snapshot.new(_game, _host).glance(SNAPSHOT_LINES)
		_cost_usec = Time.get_ticks_usec() - began
		_credit_usec -= _cost_usec
	return trace


func _peer_ids() -> Array[int]:
	if _game.lockstep == null:
		return []
	_game.lockstep.network.note_ids()
	return _game.lockstep.network.peer_ids


func _is_cheap() -> bool:
	var cost := _cost_usec
	if cost < 0:
		cost = _game.tree.get_node_count() * USEC_A_NODE
		cost += 0 if ResourceLoader.has_cached(Lazy.ADDON + SNAPSHOT) else USEC_TO_LOAD
	var earned := int((Time.get_ticks_usec() - _credited_at) * SHARE)
	_credit_usec = mini(_credit_usec + earned, MOST_CREDIT_USEC)
	_credited_at = Time.get_ticks_usec()
	return _credit_usec >= mini(cost, MOST_CREDIT_USEC)
