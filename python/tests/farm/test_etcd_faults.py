"""Whatever becomes of etcd, running leases go on, waiters are served, and nobody overlaps."""

import pytest
from rig.certificates import Authority
from rig.etcd import Member
from rig.network import both_ways
from rig.programs import path_of
from rig.waiting import until


class Scene:
    """One game, with a holder and a waiter on machines of their own."""

    def __init__(self, farm):
        self.farm, self.box = farm, farm.farm_host("box")
        self.clients = [farm.farm_client(name) for name in ("laptop", "desk")]
        self.holder = self.clients[0].link().acquire("holder")
        farm.etcd.wait_for_tickets(0)
        self.waiter = self.clients[1].link().request("waiter")
        self.box.wait_for_waiters(1)

    def play_out(self):
        self.farm.etcd.wait_for_tickets(1)
        until(self.farm.etcd.hosts, "the host to be announced")
        assert not self.waiter.granted.done()
        self.holder.play()
        self.waiter.play()
        self.holder.link.acquire("newcomer").play()
        assert self.box.holders()[-3:] == ["holder", "waiter", "newcomer"]
        self.farm.etcd.wait_for_tickets(0)


def test_three_members_survive_the_death_of_their_leader(rig):
    rig.start_etcd(size=3)
    leader = rig.etcd.leader()
    # So that everyone is speaking to the member that dies.
    rig.etcd.members.sort(key=lambda member: member is not leader)
    scene = Scene(rig)
    leader.unplug()
    leader.process.end()
    scene.holder.mutate().get()
    assert rig.etcd.leader() is not leader
    scene.play_out()
    assert len(rig.farm_client("late").gmcp("farm", "ls")["hosts"]) == 1


def test_a_member_that_has_lost_its_quorum_is_left_for_another(rig):
    rig.start_etcd(size=3)
    scene = Scene(rig)
    lonely, *others = rig.etcd.members
    with rig.network.cut(*(way for other in others for way in both_ways(lonely, other))):
        rig.etcd.members = others
        scene.play_out()
    rig.etcd.members.append(lonely)


def test_a_wiped_etcd_is_filled_again(farm):
    scene = Scene(farm)
    farm.etcd.erase()
    scene.holder.mutate().get()
    farm.etcd.start()
    scene.play_out()


def test_a_request_made_while_etcd_is_away_waits_for_it(farm):
    box = farm.farm_host("box")
    link = farm.farm_client("laptop").link()
    ann = link.acquire("ann")
    farm.etcd.kill()
    bob = link.request("bob")
    ann.play()
    box.link().acquire("person").play()
    assert not bob.granted.done()
    farm.etcd.start()
    bob.play()
    assert box.holders() == ["ann", "person", "bob"]


def test_an_old_snapshot_brings_back_no_grant_and_no_host(farm):
    gone = farm.farm_host("gone")
    at_gone = gone.link().acquire("person")
    scene = Scene(farm)
    snapshot = farm.etcd.snapshot(farm.folder / "old.db")

    gone.leave()
    at_gone.release()
    scene.holder.play()
    scene.waiter.mutate().get()
    farm.etcd.wait_for_tickets(0)
    scene.holder, scene.waiter = scene.waiter, scene.holder.link.request("second waiter")
    farm.etcd.wait_for_tickets(1)

    farm.etcd.restore(snapshot)
    assert "gone" in farm.etcd.hosts()
    scene.holder.play()
    scene.waiter.play()
    until(lambda: list(farm.etcd.hosts()) == ["box"], "the host that left to lapse")
    farm.etcd.wait_for_tickets(0)
    scene.holder.link.acquire("newcomer").play()
    assert scene.box.holders() == ["holder", "waiter", "waiter", "second waiter", "newcomer"]
    assert gone.holders() == []


