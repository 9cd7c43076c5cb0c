"""The checks in their order, and the running of them."""

from collections import Counter
from collections.abc import Callable, Collection

from gmcp.conformance import _command_checks as commands
from gmcp.conformance import _line_checks as lines
from gmcp.conformance import _registry_checks as registry
from gmcp.conformance._subject import Subject
from gmcp.conformance._verdicts import Failed, Skipped

_Check = Callable[[Subject], None]

# Those that end the game come last, so that it is started as seldom as can be.
_ORDER: tuple[_Check, ...] = (
    registry.entry,
    registry.permissions,
    registry.lock,
    registry.loopback,
    commands.list_commands,
    commands.status,
    commands.prompts,
    commands.unknown_command,
    commands.token,
    commands.token_each_request,
    commands.fence,
    commands.fence_shared,
    commands.fence_large,
    commands.token_before_fence,
    commands.refused_never_runs,
    commands.busy,
    lines.ids,
    lines.further_fields,
    lines.non_ascii,
    lines.split_lines,
    lines.pipelined_lines,
    lines.connections,
    lines.hang_ups,
    lines.stalled_client,
    lines.malformed,
    lines.http,
    lines.wrong_types,
    lines.depth,
    lines.length,
    lines.token_last,
    registry.republish,
    registry.clean_up,
    registry.identity,
    registry.death,
    registry.launch,
    registry.launch_unreported,
)
CHECKS = {check.__name__: check for check in _ORDER}


def run(subject: Subject, names: Collection[str]) -> Counter[str]:
    """Prints a line for each check, and counts them by verdict."""
    counts: Counter[str] = Counter()
    for name, check in CHECKS.items():
        if name in names:
            verdict, detail = _judge(check, subject)
            counts[verdict] += 1
            print(f"{verdict} {name:<19} {detail}", flush=True)
    return counts


def _judge(check: _Check, subject: Subject) -> tuple[str, str]:
    try:
        check(subject)
    except Skipped as reason:
        return "SKIP", str(reason)
    except (Failed, OSError) as fault:
        # It may be stuck, and the next check deserves a fresh one.
        subject.stop()
        return "FAIL", str(fault)
    finally:
        subject.hang_up()
    return "PASS", check.__doc__ or ""
