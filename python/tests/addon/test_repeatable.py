"""Under the stepped clock, neither threads, real time nor an earlier scene change the game."""

import http.server
import threading

import pytest
from wire import Wire

STEPPED = ("--clock", "stepped", "--seed", "1")
WALKERS = """extends Node2D
var first_path := 0
var ticks := 0
func _ready():
	var mesh := NavigationPolygon.new()
	var corners := PackedVector2Array()
	for y in 31:
		for x in 31:
			corners.append(Vector2(x, y) * 32)
	mesh.vertices = corners
	for y in 30:
		for x in 30:
			var at := y * 31 + x
			mesh.add_polygon(PackedInt32Array([at, at + 1, at + 32, at + 31]))
	var region := NavigationRegion2D.new()
	region.navigation_polygon = mesh
	add_child(region)
	for i in 20:
		var walker := Node2D.new()
		var agent := NavigationAgent2D.new()
		walker.position = Vector2(16 + i % 5 * 22, 16 + i * 6)
		agent.avoidance_enabled = true
		agent.velocity_computed.connect(func(velocity): walker.position += velocity / 60)
		walker.add_child(agent)
		add_child(walker)
func _physics_process(_delta):
	ticks += 1
	for walker in get_children().slice(1):
		var agent: NavigationAgent2D = walker.get_child(0)
		agent.target_position = Vector2(900, 900)
		agent.velocity = walker.position.direction_to(agent.get_next_path_position()) * 100
		if not first_path and agent.get_current_navigation_path():
			first_path = ticks
func state():
	return [first_path, get_children().map(func(it): return var_to_str(it.position))]
func is_threaded():
	return NavigationServer2D.map_get_use_async_iterations(get_world_2d().navigation_map)
func saved_settings():
	ProjectSettings.save_custom("user://saved.godot")
	return FileAccess.get_file_as_string("user://saved.godot")
"""
PILES = """extends Node2D
var bodies := []
var ticks := 0
var rang_at := 0
var faded := 0.0
func add(body, part, shape, at):
	part.shape = shape
	body.add_child(part)
	body.position = at
	add_child(body)
	bodies.append(body)
func _ready():
	get_tree().create_timer(0.5).timeout.connect(func(): rang_at = ticks)
	create_tween().tween_property(self, "faded", 1.0, 10)
	add(StaticBody2D.new(), CollisionShape2D.new(), WorldBoundaryShape2D.new(), Vector2(0, 500))
	add(StaticBody3D.new(), CollisionShape3D.new(), WorldBoundaryShape3D.new(), Vector3.ZERO)
	for i in 30:
		var flat := Vector2(300 + i % 3 * 17 + i, 480 - i * 22)
		add(RigidBody2D.new(), CollisionShape2D.new(), RectangleShape2D.new(), flat)
		var deep := Vector3(i % 3 * 0.6, 0.6 + i * 1.1, i % 2 * 0.4)
		add(RigidBody3D.new(), CollisionShape3D.new(), BoxShape3D.new(), deep)
func _physics_process(_delta):
	ticks += 1
func state():
	return [rang_at, faded, bodies.map(func(it): return var_to_str(it.transform))]
"""
KEEPER = """extends Node
var held
func _ready():
	var world := get_viewport().world_2d
	PhysicsServer2D.area_set_param(world.space, PhysicsServer2D.AREA_PARAM_GRAVITY, 12)
	NavigationServer2D.map_set_edge_connection_margin(world.navigation_map, 7)
func setup():
	var world := get_viewport().world_2d
	return [
		PhysicsServer2D.area_get_param(world.space, PhysicsServer2D.AREA_PARAM_GRAVITY),
		NavigationServer2D.map_get_edge_connection_margin(world.navigation_map),
	]
func world():
	return str(get_viewport().world_2d.get_instance_id())
func keep(what):
	match what:
		"camera": add_child(Camera2D.new())
		"map": held = get_viewport().world_2d.navigation_map
		"state": held = get_viewport().world_2d.direct_space_state
"""
SPARKS = """extends Node2D
func _ready():
	var cpu := CPUParticles2D.new()
	var gpu := GPUParticles2D.new()
	gpu.process_material = ParticleProcessMaterial.new()
	for how in [cpu, gpu.process_material]:
		how.spread = 180
		how.initial_velocity_max = 150
	for sparks in [cpu, gpu]:
		sparks.position = Vector2(80, 30)
		sparks.amount = 60
		add_child(sparks)
	var lamp := ColorRect.new()
	lamp.size = Vector2(20, 20)
	lamp.material = ShaderMaterial.new()
	lamp.material.shader = Shader.new()
	lamp.material.shader.code = "shader_type canvas_item; void fragment() { COLOR.r = TIME; }"
	add_child(lamp)
	var eye := Camera3D.new()
	var box := MeshInstance3D.new()
	eye.position = Vector3(1, 1, 3)
	box.mesh = BoxMesh.new()
	add_child(eye)
	add_child(box)
"""
BADGE = """extends Node2D
func _draw():
	draw_rect(Rect2(130, 90, 20, 20), Color.GREEN)
"""
SMALL = "[display]\nwindow/size/viewport_width=160\nwindow/size/viewport_height=120\n"
SOUNDS = """extends Node2D
var voice
var ends := []
var started := 0
func talk(type, pitch, loops):
	var silence := PackedByteArray()
	silence.resize(4000)
	voice = ClassDB.instantiate(type)
	voice.stream = AudioStreamWAV.new()
	voice.stream.mix_rate = 8000
	voice.stream.data = silence
	voice.stream.loop_end = 4000
	voice.stream.loop_mode = int(loops)
	voice.pitch_scale = pitch
	voice.finished.connect(func(): ends.append(Engine.get_physics_frames() - started))
	add_child(voice)
	voice.play()
	started = Engine.get_physics_frames()
func at():
	return voice.get_playback_position()
func let_audio_thread_run():
	var mixes := 0
	var since := AudioServer.get_time_since_last_mix()
	while mixes < 8:
		OS.delay_msec(1)
		var now := AudioServer.get_time_since_last_mix()
		mixes += int(now < since)
		since = now
"""
WORK = """extends Node2D
var done := false
func work():
	var task := WorkerThreadPool.add_task(OS.delay_msec.bind(500))
	while not WorkerThreadPool.is_task_completed(task):
		await get_tree().process_frame
	done = WorkerThreadPool.wait_for_task_completion(task) == OK
func load_level():
	ResourceLoader.load_threaded_request("res://level.tscn")
	while ResourceLoader.load_threaded_get_status("res://level.tscn") == 1:
		await get_tree().process_frame
	done = ResourceLoader.load_threaded_get("res://level.tscn") != null
func fetch(url):
	var request := HTTPRequest.new()
	add_child(request)
	request.request(url)
	done = (await request.request_completed)[1] == 200
func begin(method, args):
	callv(method, args)
"""
LEVEL = '[gd_scene format=3]\n[node name="Level" type="Node2D"]\n' + "".join(
    f'[node name="Spot{n}" type="Marker2D" parent="."]\n' for n in range(6000)
)


