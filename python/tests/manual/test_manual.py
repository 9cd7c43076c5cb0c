"""Runs the manual: each page's commands, in order, against the `gmcp` on the PATH.

    pytest python/tests/manual -k pools.md

A page starts in an empty folder, with a registry, a HOME and a config folder of its own. Its blocks
share one bash, so `cd` and variables carry over. Whatever they start is stopped afterwards.

Every command of an `sh` block must exit with 0. In a `console` block, a command follows `$ `, and
goes on after a line that ends in a backslash. It must exit with 0, and print (on stdout and stderr)
the lines that follow it and no others; shown.py says how loosely they are compared.

HTML comments tell the runner the rest. These act where they stand:

    <!-- in: examples/coin-run -->   stop everything, and start again in a copy of that folder
    <!-- in: PATH, imported -->      the same, with the addon installed and the project imported,
                                     which is done once for all pages and so saves seconds
    <!-- in: nothing -->             the same, in an empty folder
    <!-- copy: PATH [NAME] -->       copy a file or folder of the repository here, as PATH or NAME
    <!-- run: COMMANDS -->           run commands that the reader does not see, on any number of
                                     lines, to prepare for a block or to check what it did

These describe the next block:

    <!-- file: NAME -->              it is that file, and is written
    <!-- add to: NAME -->            it is added to the end of that file
    <!-- fails: TEXT -->             its `console` commands that contain TEXT must not exit with 0
    <!-- keeps running: TEXT -->     those that contain TEXT are left running, once they have
                                     printed what is shown
    <!-- not run: REASON -->         it cannot run here, or .ci/run or .ci/full runs it

Every relative link must lead to a file, and its #anchor to a heading.
"""

import re

import pytest
from pages import broken_links
from scratch import ROOT, ManualError, run_page

PATTERNS = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "registry_spec.md"]
PATTERNS += ["docs/*.md", "node/README.md"]
PAGES = [it.relative_to(ROOT).as_posix() for glob in PATTERNS for it in sorted(ROOT.glob(glob))]


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    return tmp_path_factory.mktemp("manual")


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.linux("the pages show what Linux prints")
def test_commands(page, workplace):
    try:
        run_page(ROOT / page, workplace)
    except ManualError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    assert broken_links(ROOT / page) == []


@pytest.mark.parametrize("page", PAGES)
def test_cargo_commands_build_the_games_that_their_tests_start(page):
    """The games are examples, which Cargo leaves out if a test or a target is named before `--`."""
    arguments = re.findall(r"cargo test\b(.*?)(?: -- |[#`\n])", (ROOT / page).read_text())
    narrowed = [it for it in arguments if "--lib" not in it and set(it.split()) - {"--release"}]
    assert narrowed == []
