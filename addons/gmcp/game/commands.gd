@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## A game's built-in commands.
##
## Those for input and for queries are most of the addon's code. They are only described here, so
## that they can be listed, and each one's script is loaded when it first runs.

const GmcpCatalog := preload("../core/catalog.gd")
const GmcpErrorLog := preload("../core/error_log.gd")
const Lazy := preload("../core/lazy.gd")
const NodeReads := preload("../core/node_reads.gd")
const Paging := preload("../core/paging.gd")
const Schema := preload("../core/schema.gd")
const Screenshot := preload("../core/screenshot.gd")
const Deadline := preload("find/deadline.gd")
const GmcpGameState := preload("game_state.gd")
const Arguments := preload("input_arguments.gd")
const GmcpNodeCommands := preload("node_commands.gd")
const QueryArguments := preload("query_arguments.gd")
const GmcpRunCommands := preload("run_commands.gd")
const GmcpWatchCommands := preload("watch_commands.gd")

const ACTS := "game/act/act_commands.gd"
const CLICKS := "game/find/click_commands.gd"
const DEVICES := "game/devices.gd"
const FINDS := "game/find_commands.gd"
const INPUTS := "game/input_commands.gd"
const PICTURES := "game/picture_commands.gd"
const WAITS := "game/find/wait_commands.gd"
## A command's handler is the method of its name in this script.
const SCRIPTS := {
	"input": INPUTS,
	"node_find": FINDS,
	"snapshot": FINDS,
	"node_click": CLICKS,
	"node_fill": CLICKS,
	"node_hover": CLICKS,
	"node_drag": CLICKS,
	"wait_for": WAITS,
	"signal_watch": WAITS,
	"act": ACTS,
	"screenshot": PICTURES,
}
const OBJECTS := {"items": {"type": "object"}}

var _game: GmcpGameState
var _errors: GmcpErrorLog
var _catalog: GmcpCatalog
var _host: Node
var _nodes: GmcpNodeCommands
var _runs: GmcpRunCommands
var _watches: GmcpWatchCommands
## The one object of each script that has been loaded, by its path.
var _loaded := {}
## Those of the commands in SCRIPTS, which a project may replace in the catalog.
var _schemas := {}


func _init(game: GmcpGameState, errors: GmcpErrorLog, catalog: GmcpCatalog) -> void:
	_game = game
	_errors = errors
	_catalog = catalog
	_nodes = GmcpNodeCommands.new(game, errors, _object.bind(FINDS))
	_runs = GmcpRunCommands.new(game)
	_watches = GmcpWatchCommands.new(game, errors)


func register(mcp: Node) -> void:
	_host = mcp
	_nodes.register(mcp)
	_describe_input()
	_describe_find()
	_describe_clicks()
	_describe_waits()
	_describe_act()
	_describe_screenshot()
	for command: String in SCRIPTS:
		_schemas[command] = _catalog.find_command(command)["listing"]["schema"]
	_runs.register(mcp)
	_watches.register(mcp)


func _describe_input() -> void:
	_catalog.add_lazy_command(
		"input",
		(
			"Send an action, key, click, drag, text, gamepad input or touch. "
			+ "After pause or step, the game runs for the press."
		),
		Arguments.schema(),
		_handler,
		{"timeout_ms": GmcpGameState.FRAMES_TIMEOUT_MS}
	)


func _describe_find() -> void:
	var lines := {"minimum": 1, "maximum": 10000, "default": 120}
	var scope := {
		"path": Schema.field("string", "Only this node and those under it."),
		"limit": Schema.field("integer", "The most things to list.", lines),
	}
	_catalog.add_lazy_command(
		"snapshot",
		"The screen as text: what can be read or pressed, the actors, and the input actions.",
		Schema.object(scope),
		_handler,
		{"access": "read"}
	)
	var names := {"items": {"type": "string"}}
	var reads := {"properties": Schema.field("array", "To read from every match.", names)}
	_catalog.add_lazy_command(
		"node_find",
		"List the nodes that match a query: all of the keys given, in the whole tree.",
		QueryArguments.schema(Paging.with_list_arguments(reads, 100), [], true),
		_handler,
		{"access": "read"}
	)


func _describe_clicks() -> void:
	var press := {
		"button": {"type": "string", "enum": ["left", "right", "middle"], "default": "left"},
		"touch": Schema.field("boolean", "With a finger."),
	}
	_describe_pointing(
		"node_click",
		"Wait until one match of a query is visible, enabled and uncovered, then click it.",
		press.merged({"double": Schema.field("boolean", "Click twice.", {"default": false})})
	)
	_describe_pointing(
		"node_fill",
		"Click a LineEdit, TextEdit or SpinBox as node_click does, and type over its text.",
		{"value": Schema.field("string", "The text that the field is to hold.")},
		["value"]
	)
	_describe_pointing("node_hover", "Move the mouse onto the one match of a query.", {})
	var to := {"type": ["object", "array"], "description": "A query, or a screenshot [x, y]."}
	_describe_pointing(
		"node_drag", "Drag the one match of a query.", press.merged({"to": to}), ["to"]
	)


