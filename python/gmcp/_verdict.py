"""What went wrong in a test's games that the test itself did not look for."""

from dataclasses import dataclass, field

from gmcp import _errors
from gmcp._cli import GmcpError
from gmcp._game import Game
from gmcp._request import Request

POLICIES = ("fail", "warn", "ignore")
_ENDED = ("INSTANCE_GONE", "NO_INSTANCE")
_SHOWN = 10


@dataclass
class Verdict:
    games: list[Game]
    #: The marker's `errors`, which overrules the profile's.
    asked: str | None
    warnings: list[str] = field(default_factory=list)
    #: By game: its number of calls at the last look, and the first error not yet judged.
    _calls: dict[str, int] = field(default_factory=dict)
    _next_error: dict[int, int] = field(default_factory=dict)
    _lost: set[str] = field(default_factory=set)

    def begin(self) -> None:
        """A game learns of a lease from its first request, and charges errors to it from then."""
        # If this fails, the lease ends, and a later look could only say so.
        self._lost = {game.id for game in self.games}
        for game in self.games:
            if game._record.on_errors:
                game._read_errors()
            elif self.asked == "fail":
                self.warnings.append(f'{game.name} cannot report errors, despite errors="fail"')
        self._lost = set()

    def look(self, *, has_failed: bool) -> list[str]:
        """Returns the new faults that fail the test. Milder ones are added to `warnings`."""
        failures = []
        for game in self.games:
            is_unused = self._calls.get(game.id) == game._record.total_calls
            if is_unused or game.id in self._lost:
                continue
            self._calls[game.id] = game._record.total_calls
            policy = self.asked or game._record.on_errors or "warn"
            loss = self._read(game.with_options(timeout=5) if has_failed else game)
            faults = self._new_errors(game) if policy != "ignore" else []
            if loss:
                self._lost.add(game.id)
                faults += _explain(game, loss)
            if game.host:
                faults = [f"{game.name} on {game.host}: {fault}" for fault in faults]
            elif len(self.games) > 1:
                faults = [f"{game.name}: {fault}" for fault in faults]
            if policy == "fail":
                failures += faults
            else:
                self.warnings += faults
        return failures

    def _read(self, game: Game) -> GmcpError | None:
        try:
            if game._record.on_errors:
                game._read_errors()
            # The registry is asked, so that a game without `get_errors` gets no command.
            elif not game._route.link().ask(Request("list", {"instance": game.id}))["instances"]:
                return GmcpError("INSTANCE_GONE", f"{game.name} has ended")
        except GmcpError as error:
            return error
        return None

    def _new_errors(self, game: Game) -> list[str]:
        key = id(game._record)
        new = [it for it in game._record.logged if it["index"] >= self._next_error.get(key, 0)]
        if new:
            self._next_error[key] = new[-1]["index"] + 1
        lines = _errors.summary([it for it in new if it["level"] != "warning"])
        if len(lines) > _SHOWN:
            lines[_SHOWN:] = [f"and {len(lines) - _SHOWN} more engine errors"]
        return lines


def _explain(game: Game, loss: GmcpError) -> list[str]:
    if game._record.may_exit and loss.code != "TIMEOUT":
        return []
    if loss.code in _ENDED:
        return ["the game crashed or quit; if it should, use game.with_options(expect_exit=True)"]
    if game._record.on_errors:
        return [f"the game may have crashed or hung, as its errors cannot be read: {loss.message}"]
    return []
