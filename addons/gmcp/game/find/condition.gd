@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## What one wait_for waits for, and what it last saw.

const Codec := preload("../../core/codec.gd")
const Properties := preload("../../core/properties.gd")
const GmcpReply := preload("../../core/reply.gd")
const GmcpGameState := preload("../game_state.gd")
const Appearance := preload("appearance.gd")
const Equality := preload("equality.gd")
const GmcpQuery := preload("query.gd")
const GmcpSignalWatch := preload("signal_watch.gd")

## The arguments that are about a single node.
const OF_ONE: Array[String] = ["property", "has_text", "signal"]
const LONGEST_SHOWN := 400

## Whether the last look found several matches where one is needed.
var is_ambiguous := false

var _game: GmcpGameState
var _query: GmcpQuery
var _args: Dictionary
var _needs_one: bool
## Empty if nothing matched.
var _seen := ""
var _watch: GmcpSignalWatch


func _init(game: GmcpGameState, query: GmcpQuery, args: Dictionary) -> void:
	_game = game
	_query = query
	_args = args
	_needs_one = args.get("one", false) or args.keys().any(OF_ONE.has)


## Why the arguments cannot go together, or null.
func refusal() -> GmcpReply:
	if Properties.is_malformed(str(_args.get("property"))):
		return Properties.malformed(_args["property"])
	var cause := ""
	if _args.has("equals") and not _args.has("property"):
		cause = "equals needs a property"
	elif _args.has("count") and _needs_one:
		cause = "count cannot go with one, property, has_text or signal, which need one match"
	elif _args.has("count") and _args.has("index") and _args["count"] > 1:
		cause = "a query with an index has one match at most, so count cannot be above 1"
	elif _args.has("signal") and (_args.has("property") or _args.has("has_text")):
		cause = "signal cannot go with property or has_text"
	elif not _args.get("visible", true) and (_args.has("count") or _args.keys().any(OF_ONE.has)):
		cause = "visible: false is met by no match, so it takes no other condition"
	return GmcpReply.invalid(cause, "Wait for one thing at a time.") if cause else _query.refusal()


## The reply that ends the wait, or null.
func look() -> GmcpReply:
	if _watch and _watch.has_fired:
		return _watch.result()
	var found := _query.matches()
	is_ambiguous = false
	_seen = GmcpQuery.describe_several(found) if found else ""
	if found.is_empty() and _watch:
		_seen = _watch.describe_silence()
	if not _args.has("visible"):
		return _look_at(found)
	if found and found.all(_has_no_look):
		var cause := "%s is a %s, which is neither visible nor hidden"
		return GmcpReply.invalid(cause % [found[0].path, found[0].node.get_class()])
	var shown: Array[GmcpQuery.GmcpMatch] = found.filter(_is_shown)
	if found:
		_seen = "visible, " + GmcpQuery.describe_several(shown) if shown else "hidden, " + _seen
	if _args["visible"]:
		return _look_at(shown)
	return null if shown else GmcpReply.ok(_summary(found))


func describe() -> String:
	var goals: PackedStringArray = []
	if _args.has("count"):
		goals.append("match %d nodes" % _args["count"])
	if _args.has("visible"):
		goals.append("be visible" if _args["visible"] else "be hidden or gone")
	if _args.has("has_text"):
		goals.append("have the text " + _shown(_args["has_text"]))
	if _args.has("equals"):
		goals.append("have %s equal to %s" % [_args["property"], _shown(_args["equals"])])
	elif _args.has("property"):
		goals.append("have the property " + _args["property"])
	if _args.has("signal"):
		goals.append("emit " + _args["signal"])
	if goals.is_empty():
		goals.append("match one node" if _needs_one else "exist")
	return "%s to %s" % [_query.describe(), " and ".join(goals)]


func last_seen() -> String:
	return _seen if _seen else _query.describe_absence()


func _look_at(found: Array[GmcpQuery.GmcpMatch]) -> GmcpReply:
	if _args.has("count"):
		return GmcpReply.ok(_summary(found)) if found.size() == _args["count"] else null
	is_ambiguous = _needs_one and found.size() > 1
	if found.is_empty() or is_ambiguous:
		return null
	if _args.has("signal"):
		return _listen(found[0])
	var data := _summary(found)
	if _args.has("has_text"):
		data["value"] = found[0].text
		if not Appearance.reads_as(found[0].text, _args["has_text"]):
			_seen = "%s shows no text" % found[0].path
			if found[0].text != null:
				_seen = "%s on %s" % [_shown(found[0].text), found[0].path]
			return null
	return _read(found[0], data) if _args.has("property") else GmcpReply.ok(data)


func _read(hit: GmcpQuery.GmcpMatch, data: Dictionary) -> GmcpReply:
	var read := Properties.read(hit.node, _args["property"])
	if read.code:
		_seen = "%s: %s" % [hit.path, read.message]
		return null
	if _args.has("equals") and not Equality.holds(read.data, _args["equals"]):
		_seen = "%s on %s" % [_shown(read.data), hit.path]
		return null
	data["value"] = read.data
	return GmcpReply.ok(data)


## Follows the query, so that a node which replaces the first is heard too.
func _listen(hit: GmcpQuery.GmcpMatch) -> GmcpReply:
	if _watch == null or _watch.node_id != hit.node.get_instance_id():
		var refused := GmcpSignalWatch.refusal(hit.node, hit.path, _args["signal"])
		if refused:
			return refused
		_watch = GmcpSignalWatch.new(hit.node, hit.path, _args["signal"])
	_seen = "no emission from " + hit.path
	return null


func _shown(value: Variant) -> String:
	var text := JSON.stringify(Codec.new(_game).encode(value), "", false, true)
	return text if text.length() <= LONGEST_SHOWN else text.left(LONGEST_SHOWN) + "..."


static func _summary(found: Array[GmcpQuery.GmcpMatch]) -> Dictionary:
	return {"path": found[0].path, "count": 1} if found.size() == 1 else {"count": found.size()}


static func _is_shown(hit: GmcpQuery.GmcpMatch) -> bool:
	return Appearance.is_visible(hit.node)


static func _has_no_look(hit: GmcpQuery.GmcpMatch) -> bool:
	return Appearance.visibility(hit.node) == null
