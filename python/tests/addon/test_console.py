"""`gmcp show` in a real Chromium, with Godot and the sample game."""

import json
import re
import shutil
import subprocess
from urllib.parse import urlparse

import psutil
import pytest
from test_replay import CROWDED

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=120_000)

MARKUP = "<img src=x onerror=alert(1)></script><b>&amp;"
MAIN = f"""extends Node2D
var clicks := 0
var keys := []
var rolls := 0
func _ready():
	print("{MARKUP} has started")
	var button := Button.new()
	button.text = "{MARKUP}"
	button.position = Vector2(376, 224)
	button.size = Vector2(400, 200)
	button.focus_mode = Control.FOCUS_NONE
	button.pressed.connect(func(): clicks += 1)
	add_child(button)
func _physics_process(_delta): rolls = (rolls * 31 + randi()) % 1000003
func _input(event):
	if event is InputEventKey and event.pressed: keys.append(OS.get_keycode_string(event.keycode))
func complain(): push_error("{MARKUP} is wrong")
"""


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=[only_loopback], timeout=120_000)


@pytest.fixture
def page(browser):
    """No script of it may fail, it may load nothing from elsewhere, and no text may be markup."""
    context, faults = browser.new_context(), []
    context.set_default_timeout(120_000)
    page = context.new_page()
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda it: "Content Security Policy" in it.text and faults.append(it.text))
    own = re.compile(r"http://127\.0\.0\.1:|file:|data:")
    page.on("request", lambda it: own.match(it.url) or faults.append(it.url))
    yield page
    if not page.is_closed():
        assert page.locator("img[src=x]").count() == 0
    context.close()
    assert faults == []


class Console:
    def __init__(self, port=0):
        words = ["gmcp", "--json", "show", "--no-open", f"--port={port}"]
        self.process = subprocess.Popen(words, stdout=subprocess.PIPE)
        self.url = json.loads(self.process.stdout.readline())["url"]


@pytest.fixture
def console(machine):
    return Console()


def sample(machine, *options):
    return machine.gmcp("run", "--detach", *map(str, options), "--", "gmcp", "sample")[0]


