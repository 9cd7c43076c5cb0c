@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Keeps the stepped games of one lease in step. Before a frame that a command needs of this game,
## each of the others runs one, in the lease's order. No two run at the same time, so what one sends
## in a frame has arrived when the next begins.

const GmcpReply := preload("../../core/reply.gd")
const GmcpConnection := preload("../../net/connection.gd")
const GmcpNetwork := preload("network.gd")
const GmcpPartner := preload("partner.gd")

const NAP_USEC := 20

## For how many of the others' frames this game is yet to stand still.
var lag := 0
var network: GmcpNetwork

var _own_id: String
var _partners: Array[GmcpPartner] = []
## The partner that waits for the end of a frame, or null; its request; and that process frame.
var _asker: GmcpConnection
var _request: Variant
var _owed_frame := 0


func _init(tree: SceneTree, own_id: String) -> void:
	network = GmcpNetwork.new(tree)
	_own_id = own_id


## Again after each restart. [param given] are the others.
func introduce(given: Array, fence: int) -> void:
	_partners.assign(given.map(GmcpPartner.new.bind(fence)))
	network.note(_present())


## Has the others run their frames. [param goes_on] serves this game's clients meanwhile, and tells
## whether its own frame is still needed. Returns the same.
func lead(goes_on: Callable) -> bool:
	while true:
		for partner: GmcpPartner in _partners.duplicate():
			if not _run(partner, goes_on):
				return false
		if lag == 0:
			break
		lag -= 1
	network.note(_present())
	network.before_frame()
	return true


## Takes a partner's `gmcp.frame`. Returns the reply, or null if that follows the frame.
func follow(asker: GmcpConnection, request: Dictionary, is_leading: bool) -> GmcpReply:
	network.note(request["args"]["present"])
	# Two that waited for each other would do so for ever.
	if is_leading or _asker:
		return GmcpReply.ok({})
	if lag > 0:
		lag -= 1
		return GmcpReply.ok({})
	_asker = asker
	_request = request.get("id")
	_owed_frame = Engine.get_process_frames() + 1
	network.before_frame()
	return null


## For the clock to ask where it holds. It answers the partner once the frame has passed.
func owes_frame() -> bool:
	if _asker and Engine.get_process_frames() >= _owed_frame:
		end()
	return _asker != null


## Leaves no partner waiting.
func end() -> void:
	if _asker:
		_asker.send(GmcpReply.ok({}).to_message(_request, {"port": network.own_port()}))
	_asker = null


func _run(partner: GmcpPartner, goes_on: Callable) -> bool:
	if not partner.is_running:
		partner.ask_for_frame(_present())
	partner.poll()
	while partner.is_running:
		if not goes_on.call():
			return false
		OS.delay_usec(NAP_USEC)
		partner.poll()
	if partner.has_left:
		_partners.erase(partner)
	return true


func _present() -> Dictionary:
	var ports := {_own_id: network.own_port()}
	for partner in _partners:
		ports[partner.id] = partner.udp_port
	return ports
