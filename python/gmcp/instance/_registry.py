"""Keeps an entry in the registry, as registry_spec.md describes."""

import errno
import os
import sys
from pathlib import Path

from gmcp.instance import _files
from gmcp.instance._outcomes import NoRoom, PublishError

_CHOOSE = "Set GMCP_REGISTRY_DIR to a folder of your own"
_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE)


class Publication:
    def __init__(self, id: str, entry: bytes) -> None:
        self._registry = _folder()
        self._entry_path = self._registry / "instances" / f"{id}.json"
        self._lock_path = self._entry_path.with_suffix(".lock")
        self._entry = entry
        self._lock: int | None = None

    def restore(self) -> None:
        """Writes the lock and the entry if they are missing or damaged."""
        try:
            if self._lock is not None and not _files.is_at(self._lock, self._lock_path):
                self.disown()
            if self._lock is None or not self._is_written():
                _check_owner(self._registry)
            if self._lock is None:
                self._lock = _files.lock(self._lock_path)
            if not self._is_written():
                _files.write_whole(self._entry_path, self._entry)
        except OSError as cause:
            message = f"cannot write to the registry {self._registry}: {cause}"
            if cause.errno in _PASSING:
                raise NoRoom(f"{message}. The game is listed once there is room") from None
            raise PublishError(f"{message}. {_CHOOSE}") from None

    def withdraw(self) -> None:
        for ending in (".json", ".seen", ".reached", ".lock"):
            _files.remove(self._entry_path.with_suffix(ending))
        self.disown()

    def disown(self) -> None:
        """Closes without unlocking, since a forked child shares the lock with its parent."""
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _is_written(self) -> bool:
        try:
            with self._entry_path.open("rb") as file:
                return file.read(len(self._entry) + 1) == self._entry
        except OSError:
            return False


def _folder() -> Path:
    """Absolute, since the game may change its working directory."""
    if chosen := os.environ.get("GMCP_REGISTRY_DIR"):
        return Path(chosen).absolute()
    home = _home()
    if home is None:
        raise PublishError(f"there is no home folder. {_CHOOSE}")
    own = "Library/Application Support/gmcp" if sys.platform == "darwin" else ".local/state/gmcp"
    return (home / own).absolute()


def _home() -> Path | None:
    try:
        if sys.platform != "win32" and not os.environ.get("HOME"):
            # Python would take an empty HOME for the root folder.
            import pwd

            return Path(pwd.getpwuid(os.getuid()).pw_dir)
        return Path.home()
    except (KeyError, RuntimeError):
        return None


def _check_owner(registry: Path) -> None:
    """Another owner could read the token."""
    if registry.exists() and not registry.is_dir():
        raise PublishError(f"the registry {registry} is not a folder. {_CHOOSE}")
    if sys.platform != "win32":
        user, home = os.geteuid(), _home()
        if registry.exists():
            if registry.stat().st_uid != user:
                raise PublishError(f"the registry {registry} belongs to another user. {_CHOOSE}")
        elif user == 0 and home and home in registry.parents and _is_anothers(home):
            raise PublishError(
                f"the registry {registry} would be made by root in the home of another user, "
                "who could then not use it. Run the game without sudo"
            )


def _is_anothers(home: Path) -> bool:
    return home.exists() and home.stat().st_uid != 0
