@warning_ignore_start("incompatible_ternary", "inferred_declaration", "return_value_discarded")
@warning_ignore_start("shadowed_global_identifier", "unsafe_call_argument", "unsafe_cast")
@warning_ignore_start("unsafe_method_access", "unsafe_property_access")
extends RefCounted
## What a wait_for, or an act's `until`, waits for: a condition, or any of several.

const GmcpReply := preload("../../core/reply.gd")
const GmcpCondition := preload("condition.gd")

## Each is a condition, or the watch of one.
var _options: Array[RefCounted] = []
var _is_choice: bool


func _init(is_choice: bool) -> void:
	_is_choice = is_choice


func add(option: RefCounted) -> void:
	_options.append(option)


## Starts to listen for signals, ahead of the first look.
func listen() -> void:
	for option in _options:
		if option is GmcpCondition:
			option.listen()


## The reply that ends the wait, or null.
func look() -> GmcpReply:
	for index in _options.size():
		var reply: GmcpReply = _options[index].look()
		if reply and _is_choice and not reply.code:
			reply.data["which"] = index
		if reply:
			return reply
	return null


func describe() -> String:
	return ", or ".join(_options.map(func(it: RefCounted) -> String: return it.describe()))


func last_seen() -> String:
	return " | ".join(_options.map(func(it: RefCounted) -> String: return it.last_seen()))


func is_ambiguous() -> bool:
	return _options.any(
		func(it: RefCounted) -> bool: return it is GmcpCondition and it.is_ambiguous
	)
