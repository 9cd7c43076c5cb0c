"""Takes an authorised request through the protocol's checks, runs its handler and answers it."""

import logging
import time
import traceback
from collections.abc import Generator
from dataclasses import dataclass
from types import GeneratorType

from gmcp.instance import _replies, _schema
from gmcp.instance._commands import Command
from gmcp.instance._connection import Connection
from gmcp.instance._outcomes import CommandError, Refusal
from gmcp.instance._requests import Request

logger = logging.getLogger("gmcp.instance")

_LEAST_PATIENCE = 300.0
_GRACE = 60.0
_MOST_UNFINISHED = 32


@dataclass(eq=False)
class _Call:
    """A request that is owed an answer."""

    connection: Connection
    request: Request
    command: Command
    give_up_at: float
    #: Set once the handler has turned out to be a generator.
    frames: Generator[object, None, object] | None = None
    is_cancelled: bool = False


class Dispatcher:
    def __init__(self, instance_id: str) -> None:
        self.commands: dict[str, Command] = {}
        #: How often a handler has been started or resumed.
        self.runs = 0
        self._instance_id = instance_id
        self._highest_fence = 0
        self._unfinished: list[_Call] = []
        self._running: _Call | None = None

    @property
    def has_unfinished(self) -> bool:
        return bool(self._unfinished)

    @property
    def is_cancelled(self) -> bool:
        """Whether the caller of the handler that is running has given up."""
        call = self._running
        return call is not None and (call.is_cancelled or not call.connection.is_open)

    def dispatch(self, connection: Connection, request: Request) -> None:
        try:
            self._take_fence(request.fence)
            if request.force and (pending := self._pending_mutation()):
                self._cancel(pending, "gmcp gave up on it")
            if request.command == "gmcp.cancel":
                self._take_cancellation(connection, request)
            if (data := self._built_in(request.command)) is not None:
                connection.send(_replies.success(request.id, data))
                return
            command = self._admit(connection, request)
        except Refusal as refusal:
            connection.send(_replies.failure(request.id, refusal))
            return
        patience = max(command.listing.get("timeout_ms", 0) / 1000, _LEAST_PATIENCE) + _GRACE
        self._run(_Call(connection, request, command, time.monotonic() + patience))

    def resume(self) -> None:
        """Takes each unfinished handler to its next `yield`."""
        for call in list(self._unfinished):
            if time.monotonic() >= call.give_up_at:
                self._cancel(call, "it ran past its time")
            # Only its handler knows whether a mutation can stop half way.
            elif call.command.mutates or (call.connection.is_open and not call.is_cancelled):
                self._run(call)
            else:
                self._cancel(call, "its client has given up")

    def cancel_all(self) -> None:
        for call in list(self._unfinished):
            self._cancel(call, "the game is closing")

    def _take_cancellation(self, connection: Connection, request: Request) -> None:
        if "id" not in request.args:
            raise Refusal("INVALID_PARAMS", "gmcp.cancel needs the argument id")
        for call in self._unfinished:
            if call.connection is connection and call.request.id == request.args["id"]:
                call.is_cancelled = True

    def _take_fence(self, fence: int | None) -> None:
        if fence is None:
            return
        if fence < self._highest_fence:
            message = f"fence {fence} belongs to an earlier lease"
            raise Refusal("LEASE_LOST", message, "acquire the lease again")
        self._highest_fence = fence

    def _pending_mutation(self) -> _Call | None:
        return next((it for it in self._unfinished if it.command.mutates), None)

    def _built_in(self, name: str) -> dict[str, object] | None:
        match name:
            case "list_commands":
                listings = [it.listing for it in self.commands.values()]
                return {"gmcp": 1, "instance": self._instance_id, "commands": listings}
            case "gmcp.status":
                return {"scanning": False, "busy": bool(self._pending_mutation()), "scene": None}
            case "gmcp.prompts":
                return {"prompts": []}
            case "gmcp.cancel":
                return {}
        return None

    def _admit(self, connection: Connection, request: Request) -> Command:
        command = self.commands.get(request.command)
        if command is None:
            message = f'there is no command "{request.command:.100}"'
            raise Refusal("UNKNOWN_COMMAND", message, "`gmcp commands` lists them")
        if command.mutates and self._pending_mutation():
            raise Refusal("BUSY", "another mutation is still running")
        if sum(it.connection is connection for it in self._unfinished) >= _MOST_UNFINISHED:
            raise Refusal("BUSY", f"this connection has {_MOST_UNFINISHED} unfinished commands")
        if request.scene is not None:
            raise Refusal("WRONG_SCENE", "this instance has no scenes", "name no scene")
        _schema.check(request.args, command.listing.get("schema"), f"{request.command}: args")
        return command

    def _run(self, call: _Call) -> None:
        self.runs += 1
        id, self._running = call.request.id, call
        try:
            is_done, result = self._advance(call)
            # Inside the `try`, since reading a result can run the game's own code.
            line = _replies.success(id, result) if is_done else None
        except CommandError as error:
            line = _replies.failure(id, error)
        except Exception as error:
            logger.exception("gmcp: the handler of %r raised", call.request.command)
            line = _replies.failure(id, _script_error(error))
        except BaseException as error:
            # The game is ending. `sys.exit()` is how a `quit` handler succeeds.
            if isinstance(error, SystemExit) and not error.code:
                self._answer(call, _replies.success(id, None))
            else:
                self._answer(call, _replies.failure(id, _script_error(error)))
            raise
        finally:
            self._running = None
        if line:
            self._answer(call, line)

    def _advance(self, call: _Call) -> tuple[bool, object]:
        """Whether the handler has returned, and what."""
        if call.frames is None:
            result = call.command.handler(call.request.args)
            if not isinstance(result, GeneratorType):
                return True, result
            if result.__name__ == "<genexpr>":
                return True, list(result)
            call.frames = result
            self._unfinished.append(call)
        try:
            yielded = next(call.frames)
        except StopIteration as end:
            return True, end.value
        if yielded is not None:
            raise TypeError("a bare `yield` waits a frame; to answer with values, return a list")
        return False, None

    def _cancel(self, call: _Call, cause: str) -> None:
        error = CommandError(f"the command was stopped: {cause}", hint="it may have run in part")
        self._answer(call, _replies.failure(call.request.id, error))
        try:
            if call.frames:
                call.frames.close()
        except Exception:
            logger.exception(
                "gmcp: the handler of %r raised as it was stopped", call.request.command
            )

    def _answer(self, call: _Call, line: bytes) -> None:
        if call in self._unfinished:
            self._unfinished.remove(call)
        call.connection.send(line)


def _script_error(error: BaseException) -> CommandError:
    place = traceback.extract_tb(error.__traceback__)[-1]
    cause = "".join(traceback.format_exception_only(error)).strip()
    return CommandError(
        f"{place.filename}:{place.lineno}: {cause}",
        code="SCRIPT_ERROR",
        hint="the command may have run in part; the game's log has the traceback",
    )
