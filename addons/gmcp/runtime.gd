@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
@warning_ignore_start("missing_tool")
extends "host.gd"
## The Gmcp autoload: makes a running game an instance.
##
## Where it is off, the API is still there and does nothing, so a game needs no checks of its own.

const Settings := preload("core/settings.gd")
const GmcpGameState := preload("game/game_state.gd")
const GmcpHeadless := preload("game/headless.gd")
const GmcpLastWords := preload("game/last_words.gd")
const GmcpSeeder := preload("game/seeder.gd")

var _is_wanted := (
	(OS.is_debug_build() or Settings.flag(Settings.IN_RELEASE)) and OS.has_feature("pc")
)
var _seeder: GmcpSeeder
var _game: GmcpGameState
var _clock: RefCounted
var _headless: GmcpHeadless
var _last_words: GmcpLastWords
## Null until the launcher asks the game to park.
var _parking: RefCounted


## Later autoloads and the main scene are loaded after this, and before any enters the tree.
func _init() -> void:
	if _is_wanted:
		_errors.is_launched = OS.has_environment(GmcpIdentity.LAUNCH_VARIABLE)
		_errors.listen()
		# This may read the log in user://, so it goes before that moves.
		_errors.attach(true)
		_seeder = GmcpSeeder.new()
		if OS.get_environment(GmcpGameState.CLOCK_VARIABLE) == "stepped":
			load(GmcpGameState.REPEATABLE).prepare()
	Saves.secure()


func _notification(what: int) -> void:
	if what == NOTIFICATION_PARENTED:
		_hide_from_game()
	elif what == NOTIFICATION_CRASH and _last_words:
		_last_words.write(true)


func _enter_tree() -> void:
	if not _is_wanted:
		return
	# Commands run before the game's own nodes, so that all of those see an input in one frame.
	process_priority = -(1 << 30)
	_keep_listening()
	if DisplayServer.get_name() == "headless":
		_headless = GmcpHeadless.new(get_tree())
	_game = GmcpGameState.new(get_tree(), _seeder)
	_activate(_game)
	if not _is_active:
		return
	_last_words = GmcpLastWords.new(_identity, _errors)
	_last_words.leave_to(get_tree())
	_game.killing.connect(_last_words.write.bind(false))
	# A client is sure to come to these, and the clock may have to hold their first frame.
	if _errors.is_launched or _game.is_stepped or _game.waits:
		_open()


func _ready() -> void:
	set_process(_clock == null or not _game.is_stepped)


func _exit_tree() -> void:
	super()
	if _game:
		_game.frames.end()
		_game.coroutines.leave_to(get_tree())


func _open() -> bool:
	var commands := Lazy.script_at("game/commands.gd")
	var clock := Lazy.script_at("game/clock.gd")
	var trace := Lazy.script_at("game/trace.gd")
	if null in [commands, clock, trace] or not super():
		return false
	_catalog.add_beneath(_add_commands.bind(commands.new(_game, _errors, _catalog)))
	_clock = clock.new(_game, _dispatcher, _serve)
	_dispatcher.park = _on_park
	_dispatcher.in_step = _clock.route
	_dispatcher.tracer = trace.new(_game, self)
	return true


func _serve() -> bool:
	var was_asked := super()
	if _parking and _parking.is_due:
		_park()
	return was_asked


func _on_park() -> GmcpReply:
	if _parking == null:
		_parking = Lazy.script_at("game/parking.gd").new(_identity.report)
	return _parking.answer()


## Returns in this process if it is let go on, and in each of its forks.
func _park() -> void:
	_server.close()
	_listener.socket.stop()
	var launch: Dictionary = _parking.sleep()
	if launch["id"] != _identity.id:
		_identity.take(launch)
		OS.set_environment("GAME_PORT", str(_identity.port))
		_server.use_token(_identity.token)
		_dispatcher.holders.pass_on()
		# It would otherwise draw the same numbers as every other fork.
		if not _seeder.has_seed() and not _parking.may_have_seeded:
			randomize()
		_publisher.update(_identity.port)
	_listener.move_to(_identity.port)
	_clock.forget_lost_time()


func _quit(exit_code: int) -> void:
	_game.quit(exit_code)


func _keep_listening() -> void:
	_errors.listen()
	get_tree().process_frame.connect(_errors.listen)
	get_tree().physics_frame.connect(_errors.listen)
	# An autoload may switch errors off before the main scene starts.
	for node in get_parent().get_children():
		node.tree_entered.connect(_errors.listen, CONNECT_ONE_SHOT)
		node.ready.connect(_errors.listen, CONNECT_ONE_SHOT)


## Games count and index the root's children, which leaves out internal ones. Godot adds the
## autoloads before the root is in the tree, so no script can have seen this one yet.
func _hide_from_game() -> void:
	var root := get_parent()
	if self in root.get_children():
		root.remove_child(self)
		root.add_child(self, false, Node.INTERNAL_MODE_FRONT)
