@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends RefCounted
## Takes an authorised request through the protocol's checks, runs its handler and answers it.

signal command_received(command: String, args: Dictionary)
## A client needs the game to be running.
signal needed
## A pool's reset has been answered, and no holder has begun since it did.
signal was_reset

const GmcpCancellation := preload("cancellation.gd")
const GmcpCatalog := preload("catalog.gd")
const Codec := preload("codec.gd")
const Coroutines := preload("coroutines.gd")
const GmcpEngineState := preload("engine_state.gd")
const GmcpErrorLog := preload("error_log.gd")
const Examples := preload("examples.gd")
const Fencing := preload("fencing.gd")
const GmcpGuest := preload("guest.gd")
const GmcpHolders := preload("holders.gd")
const GmcpIdentity := preload("identity.gd")
const Lazy := preload("lazy.gd")
const Paths := preload("paths.gd")
const GmcpReply := preload("reply.gd")
const Schema := preload("schema.gd")
const GmcpConnection := preload("../net/connection.gd")

const CLIENT := {
	"type": ["object", "null"],
	"properties": {"id": {"type": "string"}, "name": {"type": ["string", "null"]}},
	"required": ["id"],
}
const ENVELOPE := {
	"properties":
	{
		"command": {"type": "string"},
		"args": {"type": ["object", "null"]},
		"fence": {"type": ["integer", "null"]},
		"lease": {"type": ["string", "null"]},
		"scene": {"type": ["string", "null"]},
		"force": {"type": ["boolean", "null"]},
		"trace": {"type": ["boolean", "null"]},
		"client": CLIENT,
	},
	"required": ["command"],
}
const PROMPT_ARGS := {
	"type": "object",
	"properties": {"name": {"type": "string"}, "arguments": {"type": ["object", "null"]}},
	"required": ["name"],
}
## These run no handler, and so never have to wait for their turn.
const ANSWERED_AT_ONCE: Array[String] = [
	"list_commands", "gmcp.status", "gmcp.prompts", "gmcp.leave", "gmcp.close", "gmcp.park"
]
## Under the stepped clock a handler that never returns would run the game flat out for ever. It is
## given up on when it is past both of these: more game time than any built-in command takes, and
## its own real time, which a handler that waits for a thread or a server needs.
const GIVE_UP_GAME_MS := 3_660_000
const DEFAULT_PATIENCE_MS := 30_000


## A request that is owed an answer.
class GmcpCall:
	var connection: GmcpConnection
	var id: Variant
	var handler: Callable
	var cancellation: GmcpCancellation
	## Turns the handler's reply into the one to send, if set.
	var shape: Callable
	## An int, or null for a call under no lease.
	var fence: Variant
	## The request's `client`, or empty.
	var client := {}
	var is_reset := false
	var is_bystanders := false
	## Null unless its reply is to have one.
	var trace: Variant
	## False for the protocol's own requests.
	var is_command := false
	## Whether it came without a lease, so that no holder answers for the errors that it causes.
	var is_reader := false
	var ticket := 0
	var first_error := 0
	var suspended := false
	var patience_ms := DEFAULT_PATIENCE_MS
	var started_ms := Time.get_ticks_msec()
	var started_game_ms := 0.0
	## Whether the stepped clock passes no more frames for it.
	var abandoned := false


## Set by the server while a request waits for a save to end.
var holding := false
## Set by the server: takes a connection, and reads what has arrived on it.
var listen: Callable
## Set by a game: returns the reply to `gmcp.park`.
var park: Callable
## Set by a game: takes a connection and its `gmcp.partners` or `gmcp.frame`.
var in_step: Callable
## Set by a game: an object of game/trace.gd.
var tracer: RefCounted
## How many calls have ended that may have changed the game.
var changes := 0
var holders: GmcpHolders

