//! The Rust API, in this process, against games in others.

use std::time::Duration;

use gmcp::harness::{Lease, Request};
use gmcp::{Code, Selector};
use serde_json::json;

use crate::support::*;

fn request(sandbox: &Sandbox) -> Request {
    let selector = Selector::new().project(sandbox.path("work"));
    let request = Request::new().registry(sandbox.path("registry")).selector(selector);
    request.ttl(PATIENCE).command_timeout(PATIENCE)
}

/// It has neither timers nor sockets, so the library cannot lean on the caller's.
fn bare_runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().build().unwrap()
}

#[test]
fn a_guard_drives_its_game_and_releases_it_when_dropped() {
    let sandbox = Sandbox::new();
    let game = sandbox.sample("");
    let lease = request(&sandbox).acquire().unwrap();
    assert_eq!(game["id"], lease.instances()[0].id());
    assert_eq!(lease.call("set_score", json!({"score": 4})).unwrap().data["score"], 4);
    assert!(
        lease.call("screenshot", ()).unwrap().images[0].bytes().unwrap().starts_with(b"\x89PNG")
    );
    let held = sandbox.ls()[0]["lease"].clone();
    assert_eq!(held["fence"], lease.fence());
    assert!(held["holder"].as_str().unwrap().contains("a_guard_drives_its_game"));
    assert_eq!(sandbox.json(&format!("call --lease {} move", lease.handle()))["score"], 4);
    assert!(!format!("{lease:?}").contains(lease.handle()));
    std::thread::spawn(move || drop(lease)).join().unwrap();
    assert!(sandbox.ls()[0]["lease"].is_null());
}

#[test]
fn threads_take_turns() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let request = request(&sandbox);
    let add_one = || {
        let lease = request.acquire().unwrap();
        let score = lease.call("state", ()).unwrap().data["score"].as_i64().unwrap();
        lease.call("set_score", json!({"score": score + 1})).unwrap();
    };
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| (0..10).for_each(|_| add_one()));
        }
    });
    assert_eq!(sandbox.json("call state")["score"], 80);
}

#[test]
fn a_lease_is_renewed_while_the_callers_runtime_is_not_polled() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let (runtime, request) = (bare_runtime(), request(&sandbox).holder("keeper"));
    let lease = runtime.block_on(request.ttl(Duration::from_secs(4)).acquire_async()).unwrap();
    sandbox.gmcp("lease acquire --wait 6s").fails(4, &["BUSY", "keeper"]);
    lease.check().unwrap();
}

#[test]
fn both_forms_work_inside_a_task() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let (runtime, request) = (bare_runtime(), request(&sandbox));
    let task = runtime.spawn(async move {
        let lease = request.acquire_async().await?;
        lease.call_async("set_score", json!({"score": 1})).await?;
        drop(lease);
        let lease = request.acquire()?;
        // More than the budget after which tokio makes a task yield.
        (0..300).try_for_each(|_| lease.call("move", ()).map(drop))?;
        lease.call("state", ())
    });
    assert_eq!(runtime.block_on(task).unwrap().unwrap().data["score"], 1);
    assert!(sandbox.ls()[0]["lease"].is_null());
}

#[test]
fn a_dropped_request_leaves_the_queue() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let (request, _holder) = (request(&sandbox), sandbox.hold("--as first"));
    let mut waiting = Box::pin(request.acquire_async());
    wait_until("the request to queue", || {
        assert!(futures_util::FutureExt::now_or_never(&mut waiting).is_none());
        sandbox.ls()[0]["waiters"] == 1
    });
    drop(waiting);
    assert_eq!(sandbox.ls()[0]["waiters"], 0);
    let refusal = request.wait(Duration::ZERO).acquire().unwrap_err();
    assert!(refusal.code == Code::Busy && refusal.message.contains("first"), "{refusal:?}");
}

#[test]
fn a_mixed_grant_comes_in_the_order_asked() {
    let sandbox = Sandbox::new();
    sandbox.sample("--name client -n 2 -l role=client");
    sandbox.sample("--name server -l role=server");
    let role = |role| Selector::new().label("role", role);
    let lease =
        request(&sandbox).need(1, role("server")).need(2, role("client")).acquire().unwrap();
    let names: Vec<_> = lease.instances().iter().map(|it| &it.name()[..6]).collect();
    assert_eq!(names, ["server", "client", "client"]);
    lease.instances()[0].call("set_score", json!({"score": 3})).unwrap();
    assert_eq!(sandbox.json("call -i server state")["score"], 3);
    assert_eq!(lease.call("state", ()).unwrap_err().code, Code::Ambiguous);
    drop(lease);
    assert_eq!(request(&sandbox).count(3).acquire().unwrap().instances().len(), 3);
    assert_eq!(request(&sandbox).count(4).acquire().unwrap_err().code, Code::NoInstance);
}

#[test]
fn a_lost_lease_and_an_ended_game_are_errors() {
    let sandbox = Sandbox::new();
    let game = sandbox.sample("");
    let code = |lease: &Lease| lease.call("move", ()).unwrap_err().code;
    let lost = request(&sandbox).acquire().unwrap();
    sandbox.gmcp("lease break").ok();
    assert_eq!((code(&lost), lost.check().unwrap_err().code), (Code::LeaseLost, Code::LeaseLost));
    let next = request(&sandbox).acquire().unwrap();
    assert!(next.fence() > lost.fence());
    drop(lost);
    next.call("move", ()).unwrap();
    kill(&game["pid"]);
    assert_eq!(code(&next), Code::InstanceGone);
    assert_eq!(next.finish().unwrap_err().code, Code::CommandFailed);
}

#[test]
fn a_senseless_request_or_call_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let good = || request(&sandbox);
    let any = Selector::new;
    for bad in [
        good().count(0),
        good().need(0, any()),
        good().count(1).need(1, any()),
        good().ttl(Duration::ZERO),
    ] {
        assert_eq!(bad.acquire().unwrap_err().code, Code::InvalidParams, "{bad:?}");
    }
    let lease = good().ttl(Duration::MAX).wait(Duration::MAX).acquire().unwrap();
    assert_eq!(lease.call("move", [1, 2]).unwrap_err().code, Code::InvalidParams);
}

#[test]
fn a_blocking_call_inside_a_runtime_gets_past_a_stray_reply() {
    let sandbox = Sandbox::new();
    let _fake = sandbox.fake("chatty", |request, stream| {
        Fake::reply(&json!({"id": "other"}), stream, json!("stray"))?;
        Fake::reply(request, stream, json!("own"))
    });
    let request = request(&sandbox).selector(Selector::new().instance("chatty"));
    let reply = bare_runtime().block_on(async { request.acquire()?.call("go", ()) });
    assert_eq!(reply.unwrap().data, "own");
}
