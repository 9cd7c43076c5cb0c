"""Runs a page in a scratch folder. test_manual.py has the conventions."""

import contextlib
import os
import re
import select
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import psutil
from pages import Block, Note, parts, session
from shown import matches

ROOT = Path(__file__).parents[3]
TIMEOUT = 300
BLOCK_NOTES = {"file", "add to", "fails", "keeps running", "not run"}
# A command block under one of these names would go unnoticed.
UNCLEAR_LANGUAGES = {"", "bash", "shell", "zsh", "shell-session"}
# Bash's -e does not see these fail.
HIDES_FAILURE = re.compile(r"&&|export \w+=.*\$\(")
GENERATED = shutil.ignore_patterns(".godot", "__pycache__", ".pytest_cache", "node_modules")


class ManualError(Exception):
    """A page says something that does not hold."""


class Scratch:
    """A folder, a bash in it, and every process that the bash starts."""

    def __init__(self, parent: Path) -> None:
        # Always at one path, since an import is good only for the place where it was made.
        self.root = parent / "scratch"
        shutil.rmtree(self.root, ignore_errors=True)
        self.folder = self.root / "home/game"
        self.folder.mkdir(parents=True)
        self.env = _environment(self.root)
        self.steps = 0
        self.bash = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail"],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )

    def here(self) -> Path:
        return Path(psutil.Process(self.bash.pid).cwd())

    def copy(self, path: str, name: str | None = None) -> None:
        source, target = ROOT / path, self.here() / (name or path)
        if source.is_dir():
            shutil.copytree(source, target, ignore=GENERATED, dirs_exist_ok=True)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)

    def write(self, name: str, text: str, mode: str) -> None:
        path = self.here() / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(text)
        if text.startswith("#!"):
            path.chmod(0o755)

    def run(self, commands: str, fails: bool = False) -> str:
        """Returns what the commands printed."""
        # On a failure that is not expected, -e ends the bash before it can answer.
        ending = "&& echo no || echo ok" if fails else "; echo ok"
        answer, output = self._send(commands, ending)
        if answer != b"ok\n":
            wrong = "should have failed" if fails else "failed, or did not end"
            raise ManualError(f"this {wrong}:\n{commands}\nIt printed:\n{output.read_text()}")
        return output.read_text()

    def start(self, command: str, shown: str) -> str:
        """Leaves the command running, and returns what it has printed once that is `shown`."""
        job, output = self._send(f"{{ {command}\n}} &", "; echo $!")
        deadline = time.monotonic() + TIMEOUT
        while not matches(shown, output.read_text()) and time.monotonic() < deadline:
            if not psutil.pid_exists(int(job)):
                break
            time.sleep(0.05)
        return output.read_text()

    def close(self) -> None:
        # Stopped in good order, a virtual display removes its socket.
        stop = ["gmcp", "stop", "--all", "--force"]
        subprocess.run(stop, cwd=self.root, env=self.env, capture_output=True, check=False)
        while left := self._processes():
            for process in left:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self.bash.communicate()

    def _processes(self) -> list[psutil.Process]:
        return [
            it
            for it in psutil.process_iter(["environ"])
            if (it.info["environ"] or {}).get("MANUAL_SCRATCH") == str(self.root)
        ]

    def _send(self, commands: str, ending: str) -> tuple[bytes, Path]:
        assert self.bash.stdin and self.bash.stdout
        self.steps += 1
        script, output = self.root / f"{self.steps}.sh", self.root / f"{self.steps}.out"
        script.write_text(commands + "\n")
        line = f". {shlex.quote(str(script))} >{shlex.quote(str(output))} 2>&1 </dev/null {ending}"
        self.bash.stdin.write(f"{line}\n".encode())
        answered, _, _ = select.select([self.bash.stdout], [], [], TIMEOUT)
        return self.bash.stdout.readline() if answered else b"", output


def run_page(page: Path, parent: Path) -> None:
    scratch = Scratch(parent)
    notes: dict[str, str] = {}
    try:
        for part in parts(page):
            if isinstance(part, Block):
                _run_block(scratch, part, notes)
                notes = {}
            elif part.key == "in":
                scratch.close()
                scratch = Scratch(parent)
                _fill(scratch, part.value, imports=parent / "imports")
            else:
                _take_note(scratch, part, notes)
    except ManualError as error:
        raise ManualError(f"{page.name}:{part.line}: {error}") from None
    finally:
        scratch.close()


def _fill(scratch: Scratch, source: str, imports: Path) -> None:
    path = source.removesuffix(", imported")
    if path == source:
        if path != "nothing":
            scratch.copy(path, ".")
    elif (imports / path).exists():
        shutil.copytree(imports / path, scratch.folder, dirs_exist_ok=True)
    else:
        scratch.copy(path, ".")
        scratch.run("gmcp init godot; gmcp run --detach; gmcp stop")
        shutil.copytree(scratch.folder, imports / path)


def _take_note(scratch: Scratch, note: Note, notes: dict[str, str]) -> None:
    if not note.value:
        raise ManualError(f"`{note.key}` needs a colon, and something after it")
    if note.key == "copy":
        scratch.copy(*note.value.split())
    elif note.key == "run":
        scratch.run(note.value)
    elif note.key in BLOCK_NOTES:
        notes[note.key] = note.value
    else:
        raise ManualError(f"`{note.key}` is not a comment that the runner knows")


def _run_block(scratch: Scratch, block: Block, notes: dict[str, str]) -> None:
    if "not run" in notes:
        return
    if "file" in notes:
        scratch.write(notes["file"], block.text, "w")
    elif "add to" in notes:
        scratch.write(notes["add to"], "\n" + block.text, "a")
    elif block.language == "sh":
        if found := HIDES_FAILURE.search(block.text):
            raise ManualError(f"a failure at `{found[0]}` would go unnoticed; use two lines")
        scratch.run(block.text)
    elif block.language == "console":
        _run_session(scratch, block.text, notes)
    elif block.language in UNCLEAR_LANGUAGES:
        raise ManualError("mark the block as `sh`, `console`, `text` or its own language")


def _run_session(scratch: Scratch, text: str, notes: dict[str, str]) -> None:
    if not text.startswith("$ "):
        raise ManualError("a `console` block starts with `$ `")
    for command, shown in session(text):
        marks = {key for key, words in notes.items() if words in command}
        if "keeps running" in marks:
            printed = scratch.start(command, shown)
        else:
            printed = scratch.run(command, fails="fails" in marks)
        if not matches(shown, printed):
            raise ManualError(f"{command}\nThe page shows:\n{shown}\nIt printed:\n{printed}")


def _environment(root: Path) -> dict[str, str]:
    own = ("GMCP_", "XDG_", "PYTEST_", "DISPLAY", "WAYLAND_DISPLAY")
    return {name: value for name, value in os.environ.items() if not name.startswith(own)} | {
        "MANUAL_SCRATCH": str(root),
        "HOME": str(root / "home"),
        "GMCP_REGISTRY_DIR": str(root / "registry"),
        "GMCP_CONFIG_DIR": str(root / "config"),
        "PYTEST_DEBUG_TEMPROOT": str(root),
    }