var _identity: GmcpIdentity
var _catalog: GmcpCatalog
var _engine: GmcpEngineState
var _errors: GmcpErrorLog
var _fencing := Fencing.new()
var _guest: GmcpGuest
var _running: Array[GmcpCall] = []
var _in_handler := false
## The commands as they were last listed, and as JSON. Every connection asks for them.
var _listed: Array = []
var _listed_json: Variant


func _init(
	identity: GmcpIdentity, catalog: GmcpCatalog, engine: GmcpEngineState, errors: GmcpErrorLog
) -> void:
	_identity = identity
	_catalog = catalog
	_engine = engine
	_errors = errors
	_guest = GmcpGuest.new(engine)
	holders = GmcpHolders.new(engine, errors)


## Saving, importing and undoing run frames of their own. In those, only a request that runs no
## handler may be dispatched; the others wait their turn.
func must_wait(request: Dictionary) -> bool:
	if not _in_handler and not _engine.is_pumping() and not _engine.is_undoing():
		return false
	var command := str(request.get("command"))
	if command in ANSWERED_AT_ONCE:
		return false
	var listing: Dictionary = _catalog.find_command(command).get("listing", {})
	return not (listing.get("needs_idle", false) and _engine.is_scanning())


## Whether anything that a client is waiting for needs the game to run.
func needs_frames() -> bool:
	for job in _running:
		# A mutation that has begun to act runs to its end even if its client has gone.
		var is_awaited := job.ticket != 0 or job.connection.is_open()
		if is_awaited and not job.abandoned and not job.cancellation.is_passive:
			return true
	return _engine.is_undoing()


## Ends the calls whose handlers will never return, as when their node was freed while they awaited.
func poll() -> void:
	_guest.poll()
	for job: GmcpCall in _running.duplicate():
		if job.suspended and not job.handler.is_valid():
			var cause := "the handler's object was freed before the handler returned"
			_finish(job, GmcpReply.fail("COMMAND_FAILED", cause))
		elif (
			_engine.stepped_ms() - job.started_game_ms > GIVE_UP_GAME_MS
			and Time.get_ticks_msec() - job.started_ms > job.patience_ms
		):
			var cause := "the handler has not returned after more than an hour of game time"
			var hint := "See what it awaits. If that takes real time, raise its timeout_ms."
			_finish(job, GmcpReply.fail("COMMAND_FAILED", cause, hint))


func dispatch(connection: GmcpConnection, request: Dictionary) -> void:
	var job := GmcpCall.new()
	job.connection = connection
	job.id = request.get("id")
	job.fence = request.get("fence")
	var command := str(request.get("command"))
	job.is_command = command != "list_commands" and not command.begins_with("gmcp.")
	var reply := _admit(request)
	if reply == null and must_wait(request):
		# It is a new holder's first, and has itself set off the undoing.
		connection.inbox.push_front(request)
	elif reply == null and command in ["gmcp.partners", "gmcp.frame"] and _engine.is_stepped:
		reply = in_step.call(connection, request)
	elif reply == null:
		reply = _route(job, request)
	if reply:
		_answer(job, reply)


## Serves `gmcp.cancel`, ahead of the requests that its connection has waiting.
func cancel(connection: GmcpConnection, request: Dictionary) -> void:
	var args: Variant = request.get("args")
	if not args is Dictionary or not args.has("id"):
		var refusal := GmcpReply.refuse("INVALID_PARAMS", "gmcp.cancel needs the argument id")
		connection.send(refusal.to_message(request.get("id")))
		return
	var id := JSON.stringify(args["id"])
	for index in range(connection.inbox.size() - 1, -1, -1):
		if JSON.stringify(connection.inbox[index].get("id")) == id:
			connection.send(GmcpReply.cancelled().to_message(args["id"]))
			connection.inbox.pop_at(index)
	for job: GmcpCall in _running.duplicate():
		if job.connection == connection and JSON.stringify(job.id) == id:
			job.cancellation.request()
	connection.send(GmcpReply.ok({}).to_message(request.get("id")))


