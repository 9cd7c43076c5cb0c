"""Text from gmcp or a game, as a person who writes tests should read it."""

import re

#: What would act on a terminal, or reorder a line.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

#: The names in hints, which are those of commands and of the command line, and ours for them.
_NAMES = {
    "node_find lists the matches": "find(…).count() counts the matches",
    "raise its timeout_ms": "use game.with_options(timeout=)",
    "timeout_ms": "timeout=",
    "give an index": "use first, last or nth()",
    "node_find": "find()",
    "node_click": "click()",
    "node_fill": "fill()",
    "wait_for": "expect()",
    "--instance (over MCP: `instance`)": "the marker's instance=",
    "--kind or --instance": "the marker's kind= or instance=",
    "--count or --need": "the marker's count= or needs=",
    "--wait (wait_ms)": "the marker's wait=",
    "--any-build": "--gmcp-any-build",
    "with --project": "with --gmcp-project",
    "`project_path`": "--gmcp-project",
    "pass one as `instance`": "name one with --gmcp-profile",
    "`gmcp run --display virtual`": "--gmcp-display virtual",
}
# A quoted command line is matched as a whole, so that it keeps its own flags.
_NAME = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, _NAMES))})(?![\w-])|`gmcp [^`]*`")


def printable(text: str) -> str:
    """With its control characters spelt out, but for tabs and line ends."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def reword_fault(line: str) -> str:
    """All but gmcp's own advice is the game's text, which stays as it is."""
    advice = "send the command that ends it with expect_exit"
    return printable(line).replace(advice, "use game.with_options(expect_exit=True)")


def reword(hint: str) -> str:
    return _NAME.sub(lambda found: _NAMES.get(found[0], found[0]), hint)
