@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@tool
extends Node
## One gmcp instance, and the API that a project uses to extend it.
##
## In a game this is the [code]Gmcp[/code] autoload. [code]res://mcp/register.gd[/code] receives
## it as its argument, in the game and, if that script is a tool, in the editor.
## The addon declares no global class names, because those exist only after an editor has run.
## Names that it uses as types start with Gmcp, because a global name of the project would win.

## A client presented a valid token. [param client] numbers its connection.
signal client_connected(client: int)
signal client_disconnected(client: int)
## A command passed every check and its handler is about to run.
signal command_received(command: String, args: Dictionary)

const GmcpCancellation := preload("core/cancellation.gd")
const GmcpCatalog := preload("core/catalog.gd")
const GmcpEngineState := preload("core/engine_state.gd")
const GmcpErrorLog := preload("core/error_log.gd")
const GmcpIdentity := preload("core/identity.gd")
const Lazy := preload("core/lazy.gd")
const Pacer := preload("core/pacer.gd")
const GmcpProblems := preload("core/problems.gd")
const GmcpPublisher := preload("core/publisher.gd")
const GmcpReply := preload("core/reply.gd")
const Saves := preload("core/saves.gd")
const GmcpListener := preload("net/listener.gd")

const PROJECT_SCRIPT := "res://mcp/register.gd"
## Blazium's own server calls a script of the same name, and passes it nothing.
const FOREIGN_REGISTER := r"(?m)^(static\s+)?func\s+register\s*\(\s*\)"

var _catalog := GmcpCatalog.new()
var _problems := GmcpProblems.new()
var _pacer := Pacer.new()
var _errors := GmcpErrorLog.new()
var _engine: GmcpEngineState
var _identity: GmcpIdentity
var _listener: GmcpListener
var _publisher: GmcpPublisher
## Both are null until [method _open]. To name their types would be to load them.
var _dispatcher: RefCounted
var _server: RefCounted
var _is_active := false
var _started := false
## Callables do not keep their objects alive, so the owners of handlers are kept here.
var _handler_owners: Array[Object] = []


## Offers a command, in place of any of that name. [param schema] is the JSON Schema of its
## arguments. [param handler] takes them as a Dictionary, may await, and returns the data, an Image,
## [method reply] or [method fail]. [param options] may hold access, needs_idle, any_scene and
## timeout_ms.
func register_command(
	command: String,
	description: String,
	schema: Dictionary,
	handler: Callable,
	options: Dictionary = {}
) -> Error:
	return _catalog.add_command(command, description, schema, handler, options)


## Withdraws a command, and tells whether there was one.
func unregister_command(command: String) -> bool:
	# It may be a built-in one.
	if _is_active and _server == null:
		_open()
	return _catalog.remove_command(command)


## Offers an MCP prompt. Each of [param arguments] has a name, and may have a description and
## "required". [param handler] takes their values as a Dictionary and returns the prompt's text.
func register_prompt(
	prompt: String, description: String, arguments: Array, handler: Callable
) -> Error:
	return _catalog.add_prompt(prompt, description, arguments, handler)


## Withdraws a prompt, and tells whether there was one.
func unregister_prompt(prompt: String) -> bool:
	return _catalog.remove_prompt(prompt)


## What a handler returns to send both data and an image.
func reply(data: Variant, image: Image = null) -> GmcpReply:
	return GmcpReply.ok(data, image)


## What a handler returns to report an error.
func fail(message: String, code: String = "COMMAND_FAILED", hint: String = "") -> GmcpReply:
	return GmcpReply.fail(code, message, hint)


## For a handler that waits before it acts, to be called before its first await. The result's
## is_requested() tells whether the caller has cancelled, timed out or died since.
func cancellation() -> GmcpCancellation:
	if _engine and _engine.cancellation:
		return _engine.cancellation
	return GmcpCancellation.new(Callable())


## The id, port (0 until it listens), number of clients and current problems of this instance.
func status() -> Dictionary:
	return {
		"id": _identity.id if _identity else "",
		"port": _listener.port if _listener else 0,
		"clients": _server.client_count() if _server else 0,
		"problems": _problems.current(),
	}