## For a connection that has closed.
func cancel_all(connection: GmcpConnection) -> void:
	for job: GmcpCall in _running.duplicate():
		if job.connection == connection:
			job.cancellation.request()


func _admit(request: Dictionary) -> GmcpReply:
	var error := Schema.check(request, ENVELOPE, "request")
	if error:
		return GmcpReply.refuse("INVALID_PARAMS", error)
	if request.get("fence") != null:
		_errors.is_watched = true
	_errors.listen()
	if request.get("fence") != null and not _fencing.take(request["fence"]):
		return GmcpReply.refuse(
			"LEASE_LOST",
			"fence %d belongs to an earlier lease" % request["fence"],
			"Acquire the lease again."
		)
	if request.get("force"):
		_fencing.give_up()
		for job: GmcpCall in _running.duplicate():
			if job.ticket != 0:
				job.abandoned = true
				job.cancellation.request()
	# gmcp asks for the status with a lease's fence, but without saying what kind of lease it is.
	if request.get("fence") != null and request["command"] != "gmcp.status":
		var fence: int = request["fence"]
		# An earlier holder's wait must not run the game under its successor.
		for job in _running:
			if job.ticket == 0 and job.fence != null and job.fence < fence:
				job.abandoned = true
				job.cancellation.is_holders = false
		holders.note(fence, str(request["lease"]) if request.get("lease") else "")
	return null


## The reply, or null if a handler has taken the call.
func _route(job: GmcpCall, request: Dictionary) -> GmcpReply:
	job.client = request["client"] if request.get("client") else {}
	var args: Dictionary = request["args"] if request.get("args") else {}
	job.is_bystanders = request.get("lease") == "watch"
	if tracer and request.get("trace"):
		job.trace = _aside(tracer.begin.bind(request["command"], args))
	if request["command"] not in ANSWERED_AT_ONCE and not job.is_bystanders:
		job.is_reset = request.get("lease") == "reset" and request["command"] != "gmcp.begin"
		needed.emit()
	match request["command"]:
		"list_commands":
			return _list_commands(job)
		"gmcp.status", "gmcp.prompts", "gmcp.begin":
			return GmcpReply.ok(_report(request["command"]))
		"gmcp.close", "gmcp.park":
			return _close() if request["command"] == "gmcp.close" else _park()
		"gmcp.prompt":
			return _start_prompt(job, args)
		"gmcp.admit", "gmcp.leave":
			return _route_guest(job, request, args)
	return _start_command(job, request["command"], args, request.get("scene"))


func _list_commands(job: GmcpCall) -> GmcpReply:
	var commands := _catalog.list_commands()
	if commands != _listed or _listed_json == null:
		var codec := Codec.new(_engine)
		var json: Variant = codec.encode({"commands": commands})
		if codec.error:
			return codec.error_reply()
		_listed = commands
		_listed_json = json["commands"]
	var data := {"gmcp": 1, "instance": _identity.id, "commands": _listed_json}
	job.connection.send(GmcpReply.ok({}).to_message(job.id, data))
	return null


func _report(command: String) -> Dictionary:
	match command:
		"gmcp.status":
			return _status()
		"gmcp.prompts":
			return {"prompts": _catalog.list_prompts()}
	return {}


func _status() -> Dictionary:
	var status := {
		"scanning": _engine.is_scanning(),
		"busy": _fencing.is_busy() or holding,
		"scene": _engine.edited_scene(),
	}
	if _engine.is_person_working():
		status["person_working"] = true
	if _engine.is_stepped:
		status["stepped"] = true
	return status


func _close() -> GmcpReply:
	if _engine.close():
		return GmcpReply.ok({})
	return GmcpReply.refuse("UNSUPPORTED", "gmcp.close is for games, and this is an editor")


func _park() -> GmcpReply:
	if not park.is_valid():
		return GmcpReply.refuse("UNSUPPORTED", "gmcp.park is for games, and this is an editor")
	return GmcpReply.refuse("BUSY", "a command is running") if _running else park.call()


