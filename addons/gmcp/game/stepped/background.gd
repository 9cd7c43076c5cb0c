@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## Keeps a wait from outrunning the game's work in the background: a threaded load, a bake, a task
## of the WorkerThreadPool or an HTTPRequest. While there is any, a frame takes its real time.

## A look at the pool wakes all its threads, which costs more than a light frame does.
const IDLE_FRAMES := 10
const NAP_USEC := 50
const THREADS_SETTING := "threading/worker_pool/max_threads"

var _requests: Dictionary[int, HTTPRequest] = {}
var _threads: int = ProjectSettings.get_setting_with_override(THREADS_SETTING)
## The process frame of the next look.
var _next_frame := 0
## The id of the last roll call, until the pool has been told to forget it, and otherwise -1.
var _roll_call := -1


func _init() -> void:
	if _threads < 0:
		_threads = OS.get_processor_count()


func add(request: HTTPRequest) -> void:
	_requests[request.get_instance_id()] = request


## For each frame of a wait.
func keep_pace() -> void:
	var frame := Engine.get_process_frames()
	if frame < _next_frame:
		return
	var until_usec := Time.get_ticks_usec() + int(1e6 / Engine.physics_ticks_per_second)
	if not _is_requesting() and _is_pool_idle(until_usec):
		_next_frame = frame + IDLE_FRAMES
	else:
		_next_frame = frame + 1
		OS.delay_usec(maxi(until_usec - Time.get_ticks_usec(), 0))


## Also before the game ends, as the pool must not be left with a task of this script's.
func end_roll_call() -> void:
	if _roll_call >= 0:
		WorkerThreadPool.wait_for_group_task_completion(_roll_call)
		_roll_call = -1


func _is_requesting() -> bool:
	for id: int in _requests.keys():
		if not is_instance_id_valid(id):
			_requests.erase(id)
		elif _requests[id].get_http_client_status() != HTTPClient.STATUS_DISCONNECTED:
			return true
	return false


## The pool does not tell what it is doing. But only when it is idle can each of its threads take a
## task at the same time.
func _is_pool_idle(until_usec: int) -> bool:
	if _threads == 0:
		return true
	if _roll_call >= 0 and not WorkerThreadPool.is_group_task_completed(_roll_call):
		return false
	end_roll_call()
	var present := Semaphore.new()
	var dismissed := Semaphore.new()
	var answer := _answer.bind(present, dismissed)
	_roll_call = WorkerThreadPool.add_group_task(answer, _threads, _threads, true)
	var missing := _threads
	while missing > 0:
		if present.try_wait():
			missing -= 1
		elif Time.get_ticks_usec() < until_usec:
			OS.delay_usec(NAP_USEC)
		else:
			break
	dismissed.post(_threads)
	if missing < _threads:
		end_roll_call()
	return missing == 0


static func _answer(_index: int, present: Semaphore, dismissed: Semaphore) -> void:
	present.post()
	dismissed.wait()
