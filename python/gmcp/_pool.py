"""Which games a pytest session uses, and the pools that it starts for itself."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gmcp._cli import Cli, GmcpError
from gmcp._link import note
from gmcp._request import Request
from gmcp._route import Route

#: The `max` of a pool that is to grow with whatever is asked of it.
ROOMY = 256


def project_around(paths: Iterable[Path]) -> Path | None:
    """The nearest folder with a game's settings, around the first of the paths that has one."""
    for path in paths:
        for folder in (path, *path.parents):
            if any(os.path.isfile(folder / it) for it in ("gmcp.toml", "project.godot")):
                return folder
            if os.path.exists(folder / ".git"):
                break
    return None


class Pool:
    """Games that are private to `labels`, so that no agent or other session gets one."""

    def __init__(self, cli: Cli, project: str | None, settings: Mapping[str, Any]) -> None:
        self.labels: dict[str, str] = {}
        self.names: list[str] = []
        self._settings = {"project": project, **settings}
        # The games end with their link, so it is not the one that tests use and may break.
        self._route = Route(cli, {"project": project})

    def start(self, **params: Any) -> None:
        started = self._ask("pool", {**self._settings, **params, "labels": self.labels or None})
        self.labels = started["labels"]
        self.names += started["names"]

    def warnings(self) -> list[str]:
        """What may have spoilt a test, each thing once."""
        try:
            return self._ask("warnings", {"labels": self.labels})["warnings"] if self.labels else []
        except GmcpError as error:
            return [error.message]

    def close(self, *, spare_held: bool = False) -> None:
        """The link's end alone stops the games too, but later, and a held one after its lease."""
        try:
            if self.labels and not spare_held:
                self._ask("stop", {"labels": self.labels, "all": True, "force": True})
        except GmcpError as error:
            note(f"the games are left to end after pytest: {error}")
        finally:
            self._route.close()

    def _ask(self, method: str, params: Mapping[str, Any]) -> Any:
        return self._route.link().ask(Request(method, params))
