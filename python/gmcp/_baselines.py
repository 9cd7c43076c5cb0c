"""Screenshots and snapshots that are kept beside a test file, and the comparison with them."""

import difflib
import hashlib
import io
import itertools
import os
import secrets
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

from gmcp._cli import GmcpError
from gmcp._text import printable

if TYPE_CHECKING:
    from PIL.Image import Image

__tracebackhide__ = True

#: Takes a baseline's file. Gives what is wrong, if anything, and perhaps a picture of that.
Comparison = Callable[[Path], tuple[str | None, "Image | None"]]

_SUFFIXES = {"screenshot": ".png", "snapshot": ".txt"}


@dataclass
class Baselines:
    test_file: Path
    test: str
    #: Where the pictures of a failed comparison go.
    report_folder: Path
    #: In a run that updates baselines, where its processes say which they have settled.
    claims: Path | None
    written: list[Path] = field(default_factory=list)

    def file_for(self, name: str, kind: str) -> Path:
        stem = name.removesuffix(_SUFFIXES[kind])
        if not stem or any(it in stem for it in '/\\:*?"<>|'):
            raise ValueError(f'a baseline has a plain name such as "title", not {name!r}')
        folder = self.test_file.parent / f"__{kind}s__" / self.test_file.stem
        return folder / (stem + _SUFFIXES[kind])

    def check(self, file: Path, actual: bytes, compare: Comparison) -> None:
        """Raises `AssertionError` unless `actual` matches `file`, or may replace it."""
        fault, diff = compare(file)
        what, kind = ("picture", "screenshot") if file.suffix == ".png" else ("text", "snapshot")
        advice = f"If the new {what} is right, run pytest with --gmcp-update-{kind}s."
        if self.claims:
            claim = self._claim(self.claims, file, actual if fault else file.read_bytes())
            if claim is None:
                if fault:
                    self._write(file, actual)
                return
            fault, diff = compare(claim / file.name)
            rival = (claim / "test").read_text("utf-8")
            advice = f"In this run, {rival} has another {what} of that name. Rename one of them."
        if fault is None:
            return
        self.report_folder.mkdir(parents=True, exist_ok=True)
        # Another comparison, or an earlier attempt at the test, may have left its pictures.
        for number in itertools.count(1):
            stem = file.stem + (f"-{number}" if number > 1 else "")
            if not (actual_file := self.report_folder / f"{stem}-actual{file.suffix}").exists():
                break
        actual_file.write_bytes(actual)
        lines = [fault, f"baseline: {file}", f"actual:   {actual_file}"]
        if diff:
            diff_file = self.report_folder / f"{stem}-diff.png"
            diff.save(diff_file)
            lines.append(f"diff:     {diff_file}")
        raise AssertionError("\n".join([*lines, advice]))

    def _claim(self, claims: Path, file: Path, actual: bytes) -> Path | None:
        """Settles that `file` is to be `actual`, or returns the folder of an earlier claim to it."""
        # On the other systems, names that differ only in case are one file.
        path = f"{file}" if sys.platform == "linux" else f"{file}".casefold()
        claim = claims / hashlib.sha256(os.fsencode(path)).hexdigest()
        draft = claims / secrets.token_hex(8)
        draft.mkdir(parents=True)
        (draft / file.name).write_bytes(actual)
        (draft / "test").write_text(self.test, "utf-8", "backslashreplace")
        try:
            # Only one of several workers can do this, and its folder appears whole.
            draft.rename(claim)
        except OSError:
            shutil.rmtree(draft)
            if not claim.is_dir():
                raise
            return claim
        return None

    def _write(self, file: Path, actual: bytes) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        # Or Godot imports the baselines as textures, and puts them into exports.
        (file.parent.parent / ".gdignore").touch()
        # Another worker may be reading it.
        draft = file.with_suffix(f".{secrets.token_hex(4)}.tmp")
        draft.write_bytes(actual)
        os.replace(draft, file)
        self.written.append(file)


def need_pillow() -> None:
    try:
        import PIL.Image  # noqa: F401
    except ImportError:
        message = "to_match_screenshot needs Pillow, which is not installed"
        raise GmcpError("IO_ERROR", message, "pip install pillow") from None


def compare_text(file: Path, actual: str) -> tuple[str | None, None]:
    try:
        expected = file.read_text("utf-8").splitlines()
    except FileNotFoundError:
        return f'the snapshot "{file.stem}" has no baseline yet', None
    except (OSError, UnicodeError) as cause:
        return f'the baseline of "{file.stem}" cannot be read as text: {cause}', None
    changes = difflib.unified_diff(expected, actual.splitlines(), "baseline", "actual", lineterm="")
    diff = printable("\n".join(changes))
    return (f'the snapshot "{file.stem}" differs:\n{diff}' if diff else None), None


def _decode(png: bytes) -> "Image":
    from PIL import Image

    return Image.open(io.BytesIO(png)).convert("RGBA")


def compare_picture(
    file: Path, png: bytes, tolerance: float, threshold: int
) -> tuple[str | None, "Image | None"]:
    """What is wrong, if anything, and a picture that has the differing pixels in red."""
    from PIL import Image, ImageChops

    actual = _decode(png)
    try:
        expected = _decode(file.read_bytes())
    except FileNotFoundError:
        return f'the screenshot "{file.stem}" has no baseline yet', None
    except OSError as cause:
        return f'the baseline of "{file.stem}" cannot be read as a picture: {cause}', None
    if expected.size != actual.size:
        sizes = "{}x{}, and its baseline {}x{}".format(*actual.size, *expected.size)
        return f'the screenshot "{file.stem}" is {sizes}', None
    distance = reduce(ImageChops.lighter, ImageChops.difference(expected, actual).split())
    mask = distance.point([255 if level > threshold else 0 for level in range(256)])
    differing, pixels = mask.histogram()[255], actual.width * actual.height
    if differing <= tolerance * pixels:
        return None, None
    grey = expected.convert("L").convert("RGB")
    diff = Image.blend(grey, Image.new("RGB", grey.size, "white"), 0.7)
    diff.paste((255, 0, 0), mask=mask)
    share = f"a share of {differing / pixels:.3g}, over the tolerance of {tolerance:g}"
    return f'the screenshot "{file.stem}" differs in {differing} of {pixels} pixels, {share}', diff