def play(game, frames=200):
    game.call("step", frames=frames)
    return game.run("state")


def test_agents_find_their_way_and_give_way_alike_in_every_game(project):
    case = project({"main.gd": WALKERS})
    first, second = (Wire(case.start(*STEPPED)) for _ in range(2))
    played = play(first)
    assert 0 < played[0] <= 3
    assert play(second) == played
    first.call("reset_game")
    assert play(first) == played
    assert not first.run("is_threaded")
    assert "navigation" not in first.run("saved_settings")


def test_the_real_clock_leaves_navigation_and_the_worlds_alone(project):
    files = {"main.gd": WALKERS, "keeper.gd": KEEPER}
    game = Wire(project(files, '[autoload]\nKeeper="*res://keeper.gd"\n').start())
    world = game.run("world", path="/root/Keeper")
    game.call("reset_game")
    assert game.run("world", path="/root/Keeper") == world
    assert game.run("is_threaded")


@pytest.mark.parametrize("engine", ["GodotPhysics3D", "Jolt Physics"])
def test_bodies_timers_and_tweens_go_after_a_reset_as_after_a_launch(project, engine):
    case = project({"main.gd": PILES}, f'[physics]\n3d/physics_engine="{engine}"\n')
    game = Wire(case.start(*STEPPED))
    played = play(game)
    for _ in range(3):
        game.call("reset_game")
        assert play(game) == played
    assert game.call("get_errors")["errors"] == []


