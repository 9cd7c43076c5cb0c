"""Compares what a command printed with what a page shows.

Blank lines and the width of spaces do not count. `…` stands for any text in a line, and a line of
only `…` for any number of lines. These match any other of their kind: an instance's id, a port, a
pid, an age, the time of day, how long pytest or a call in its report took, and a path under /home/me.
Whether gmcp reports a wait depends on the load, so a page need not show those lines.
"""

import re

DURATION = r"\d+(?:\.\d+)? ?(?:ms|s|m|h)(?: ?\d+[sm])?\b"
SECONDS = r"\d+\.\d+s"
PORT = r"(?<=127\.0\.0\.1:)"
TIME = r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:\.\d+)?"
# What the page has, and what the command may print in its place. The first that fits is used.
VARYING = [
    (r" ?… ?", r".*"),
    (r"/home/me\b[\w./-]*", r"/\S+"),
    (TIME, TIME),
    (r"\b(?=[a-z]*\d)[a-z0-9]{12}\b", r"[a-z0-9]{12}"),
    # In a row of `gmcp ls`, the pid and the age follow the port.
    (PORT + r"\d+ \d+ " + DURATION, r"\d+ \d+ " + DURATION),
    (PORT + r'\d+|(?<="pid":)\d+|^\d{5}$', r"\d+"),
    (r"(?:^|(?<= in ))" + SECONDS, SECONDS + r"(?: \([\d:]+\))?"),
]
ANY_VARYING = re.compile("|".join(f"({shown})" for shown, _ in VARYING))
WAITS = re.compile(r"^gmcp: waiting for .*\n", re.MULTILINE)


def matches(shown: str, printed: str) -> bool:
    pattern = "".join(_line_pattern(line) for line in _lines(shown))
    text = "".join(f"{line}\n" for line in _lines(printed))
    return any(re.fullmatch(pattern, it) for it in (text, WAITS.sub("", text)))


def _lines(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def _line_pattern(line: str) -> str:
    if line == "…":
        return r"(?:.*\n)*"
    pattern, end = "", 0
    for match in ANY_VARYING.finditer(line):
        assert match.lastindex
        pattern += re.escape(line[end : match.start()]) + VARYING[match.lastindex - 1][1]
        end = match.end()
    return pattern + re.escape(line[end:]) + r"\n"