func _route_guest(job: GmcpCall, request: Dictionary, args: Dictionary) -> GmcpReply:
	if request["command"] == "gmcp.leave":
		_guest.leave(job.connection)
		return GmcpReply.ok({})
	var error := Schema.check(args, GmcpGuest.ARGS, "args")
	if error:
		return GmcpReply.refuse("INVALID_PARAMS", error)
	var refusal := _refusal(args["changes"], args["needs_idle"], request.get("scene"))
	return refusal if refusal else _guest.admit(job.connection, job.client, args)


func _start_command(
	job: GmcpCall, command: String, json_args: Dictionary, scene: Variant
) -> GmcpReply:
	var found := _catalog.find_command(command)
	if found.is_empty():
		var hint := "list_commands lists what this instance offers."
		return GmcpReply.refuse("UNKNOWN_COMMAND", 'there is no command "%s"' % command, hint)
	var listing: Dictionary = found["listing"]
	var mutates: bool = listing["access"] in ["write", "file_write"]
	var refusal := _refusal(mutates, listing["needs_idle"], scene)
	if refusal:
		return refusal
	var codec := Codec.new(_engine)
	var args := codec.decode_fields(json_args)
	var error := codec.error if codec.error else Schema.check(args, listing["schema"], "args")
	if error:
		var form := (
			Examples.TAGGED if codec.error else Examples.of_arguments(listing["schema"], args)
		)
		return GmcpReply.refuse("INVALID_PARAMS", "%s: %s" % [command, error], form)
	var handler := GmcpCatalog.handler_of(found)
	if not handler.is_valid():
		return GmcpReply.refuse("COMMAND_FAILED", "cannot load the code of " + command, Lazy.HINT)
	job.patience_ms = listing.get("timeout_ms", DEFAULT_PATIENCE_MS)
	if mutates:
		_guest.end()
		job.ticket = _fencing.begin(listing.get("timeout_ms", 0))
	_start(job, handler, args, command)
	return null


func _refusal(mutates: bool, needs_idle: bool, scene: Variant) -> GmcpReply:
	if mutates and _engine.is_person_working():
		return GmcpReply.person_working()
	if mutates and _fencing.is_busy():
		return GmcpReply.refuse("BUSY", "another mutation is still running")
	if needs_idle and _engine.is_scanning():
		return GmcpReply.refuse("SCANNING", "the editor is scanning the project's files")
	var open: Variant = _engine.edited_scene()
	if scene != null and Paths.normalize(scene) != open:
		var cause := "%s is not the open scene (open: %s)" % [scene, open if open else "none"]
		return GmcpReply.refuse("WRONG_SCENE", cause)
	return null


func _start_prompt(job: GmcpCall, args: Dictionary) -> GmcpReply:
	var error := Schema.check(args, PROMPT_ARGS, "args")
	if error:
		return GmcpReply.refuse("INVALID_PARAMS", error)
	var found := _catalog.find_prompt(args["name"])
	if found.is_empty():
		return GmcpReply.refuse("INVALID_PARAMS", 'there is no prompt "%s"' % args["name"])
	var values: Dictionary = args["arguments"] if args.get("arguments") else {}
	for argument: Dictionary in found["listing"]["arguments"]:
		if argument["required"] and not values.has(argument["name"]):
			var cause := 'the prompt needs the argument "%s"' % argument["name"]
			return GmcpReply.refuse("INVALID_PARAMS", cause)
	job.shape = _as_prompt.bind(found["listing"]["description"])
	_start(job, found["handler"], values, "")
	return null


static func _as_prompt(reply: GmcpReply, description: String) -> GmcpReply:
	if reply.code:
		return reply
	if not reply.data is String:
		return GmcpReply.fail("COMMAND_FAILED", "the prompt's handler did not return a String")
	var message := {"role": "user", "content": {"type": "text", "text": reply.data}}
	return GmcpReply.ok({"description": description, "messages": [message]})


