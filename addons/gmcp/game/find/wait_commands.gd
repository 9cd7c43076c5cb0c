@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## wait_for and signal_watch.

const GmcpErrorLog := preload("../../core/error_log.gd")
const GmcpReply := preload("../../core/reply.gd")
const Schema := preload("../../core/schema.gd")
const GmcpGameState := preload("../game_state.gd")
const QueryArguments := preload("../query_arguments.gd")
const GmcpCondition := preload("condition.gd")
const GmcpDeadline := preload("deadline.gd")
const GmcpGoal := preload("goal.gd")
const GmcpQuery := preload("query.gd")
const GmcpSignalWatch := preload("signal_watch.gd")

const MAX_WATCHES := 256

var _game: GmcpGameState
var _errors: GmcpErrorLog
var _host: Node
## Those of the built-in commands, by name.
var _schemas: Dictionary
## By number, oldest first. Numbers are never used again.
var _watches := {}
var _last_watch := 0


func _init(game: GmcpGameState, errors: GmcpErrorLog, host: Node, schemas: Dictionary) -> void:
	_game = game
	_errors = errors
	_host = host
	_schemas = schemas
	game.undoing.connect(_drop_watches)


func wait_for(args: Dictionary) -> GmcpReply:
	var made := goal_of(args)
	if made.code:
		return made
	var goal: GmcpGoal = made.data
	var deadline := GmcpDeadline.new(_game, args["timeout_ms"])
	var is_reader := _errors.is_reading
	var reply := goal.look()
	while reply == null and not deadline.is_over():
		await deadline.next_step()
		if not deadline.is_cancelled:
			# The stack cannot tell a reader's wait from the holder's, when both are waiting.
			_errors.is_reading = is_reader
			reply = goal.look()
			_errors.is_reading = false
	if reply:
		return reply
	return deadline.failure(goal.describe(), goal.last_seen(), goal.is_ambiguous())


## The goal that these arguments of wait_for describe, as the reply's data. To be called before the
## handler first awaits.
func goal_of(args: Dictionary) -> GmcpReply:
	var goal := GmcpGoal.new(args.has("any_of"))
	var options := _options_in(args)
	if options.code:
		return options
	for option: Dictionary in options.data:
		var made := _watch_of(option) if option.has("watch") else _condition_of(option)
		if made.code:
			return made
		goal.add(made.data)
	return GmcpReply.ok(goal)


func _options_in(args: Dictionary) -> GmcpReply:
	if not args.has("any_of"):
		return GmcpReply.ok([args])
	var options: Array = args["any_of"]
	if options.is_empty():
		return GmcpReply.invalid("any_of is empty", "Give it a list of conditions.")
	for index in options.size():
		var where := "any_of[%d]" % index
		if options[index].has("any_of") or options[index].has("timeout_ms"):
			return GmcpReply.invalid(where + " takes no any_of or timeout_ms of its own")
		var error := Schema.check(options[index], _schemas["wait_for"], where)
		if error:
			return GmcpReply.invalid(error)
	var refusal := _refuse_others(args, "any_of")
	return refusal if refusal else GmcpReply.ok(options)


func _condition_of(args: Dictionary) -> GmcpReply:
	var keys := args.duplicate()
	# Here it is something to wait for, and no filter.
	keys.erase("visible")
	if args.has("query"):
		var outside := QueryArguments.among(keys).keys()
		if outside:
			return GmcpReply.invalid("query cannot go with %s, which belongs in it" % outside[0])
		var misfit := GmcpQuery.misfit(args["query"], "query")
		if misfit:
			return misfit
		keys = args["query"]
	var condition := GmcpCondition.new(_game, _errors, GmcpQuery.new(_game, _host, keys), args)
	var refusal := condition.refusal()
	return refusal if refusal else GmcpReply.ok(condition)


func _watch_of(args: Dictionary) -> GmcpReply:
	var refusal := _refuse_others(args, "watch")
	if refusal:
		return refusal
	if _watches.has(args["watch"]):
		return GmcpReply.ok(_watches[args["watch"]])
	var hint := "Watches end with the lease or a reset, and only the last %d are kept."
	return GmcpReply.fail("NOT_FOUND", "there is no watch %d" % args["watch"], hint % MAX_WATCHES)


static func _refuse_others(args: Dictionary, own: String) -> GmcpReply:
	for key: String in args:
		if key not in [own, "timeout_ms"]:
			var cause := "%s cannot go with %s" % [own, key]
			return GmcpReply.invalid(cause, "It takes only timeout_ms.")
	return null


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
