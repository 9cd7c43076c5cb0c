extends SceneTree
## A stand-in for gdUnit4's command line. It prints and reports in the forms of gdUnit4 6.1.0.
##
## A test fails by returning a message and a line. With "flaky" in its name, it then passes.

const CASE := '<testcase name="%s" time="0.010">%s</testcase>'
const FAILURE := '<failure message="FAILED: %s:%d"><![CDATA[\n%s\n]]>\n</failure>'
const SUITE := '<testsuite name="%s" package="%s" tests="%d" failures="%d">%s</testsuite>'

var _failures := 0


func _initialize() -> void:
	var words := OS.get_cmdline_args()
	if not words.has("--ignoreHeadlessMode"):
		quit(103)
		return
	# gdUnit4 looks there for the errors of each test.
	if not FileAccess.file_exists("user://logs/godot.log"):
		quit(1)
		return
	var suites := ""
	for at in words.size():
		var script: GDScript = load(words[at + 1]) if words[at] == "-a" else null
		if script and script.get_base_script():
			suites += _run(script)
	if suites:
		var folder := words[words.find("-rd") + 1] + "/report_1"
		DirAccess.make_dir_recursive_absolute(folder)
		var report := FileAccess.open(folder + "/results.xml", FileAccess.WRITE)
		report.store_string("<testsuites>%s</testsuites>" % suites)
	quit(100 if _failures else Engine.get_meta("status", 0))


func _run(script: GDScript) -> String:
	var path := script.resource_path
	print("Run Test Suite: ", path)
	var suite: Object = script.new()
	var before := _failures
	var cases := ""
	var names := script.get_script_method_list().map(func(it): return it["name"])
	for name: String in names:
		var failure: Variant = suite.call(name)
		var is_own := script.source_code.contains(name)
		var status := "PASSED" if not failure else "FLAKY" if "flaky" in name else "FAILED"
		_failures += 1 if status == "FAILED" else 0
		var source := path if is_own else script.get_base_script().resource_path
		print("  %s > %s %s 10ms" % [source, name, status])
		if failure:
			print("  Report:\n    line %d: %s\n" % [failure[1], failure[0]])
		if is_own:
			cases += CASE % [name, FAILURE % [path, failure[1], failure[0]] if failure else ""]
	print("Statistics: %d test cases" % names.size())
	var package := path.get_base_dir().trim_prefix("res://")
	var node := path.get_file().get_basename().validate_node_name()
	return SUITE % [node, package, names.size(), _failures - before, cases]