def test_tiles_are_grouped_by_worktree_and_say_who_holds_and_waits(
    page, console, machine, tmp_path
):
    page.goto(console.url)
    expect(page.get_by_text("Nothing is running")).to_be_visible()
    for name, link in [
        ("first", "gitdir: elsewhere"),
        ("fix", "gitdir: ../first/.git/worktrees/fix"),
    ]:
        (tmp_path / name).mkdir()
        (tmp_path / name / ".git").write_text(link)
        row = sample(machine, "--project", tmp_path / name, "--name", name + MARKUP)
    machine.gmcp("lease", "acquire", "-i", row["id"], "--as", MARKUP, "--resource", "gpu")
    subprocess.Popen(["gmcp", "lease", "acquire", "-i", row["id"], "--as", "bob", "--wait", "9m"])

    group = page.locator(".group", has_text="first / fix")
    expect(group.locator(".name")).to_have_text("fix" + MARKUP)
    expect(group.locator(".holder")).to_contain_text(re.compile(re.escape(MARKUP) + r".*s left"))
    expect(group.locator(".queue")).to_have_text("1 waiting: bob")
    expect(page.get_by_text(f"gpu: held by {MARKUP}")).to_be_visible()
    expect(page.get_by_alt_text("The game's picture")).to_have_count(2)

    page.set_viewport_size({"width": 340, "height": 600})
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    group.get_by_role("link").press("Enter")
    expect(page.get_by_role("button", name="Take over in turn")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_only_what_is_in_view_is_read(page, console, machine):
    sample(machine, "-n", 6)
    read = []
    page.on("request", lambda it: read.append(it.post_data_json["params"]) if it.post_data else 0)
    page.set_viewport_size({"width": 400, "height": 300})
    page.goto(console.url)
    while len([it for it in read if it.get("command")]) < 3:
        page.wait_for_event("request")
    assert len({it["instance"] for it in read if it.get("command")}) == 1


def test_a_game_shows_its_screen_commands_errors_and_log_until_it_dies(page, console, project):
    case = project({"main.gd": MAIN})
    row = case.start()
    page.goto(console.url)
    expect(page.locator(".tile svg title")).to_contain_text(MARKUP)
    (case.root / "main.gd").write_text(MAIN + "var more")
    expect(page.locator(".tile .chip", has_text="stale")).to_be_visible()
    page.locator(".tile").click()
    expect(page.get_by_label("Log")).to_contain_text(f"{MARKUP} has started")
    case.attempt("call", "--as", "ada", "node_call", "path=.", "method=complain")
    expect(page.get_by_label("Commands")).to_contain_text('method="complain"')
    expect(page.locator(".errors")).to_contain_text(f"{MARKUP} is wrong")

    psutil.Process(row["pid"]).kill()
    expect(page.locator("h1 .chip")).to_have_text(["ended"])
    expect(page.get_by_role("button")).to_have_count(0)
    page.get_by_role("link", name="the record of ada").click()
    expect(page.get_by_label("The chosen step")).to_contain_text(f"{MARKUP} is wrong")
    page.goto(f"{console.url}#/game/{row['id']}")
    expect(page.get_by_text("This game is not running")).to_be_visible()


def test_a_record_is_stepped_through_and_saved_as_one_file(page, console, project, tmp_path):
    page.goto(console.url + "#/records")
    expect(page.get_by_text("No records yet")).to_be_visible()
    case = project({"main.gd": MAIN})
    case.start("--clock", "stepped")
    lease = ("--lease", case.gmcp("lease", "acquire", "--as", MARKUP, "--ttl", "9m")["lease"])
    case.call("snapshot", *lease)
    case.call("node_click", *lease, type="Button")
    case.call("node_get", *lease, path=".", property="clicks")
    case.refused("node_get", *lease, path=MARKUP)
    case.gmcp("show", "last", "--out", tmp_path / "saved.html")

    def step_through():
        steps, chosen = page.get_by_role("listbox"), page.get_by_label("The chosen step")
        expect(page.locator("h1")).to_have_text(MARKUP)
        expect(steps.get_by_role("option")).to_have_count(4)
        expect(chosen).to_contain_text("NOT_FOUND")
        steps.press("ArrowUp")
        expect(chosen).to_contain_text('"value": 1')
        expect(chosen.locator("svg title")).to_contain_text(MARKUP)
        steps.get_by_text("node_click").click()
        expect(chosen).to_contain_text(re.compile(r"2\. node_click\s*frames \d+ to \d+"))

    page.get_by_label("Filter").fill("nobody")
    expect(page.get_by_text("None matches")).to_be_visible()
    page.get_by_label("Filter").fill("<img")
    page.get_by_role("link", name=MARKUP).click()
    step_through()
    page.goto(console.url + "#/record/gone")
    expect(page.get_by_text("This record is not there")).to_be_visible()
    console.process.kill()
    page.goto((tmp_path / "saved.html").as_uri())
    step_through()


def test_a_drawing_says_when_its_snapshot_was_cut_short(page, project, tmp_path):
    case = project({"main.gd": CROWDED})
    case.start("--clock", "stepped")
    lease = ("--lease", case.gmcp("lease", "acquire", "--ttl", "9m")["lease"])
    case.call("snapshot", *lease, limit=200)
    case.call("snapshot", *lease, limit=5)
    case.gmcp("show", "last", "--out", tmp_path / "saved.html")
    page.goto((tmp_path / "saved.html").as_uri())
    expect(page.locator("figcaption")).to_have_text("Part of the screen after step 2")
    page.get_by_role("listbox").press("ArrowUp")
    expect(page.locator("figcaption")).to_have_text("The screen after step 1")


@pytest.mark.parametrize("window", [False, True], ids=["headless", "window"])
def test_a_person_takes_over_by_force_and_closing_the_tab_gives_it_back(
    page, console, project, machine, window
):
    case = project({"main.gd": MAIN})
    row = case.start(*([] if window else ["--clock", "stepped"]), window=window)
    case.call("act", "--as", "ada", frames=1)
    case.gmcp("lease", "acquire", "--as", "ada", "--ttl", "9m")
    page.goto(f"{console.url}#/game/{row['id']}")
    page.get_by_role("button", name="Take by force…").click()
    page.get_by_role("button", name="Cancel").press("Enter")
    assert case.gmcp("ls")[0]["lease"]["holder"] == "ada"
    page.get_by_role("button", name="Take by force…").click()
    expect(page.get_by_role("dialog")).to_contain_text("Take it from ada?")
    page.get_by_role("dialog").get_by_role("button", name="Take by force").click()

    picture = page.locator(".played " + ("img" if window else "svg"))
    picture.click(position={"x": 5, "y": 5})
    picture.click()
    for key in ["ArrowLeft", "w"]:
        page.keyboard.press(key)
    expect(page.get_by_label("Commands")).to_contain_text('key="W" pressed=false')
    assert (case.get("clicks"), case.get("keys")) == (1, ["Left", "W"])

    page.close()
    machine.wait_until(lambda: case.gmcp("ls")[0]["lease"] is None)
    told = case.refused("step", "--as", "ada")
    assert (told["code"], "a person in gmcp show" in told["message"]) == ("LEASE_LOST", True)


def test_a_person_waits_their_turn_and_an_agent_hears_of_them(page, console, machine):
    row = sample(machine)
    lease = machine.gmcp("lease", "acquire", "--ttl", "9m")["lease"]
    page.goto(f"{console.url}#/game/{row['id']}")
    page.get_by_role("button", name="Take over in turn").click()
    expect(page.locator(".queue")).to_have_text("1 waiting: a person in gmcp show")
    machine.gmcp("lease", "release", lease)
    page.get_by_role("button", name="Give it back").click()
    expect(page.get_by_text("Nobody holds it")).to_be_visible()


def test_an_open_page_outlasts_a_restart_of_the_console(page, console, machine):
    row = sample(machine)
    page.goto(f"{console.url}#/game/{row['id']}")
    page.get_by_role("button", name="Take over").click()
    expect(page.get_by_role("button", name="Give it back")).to_be_visible()
    console.process.kill()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    assert Console(urlparse(console.url).port).url == console.url
    expect(page.get_by_role("alert")).to_be_empty()
    expect(page.get_by_text("Nobody holds it")).to_be_visible()
    expect(page.get_by_role("button", name="Take over", exact=True)).to_be_visible()


def test_watching_changes_no_seeded_run(page, console, project):
    case = project({"main.gd": MAIN})
    row = case.start("--clock", "stepped", "--seed", "7")
    page.goto(f"{console.url}#/game/{row['id']}")
    for _ in range(3):
        page.wait_for_event("response", lambda it: "snapshot" in (it.request.post_data or ""))
        case.call("step", frames=10)
        case.call("snapshot")
    case.get("rolls")
    replayed = case.gmcp("replay", "last")
    assert (replayed["steps"], replayed["difference"]) == (7, None)
