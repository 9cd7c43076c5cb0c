extends RefCounted
## The rules of Coin Run. Nothing here reads a clock or a random number: the same moves always
## give the same game.
##
## Collect every coin, then reach the exit. Each step is a turn, after which every guard takes one
## step along its row and turns round at a wall. Spikes and guards cost a life and send the player
## back to the start. A step into a wall, a shut exit or the other player is no step and no turn.

## # wall, o coin, ^ spikes, G guard, E exit, 1 and 2 where the players start.
const LEVELS := [
	[
		"#############",
		"#1.o.o..#..o#",
		"#.###.#.#.#.#",
		"#..^..#...#.#",
		"#.###.###.#.#",
		"#2.o.......E#",
		"#############",
	],
	[
		"#############",
		"#1..o#o....o#",
		"#.##.#.###..#",
		"#.....G.....#",
		"#.##^##.##^.#",
		"#2.o...o...E#",
		"#############",
	],
]
const DIRECTIONS := {
	"left": Vector2i.LEFT, "right": Vector2i.RIGHT, "up": Vector2i.UP, "down": Vector2i.DOWN
}
const LIVES := 3
const COIN_POINTS := 10
const EXIT_POINTS := 50

var level := 1
var turn := 0
## "playing", "won" or "lost".
var status := "playing"
var coins: Array[Vector2i] = []
## Each has a cell and a heading.
var guards: Array[Dictionary] = []
## Player 1 first. Each has a cell, a score and lives.
var players: Array[Dictionary] = []


func start(first_level: int, player_count: int) -> void:
	status = "playing"
	players.clear()
	for _player in player_count:
		players.append({"cell": Vector2i.ZERO, "score": 0, "lives": LIVES})
	_enter(first_level)


func tile(cell: Vector2i) -> String:
	var rows: Array = LEVELS[level - 1]
	var inside := Rect2i(0, 0, rows[0].length(), rows.size()).has_point(cell)
	return rows[cell.y][cell.x] if inside else "#"


func cells_of(symbol: String) -> Array[Vector2i]:
	var cells: Array[Vector2i] = []
	var rows: Array = LEVELS[level - 1]
	for y in rows.size():
		for x: int in rows[y].length():
			if rows[y][x] == symbol:
				cells.append(Vector2i(x, y))
	return cells


func is_free(cell: Vector2i) -> bool:
	if tile(cell) == "#" or (tile(cell) == "E" and coins):
		return false
	return not players.any(func(player: Dictionary) -> bool: return player["cell"] == cell)


## Plays one step of player 1 or 2, and tells whether it could be taken.
func move(number: int, direction: String) -> bool:
	var player := players[number - 1]
	var target: Vector2i = player["cell"] + DIRECTIONS[direction]
	if status != "playing" or not is_free(target):
		return false
	turn += 1
	player["cell"] = target
	if target in coins:
		coins.erase(target)
		player["score"] += COIN_POINTS
	if tile(target) == "E":
		_leave_level(player)
		return true
	# Checked before the guards step too, or a player and a guard could pass through each other.
	_hurt_players()
	_move_guards()
	_hurt_players()
	return true


func snapshot() -> Dictionary:
	var state := {
		"level": level,
		"turn": turn,
		"status": status,
		"coins": coins,
		"guards": guards,
		"players": players,
	}
	return state.duplicate(true)


func restore(state: Dictionary) -> void:
	level = state["level"]
	turn = state["turn"]
	status = state["status"]
	coins.assign(state["coins"])
	guards.assign(state["guards"])
	players.assign(state["players"])


func _enter(number: int) -> void:
	level = number
	turn = 0
	coins = cells_of("o")
	guards.clear()
	for cell in cells_of("G"):
		guards.append({"cell": cell, "heading": Vector2i.RIGHT})
	for i in players.size():
		players[i]["cell"] = _start_of(i)


func _start_of(index: int) -> Vector2i:
	return cells_of(str(index + 1))[0]


func _leave_level(player: Dictionary) -> void:
	player["score"] += EXIT_POINTS
	if level == LEVELS.size():
		status = "won"
	else:
		_enter(level + 1)


func _move_guards() -> void:
	for guard in guards:
		if tile(guard["cell"] + guard["heading"]) == "#":
			guard["heading"] = -guard["heading"]
		guard["cell"] += guard["heading"]


func _hurt_players() -> void:
	var dangers := cells_of("^")
	for guard in guards:
		dangers.append(guard["cell"])
	for i in players.size():
		if players[i]["cell"] in dangers:
			players[i]["lives"] -= 1
			players[i]["cell"] = _start_of(i)
			if players[i]["lives"] == 0:
				status = "lost"