@pytest.mark.parametrize("what", ["camera", "map", "state"])
def test_a_reset_takes_nothing_of_the_world_from_an_autoload(project, what):
    case = project({"keeper.gd": KEEPER}, '[autoload]\nKeeper="*res://keeper.gd"\n')
    game = Wire(case.start(*STEPPED))

    def keeper(*words):
        return game.run(*words, path="/root/Keeper")

    first = keeper("world")
    game.call("reset_game")
    second = keeper("world")
    assert second != first
    assert keeper("setup") == [12, 7]
    keeper("keep", what)
    game.call("reset_game")
    assert keeper("world") == second


def test_neither_a_screenshot_nor_a_reset_changes_the_picture(project):
    files = {"main.gd": SPARKS, "badge.gd": BADGE}
    case = project(files, SMALL + '[autoload]\nBadge="*res://badge.gd"\n')
    game = Wire(case.start(*STEPPED, window=True))

    def look_after(frames):
        if frames:
            game.call("step", frames=frames)
        return game.attempt("screenshot")["image"]

    picture = look_after(40)
    assert [look_after(0) for _ in range(5)] == [picture] * 5
    game.call("reset_game")
    assert look_after(40) == picture
    game.call("reset_game")
    assert look_after(15) != picture
    assert look_after(25) == picture


@pytest.mark.parametrize("kind", ["", "2D", "3D"])
def test_a_sound_plays_in_game_time(project, kind):
    game = Wire(project({"main.gd": SOUNDS}).start(*STEPPED))
    game.run("talk", "AudioStreamPlayer" + kind, 1, False)
    game.call("step", frames=15)
    position = game.run("at")
    assert position == pytest.approx(0.25, abs=0.04)
    game.run("let_audio_thread_run")
    assert game.run("at") == position
    game.call("step", frames=60)
    game.run("talk", "AudioStreamPlayer" + kind, 2, False)
    game.call("step", frames=60)
    game.run("talk", "AudioStreamPlayer" + kind, 1, True)
    game.run("let_audio_thread_run")
    game.call("step", frames=100)
    assert game.get("ends") == pytest.approx([30, 15], abs=1)
    assert game.call("get_errors")["errors"] == []


def test_a_sound_waits_out_a_pause(project):
    game = Wire(project({"main.gd": SOUNDS}).start(*STEPPED))
    game.run("talk", "AudioStreamPlayer", 1, False)
    game.call("node_set", path=".", property="process_mode", value=4)
    game.call("step", frames=100)
    game.run("let_audio_thread_run")
    game.call("node_set", path=".", property="process_mode", value=0)
    game.call("step", frames=100)
    assert game.get("ends") == pytest.approx([130], abs=1)


class SlowServer(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        threading.Event().wait(0.5)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture
def url():
    with http.server.HTTPServer(("127.0.0.1", 0), SlowServer) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.parametrize("method", ["work", "load_level", "fetch"])
def test_a_wait_does_not_outrun_work_in_the_background(project, url, method):
    game = Wire(project({"main.gd": WORK, "level.tscn": LEVEL}).start(*STEPPED))
    game.run("begin", method, [url] if method == "fetch" else [])
    game.call("wait_for", path=".", property="done", equals=True, timeout_ms=20_000)


def test_a_wait_that_fails_beside_such_work_still_takes_its_exact_frames(project):
    game = Wire(project({"main.gd": WORK}).start(*STEPPED))
    game.run("begin", "work", [])
    before = game.call("performance")["physics_frames"]
    assert game.attempt("wait_for", name="Nobody", timeout_ms=1000)["code"] == "WAIT_TIMEOUT"
    assert game.call("performance")["physics_frames"] == before + 60
