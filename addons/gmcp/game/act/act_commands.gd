@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## act: checks all of its parts, plays the inputs, runs to its end, holds the game and reports.
##
## Each part is another command's work. That one's schema checks it, and its handler does it.

const GmcpReply := preload("../../core/reply.gd")
const Schema := preload("../../core/schema.gd")
const GmcpDeadline := preload("../find/deadline.gd")
const GmcpGoal := preload("../find/goal.gd")
const GmcpQuery := preload("../find/query.gd")
const GmcpGameState := preload("../game_state.gd")
const Arguments := preload("../input_arguments.gd")
const Changes := preload("changes.gd")
const GmcpTimeline := preload("timeline.gd")

## The entries of `inputs` that are not arguments of `input`, and whose arguments they hold.
const COMMANDS := {
	"click": "node_click",
	"fill": "node_fill",
	"hover": "node_hover",
	"drag": "node_drag",
	"wait": "wait_for",
}
const TIMING := {
	"properties":
	{
		"frame": {"type": "integer", "minimum": 0, "maximum": 216_000},
		"every": {"type": "integer", "minimum": 1},
	}
}
const NO_END := 1 << 30

var _game: GmcpGameState
var _host: Node
var _schemas: Dictionary
## Gives the handler of a built-in command.
var _handler: Callable


func _init(game: GmcpGameState, host: Node, schemas: Dictionary, handler: Callable) -> void:
	_game = game
	_host = host
	_schemas = schemas
	_handler = handler


func act(args: Dictionary) -> GmcpReply:
	var timeline := GmcpTimeline.new(_game)
	var refusal := _fill(timeline, args)
	if refusal == null:
		refusal = _check_report(args.get("report", []))
	var made := refusal if refusal else _goal_of(args)
	if made.code:
		return made
	var deadline := GmcpDeadline.new(_game, args["timeout_ms"])
	var pauses := _game.is_paused or not _game.is_stepped
	if not _game.is_still():
		await deadline.next_frame()
	var before := _snapshot() if is_same(args.get("snapshot"), "changes") else ""
	_game.resume()
	var reply := await _run(timeline, made.data, args, deadline)
	if deadline.is_undone:
		return reply
	while not _game.frames.have_ended and (timeline.is_busy() or Engine.is_in_physics_frame()):
		await _game.frames.next()
	timeline.release()
	if pauses:
		_game.hold()
	return reply if reply.code else _report(reply.data, args, before)


## Returns what is wrong with an entry, or null.
func _fill(timeline: GmcpTimeline, args: Dictionary) -> GmcpReply:
	var inputs: Array = args.get("inputs", [])
	for index in inputs.size():
		var where := "inputs[%d]" % index
		var entry: Dictionary = inputs[index].duplicate()
		var error := Schema.check(entry, TIMING, where)
		if error:
			return GmcpReply.invalid(error)
		var frame: int = entry.get("frame", -1)
		if frame >= args.get("frames", NO_END):
			return GmcpReply.invalid("%s is for frame %d, when the act has ended" % [where, frame])
		var every: int = entry.get("every", 0)
		if every > 0 and not (args.has("frames") or args.has("until")):
			return GmcpReply.invalid(where + " repeats, so the act needs frames or until")
		if every > 0 and Arguments.given(entry, COMMANDS.keys()):
			return GmcpReply.invalid(where + " cannot repeat; only arguments of input can")
		entry.erase("frame")
		entry.erase("every")
		var begin := _beginning_of(entry, where, args["timeout_ms"])
		if begin.code:
			return begin
		timeline.add(frame, every, begin.data)
	return null


## The reply's data is the function that begins the entry.
func _beginning_of(entry: Dictionary, where: String, timeout_ms: int) -> GmcpReply:
	var kinds := Arguments.given(entry, COMMANDS.keys())
	if kinds.is_empty():
		var misfit := _misfit(entry, "input", where)
		if misfit:
			misfit.hint = "An entry may also be one of %s." % ", ".join(COMMANDS.keys())
			return misfit
		misfit = _at(where, Arguments.error_in(entry))
		return misfit if misfit else GmcpReply.ok(_owner_of("input").plan.bind(entry))
	var kind: String = kinds[0]
	if entry.size() > 1 or not entry[kind] is Dictionary:
		var hint := 'Give one thing at a time, as in {"click": {"ref": "e3"}}.'
		return GmcpReply.invalid(
			"%s takes an object as %s, and else only a frame" % [where, kind], hint
		)
	var args: Dictionary = entry[kind].merged({"timeout_ms": timeout_ms})
	var refusal := _misfit(args, COMMANDS[kind], where + "." + kind)
	if refusal == null and kind == "wait":
		refusal = _at(where, _owner_of("wait_for").goal_of(args))
	elif refusal == null:
		refusal = _at(where, GmcpQuery.new(_game, _host, args).refusal())
	if refusal == null and args.get("to") is Dictionary:
		refusal = _at(where, GmcpQuery.misfit(args["to"], "to"))
		if refusal == null:
			refusal = _at(where, GmcpQuery.new(_game, _host, args["to"]).refusal())
	return refusal if refusal else GmcpReply.ok(_handler.call(COMMANDS[kind]).bind(args))


