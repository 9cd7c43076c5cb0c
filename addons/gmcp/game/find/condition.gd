@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## One thing that a wait asks of a query's matches, and what it last saw.
##
## A look finds it true, false or open. It is open while there is no one node or no fitting value to
## judge, and then its negation is not met either.

enum GmcpTruth { OPEN, FALSE, TRUE }

const GmcpCancellation := preload("../../core/cancellation.gd")
const Codec := preload("../../core/codec.gd")
const GmcpErrorLog := preload("../../core/error_log.gd")
const Properties := preload("../../core/properties.gd")
const GmcpReply := preload("../../core/reply.gd")
const GmcpGameState := preload("../game_state.gd")
const Appearance := preload("appearance.gd")
const GmcpComparison := preload("comparison.gd")
const Items := preload("items.gd")
const Methods := preload("methods.gd")
const GmcpQuery := preload("query.gd")
const GmcpSignalWatch := preload("signal_watch.gd")

const LONGEST_SHOWN := 400

## Whether the last look found several matches where one is needed.
var is_ambiguous := false

var _game: GmcpGameState
var _errors: GmcpErrorLog
var _caller: GmcpCancellation
var _query: GmcpQuery
var _args: Dictionary
var _comparison: GmcpComparison
## Whether it is about a value or a signal of a single node.
var _is_of_one: bool
## Empty if nothing matched.
var _seen := ""
## The answer, should the last look have met it.
var _data := {}
## What ends the wait in failure, or null.
var _fault: GmcpReply
var _watch: GmcpSignalWatch


func _init(game: GmcpGameState, errors: GmcpErrorLog, query: GmcpQuery, args: Dictionary) -> void:
	_game = game
	_errors = errors
	_caller = game.cancellation
	_query = query
	_args = args
	_comparison = GmcpComparison.new(args)
	_is_of_one = (
		_has_any(["property", "method", "has_text", "signal"]) or not _comparison.is_empty()
	)


## Why the arguments cannot go together, or null.
func refusal() -> GmcpReply:
	if Properties.is_malformed(str(_args.get("property"))):
		return Properties.malformed(_args["property"])
	if _args.has("method") and not _caller.is_holders:
		return _needs_lease()
	if _comparison.problem():
		return GmcpReply.invalid(_comparison.problem())
	var cause := _conflict()
	return GmcpReply.invalid(cause, "Wait for one thing at a time.") if cause else _query.refusal()


## Starts to listen, if it is about a signal.
func listen() -> void:
	if _args.has("signal"):
		look()


## The reply that ends the wait, or null.
func look() -> GmcpReply:
	if _watch and _watch.has_fired:
		return _watch.look()
	var truth := _judge(_query.matches())
	if _fault:
		return _fault
	var wanted := GmcpTruth.FALSE if _args.get("negate") else GmcpTruth.TRUE
	return GmcpReply.ok(_data) if truth == wanted else null


func describe() -> String:
	var goals: PackedStringArray = []
	if _args.has("count"):
		goals.append("match %d nodes" % _args["count"])
	if _args.has("visible"):
		goals.append("be visible" if _args["visible"] else "be hidden or gone")
	if _args.has("has_text"):
		goals.append("have the text " + _shown(_args["has_text"]))
	var subject: String = _args["method"] + "()" if _args.has("method") else "a text"
	if not _comparison.is_empty():
		goals.append("have %s %s" % [_args.get("property", subject), _comparison.describe(_shown)])
	elif _args.has("property"):
		goals.append("have the property " + _args["property"])
	elif _args.has("method"):
		goals.append("have %s equal to true" % subject)
	if _args.has("signal"):
		goals.append("emit " + _args["signal"])
	if goals.is_empty():
		goals.append("match one node" if _args.get("one") else "exist")
	var to := "not to" if _args.get("negate") else "to"
	return "%s %s %s" % [_query.describe(), to, " and ".join(goals)]


func last_seen() -> String:
	return _seen if _seen else _query.describe_absence()


func _conflict() -> String:
	var cause := ""
	if _has_any(["equals", "above", "below"]) and not _has_any(["property", "method"]):
		cause = "equals, above or below needs a property or a method"
	elif _args.has("property") and _args.has("method"):
		cause = "give a property or a method, not both"
	elif _args.has("args") and not _args.has("method"):
		cause = "args needs a method"
	elif _args.has("count") and (_is_of_one or _args.get("one")):
		cause = "count cannot go with one, or with a value, text or signal, which need one match"
	elif _args.has("count") and _args.has("index") and _args["count"] > 1:
		cause = "a query with an index has one match at most, so count cannot be above 1"
	elif _args.has("signal") and _args.get("negate"):
		cause = "signal cannot go with negate, which would be met at once"
	elif _args.has("signal") and (_has_any(["property", "method", "has_text"]) or _compares()):
		cause = "signal cannot go with a value or a text"
	elif not _args.get("visible", true) and (_args.has("count") or _is_of_one):
		cause = "visible: false is met by no match, so it takes no other condition"
	return cause


