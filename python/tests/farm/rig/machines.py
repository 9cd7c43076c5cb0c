"""Machines with gmcp on them: clients, which have an ssh, and hosts, which have an sshd."""

import contextlib
import json
import shlex
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from rig.link import Link
from rig.network import Machine, Network, Process
from rig.programs import WITNESS, path_of
from rig.verdict import Mutation, read_log
from rig.waiting import until

SSH_CONFIG = """
IdentityFile {folder}/link
IdentitiesOnly yes
UserKnownHostsFile {folder}/known_hosts
GlobalKnownHostsFile /dev/null
UpdateHostKeys no
KexAlgorithms curve25519-sha256
"""
SSHD_CONFIG = """
HostKey {home}/{key}
AuthorizedKeysFile {keys}/authorized_keys
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
MaxStartups 100
Banner {home}/banner
SetEnv {env}
"""
SSH_WRAPPER = """#!/bin/sh
echo "$*" >>{calls}
exec {ssh} -F {config} "$@"
"""


def make_key(file: Path) -> str:
    """Returns the public half."""
    file.unlink(missing_ok=True)
    subprocess.run(
        ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", file], check=True
    )
    return file.with_suffix(".pub").read_text().strip()


class Keys:
    """The key that clients use can run `gmcp link` and nothing else. `echo` runs `cat`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        (folder / "config").write_text(SSH_CONFIG.format(folder=folder))
        (folder / "authorized_keys").write_text(
            f'restrict,command="gmcp link" {make_key(folder / "link")}\n'
            f'restrict,command="cat" {make_key(folder / "echo")}\n'
        )

    def trust(self, address: str, public_key: str) -> None:
        with (self.folder / "known_hosts").open("a") as file:
            file.write(f"{address} {public_key}\n")


class Client(Machine):
    def __init__(self, network: Network, name: str, keys: Keys, told: dict[str, bool]) -> None:
        super().__init__(network, name)
        self.keys, self.told = keys, told
        self.env |= {
            "GMCP_REGISTRY_DIR": str(self.home / "registry"),
            "XDG_CONFIG_HOME": str(self.home / "config"),
        }
        (self.home / "bin").mkdir()
        (self.home / "bin/gmcp").symlink_to(path_of("gmcp"))
        self._calls = self.home / "ssh-calls"
        self._calls.touch()
        paths = {"calls": self._calls, "ssh": path_of("ssh"), "config": keys.folder / "config"}
        self.install(
            "ssh", SSH_WRAPPER.format(**{k: shlex.quote(str(v)) for k, v in paths.items()})
        )

    def install(self, name: str, script: str) -> None:
        program = self.home / "bin" / name
        program.unlink(missing_ok=True)
        program.write_text(script)
        program.chmod(0o755)

    def ssh_calls(self) -> list[str]:
        """The arguments of each ssh that was run here."""
        return self._calls.read_text().splitlines()

    def gmcp(self, *words: str | Path, env: Mapping[str, str] | None = None) -> Any:
        return json.loads(self.run("gmcp", "--json", *words, env=env).stdout or "null")

    def failure(self, *words: str, env: Mapping[str, str] | None = None) -> tuple[int, str, str]:
        """The status, the code, and the message with its hint."""
        done = self.run("gmcp", "--json", *words, env=env, check=False)
        assert done.returncode != 0, done.stdout + done.stderr
        error = json.loads(done.stdout)["error"]
        return done.returncode, error["code"], f"{error['message']}\n{error.get('hint')}"

    def link(self, **env: str) -> Link:
        return Link(self.start("gmcp", "link", env=env, piped=True), self.told)


class Host(Client):
    """Its `env` never names a farm, so a gmcp that runs here is a person at this machine."""

    announcer: Process

    def __init__(self, network: Network, name: str, keys: Keys, told: dict[str, bool]) -> None:
        super().__init__(network, name, keys, told)
        self.reach = f"ssh://root@{self.address}"
        self.logs = self.home / "witnessed"
        self.logs.mkdir()
        # Across hosts, a project is known by the name of its folder.
        self._project = self.home / "game"
        self._project.mkdir()
        (self.home / "banner").touch()
        self._launches: list[tuple[str | Path, ...]] = []
        self._farm: tuple[str, Mapping[str, str]] | None = None
        keys.trust(self.address, make_key(self.home / "host_key"))
        self.start_sshd()

    def start_sshd(self, key: str = "host_key") -> None:
        env = " ".join(f'"{name}={value}"' for name, value in self.env.items())
        config = self.home / "sshd_config"
        config.write_text(
            SSHD_CONFIG.format(home=self.home, key=key, keys=self.keys.folder, env=env)
        )
        self.sshd = self.start(path_of("sshd"), "-D", "-e", "-f", config)
        self.sshd.wait_to_say("Server listening on 0.0.0.0")

    def change_host_key(self) -> None:
        """To one that no client knows."""
        self.stop_sshd()
        make_key(self.home / "other_key")
        self.start_sshd("other_key")

    def stop_sshd(self) -> None:
        """And each of its connections."""
        listener = self.sshd.program()
        for process in [*listener.children(), listener]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.sshd.end()

    def launch(self, *words: str | Path) -> None:
        self._launches.append(words)
        self.run("gmcp", "run", "--detach", *words, cwd=self._project)

    def launch_witness(self, *flags: str, name: str = "witness") -> None:
        labelled = ("--name", name, "--label", f"on={self.name}")
        self.launch(*labelled, *flags, "--", WITNESS, "guarded", self.logs)

    def join(self, urls: str, settings: Mapping[str, str]) -> None:
        self._farm = (urls, settings)
        words = ("--farm", urls, "--as", self.name, "--reach", self.reach)
        self.announcer = self.start("gmcp", "farm", "join", *words, env=settings)
        self.announcer.wait_to_say("joined")

    def leave(self) -> None:
        self._farm = None
        self.announcer.end(signal.SIGTERM)

    def restart(self) -> None:
        """As after a power cut: only its files are left, and it starts what it had running."""
        self.unplug()
        self.power_off()
        self.power_on()
        self.start_sshd()
        launches, self._launches = self._launches, []
        for words in launches:
            self.launch(*words)
        if self._farm:
            self.join(*self._farm)

    def mutations(self) -> list[Mutation]:
        found = [it for file in self.logs.iterdir() for it in read_log(file)]
        return sorted(found, key=lambda it: it.start)

    def holders(self) -> list[str]:
        """Who sent each mutation that its games ran, in their order."""
        return [it.holder or "reset" for it in self.mutations()]

    def has_seen(self, holder: str) -> bool:
        return any(json.dumps(holder) in file.read_text() for file in self.logs.iterdir())

    def wait_for_holder(self, holder: str) -> None:
        until(lambda: self.has_seen(holder), f"a mutation by {holder} on {self.name}")

    def wait_for_waiters(self, count: int) -> None:
        until(lambda: self.gmcp("ls")[0]["waiters"] >= count, f"{count} to wait on {self.name}")

    def journal(self, *flags: str) -> list[Any]:
        lines = self.run("gmcp", "events", "--json", *flags).stdout.splitlines()
        return list(map(json.loads, lines))
