extends SceneTree
## A stand-in for GUT's command line. It prints and reports in the forms of GUT 9.6.0.
##
## A test fails by returning a message and a line.

const CASE := '<testcase name="%s" status="%s" time="0.01">%s</testcase>'
const FAILURE := '<failure message="failed"><![CDATA[%s\n          at line %d]]></failure>'
const SUITE := '<testsuite name="%s" failures="%d">%s</testsuite>'

var _failures := 0


func _initialize() -> void:
	var words := OS.get_cmdline_args()
	var file := words[words.find("-gconfig") + 1]
	var config: Dictionary = JSON.parse_string(FileAccess.get_file_as_string(file))
	var suites := ""
	for path: String in config["tests"]:
		var script: GDScript = load(path)
		if script == null or script.get_base_script() == null:
			continue
		suites += _run(path, script)
		var inner := script.get_script_constant_map()
		for name: String in inner:
			suites += _run(path + "." + name, inner[name])
	print("= Run Summary")
	var report := FileAccess.open(config["junit_xml_file"], FileAccess.WRITE)
	report.store_string("<testsuites>%s</testsuites>" % suites)
	quit(Engine.get_meta("status", mini(_failures, 1)))


func _run(name: String, script: GDScript) -> String:
	print(name)
	var suite: Object = script.new()
	var before := _failures
	var cases := ""
	if suite.has_method("should_skip_script"):
		print("    - [Script skipped]:  ", suite.call("should_skip_script"))
		return SUITE % [name.trim_prefix("res://"), 0, ""]
	if suite.has_method("before_all"):
		print("    [Failed]:  %s\n      at line %d" % suite.call("before_all"))
		_failures += 1
	for method in script.get_script_method_list():
		if method["name"].begins_with("test_"):
			var failure: Variant = suite.call(method["name"])
			_failures += 1 if failure else 0
			var status := "fail" if failure else "no asserts" if "risky" in method.name else "pass"
			cases += CASE % [method["name"], status, FAILURE % failure if failure else ""]
	print("1/1 passed.")
	return SUITE % [name.trim_prefix("res://"), _failures - before, cases]