func _describe_pointing(
	command: String, description: String, more: Dictionary, required: Array = []
) -> void:
	var schema := _query(more.merged({"timeout_ms": Deadline.TIMEOUT}), required)
	var options := {"timeout_ms": Deadline.CALL_TIMEOUT_MS}
	_catalog.add_lazy_command(command, description, schema, _handler, options)


func _describe_waits() -> void:
	var signal_name := Schema.field("string", "A signal of the node.")
	var conditions := {
		"one": Schema.field("boolean", "Wait for exactly one match."),
		"count": Schema.field("integer", "Wait for exactly this many matches.", {"minimum": 0}),
		"visible": Schema.field("boolean", "Wait until a match is visible, or until none is."),
		"has_text": Schema.field("string", "Wait until this is all of the node's text."),
		"property": NodeReads.PROPERTY,
		"equals": {"description": "Wait until the property has this value."},
		"method": Schema.field("string", "Judge its result, not a property. It needs the lease."),
		"args": Schema.field("array", "The method's arguments.", {"items": {}}),
		"above": Schema.field("number", "Wait until the value is more than this."),
		"below": Schema.field("number", "Wait until the value is less than this."),
		"value_contains": {"description": "A part of the value, or else of the node's text."},
		"value_matches": Schema.field("string", "The same, as a regular expression."),
		"negate": Schema.field("boolean", "Wait until the condition is false."),
		"any_of": Schema.field("array", "Conditions. `which` tells the one met.", OBJECTS),
		"query": Schema.field("object", "The query, if it has a `visible` of its own."),
		"signal": signal_name,
		"watch": Schema.field("integer", "What signal_watch returned, in place of a query."),
		"timeout_ms": Deadline.TIMEOUT,
	}
	# Under the stepped clock a wait makes frames pass, which changes the game.
	var access := "write" if _game.is_stepped else "read"
	_catalog.add_lazy_command(
		"wait_for",
		"Wait until a node exists, shows or hides, has a text or a value, or emits a signal.",
		_query(conditions),
		_handler,
		{"access": access, "timeout_ms": Deadline.CALL_TIMEOUT_MS}
	)
	_catalog.add_lazy_command(
		"signal_watch",
		"Start to listen for a signal, before the action that emits it. Give wait_for the watch.",
		_query({"signal": signal_name}, ["signal"]),
		_handler,
		{"access": "read"}
	)


func _describe_act() -> void:
	var inputs := (
		"Each is arguments of input, or one of {click|hover|fill|drag: QUERY} and {wait: CONDITION}. "
		+ "It begins in its `frame`, from 0, or else after those before it. "
		+ "With `every`, an input repeats after that many frames, as to page through a dialogue."
	)
	var frames := {"minimum": 1, "maximum": _runs.most_frames()}
	var snapshot := {"description": 'Add one at the end. "changes" gives the lines that differ.'}
	var arguments := {
		"inputs": Schema.field("array", inputs, OBJECTS),
		"frames": Schema.field("integer", "Physics frames to run; with until, at most.", frames),
		"until": Schema.field("object", "A condition of wait_for, judged after the last input."),
		"report": Schema.field("array", "Queries of node_find, answered at the end.", OBJECTS),
		"snapshot": snapshot.merged({"enum": [true, false, "changes"]}),
		"timeout_ms": Deadline.TIMEOUT,
	}
	(
		_catalog
		. add_lazy_command(
			"act",
			"Send inputs, run for some frames or until a condition, and report. The game is then paused.",
			Schema.object(arguments),
			_handler,
			{"timeout_ms": Deadline.CALL_TIMEOUT_MS}
		)
	)


func _describe_screenshot() -> void:
	var arguments := {
		"scale": Screenshot.SCALE,
		"mask": Schema.field("array", "Queries, whose matches are painted over.", OBJECTS),
		"steady": Schema.field("boolean", "Wait until the picture has stopped changing."),
		"timeout_ms": Deadline.TIMEOUT,
	}
	_catalog.add_lazy_command(
		"screenshot",
		"Take a picture of the game's window, or of the one visible match of a query.",
		_query(arguments),
		_handler,
		{"access": "read"}
	)


## The schema of a command that takes a query and [param more].
static func _query(more: Dictionary, required: Array = []) -> Dictionary:
	return QueryArguments.schema(more, required)


func _handler(command: String) -> Callable:
	var commands := _object(SCRIPTS[command])
	return Callable(commands, command) if commands else Callable()


## Null if it cannot be loaded.
func _object(path: String) -> RefCounted:
	if _loaded.has(path):
		return _loaded[path]
	var script := Lazy.script_at(path)
	if script == null:
		return null
	match path:
		DEVICES:
			_loaded[path] = script.new(_game)
		INPUTS:
			_loaded[path] = script.new(_game, _object(DEVICES))
		FINDS:
			_loaded[path] = script.new(_game, _host)
		CLICKS:
			_loaded[path] = script.new(_game, _object(DEVICES), _host)
		WAITS:
			_loaded[path] = script.new(_game, _errors, _host, _schemas)
		ACTS:
			_loaded[path] = script.new(_game, _host, _schemas, _handler)
		PICTURES:
			_loaded[path] = script.new(_game, _host)
	return _loaded[path]
