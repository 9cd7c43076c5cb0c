//! An etcd that is full, and a network that loses what etcd says.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::Farm;
use crate::support::*;

/// Stands between a host and etcd.
#[derive(Default)]
struct Firewall {
    watches: AtomicUsize,
    /// So many of the first watches get no further word, and stay open.
    forgotten: AtomicUsize,
    /// The connection of the next claim breaks once etcd has answered it.
    breaks_a_claim: AtomicBool,
}

impl Firewall {
    /// Returns the URL that leads through it.
    fn before(self: &Arc<Self>, url: &str) -> String {
        let (front, wall) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::clone(self));
        let (own, etcd) = (front.local_addr().unwrap(), url.replace("http://", ""));
        std::thread::spawn(move || {
            for near in front.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&etcd) else { return };
                let wall = Arc::clone(&wall);
                std::thread::spawn(move || wall.carry(&near, &far));
            }
        });
        format!("http://{own}")
    }

    fn carry(&self, near: &TcpStream, far: &TcpStream) {
        let (watch, breaks) = (AtomicUsize::new(usize::MAX), AtomicBool::new(false));
        let pump = |mut from: &TcpStream, mut to: &TcpStream, passes: &dyn Fn(&str) -> bool| {
            let mut chunk = [0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut chunk) {
                if passes(&String::from_utf8_lossy(&chunk[..length])) {
                    let _ = to.write_all(&chunk[..length]);
                }
            }
            let _ = to.shutdown(Shutdown::Both);
        };
        let note = |request: &str| {
            if request.starts_with("POST /v3/watch") {
                watch.store(self.watches.fetch_add(1, SeqCst), SeqCst);
            }
            if request.contains("ignore_lease") {
                breaks.store(self.breaks_a_claim.swap(false, SeqCst), SeqCst);
            }
            true
        };
        let lets_back = |_: &str| {
            if breaks.load(SeqCst) {
                let _ = near.shutdown(Shutdown::Both);
            }
            self.forgotten.load(SeqCst) <= watch.load(SeqCst)
        };
        std::thread::scope(|scope| {
            scope.spawn(|| pump(near, far, &note));
            pump(far, near, &lets_back);
        });
    }

    fn forget_watches(&self, count: usize) {
        wait_until("each watch", || self.watches.load(SeqCst) >= count);
        self.forgotten.store(self.watches.load(SeqCst), SeqCst);
    }
}

impl Farm {
    fn etcdctl(&self, words: &str) -> Finished {
        let mut etcdctl = self.client.program("etcdctl");
        Finished::of(etcdctl.args(["--endpoints", &self.url]).args(words.split(' ')))
    }

    fn join_through(&self, wall: &Arc<Firewall>) -> super::Host {
        let sandbox = Sandbox::new();
        sandbox.sample("");
        self.add_at(&wall.before(&self.url), "a", sandbox)
    }
}

#[test]
#[ignore = "needs etcd"]
fn everyone_is_told_that_etcd_is_full_and_goes_on_once_it_has_room() {
    const FULL: &str = "is full: database space exceeded";
    let farm = Farm::with(&["--quota-backend-bytes", "2000000"]);
    let mut host = farm.join("a", "");
    let (holder, _) = host.sandbox.hold("");
    let mut waiter = Background::of(&mut farm.command("lease hold"));
    wait_until("it is queued", || farm.gmcp("--json farm ls").json()["queue"][0].is_object());
    let filler = format!("put filler {}", "x".repeat(100_000));
    wait_until("etcd is full", || farm.etcdctl(&filler).stderr.contains("exceeded"));

    // These two have their leases and keys already, and write nothing.
    assert!(host.announcer.await_stderr(FULL).contains("alarm disarm"));
    waiter.await_stderr(FULL);
    farm.gmcp("lease acquire --wait 1s").fails(1, &[FULL, "--auto-compaction-retention"]);
    assert!(farm.gmcp("farm ls").ok().contains(FULL));
    let doctor = farm.gmcp("doctor");
    assert!(doctor.status == Some(1) && doctor.stdout.contains(FULL), "{doctor:?}");
    let late = Sandbox::new();
    let join = format!("farm join --farm {} --as b --reach ssh://127.0.0.1:1", farm.url);
    late.spawn(&join).await_stderr(FULL);

    let revision = farm.etcdctl("get nothing -w json").json()["header"]["revision"].take();
    for words in [&format!("compact --physical {revision}"), "defrag --cluster", "alarm disarm"] {
        farm.etcdctl(words).ok();
    }
    host.announcer.await_stderr("joined");
    drop(holder);
    assert_eq!(waiter.json_line()["instances"][0]["host"], "a");
}

#[test]
#[ignore = "needs etcd"]
fn a_host_whose_watches_are_lost_in_silence_still_serves_and_obeys() {
    let (farm, wall) = (Farm::new(), Arc::default());
    let _host = farm.join_through(&wall);
    wall.forget_watches(3);
    farm.gmcp("exec --wait 2m -- true").ok();
    farm.gmcp("farm drain a").ok();
}

#[test]
#[ignore = "needs etcd"]
fn a_deletion_that_a_lost_watch_has_missed_is_noticed() {
    let (farm, wall) = (Farm::new(), Arc::default());
    let host = farm.join_through(&wall);
    let (_holder, _) = host.sandbox.hold("");
    let waiter = Background::of(&mut farm.command("lease hold"));
    host.sandbox.await_row("the host to wait for it", |row| row["waiters"] == 1);
    wall.forget_watches(3);
    drop(waiter);
    host.sandbox.await_row("the host to leave its queue", |row| row["waiters"] != 1);
}

#[test]
#[ignore = "needs etcd"]
fn a_claim_whose_reply_was_lost_is_not_taken_for_a_lost_race() {
    let (farm, wall) = (Farm::new(), Arc::<Firewall>::default());
    let host = farm.join_through(&wall);
    wall.breaks_a_claim.store(true, SeqCst);
    farm.gmcp("lease acquire").ok();
    assert!(!wall.breaks_a_claim.load(SeqCst));
    assert_eq!(host.offers(), 1);
}
