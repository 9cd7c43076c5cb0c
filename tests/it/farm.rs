//! A farm on loopback, with a real etcd and pipes for ssh. `python/tests/farm` has real networks.

mod etcd;
mod silence;

use std::process::Command;

use serde_json::json;

use crate::support::*;

struct Farm {
    client: Sandbox,
    url: String,
    _etcd: Background,
}

struct Host {
    announcer: Background,
    sandbox: Sandbox,
}

impl Host {
    /// How often it has set a game aside for a ticket.
    fn offers(&self) -> usize {
        let is_offer = |line: &&str| line.contains(r#""grant""#) && line.contains(r#""the farm""#);
        self.sandbox.gmcp("--json events").ok().lines().filter(is_offer).count()
    }
}

impl Farm {
    fn new() -> Self {
        Self::with(&[])
    }

    fn with(flags: &[&str]) -> Self {
        let client = Sandbox::new();
        let [url, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", spare_port()));
        let mut etcd = client.program("etcd");
        etcd.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]).args(flags);
        let mut etcd = Background::of(etcd.args(["--listen-peer-urls", &peer]));
        etcd.await_stderr("ready to serve client requests");
        Self { client, url, _etcd: etcd }
    }

    fn join(&self, name: &str, run: &str) -> Host {
        let sandbox = Sandbox::new();
        sandbox.sample(run);
        self.add(name, sandbox)
    }

    fn add(&self, name: &str, sandbox: Sandbox) -> Host {
        self.add_at(&self.url, name, sandbox)
    }

    fn add_at(&self, url: &str, name: &str, sandbox: Sandbox) -> Host {
        self.client.reach(name, &sandbox);
        let join = format!("farm join --farm {url} --as {name} --reach ssh://127.0.0.1:1");
        let mut announcer = sandbox.spawn(&join);
        announcer.await_stderr("joined");
        Host { announcer, sandbox }
    }

    fn command(&self, words: &str) -> Command {
        let mut command = self.client.command(words);
        command.env("GMCP_FARM", &self.url);
        command
    }

    fn gmcp(&self, words: &str) -> Finished {
        Finished::of(&mut self.command(words))
    }
}

#[test]
#[ignore = "needs etcd"]
fn agents_get_a_host_each_and_the_third_waits() {
    let farm = Farm::new();
    let hosts = ["a", "b"].map(|name| farm.join(name, "--name game"));
    let mut agents = ["one", "two", "three"].map(|it| Agent::of(&mut farm.command("serve"), it));
    assert_eq!(error_code(&agents[0].command("move", json!({}))), "AMBIGUOUS");
    for (agent, score) in agents.iter_mut().zip([1, 2]) {
        data(&agent.tool("lease_acquire", json!({})));
        data(&agent.command("set_score", json!({"score": score})));
    }
    let mut scores = hosts.each_ref().map(|it| it.sandbox.json("call state")["score"].as_i64());
    scores.sort();
    assert_eq!(scores, [Some(1), Some(2)]);
    let waiting = agents[2].start("lease_acquire", json!({}));
    wait_until("it is queued", || farm.gmcp("farm ls").ok().contains("three"));
    data(&agents[1].tool("lease_release", json!({})));
    data(&agents[2].result(waiting));
    assert_eq!(data(&agents[2].tool("game_read", json!({"command": "state"})))["score"], 2);
}

#[test]
#[ignore = "needs etcd"]
fn a_grant_costs_its_pool_one_reset_however_many_hosts_raced_for_it() {
    let farm = Farm::new();
    let hosts = ["a", "b", "c"].map(|name| farm.join(name, "--name game --reset relaunch"));
    let ids = || hosts.each_ref().map(|it| it.sandbox.await_row("a game", |_| true)["id"].clone());
    let before = ids();
    let lease = farm.gmcp("lease acquire").ok().trim().to_owned();
    farm.gmcp(&format!("call --lease {lease} move")).ok();
    assert_eq!(ids(), before);
    farm.gmcp(&format!("lease release {lease}")).ok();
    wait_until("a relaunch", || ids() != before);
    assert_eq!(ids().iter().zip(&before).filter(|(now, then)| now != then).count(), 1);
}

#[test]
#[ignore = "needs etcd"]
fn a_request_goes_to_the_host_that_has_all_of_it() {
    let farm = Farm::new();
    let _hosts = [farm.join("a", "--name game"), farm.join("b", "--name game -n 2 -l gpu=yes")];
    for asked in ["--count 2", "-l gpu=yes"] {
        let mut holder = Background::of(&mut farm.command(&format!("lease hold {asked}")));
        assert_eq!(holder.json_line()["instances"][0]["host"], "b");
    }
    farm.gmcp("lease acquire --count 3 --wait 1s").fails(3, &["NO_INSTANCE", "one host"]);
    farm.gmcp("farm drain b").ok();
    farm.gmcp("lease acquire --count 2 --wait 1s").fails(4, &["BUSY"]);
    farm.gmcp("farm resume b").ok();
    farm.gmcp("lease acquire --count 2").ok();
}