func _judge(found: Array[GmcpQuery.GmcpMatch]) -> GmcpTruth:
	is_ambiguous = false
	_data = _summary(found)
	_seen = GmcpQuery.describe_several(found) if found else ""
	if found.is_empty() and _watch:
		_seen = _watch.last_seen()
	if not _args.has("visible"):
		return _judge_matches(found)
	if found and found.all(_has_no_look):
		var cause := "%s is a %s, which is neither visible nor hidden"
		_fault = GmcpReply.invalid(cause % [found[0].path, found[0].node.get_class()])
	var shown: Array[GmcpQuery.GmcpMatch] = found.filter(_is_shown)
	if found:
		_seen = "visible, " + GmcpQuery.describe_several(shown) if shown else "hidden, " + _seen
	if not _args["visible"]:
		return _truth(shown.is_empty())
	_data = _summary(shown)
	return _judge_matches(shown)


func _judge_matches(found: Array[GmcpQuery.GmcpMatch]) -> GmcpTruth:
	if _args.has("count"):
		return _truth(found.size() == _args["count"])
	is_ambiguous = (_is_of_one or _args.get("one", false)) and found.size() > 1
	if is_ambiguous or (_is_of_one and found.is_empty()):
		return GmcpTruth.OPEN
	if not _is_of_one:
		return _truth(not found.is_empty())
	if _args.has("signal"):
		_listen_to(found[0])
		return GmcpTruth.OPEN
	return _judge_node(found[0])


func _judge_node(hit: GmcpQuery.GmcpMatch) -> GmcpTruth:
	var is_of_text := not _has_any(["property", "method"])
	if is_of_text or _args.has("has_text"):
		if hit.text == null:
			_seen = "%s shows no text" % hit.path
			return GmcpTruth.OPEN
		_note(hit, hit.text)
		if _args.has("has_text") and not Appearance.reads_as(hit.text, _args["has_text"]):
			return GmcpTruth.FALSE
	if is_of_text:
		return _compare(hit.text)
	var read := _call(hit) if _args.has("method") else Properties.read(hit.node, _args["property"])
	if read.code:
		_seen = "%s: %s" % [hit.path, read.message]
		return GmcpTruth.OPEN if _compares() or _args.has("method") else GmcpTruth.FALSE
	_note(hit, read.data)
	return _compare(read.data)


func _compare(value: Variant) -> GmcpTruth:
	var is_test := _args.has("method") and not _compares()
	var misfit := "no bool" if is_test and not value is bool else _comparison.misfit(value)
	if misfit:
		_seen += ", which is " + misfit
		return GmcpTruth.OPEN
	return _truth(value if is_test else _comparison.holds(value))


## Any failure ends the wait, which would otherwise repeat it at every look.
func _call(hit: GmcpQuery.GmcpMatch) -> GmcpReply:
	var reply := _needs_lease()
	if _caller.is_holders:
		reply = Methods.call_now(hit.node, _args["method"], _args.get("args", []), _errors)
	if reply.code:
		_fault = reply
	return reply


func _note(hit: GmcpQuery.GmcpMatch, value: Variant) -> void:
	_data["value"] = value
	_seen = "%s on %s" % [_shown(value), hit.path]


## Follows the query, so that a node which replaces the first is heard too.
func _listen_to(hit: GmcpQuery.GmcpMatch) -> void:
	if _watch == null or _watch.node_id != hit.node.get_instance_id():
		_fault = GmcpSignalWatch.refusal(hit.node, hit.path, _args["signal"])
		if _fault == null:
			_watch = GmcpSignalWatch.new(hit.node, hit.path, _args["signal"])
	_seen = "no emission from " + hit.path


func _compares() -> bool:
	return not _comparison.is_empty()


func _has_any(keys: Array) -> bool:
	return keys.any(func(key: String) -> bool: return _args.has(key))


func _shown(value: Variant) -> String:
	var codec := Codec.new(_game)
	var json: Variant = codec.encode(value)
	if codec.error:
		return "a value that cannot be shown (%s)" % codec.error
	var text := JSON.stringify(json, "", false, true)
	return text if text.length() <= LONGEST_SHOWN else text.left(LONGEST_SHOWN) + "..."


static func _needs_lease() -> GmcpReply:
	var cause := "a method may change the game, so only the holder of its lease may wait for one"
	return GmcpReply.invalid(cause, "Take the lease, or give the condition to act as until.")


static func _truth(holds: bool) -> GmcpTruth:
	return GmcpTruth.TRUE if holds else GmcpTruth.FALSE


static func _summary(found: Array[GmcpQuery.GmcpMatch]) -> Dictionary:
	return {"path": found[0].path, "count": 1} if found.size() == 1 else {"count": found.size()}


static func _is_shown(hit: GmcpQuery.GmcpMatch) -> bool:
	return Appearance.is_visible(hit.node) and Items.is_in_view(hit.node, hit.item)


static func _has_no_look(hit: GmcpQuery.GmcpMatch) -> bool:
	return Appearance.visibility(hit.node) == null