## Makes this node an instance. It begins to listen once [param engine] is ready.
func _activate(engine: GmcpEngineState) -> void:
	process_mode = Node.PROCESS_MODE_ALWAYS
	_engine = engine
	_identity = GmcpIdentity.new()
	if _identity.error:
		_problems.report("launch", _identity.error)
		return
	_errors.attach()
	_listener = GmcpListener.new(engine.kind(), _identity.port, _problems)
	_publisher = GmcpPublisher.new(_identity, engine, _problems)
	_is_active = true


## Loads what only a client needs, and tells whether it could.
func _open() -> bool:
	var dispatcher := Lazy.script_at("core/dispatcher.gd")
	var server := Lazy.script_at("net/server.gd")
	if dispatcher == null or server == null:
		return false
	_dispatcher = dispatcher.new(_identity, _catalog, _engine, _errors)
	_dispatcher.command_received.connect(command_received.emit)
	_server = server.new(_identity.token, _dispatcher)
	_server.client_connected.connect(client_connected.emit)
	_server.client_disconnected.connect(client_disconnected.emit)
	return true


func _add_commands(commands: Object) -> void:
	_handler_owners.append(commands)
	commands.call("register", self)


func _process(_delta: float) -> void:
	if _is_active:
		_pacer.update(_serve())


## Does whatever is due, and tells whether a request arrived.
func _serve() -> bool:
	_engine.poll()
	if not _started:
		if not _engine.is_ready():
			return false
		_start()
	if _listener.port == 0:
		_listener.poll()
		return false
	_publisher.poll(_listener.port)
	if _server == null and not _open_for_client():
		return false
	_dispatcher.poll()
	return _server.poll(_listener.socket)


func _open_for_client() -> bool:
	if not _listener.socket.is_connection_available():
		return false
	if _open():
		_problems.clear("addon")
		return true
	_problems.report("addon", "cannot load the scripts that serve a client. " + Lazy.HINT)
	# Dropping the connection closes it.
	_listener.socket.take_connection()
	return false


func _start() -> void:
	_started = true
	_load_project_script()
	_errors.end_start()
	if _engine.kind() == "game":
		if GmcpErrorLog.is_supported():
			_publisher.extras["errors"] = "warn"
		if _engine.waits:
			_publisher.extras["waits"] = true
		if _errors.start_summary():
			_publisher.extras["start_errors"] = _errors.start_summary()
		if OS.get_environment(Saves.VARIABLE) and not _identity.report:
			_publisher.extras["data_dir"] = OS.get_data_dir()
	# A launcher reads the report as soon as it sees the port open.
	if _identity.report:
		_publisher.poll(_identity.port)
		# It would otherwise wait out its time limit before it showed the error.
		if _listener.is_misconfigured():
			_quit(1)


func _quit(exit_code: int) -> void:
	get_tree().quit(exit_code)


func _exit_tree() -> void:
	# A game listens on, for its last words.
	if not _is_active or _engine.kind() != "game":
		_errors.detach()
	if not _is_active:
		return
	_is_active = false
	_publisher.withdraw()
	if _server:
		_server.close()
	_listener.socket.stop()
	_pacer.restore()
	_server = null


## Empty in an export, which has only the compiled script.
static func _project_script_text() -> String:
	var exists := FileAccess.file_exists(PROJECT_SCRIPT)
	return FileAccess.get_file_as_string(PROJECT_SCRIPT) if exists else ""


func _load_project_script() -> void:
	if not ResourceLoader.exists(PROJECT_SCRIPT):
		return
	# By its text, since it may name classes that this engine lacks, and then would not compile.
	if RegEx.create_from_string(FOREIGN_REGISTER).search(_project_script_text()):
		print("gmcp: %s is left alone, as its register() takes no argument." % PROJECT_SCRIPT)
		return
	var script := load(PROJECT_SCRIPT) as GDScript
	if script and Engine.is_editor_hint() and not script.is_tool():
		return
	if script == null or not script.can_instantiate():
		_problems.report("script", "%s does not compile; see the error above." % PROJECT_SCRIPT)
		return
	for method in script.get_script_method_list():
		if method["name"] == "register" and not method["args"]:
			return
	var commands: Object = script.new()
	if commands is Node:
		# A name that Godot made up would shift the numbers in those of the game's nodes.
		add_child(commands as Node, true)
	if commands.has_method("register"):
		_add_commands(commands)
	else:
		_problems.report("script", "%s needs a `func register(mcp: Node)`." % PROJECT_SCRIPT)
