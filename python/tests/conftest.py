"""Each test runs a real pytest, with the installed plugin, in a project and registry of its own."""

import contextlib
import json
import os
import subprocess
import sys
import time

import psutil
import pytest

pytest_plugins = ["pytester"]

PROFILES = """
[profiles.default]
command = ["gmcp", "sample"]
reset = "reset"

[profiles.server]
command = ["gmcp", "sample"]
labels = { role = "server" }

[profiles.client]
command = ["gmcp", "sample"]
labels = { role = "client" }

[profiles.misspelt]
command = ["gmcp", "sample"]
reset = "rest"

[profiles.broken]
command = ["gmcp", "sample", "--no-such-option"]
"""
HEADER = "import os, pathlib, pytest, subprocess, time\nfrom gmcp import GmcpError\n"

#: The markers of tests that need a system, and whether this is one.
SYSTEMS = {"unix": sys.platform != "win32", "linux": sys.platform == "linux"}


def pytest_configure(config):
    for name in SYSTEMS:
        config.addinivalue_line("markers", f"{name}(why): skipped on other systems")


def pytest_runtest_setup(item):
    for name, is_this in SYSTEMS.items():
        if (marker := item.get_closest_marker(name)) and not is_this:
            pytest.skip(f"needs {name.title()}: {marker.args[0]}")


class Machine:
    def __init__(self, registry):
        self.registry = registry

    def gmcp(self, *words):
        return json.loads(subprocess.check_output(["gmcp", "--json", *words]))

    def processes(self):
        """Whatever was started for this test, by the system's account and not gmcp's."""
        return [
            it
            for it in psutil.process_iter(["environ", "cmdline"])
            if (it.info["environ"] or {}).get("GMCP_REGISTRY_DIR") == str(self.registry)
            and it.pid != os.getpid()
        ]

    def wait_until(self, holds):
        deadline = time.monotonic() + 120
        while not holds():
            assert time.monotonic() < deadline, [it.info["cmdline"] for it in self.processes()]
            time.sleep(0.05)


@pytest.fixture
def machine(pytester, tmp_path, monkeypatch):
    machine = Machine(tmp_path / "registry")
    monkeypatch.setenv("GMCP_REGISTRY_DIR", str(machine.registry))
    monkeypatch.setenv("UNITY_MCP_STATUS_DIR", str(tmp_path / "unity-mcp"))
    # pytester reads output as UTF-8, whatever the system's code page.
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    yield machine
    for process in machine.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


@pytest.fixture
def suite(pytester, machine):
    pytester.makefile(".toml", gmcp=PROFILES)

    def write(source):
        file = pytester.makepyfile(test_suite=source)
        file.write_bytes(HEADER.encode() + file.read_bytes())
        return pytester.runpytest_subprocess

    return write


class ConformanceRun:
    #: The checks that this system has no means for. Wine shows Linux's /proc.
    impossible = frozenset(
        ([] if os.path.exists("/proc/net/tcp") else ["loopback"])
        + (["lock", "permissions"] if sys.platform == "win32" else [])
    )

    def __init__(self, done):
        assert done.stderr == ""
        self.status = done.returncode
        *lines, self.summary = done.stdout.splitlines()
        self._rows = [line.split(maxsplit=2) for line in lines]

    def named(self, verdict):
        """What each check with that verdict said, by its name."""
        return {name: detail for found, name, detail in self._rows if found == verdict}


@pytest.fixture
def conformance(machine, tmp_path):
    """Runs the conformance suite, which must leave no process, file or entry behind."""

    def run(*words):
        scratch = tmp_path / "scratch"
        scratch.mkdir()
        command = [sys.executable, "-m", "gmcp.conformance", "--timeout", "120", *words]
        env = os.environ | dict.fromkeys(("TMPDIR", "TMP"), str(scratch))
        done = subprocess.run(command, env=env, capture_output=True, encoding="utf-8", check=False)
        machine.wait_until(
            lambda: all(
                (it.info["environ"] or {}).get("TMPDIR") != str(scratch)
                for it in psutil.process_iter(["environ"])
            )
        )
        assert list(scratch.glob("gmcp-*")) == []
        assert not machine.registry.exists()
        return ConformanceRun(done)

    return run
