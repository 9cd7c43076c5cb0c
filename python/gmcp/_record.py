"""What a test has done with one game, which every `with_options` copy of that game adds to."""

import reprlib
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gmcp._baselines import Baselines
from gmcp._errors import EngineError
from gmcp._protocol import Granted

_CALLS_KEPT = 1000
_CHARACTERS = 300

_brief = reprlib.Repr()
_brief.maxlevel = 3
_brief.maxdict = _brief.maxlist = 8
_brief.maxstring = _brief.maxother = 80


@dataclass
class Call:
    """It holds text, since arguments and results can be large, and can be changed later."""

    seconds: float
    request: str
    outcome: str = "no answer"

    def answered(self, data: Any) -> None:
        self.outcome = _brief.repr(data)

    def __str__(self) -> str:
        outcome = " ".join(self.outcome.split())
        return f"{self.seconds:7.3f}s {_cut(self.request)} -> {_cut(outcome)}"


@dataclass
class Record:
    """Plain data, so that a `Game` can be pickled."""

    #: The process that it is now, which a restart changes.
    granted: Granted
    #: What the game's profile does about engine errors, or None if the game cannot report them.
    on_errors: str | None = None
    baselines: Baselines | None = None
    #: The errors and warnings of this lease as last read, which outlast the game.
    logged: list[EngineError] = field(default_factory=list)
    #: How many of them are from before its last restart.
    logged_before: int = 0
    may_exit: bool = False
    calls: deque[Call] = field(default_factory=lambda: deque(maxlen=_CALLS_KEPT))
    total_calls: int = 0
    began: float = field(default_factory=time.monotonic)

    def add(self, command: str, args: Mapping[str, Any]) -> Call:
        words = ", ".join(f"{name}={_brief.repr(value)}" for name, value in args.items())
        call = Call(time.monotonic() - self.began, f"{command}({words})")
        self.calls.append(call)
        self.total_calls += 1
        return call


def _cut(text: str) -> str:
    return text if len(text) <= _CHARACTERS else f"{text[:_CHARACTERS]}..."
