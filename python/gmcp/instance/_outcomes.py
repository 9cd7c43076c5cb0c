"""What a handler may return or raise, and the error of a game that cannot be published."""

from dataclasses import dataclass, field

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
#: gmcp takes these to mean that the handler never ran.
_RESERVED_CODES = ("UNAUTHORIZED", "LEASE_LOST")


@dataclass(frozen=True)
class Reply:
    """A handler's result with a picture: `png` holds the bytes of a PNG file."""

    data: object = None
    png: bytes = field(kw_only=True, repr=False)

    def __post_init__(self) -> None:
        is_bytes = isinstance(self.png, bytes | bytearray | memoryview)
        if not is_bytes or self.png[:8] != _PNG_SIGNATURE:
            raise ValueError(
                "png must be the bytes of a PNG file. "
                "Save the picture as PNG into an io.BytesIO, and pass its getvalue()"
            )


class CommandError(Exception):
    """Raised by a handler to fail its command. `hint` is the caller's next step."""

    def __init__(
        self, message: str, *, code: str = "COMMAND_FAILED", hint: str | None = None
    ) -> None:
        if code in _RESERVED_CODES:
            raise ValueError(f"the code {code} belongs to the protocol. Choose another")
        super().__init__(message)
        self.message = message
        self.code = code
        self.hint = hint


class Refusal(CommandError):
    """A failure with the promise that no handler started."""

    def __init__(self, code: str, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint=hint)
        self.code = code


class PublishError(Exception):
    """The game cannot listen, or cannot enter the registry."""


class NoRoom(PublishError):
    """The registry's disk is full, or there are no descriptors left. That may pass."""
