//! Locks that stay held, processes that are suspended, and what waiting costs.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::faults::files;
use crate::support::*;

/// To every other process, this is a gmcp that was frozen while it had the lock.
fn lock(path: PathBuf) -> File {
    let file = File::open(path).unwrap();
    file.lock().unwrap();
    file
}

fn own_pid() -> String {
    format!("pid {} (`it-", std::process::id())
}

/// The letter for its state, such as `T` for stopped; `None` once it has gone.
fn state(pid: impl ToString) -> Option<char> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.to_string())).ok()?;
    stat.rsplit_once(") ")?.1.chars().next()
}

#[test]
fn a_lease_is_not_called_unknown_while_the_step_that_ended_it_may_yet_write_the_journal() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let lease = sandbox.acquire("");
    sandbox.gmcp(&format!("lease release {lease}")).ok();
    std::fs::remove_file(sandbox.path("registry/journal.jsonl")).unwrap();
    let (step, call) =
        (lock(sandbox.path("registry/leases.lock")), format!("call --lease {lease} reset"));
    sandbox.gmcp(&call).fails(4, &["BUSY", "leases.lock"]);
    drop(step);
    sandbox.gmcp(&call).fails(4, &["LEASE_LOST", "has this handle"]);
}

#[test]
fn a_process_frozen_with_the_tables_lock_stops_only_changes_of_hands() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 2");
    let lease = sandbox.acquire("-i game-1");
    let frozen = lock(sandbox.path("registry/leases.lock"));
    let mut patient = sandbox.spawn("lease acquire -i game-2");
    sandbox.gmcp("lease acquire -i game-2 --wait 0s").fails(4, &["leases.lock", &own_pid()]);
    patient.await_stderr("leases.lock");
    sandbox.gmcp(&format!("call --lease {lease} reset")).ok();
    assert_eq!(sandbox.ls().len(), 2);
    drop(frozen);
    patient.finish().ok();
}

#[test]
fn a_process_frozen_with_one_instances_record_stops_no_other_instance() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 2");
    sandbox.gmcp("call -i game-1 reset").ok();
    let frozen = lock(files(&sandbox, "registry/activity").remove(0));
    let mut waiter = sandbox.spawn("lease acquire -i game-1");
    waiter.await_stderr(&format!("whose record {}", own_pid()));
    let doctor = sandbox.gmcp("doctor");
    assert!(doctor.status == Some(1) && doctor.stdout.contains(&own_pid()), "{doctor:#?}");
    sandbox.acquire("-i game");
    sandbox.gmcp("lease break -i game-2").ok();
    drop(frozen);
    waiter.finish().ok();
}

#[test]
fn a_release_that_meets_a_frozen_lock_happens_later_and_stalls_nothing() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 2");
    let mut agent = sandbox.agent("agent");
    data(&agent.tool("lease_acquire", json!({"instance": "game-1"})));
    let lease = sandbox.acquire("-i game-2");
    let frozen = lock(sandbox.path("registry/leases.lock"));
    let mut by_hand = sandbox.spawn(&format!("lease release {lease}"));
    let released = agent.tool("lease_release", json!({}));
    assert!(texts(&released)[1].contains(&own_pid()), "{released}");
    data(&agent.command("state", json!({})));
    by_hand.await_stderr(&own_pid());
    // By now any other request has given up.
    sandbox.gmcp("lease break -i game-2").fails(4, &["leases.lock"]);
    drop(frozen);
    by_hand.finish().ok();
    sandbox.acquire("-i game --count 2 --wait 1m");
    let events = sandbox.gmcp("--json events").stdout;
    assert_eq!(events.matches(r#""event":"release""#).count(), 2, "{events}");
}

#[test]
fn an_idle_waiter_takes_no_lock() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name game -n 2");
    let _holder = sandbox.hold("-i game-1 --ttl 1m");
    sandbox.acquire("-i game-2 --ttl 1h");
    let mut waiters =
        ["game-1", "game-2", "game"].map(|it| sandbox.spawn(&format!("lease acquire -i {it}")));
    for waiter in &mut waiters {
        waiter.await_stderr("held by");
    }
    let table_lock = sandbox.path("registry/leases.lock");
    std::fs::remove_file(&table_lock).unwrap();
    // Each of these makes every waiter look, and whoever locked the table would make its file anew.
    for _ in 0..3 {
        let touched = sandbox.write("registry/instances/touch", "");
        std::fs::remove_file(touched).unwrap();
        let renewals =
            || Vec::from_iter(files(&sandbox, "registry/activity").iter().flat_map(std::fs::read));
        for _ in 0..6 {
            let before = renewals();
            wait_until("a renewal", || renewals() != before);
        }
    }
    assert!(!table_lock.exists());
    assert!(waiters.iter_mut().all(|waiter| !waiter.has_ended()));
}

#[test]
fn ctrl_z_never_stops_gmcp_inside_a_lock() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut link = Background::of(sandbox.command("link").process_group(0));
    let pid = Pid::from_raw(link.pid() as i32).unwrap();
    link.json_line();
    let mut stops = 0;
    for round in 0..300 {
        link.send(&json!({"id": 1, "method": "acquire"}).to_string());
        let started = Instant::now();
        // Spread over the time that the request takes.
        while started.elapsed() < Duration::from_micros(round * 7) {}
        kill_process(pid, Signal::TSTP).unwrap();
        while state(link.pid()) != Some('T') {
            assert!(started.elapsed() < PATIENCE, "Ctrl-Z was lost");
            std::thread::yield_now();
        }
        let paths =
            files(&sandbox, "registry").into_iter().filter(|it| it.ends_with("leases.lock"));
        let records = sandbox.path("registry/activity").read_dir().into_iter().flatten();
        for path in paths.chain(records.map(|record| record.unwrap().path())) {
            assert!(File::open(&path).unwrap().try_lock_shared().is_ok(), "{path:?} is locked");
            stops += 1;
        }
        kill_process(pid, Signal::CONT).unwrap();
        let lease = link.json_line()["result"]["lease"].take();
        link.send(&json!({"id": 2, "method": "release", "params": {"lease": lease}}).to_string());
        assert_eq!(link.json_line()["result"]["released"], true);
    }
    assert!(stops > 300);
}

/// An `exec` that has been suspended, and the pid of a grandchild that does not heed Ctrl-Z.
fn suspended_exec(sandbox: &Sandbox) -> (Background, Value) {
    sandbox.sample("");
    let words = "exec --ttl 2s -- sh -c 'trap \"\" TSTP; sleep 600 & echo $!; wait'";
    let mut exec = Background::of(sandbox.command(words).process_group(0));
    let program = exec.json_line();
    signal(exec.pid(), "TSTP");
    wait_until("its program to be paused", || state(&program) == Some('T'));
    (exec, program)
}

#[test]
fn the_program_of_a_suspended_exec_is_paused_and_ends_when_the_lease_passes_on() {
    let sandbox = Sandbox::new();
    let (exec, program) = suspended_exec(&sandbox);
    sandbox.acquire("--as next");
    wait_until("its program to end", || !is_running(&program));
    signal(exec.pid(), "CONT");
    exec.wait().fails(4, &["LEASE_LOST", "next"]);
}

#[test]
fn the_program_of_a_resumed_exec_goes_on() {
    let sandbox = Sandbox::new();
    let (exec, program) = suspended_exec(&sandbox);
    signal(exec.pid(), "CONT");
    wait_until("its program to go on", || state(&program) == Some('S'));
    kill(&program);
    exec.wait().ok();
}
