@tool
class_name SlowLoader
extends ResourceFormatLoader
## Keeps the editor's real scan at a .slow file for as long as res://.hold exists.


func _get_recognized_extensions() -> PackedStringArray:
	return PackedStringArray(["slow"])


func _get_resource_type(path: String) -> String:
	if path.get_extension() != "slow":
		return ""
	while FileAccess.file_exists("res://.hold"):
		OS.delay_msec(10)
	return "Resource"
