"""The last release beside this version. `scripts/check-promises` builds it and runs these."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from programs import Gmcp, Home


@pytest.fixture(scope="session", autouse=True)
def released():
    """The folder that `scripts/build-released` fills."""
    folder = os.environ.get("GMCP_RELEASED_FOLDER")
    if not folder:
        pytest.skip("scripts/check-promises runs these")
    return Path(folder)


@pytest.fixture
def home(machine, tmp_path):
    # An agent adopts whatever listens on GAME_PORT, so that is a port where nothing can.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield Home(machine, tmp_path, closed.getsockname()[1])


@pytest.fixture
def old(home, released):
    return Gmcp(released / "gmcp", home)


@pytest.fixture
def new(home):
    program = Path(shutil.which("gmcp"))
    manifest = (Path(__file__).parents[3] / "Cargo.toml").read_text()
    version = subprocess.check_output([program, "--version"], text=True).split()[1]
    assert f'\nversion = "{version}"\n' in manifest, f"{program} is not this version"
    return Gmcp(program, home)


@pytest.fixture(params=["old, new", "new, old"])
def pair(request):
    """Both programs on one registry, once in each order."""
    return [request.getfixturevalue(name) for name in request.param.split(", ")]
