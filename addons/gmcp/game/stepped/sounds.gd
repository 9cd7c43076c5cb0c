@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Plays sounds in game time. The audio thread is slowed to a halt, and each frame mixes a frame's
## worth of every sound, which nobody hears.

## The engine takes no speed of 0. At this one its resampler's fixed-point step is 0.
const HALTED := 1.0 / (1 << 30)

## By instance id.
var _players: Dictionary[int, Node] = {}
## What the game believes `AudioServer.playback_speed_scale` to be.
var _speed := 1.0
## The part of a sample that the last frame left over.
var _samples := 0.0
## A WAV playback with a resampler of its own would divide by that step.
var _can_halt := AudioStreamWAV.new().instantiate_playback() is AudioStreamPlaybackResampled


func add(player: Node) -> void:
	if _can_halt:
		_players[player.get_instance_id()] = player
		_halt()


func advance() -> void:
	if _players.is_empty():
		return
	_halt()
	var playing: Array[Node] = []
	for id: int in _players.keys():
		if not is_instance_id_valid(id) or not _players[id].is_inside_tree():
			_players.erase(id)
		elif _players[id].is_playing() and _players[id].has_stream_playback():
			playing.append(_players[id])
	if playing.is_empty():
		_samples = 0.0
		return
	for id in _mix(playing):
		# An earlier one's listener may have freed it.
		if is_instance_id_valid(id):
			instance_from_id(id).emit_signal("finished")


## Returns the ids of the players whose sound has ended.
func _mix(playing: Array[Node]) -> Array[int]:
	_samples += AudioServer.get_mix_rate() / Engine.physics_ticks_per_second
	var count := int(_samples)
	_samples -= count
	var ended: Array[int] = []
	AudioServer.lock()
	AudioServer.playback_speed_scale = _speed
	for player in playing:
		var playback: AudioStreamPlayback = player.get_stream_playback()
		# A positional player starts its sound only in the next physics frame.
		if playback.is_playing():
			var pitch: float = player.pitch_scale
			if playback.mix_audio(pitch, count).size() < count or not playback.is_playing():
				# The player itself would hear of the end from the audio thread, in real time.
				player.stop()
				ended.append(player.get_instance_id())
	AudioServer.playback_speed_scale = HALTED
	AudioServer.unlock()
	return ended


func _halt() -> void:
	if AudioServer.playback_speed_scale != HALTED:
		_speed = AudioServer.playback_speed_scale
		AudioServer.playback_speed_scale = HALTED
