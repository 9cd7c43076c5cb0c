"""The last release's Rust programs, compiled unchanged against this library, and run.

rustc is given the libraries that `cargo test` has built, so that nothing is compiled twice.
"""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from programs import PATIENCE

pytestmark = pytest.mark.xdist_group("cargo")

ROOT = Path(__file__).parents[3]
#: Taken before a test moves HOME, where rustup has its toolchains.
BUILDING = dict(os.environ)
LIBRARIES = ["gmcp", "dunce", "futures_util", "libc", "serde_json", "shlex", "tempfile", "tokio"]


@pytest.fixture(scope="module")
def options():
    build = ["cargo", "build", "-q", "--locked", "--example=plain-game", "--message-format=json"]
    messages = map(json.loads, subprocess.check_output(build, cwd=ROOT).splitlines())
    found = {}
    for message in messages:
        if message["reason"] == "compiler-artifact" and message["target"]["kind"] == ["lib"]:
            found[message["target"]["name"]] = message["filenames"][0]
    folder = Path(found["tokio"]).parent
    externs = [f"--extern={name}={found[name]}" for name in LIBRARIES]
    return ["--edition=2024", f"-Ldependency={folder}", *externs]


def compiled(options, source, folder, *more, **variables):
    program = folder / source.stem
    command = ["rustc", *options, "--cap-lints=allow", *more, source, "-o", program]
    subprocess.run(command, env=BUILDING | variables, check=True)
    return program


def passed(command, **options):
    """How many tests ran, all of which must pass."""
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout
    return sum(map(int, re.findall(r"test result: ok\. (\d+) passed", done.stdout)))


def test_the_examples_of_its_api_documentation_pass(released, options, machine, tmp_path):
    sources = sorted((released / "source/src").rglob("*.rs"))
    comments = re.findall(r"^ *//[/!] ?(.*\n)", "".join(map(Path.read_text, sources)), re.MULTILINE)
    examples = re.findall(r"^```\n.*?^```\n", "".join(comments), re.DOTALL | re.MULTILINE)
    page = tmp_path / "examples.md"
    page.write_text("\n".join(examples))
    environment = BUILDING | {"GMCP_REGISTRY_DIR": str(machine.registry)}
    assert passed(["rustdoc", "--test", *options, page], env=environment) == len(examples) > 0


@pytest.mark.parametrize(
    "page", ["source/docs/testing.md", ROOT / "docs/runners.md"], ids=["old", "new"]
)
def test_the_test_in_either_manual_passes_on_either_pool(
    page, released, options, old, new, tmp_path
):
    manual = (released / page).read_text()
    source = tmp_path / "manual.rs"
    source.write_text(re.search(r"```rust\n(.*?)```", manual, re.DOTALL)[1])
    program = compiled(options, source, tmp_path, "--test")
    for gmcp in (old, new):
        gmcp("run --detach --reset reset -- gmcp sample")
        for _ in range(2):
            assert passed([program], cwd=gmcp.home.project, timeout=PATIENCE) == 1
        gmcp("stop --all")


def test_its_tests_of_the_library_pass(released, options, new, tmp_path):
    tests = released / "source/tests/it"
    source = tmp_path / "library.rs"
    modules = {"support": tests / "support/mod.rs", "library": tests / "library.rs"}
    source.write_text("".join(f'#[path = "{it}"] mod {name};\n' for name, it in modules.items()))
    program = compiled(options, source, tmp_path, "--test", CARGO_BIN_EXE_gmcp=str(new.program))
    assert passed([program], timeout=PATIENCE) == modules["library"].read_text().count("#[test]")


def test_its_games_are_driven_by_either_program(released, options, old, new, tmp_path):
    games = released / "source/tests/games"
    witness, plain = (compiled(options, games / it, tmp_path) for it in ["witness.rs", "plain.rs"])
    for gmcp in (old, new):
        gmcp(f"run --detach --name witness -- {shlex.quote(str(witness))} guarded .")
        gmcp(f"run --detach --name plain -- {shlex.quote(str(plain))}")
        assert gmcp("""call -i witness mutate '{"id":7,"ms":1}'""") == 7
        gmcp("""call -i plain set_score '{"score":3}'""")
        assert gmcp("call -i plain state")["score"] == 3
        gmcp("stop --all")