## A script error ends only the function it occurs in. The handler is therefore called two levels
## down, and whatever goes wrong there, the bookkeeping here and in _run still happens.
func _start(job: GmcpCall, handler: Callable, args: Dictionary, command: String) -> void:
	job.handler = handler
	var is_aside := job.ticket == 0 or _errors.is_watched
	job.is_reader = job.fence == null and is_aside and _engine.kind() == "game"
	job.started_game_ms = _engine.stepped_ms()
	job.cancellation = GmcpCancellation.new(listen.bind(job.connection))
	job.cancellation.is_holders = job.fence != null or job.ticket != 0
	job.cancellation.is_bystanders = job.is_bystanders
	job.cancellation.is_passive = job.is_bystanders
	job.connection.running += 1
	_running.append(job)
	_note_readers()
	_in_handler = true
	_errors.is_reading = job.is_reader
	if command and not job.is_bystanders:
		command_received.emit(command, args)
	job.first_error = _errors.total()
	_engine.client = job.client
	_engine.cancellation = job.cancellation
	_engine.coroutines.start(_run.bind(job, args))
	_engine.cancellation = null
	_errors.is_reading = false
	_guest.resume()
	_in_handler = false
	job.suspended = true


func _run(job: GmcpCall, args: Dictionary) -> void:
	var script := GmcpErrorLog.script_of(job.handler)
	var results := Coroutines.begin(job.handler, args)
	if Coroutines.is_pending(results):
		results = [await results.pop_back()]
	if results.is_empty():
		var cause := "the handler cannot be called with one argument, a Dictionary"
		_finish(job, GmcpReply.fail("SCRIPT_ERROR", cause))
		return
	var result: Variant = results[0]
	# Once a handler has awaited, other scripts have run too, and their errors are not its own.
	var error := _errors.script_error(job.first_error, script if job.suspended else null)
	# A handler that was aborted returns an empty value of its type, and never a reply.
	if error and not (is_instance_valid(result) and result is GmcpReply):
		_finish(job, GmcpReply.fail("SCRIPT_ERROR", error, "The command may have run in part."))
	else:
		_finish(job, GmcpReply.from_result(result))


func _finish(job: GmcpCall, reply: GmcpReply) -> void:
	if job not in _running:
		return
	_running.erase(job)
	_note_readers()
	job.connection.running -= 1
	_fencing.end(job.ticket)
	if job.ticket != 0 or job.suspended:
		changes += 1
	_answer(job, job.shape.call(reply) if job.shape.is_valid() else reply)


## Calls a function of gmcp's own. No error that it sets off in the game is the holder's.
func _aside(function: Callable) -> Variant:
	var was_reading := _errors.is_reading
	_errors.is_reading = true
	var result: Variant = function.call()
	_errors.is_reading = was_reading
	return result


func _note_readers() -> void:
	var readers: Array[Callable] = []
	var others: Array[Callable] = []
	for job in _running:
		(readers if job.is_reader else others).append(job.handler)
	_errors.readers = readers.filter(func(each: Callable) -> bool: return each not in others)


func _answer(job: GmcpCall, reply: GmcpReply) -> void:
	var codec := Codec.new(_engine)
	# Encoding runs the game's getters too.
	var was_reading := _errors.is_reading
	_errors.is_reading = job.is_reader
	var data: Variant = codec.encode(reply.data)
	_errors.is_reading = was_reading
	if codec.error:
		reply = codec.error_reply()
	var message := reply.to_message(job.id, data)
	if job.trace:
		var has_acted := job.ticket != 0 or (job.suspended and job.cancellation.is_holders)
		message["trace"] = _aside(tracer.end.bind(job.trace, has_acted))
	var news := _errors.news()
	if news and job.is_command:
		message["logged"] = news
	job.connection.send(message)
	if job.is_reset and (job.fence == null or _fencing.is_current(job.fence)):
		was_reset.emit()