#[test]
#[ignore = "needs etcd"]
fn a_test_is_placed_only_on_a_host_with_its_build() {
    let (farm, rules) = (Farm::new(), |it: &Sandbox, text| _ = it.write("work/rules.txt", text));
    let checkout = |sandbox: &Sandbox, text| {
        sandbox.profile(&[GMCP, "sample"], "sources = ['*.txt']\nreset = 'reset'");
        rules(sandbox, text);
    };
    checkout(&farm.client, "5");
    let [old, _new] = [("old", "3"), ("new", "5")].map(|(name, text)| {
        let host = Sandbox::new();
        checkout(&host, text);
        host.json("run pool --detach");
        farm.add(name, host)
    });
    let placed = || {
        let mut holder = Background::of(&mut farm.command("lease hold"));
        let host = holder.json_line()["instances"][0]["host"].take();
        holder.finish().ok();
        host
    };
    assert_eq!([(); 8].map(|()| placed()), ["new"; 8]);
    let doctor = farm.gmcp("doctor");
    assert!(doctor.ok().contains("on old has another build"), "{doctor:?}");
    rules(&farm.client, "7");
    farm.gmcp("lease acquire --wait 1s").fails(3, &["WRONG_BUILD", "on old", "rules.txt differs"]);
    rules(&old.sandbox, "7");
    assert_eq!(placed(), "old");
}

#[test]
fn plain_http_is_refused_off_loopback() {
    Sandbox::new().gmcp("ls --farm http://etcd.invalid:2379").fails(2, &["GMCP_FARM_INSECURE"]);
}

#[test]
#[ignore = "needs etcd"]
fn a_waiter_keeps_to_its_project_when_a_host_with_another_joins() {
    let farm = Farm::new();
    let first = farm.join("a", "");
    let (holder, _) = first.sandbox.hold("");
    let mut waiter = Background::of(&mut farm.command("lease hold"));
    waiter.await_stderr("waiting");
    let mut events = Background::of(&mut farm.command("events --follow"));
    let _other = farm.join("b", "--name late --project ..");
    while !events.line().contains("late") {}
    farm.gmcp("lease acquire").fails(3, &["AMBIGUOUS", "several projects"]);
    drop(holder);
    assert_eq!(waiter.json_line()["instances"][0]["host"], "a");
}

#[test]
#[ignore = "needs etcd"]
fn each_lease_of_an_agent_goes_through_the_queue_and_is_renewed() {
    let farm = Farm::new();
    let hosts = ["a", "b"].map(|name| farm.join(name, &format!("--name on-{name}")));
    let mut agent = Agent::of(&mut farm.command("serve"), "agent");
    let mut acquire = |holder: &str| {
        let grant = data(&agent.tool("lease_acquire", json!({"holder": holder})));
        grant["instances"][0]["host"].as_str().unwrap().to_owned()
    };
    let first = acquire("x");
    assert_eq!(acquire("x"), first);
    assert_ne!(acquire("y"), first);
    for holder in ["x", "y"] {
        data(&agent.tool("lease_release", json!({"holder": holder})));
    }
    farm.gmcp(&format!("farm drain {first}")).ok();
    let grant = data(&agent.tool("lease_acquire", json!({"holder": "x"})));
    assert_ne!(grant["instances"][0]["host"], first.as_str());
    data(&agent.tool("lease_release", json!({"holder": "x"})));
    farm.gmcp(&format!("farm resume {first}")).ok();

    for instance in ["on-a", "on-b"] {
        data(&agent.tool("lease_acquire", json!({"holder": "x", "instance": instance})));
    }
    data(&agent.tool("lease_renew", json!({"holder": "x"})));
    hosts[0].sandbox.gmcp("lease break").ok();
    assert_eq!(error_code(&agent.tool("lease_renew", json!({"holder": "x"}))), "LEASE_LOST");
    data(&agent.tool("lease_renew", json!({"holder": "x"})));
}

#[test]
#[ignore = "needs etcd"]
fn a_remote_that_only_shares_a_hosts_name_is_not_driven() {
    let (farm, stranger) = (Farm::new(), Sandbox::new());
    let _host = farm.join("a", "--name game");
    stranger.sample("--name game");
    farm.client.gmcp("remote rm a").ok();
    farm.client.reach("a", &stranger);
    farm.gmcp("call -i game move").fails(3, &["has not joined"]);
    farm.gmcp("lease acquire").fails(3, &["has not joined"]);
}

#[test]
#[ignore = "needs etcd"]
fn the_log_of_a_game_that_has_ended_is_found() {
    let farm = Farm::new();
    let hosts = [farm.join("a", "--name ended"), farm.join("b", "--name other")];
    kill(&hosts[0].sandbox.ls()[0]["pid"]);
    wait_until("the farm knows", || {
        farm.gmcp("--json farm ls").json()["hosts"][0]["games"] == json!([])
    });
    assert_eq!(farm.gmcp("logs -i ended").ok(), hosts[0].sandbox.gmcp("logs -i ended").ok());
}

#[test]
#[ignore = "needs etcd"]
fn an_agents_request_with_a_lease_passes_none_whose_host_is_still_being_found() {
    let farm = Farm::new();
    let host = farm.join("a", "--name game");
    let mut agent = Agent::of(&mut farm.command("serve"), "agent");
    let lease = data(&agent.tool("lease_acquire", json!({"instance": "game"})))["lease"].take();
    let sent = [
        json!({"command": "set_score", "args": {"score": 1}, "instance": "game"}),
        json!({"command": "set_score", "args": {"score": 2}, "lease": lease}),
    ];
    for id in sent.map(|it| agent.start("game_command", it)) {
        data(&agent.result(id));
    }
    assert_eq!(host.sandbox.json("call state")["score"], 2);
}
