"""What one pytest process knows: where its tests get their games, and what it has started."""

import contextlib
import os
from pathlib import Path
from typing import Any

import pytest

from gmcp import _options
from gmcp._cli import Cli, GmcpError
from gmcp._pool import ROOMY, Pool, project_around
from gmcp._route import Route


class Session:
    def __init__(self, config: pytest.Config) -> None:
        #: The remote or the farm that has the games.
        self.elsewhere = (
            os.environ.get("GMCP_REMOTE", "").strip() or os.environ.get("GMCP_FARM", "").strip()
        )
        self.pools: list[Pool] = []
        #: How many failed tests have left their games running.
        self.kept = 0
        #: What the pools of xdist's workers have warned of.
        self.workers_warnings: list[str] = []
        self._config = config
        self._profiles = _options.profiles(config)
        self._settings = _options.for_own_games(config)
        if self.elsewhere and self._settings:
            name, value = next(iter(self._settings.items()))
            remedy = (
                "" if value is True else f", so start your own with `gmcp run --{name}={value}`"
            )
            raise pytest.UsageError(
                f"--gmcp-{name} applies to the games that pytest starts: "
                f"on another machine it starts none{remedy}"
            )
        if self._settings.pop("keep", None):
            self._settings["max"] = ROOMY
        self._environment = dict(os.environ)
        self._patch = pytest.MonkeyPatch()
        here, named = config.invocation_params.dir, config.getoption("gmcp_project")
        self._project = str(here / named) if named else None
        #: By the folder in which gmcp runs.
        self._routes: dict[Path, Route] = {}
        #: The same for tests with a seed, where the others use games that were running.
        self._seeded: dict[Path, Route] = {}
        #: None if each test is to use the project around its own file.
        self._folder: Path | None = None

    @property
    def instance(self) -> str | None:
        """On other machines, the name of the games that pytest would have started here."""
        names = {name or "default" for name, _ in self._profiles}
        # Tests choose among several by their labels.
        return names.pop() if self.elsewhere and len(names) == 1 else None

    def start(self, *, runs_tests: bool) -> None:
        """Starts what was asked for by name. The rest waits for a test that needs a game."""
        config = self._config
        if shared := getattr(config, "workerinput", {}).get("gmcp"):
            self._folder = Path(shared["folder"])
            self._routes[self._folder] = Route(self._cli(self._folder), shared["scope"])
            return
        here = config.invocation_params.dir
        tests = [Path(os.path.abspath(here / it.partition("::")[0])) for it in config.args]
        found = project_around([config.rootpath, *tests, here])
        self._folder = found or (config.rootpath if self._project or self._profiles else None)
        if not self._folder or not runs_tests:
            return
        if self._profiles:
            try:
                self._route_in(self._folder)
            except GmcpError as error:
                raise pytest.UsageError(f"cannot start the games: {error}") from None
        elif config.pluginmanager.has_plugin("dsession"):
            # Workers share a pool, and nobody knows yet whether their tests need one. Those that
            # do will meet the same error themselves.
            with contextlib.suppress(GmcpError, OSError):
                self._route_in(self._folder)

    def for_worker(self) -> dict[str, Any] | None:
        route = self._routes.get(self._folder) if self._folder else None
        return {"folder": str(self._folder), "scope": route.scope} if route else None

    def route_for(self, item: pytest.Item, seed: int | None) -> Route:
        folder = self._folder or project_around([item.path]) or self._config.rootpath
        route = self._route_in(folder)
        if seed is None or self.elsewhere or route.scope["labels"]:
            return route
        # The games that are running may have been played.
        if folder not in self._seeded:
            scope = {"project": self._project, "labels": self._start_pool(folder, seed)}
            self._seeded[folder] = Route(self._cli(folder), scope)
        return self._seeded[folder]

    def warnings(self) -> list[str]:
        own = [it for pool in self.pools for it in pool.warnings()]
        return list(dict.fromkeys(own + self.workers_warnings))

    def close(self) -> None:
        self._patch.undo()
        for route in [*self._routes.values(), *self._seeded.values()]:
            route.close()
        for pool in self.pools:
            pool.close(spare_held=self.kept > 0)

    def _cli(self, folder: Path) -> Cli:
        return Cli(folder, self._environment)

    def _route_in(self, folder: Path) -> Route:
        if folder not in self._routes:
            labels = {} if self.elsewhere else self._start_pool(folder)
            scope = {"project": self._project, "labels": labels}
            self._routes[folder] = Route(self._cli(folder), scope)
        route = self._routes[folder]
        for key, value in route.scope["labels"].items():
            # So that a gmcp which a test runs finds the games too.
            self._patch.setenv("GMCP_OWNER_OF", f"{key}={value}")
        return route

    def _start_pool(self, folder: Path, seed: int | None = None) -> dict[str, str]:
        is_shared = self._config.pluginmanager.has_plugin("dsession")
        workers = len(self._config.getoption("tx")) if is_shared else 1
        pool = Pool(self._cli(folder), self._project, self._settings)
        try:
            for profile, count in self._profiles:
                pool.start(profile=profile, count=count)
            if not self._profiles:
                pool.start(auto=True, count=workers, seed=self._settings.get("seed", seed))
            if not pool.labels and self._settings:
                # Games are running, but not as the options ask.
                pool.start(count=0, max=ROOMY)
        except BaseException:
            pool.close()
            raise
        if pool.labels:
            self.pools.append(pool)
        else:
            pool.close()
        return pool.labels