def test_watches_recover_from_a_compaction_that_they_missed(farm):
    scene = Scene(farm)
    [member] = farm.etcd.members
    watchers = [scene.box, *scene.clients]
    with farm.network.cut(*(way for it in watchers for way in both_ways(it, member))):
        farm.etcd.kill()
        farm.etcd.start()
        farm.etcd.compact()
    scene.play_out()


def test_a_host_that_was_cut_off_from_etcd_lapses_and_comes_back(farm):
    scene = Scene(farm)
    with farm.network.cut(*both_ways(scene.box, farm.etcd.members[0])):
        until(lambda: not farm.etcd.hosts(), "the host to lapse")
        scene.holder.mutate().get()
    scene.play_out()


def test_a_waiter_that_was_cut_off_from_etcd_asks_again(farm):
    scene = Scene(farm)
    with farm.network.cut(*both_ways(scene.clients[1], farm.etcd.members[0])):
        farm.etcd.wait_for_tickets(0)
    scene.play_out()


@pytest.fixture
def authority(rig):
    authority = Authority(rig.folder / "ours")
    rig.start_etcd(authority=authority)
    return authority


@pytest.mark.usefixtures("authority")
def test_a_farm_works_over_tls_with_client_certificates(rig):
    scene = Scene(rig)
    rig.etcd.kill()
    rig.etcd.start()
    scene.play_out()


@pytest.mark.usefixtures("authority")
def test_each_mistake_in_tls_is_an_error_that_names_it(rig):
    rig.farm_host("box")
    client = rig.farm_client("laptop")
    assert len(client.gmcp("farm", "ls")["hosts"]) == 1
    theirs = Authority(rig.folder / "theirs").settings("stranger")
    for mistake, named in [
        ({"GMCP_FARM_CERT": "", "GMCP_FARM_KEY": ""}, "certificate"),
        ({name: theirs[name] for name in ("GMCP_FARM_CERT", "GMCP_FARM_KEY")}, "certificate"),
        ({"GMCP_FARM_CACERT": theirs["GMCP_FARM_CACERT"]}, "certificate"),
        ({"GMCP_FARM_KEY": ""}, "gmcp_farm_key"),
        ({"GMCP_FARM_KEY": theirs["GMCP_FARM_KEY"]}, "key"),
        ({"GMCP_FARM_CACERT": "missing.pem"}, "missing.pem"),
    ]:
        for words in (["farm", "ls"], ["exec", "--", "true"]):
            assert named in client.failure(*words, env=mistake)[2].lower(), (mistake, words)


def test_a_server_certificate_that_the_gateway_cannot_use_is_named(rig):
    authority = Authority(rig.folder / "ours", server_usage="serverAuth")
    member, client = Member(rig.network, "etcd", authority), rig.client("laptop")
    member.start(path_of("etcd"), f"--data-dir={member.data}", *member.flags)
    env = {"GMCP_FARM": member.url, **authority.settings("laptop")}
    until(lambda: "503" in client.failure("farm", "ls", env=env)[2], "etcd to answer")
    for words in (["farm", "ls"], ["exec", "--wait", "1s", "--", "true"]):
        assert "clientAuth" in client.failure(*words, env=env)[2]
    assert "clientAuth" in client.run("gmcp", "doctor", env=env, check=False).stdout


def test_plain_http_off_loopback_must_be_asked_for(farm):
    client = farm.farm_client("laptop")
    assert client.gmcp("farm", "ls") == {"hosts": [], "queue": []}
    status, _, text = client.failure("farm", "ls", env={"GMCP_FARM_INSECURE": ""})
    assert status == 2
    assert "GMCP_FARM_INSECURE" in text


def test_an_etcd_that_is_down_is_an_error_and_no_empty_list(farm):
    client = farm.farm_client("laptop")
    farm.etcd.kill()
    for words in (["ls"], ["farm", "ls"]):
        status, code, text = client.failure(*words)
        assert (status, code) == (3, "UNREACHABLE")
        assert farm.etcd.members[0].address in text
