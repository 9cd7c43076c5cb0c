"""One other machine, through a real sshd and a key that can run only `gmcp link`."""

import json

import pytest
from rig.waiting import until

#: What a gmcp answers whose link is of a later kind.
LATER_LINK = """#!/bin/sh
echo '{"jsonrpc":"2.0","method":"hello","params":{"link":99,"gmcp":"99.0.0","pid":1}}'
exec cat >/dev/null
"""


@pytest.fixture
def box(rig):
    host = rig.host("box")
    host.launch_witness()
    return host


@pytest.fixture
def laptop(rig, box):
    return rig.client("laptop", remote=box)


def test_a_named_remote_is_listed_driven_and_forgotten(rig, box):
    laptop = rig.client("laptop")
    laptop.run("gmcp", "remote", "add", "gpu", box.reach)
    assert box.reach in laptop.run("gmcp", "remote", "ls").stdout
    assert laptop.gmcp("ls") == []

    [row] = laptop.gmcp("ls", "--remote", "gpu")
    assert (row["id"], row["host"]) == (box.gmcp("ls")[0]["id"], "gpu")
    assert "mutate" in laptop.run("gmcp", "commands", "--remote", "gpu").stdout
    laptop.run("gmcp", "call", "--remote", "gpu", "mutate", '{"id":"1","holder":"laptop"}')
    assert box.holders() == ["laptop"]
    assert "from laptop" in laptop.run("gmcp", "events", "--remote", "gpu").stdout

    laptop.run("gmcp", "remote", "rm", "gpu")
    assert laptop.failure("ls", "--remote", "gpu")[0] == 2


def test_a_remote_can_be_any_command_that_ends_in_a_link(rig, box):
    laptop = rig.client("laptop")
    laptop.run("gmcp", "remote", "add", "own", "--", "ssh", "-T", box.address, "gmcp", "link")
    assert [row["name"] for row in laptop.gmcp("ls", "--remote", "own")] == ["witness"]
    assert laptop.ssh_calls() == [f"-T {box.address} gmcp link"]


def test_commands_under_exec_and_a_handle_share_their_lease(box, laptop):
    call = 'gmcp call mutate \'{"holder":"script"}\''
    laptop.run("gmcp", "exec", "--", "sh", "-ec", f"{call}; {call}")
    lease = laptop.run("gmcp", "lease", "acquire", "--as", "ann", "--ttl", "2m").stdout.strip()
    assert box.gmcp("ls")[0]["lease"]["holder"] == "ann from laptop"
    assert box.failure("call", "mutate", "--wait", "0s")[:2] == (4, "BUSY")
    for _ in range(2):
        laptop.run("gmcp", "call", "--lease", lease, "mutate")
    laptop.run("gmcp", "lease", "release", lease)
    assert box.gmcp("ls")[0]["state"] == "free"
    first, second, third, fourth = (it.fence for it in box.mutations())
    assert first == second < third == fourth


def test_a_screenshot_and_a_log_cross_the_pipe(rig):
    box = rig.host("box")
    box.launch("--", "sh", "-c", "echo said on the host; exec gmcp sample")
    laptop = rig.client("laptop", remote=box)
    for machine in (box, laptop):
        machine.run("gmcp", "call", "screenshot", "--image", "shot.png")
    assert (laptop.home / "shot.png").read_bytes() == (box.home / "shot.png").read_bytes()
    assert "said on the host" in laptop.run("gmcp", "logs").stdout


def test_a_runner_keeps_one_ssh_and_the_journal_names_it(rig, box, laptop):
    link = laptop.link()
    for n in range(20):
        link.acquire(f"test {n}").play()
    assert rig.verdict().grants == 20
    [call] = laptop.ssh_calls()
    assert "BatchMode=yes" in call and "StrictHostKeyChecking=yes" in call
    granted = [it["holder"] for it in box.journal() if it["event"] == "grant"]
    assert granted == [f"test {n} from laptop" for n in range(20)]