func _check_report(queries: Array) -> GmcpReply:
	for index in queries.size():
		var where := "report[%d]" % index
		var refusal := _misfit(queries[index], "node_find", where)
		if refusal == null:
			refusal = _at(where, GmcpQuery.new(_game, _host, queries[index]).refusal())
		if refusal:
			return refusal
	return null


## The reply's data is null if there is no `until`.
func _goal_of(args: Dictionary) -> GmcpReply:
	if not args.has("until"):
		return GmcpReply.ok(null)
	var until: Dictionary = args["until"]
	until.merge({"timeout_ms": args["timeout_ms"]})
	var refusal := _misfit(until, "wait_for", "until")
	if refusal:
		return refusal
	args["timeout_ms"] = until["timeout_ms"]
	var made: GmcpReply = _owner_of("wait_for").goal_of(until)
	return _at("until", made) if made.code else made


## In the reply's data, `frames` is still the physics frame in which it began.
func _run(
	timeline: GmcpTimeline, goal: GmcpGoal, args: Dictionary, deadline: GmcpDeadline
) -> GmcpReply:
	var first := Engine.get_physics_frames()
	var data := {"frames": first}
	var end: int = args.get("frames", NO_END)
	if goal:
		goal.listen()
	while not deadline.is_cancelled:
		var is_between := not Engine.is_in_physics_frame()
		# A physics frame is counted before it has run.
		var now := Engine.get_physics_frames() - first - int(not is_between)
		var is_sent := timeline.is_sent(now)
		var met := goal.look() if goal and is_sent else null
		if met:
			return met if met.code else GmcpReply.ok(data.merged({"until": met.data}))
		if goal and end == NO_END and timeline.is_done(now):
			end = now + ceili(args["timeout_ms"] * Engine.physics_ticks_per_second / 1000.0)
		if is_between and now >= end and is_sent:
			if goal and not args.has("frames"):
				break
			return GmcpReply.ok(data.merged({"until": null}) if goal else data)
		if is_between:
			timeline.play(now)
			_game.frames.limit(1 if goal else maxi(timeline.next_due(now, end) - now, 1))
		if timeline.failure:
			return timeline.failure
		if goal == null and end == NO_END and timeline.is_done(now):
			return GmcpReply.ok(data)
		await deadline.next_step()
	if goal == null:
		return deadline.failure("the end of the act", "")
	return deadline.failure(goal.describe(), goal.last_seen(), goal.is_ambiguous())


func _report(data: Dictionary, args: Dictionary, before: String) -> GmcpReply:
	data["frames"] = Engine.get_physics_frames() - data["frames"]
	if _game.tree.paused:
		data["paused_by_game"] = true
	if args.has("report"):
		data["report"] = args["report"].map(_ask.bind("node_find"))
	if args.get("snapshot"):
		var after := _snapshot()
		data["snapshot"] = Changes.between(before, after) if args["snapshot"] is String else after
	return GmcpReply.ok(data)


func _snapshot() -> String:
	var defaults := {}
	Schema.check(defaults, _schemas["snapshot"], "snapshot")
	var data := _ask(defaults, "snapshot")
	return data["text"] if data.has("text") else "no snapshot: " + data["error"]


## The inputs have been sent, so a part of the report that fails must not fail the act.
func _ask(args: Dictionary, command: String) -> Dictionary:
	var reply := GmcpReply.from_result(_handler.call(command).call(args))
	return {"error": reply.message} if reply.code else reply.data


func _misfit(args: Dictionary, command: String, where: String) -> GmcpReply:
	var error := Schema.check(args, _schemas[command], where)
	return GmcpReply.invalid(error) if error else null


func _owner_of(command: String) -> Object:
	return (_handler.call(command) as Callable).get_object()


## Null unless [param reply] is a failure, which then says where it is.
static func _at(where: String, reply: GmcpReply) -> GmcpReply:
	if reply == null or not reply.code:
		return null
	reply.message = "%s: %s" % [where, reply.message]
	return reply
