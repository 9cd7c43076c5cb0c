@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## wait_for and signal_watch.

const GmcpErrorLog := preload("../../core/error_log.gd")
const GmcpReply := preload("../../core/reply.gd")
const GmcpGameState := preload("../game_state.gd")
const GmcpCondition := preload("condition.gd")
const GmcpDeadline := preload("deadline.gd")
const GmcpQuery := preload("query.gd")
const GmcpSignalWatch := preload("signal_watch.gd")

const MAX_WATCHES := 256

var _game: GmcpGameState
var _errors: GmcpErrorLog
var _host: Node
## By number, oldest first. Numbers are never used again.
var _watches := {}
var _last_watch := 0


func _init(game: GmcpGameState, errors: GmcpErrorLog, host: Node) -> void:
	_game = game
	_errors = errors
	_host = host
	game.undoing.connect(_drop_watches)


func wait_for(args: Dictionary) -> GmcpReply:
	if args.has("watch"):
		return await _wait_for_watch(args)
	var condition := GmcpCondition.new(_game, GmcpQuery.new(_game, _host, args), args)
	var refusal := condition.refusal()
	if refusal:
		return refusal
	var deadline := GmcpDeadline.new(_game, args["timeout_ms"])
	var is_reader := _errors.is_reading
	var reply := condition.look()
	while reply == null and not deadline.is_over():
		await deadline.next_step()
		if not deadline.is_cancelled:
			# The stack cannot tell a reader's wait from the holder's, when both are waiting.
			_errors.is_reading = is_reader
			reply = condition.look()
			_errors.is_reading = false
	if reply:
		return reply
	return deadline.failure(condition.describe(), condition.last_seen(), condition.is_ambiguous)


func _wait_for_watch(args: Dictionary) -> GmcpReply:
	for key: String in args:
		if key not in ["watch", "timeout_ms"]:
			return GmcpReply.invalid("watch cannot go with " + key, "It takes only timeout_ms.")
	var watch: GmcpSignalWatch = _watches.get(args["watch"])
	if watch == null:
		var hint := "Watches end with the lease or a reset, and only the last %d are kept."
		var cause := "there is no watch %d" % args["watch"]
		return GmcpReply.fail("NOT_FOUND", cause, hint % MAX_WATCHES)
	var deadline := GmcpDeadline.new(_game, args["timeout_ms"])
	while not watch.has_fired and not deadline.is_over():
		await deadline.next_step()
	if watch.has_fired and not deadline.is_cancelled:
		return watch.result()
	var expected := "%s to emit %s" % [watch.path, watch.signal_name]
	return deadline.failure(expected, watch.describe_silence())


func signal_watch(args: Dictionary) -> GmcpReply:
	var query := GmcpQuery.new(_game, _host, args)
	var refusal := query.refusal()
	if refusal:
		return refusal
	var found := query.matches()
	if found.is_empty():
		var cause := "%s has %s" % [query.describe(), query.describe_absence()]
		return GmcpReply.fail("NOT_FOUND", cause, "Wait for the node first, with wait_for.")
	if found.size() > 1:
		var cause := "%s has %s" % [query.describe(), GmcpQuery.describe_several(found)]
		return GmcpReply.fail("AMBIGUOUS_NODE", cause, "Narrow the query, or give an index.")
	refusal = GmcpSignalWatch.refusal(found[0].node, found[0].path, args["signal"])
	if refusal:
		return refusal
	if _watches.size() == MAX_WATCHES:
		_watches.erase(_watches.keys()[0])
	_last_watch += 1
	_watches[_last_watch] = GmcpSignalWatch.new(found[0].node, found[0].path, args["signal"])
	return GmcpReply.ok({"watch": _last_watch})


func _drop_watches() -> void:
	_watches.clear()