def test_the_end_of_a_client_releases_without_waiting_for_the_ttl(box, laptop):
    link = laptop.link()
    link.acquire("ann", ttl_ms=600_000).mutate().get()
    person = box.link().request("person")
    box.wait_for_waiters(1)
    link.process.end()
    person.play()
    assert box.holders() == ["ann", "person"]


def test_a_login_banner_breaks_nothing(box, laptop):
    (box.home / "banner").write_text("Authorised use only\n")
    (box.home / ".bashrc").write_text(
        "echo Welcome; echo '{\"motd\": 1}'; printf '\\377\\n\\n'; printf 'no end of line'\n"
    )
    bare = laptop.run("ssh", "-T", box.address)
    assert "Authorised" in bare.stderr and bare.stdout.startswith("Welcome")
    laptop.link().acquire("ann").play()
    assert [row["name"] for row in laptop.gmcp("ls")] == ["witness"]
    assert box.holders() == ["ann"]


@pytest.mark.parametrize(
    "settings",
    [
        "RemoteCommand tmux new -A\nRequestTTY force",
        "PermitLocalCommand yes\nLocalCommand cat",
        "SessionType none",
        "StdinNull yes",
        "ForkAfterAuthentication yes",
        "IgnoreUnknown UseKeychain\nUseKeychain yes",
    ],
    ids=lambda it: it.split()[0],
)
def test_ssh_settings_for_other_uses_of_the_host_break_nothing(box, laptop, settings):
    with (laptop.keys.folder / "config").open("a") as config:
        config.write(f"Host {box.address}\n{settings}\n")
    assert [row["name"] for row in laptop.gmcp("ls")] == ["witness"]


def test_a_login_with_a_domain_reaches_sshd_whole(box, laptop):
    laptop.failure("ls", "--remote", f"ssh://me@corp@{box.address}")
    box.sshd.wait_to_say("Invalid user me@corp from")


def test_a_wrong_host_key_is_refused(box, laptop):
    laptop.gmcp("ls")
    box.change_host_key()
    for words in (["ls"], ["call", "mutate"]):
        status, code, text = laptop.failure(*words)
        assert (status, code) == (3, "UNREACHABLE")
        assert "host key" in text.lower()
    assert box.mutations() == []
    assert "Accepted" not in box.sshd.said()


def test_a_host_that_is_down_is_an_error_and_no_empty_list(box, laptop):
    assert laptop.run("gmcp", "doctor").returncode == 0
    box.sshd.end()
    status, code, text = laptop.failure("ls")
    assert (status, code) == (3, "UNREACHABLE")
    assert box.address in text and "refused" in text
    doctor = laptop.run("gmcp", "doctor", check=False)
    assert doctor.returncode == 1 and box.address in doctor.stdout


@pytest.mark.parametrize(
    ("script", "words"),
    [(None, ["install"]), (LATER_LINK, ["99"])],
    ids=["none", "later"],
)
def test_a_host_without_a_fitting_gmcp_says_which(box, laptop, script, words):
    if script:
        box.install("gmcp", script)
    else:
        (box.home / "bin/gmcp").unlink()
    text = laptop.failure("ls")[2].lower()
    assert "gmcp" in text and any(word in text for word in words), text


def test_a_path_is_refused_since_it_means_nothing_there(laptop):
    status, _, text = laptop.failure("call", "--project", ".", "mutate")
    assert status == 2
    assert "path" in text.lower()


def test_a_project_cannot_name_a_remote(rig):
    laptop = rig.client("laptop")
    (laptop.home / "gmcp.toml").write_text('[remotes.gpu]\ncommand = ["touch", "ran"]\n')
    assert laptop.failure("ls", "--remote", "gpu")[0] == 2
    assert not (laptop.home / "ran").exists()


def test_watching_a_remote_shows_each_change(box, laptop):
    watch = laptop.start("gmcp", "ls", "--watch", "--json")
    watch.wait_to_say('"free"')
    box.link().acquire("person")
    watch.wait_to_say('"person"')
    last = until(lambda: watch.said().endswith("\n") and watch.said(), "a whole line")
    assert json.loads(last.splitlines()[-1])[0]["state"] == "leased"
