//! Leases after a fault: a lost table, files that cannot be opened for a while, a full disk.

use serde_json::json;

use crate::support::*;

#[test]
fn a_used_copy_is_reset_whatever_part_of_the_registry_is_lost() {
    let losses: [fn(&Sandbox); 4] = [
        |sandbox| drop(sandbox.write("registry/leases.json", "{x")),
        |sandbox| drop(sandbox.write("registry/leases.json", "{}")),
        |sandbox| std::fs::remove_file(sandbox.path("registry/leases.json")).unwrap(),
        |sandbox| {
            wait_until("the deletion", || std::fs::remove_dir_all(sandbox.path("registry")).is_ok())
        },
    ];
    // Windows deletes no folder that has open files.
    let losses = &losses[..if cfg!(windows) { 3 } else { 4 }];
    for reset in ["reset", "relaunch"] {
        let sandbox = Sandbox::new();
        let fresh = sandbox.sample(&format!("--reset {reset}"));
        let mut lease = sandbox.acquire("");
        assert_eq!(sandbox.ls()[0]["id"], fresh["id"]);
        for lose in losses {
            sandbox.gmcp(&format!(r#"call --lease {lease} set_score '{{"score":7}}'"#)).ok();
            lose(&sandbox);
            lease = sandbox.acquire("--wait 2m");
            assert_eq!(sandbox.json(&format!("call --lease {lease} state"))["score"], 0);
        }
    }
}

/// Runs `work` while there is a folder in place of the file, which not even root can open.
fn without<T>(sandbox: &Sandbox, file: &std::path::Path, work: impl FnOnce() -> T) -> T {
    let aside = sandbox.path("aside");
    std::fs::create_dir(&aside).unwrap();
    swap(file, &aside);
    let outcome = work();
    // A retry that found no file at all would take the table for lost, and give up.
    swap(file, &aside);
    std::fs::remove_dir(aside).unwrap();
    outcome
}

#[test]
fn a_release_that_fails_says_why_and_happens_once_it_can() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let mut agent = sandbox.agent("holder");
    data(&agent.tool("lease_acquire", json!({})));
    without(&sandbox, &sandbox.path("registry/leases.json"), || {
        let refused = agent.tool("lease_release", json!({}));
        assert_eq!(error_code(&refused), "IO_ERROR");
        assert!(texts(&refused).concat().contains("leases.json"), "{refused}");
    });
    sandbox.await_row("the release", |row| row["state"] == "free");
    assert!(sandbox.gmcp("events").ok().contains("it was released"));
}

#[test]
fn a_release_that_keeps_failing_keeps_no_process_from_ending() {
    let sandbox = Sandbox::new();
    sandbox.sample("");
    let lease = sandbox.acquire("");
    without(&sandbox, &sandbox.path("registry/leases.lock"), || {
        sandbox.gmcp(&format!("lease release {lease}")).fails(1, &["leases.lock"]);
    });
    sandbox.gmcp(&format!("lease release {lease}")).ok();
}

#[cfg(unix)]
#[test]
fn a_command_that_cannot_leave_its_record_does_so_once_it_can() {
    let sandbox = Sandbox::new();
    let gate = std::sync::Arc::new(std::sync::Barrier::new(2));
    let inside = gate.clone();
    let _game = sandbox.fake("game", move |request, stream| {
        (0..2).for_each(|_| _ = inside.wait());
        Fake::reply(request, stream, json!({}))
    });
    let mut agent = sandbox.agent("sender");
    let call = agent.start("game_command", json!({"command": "move"}));
    gate.wait();
    let record = sandbox.path("registry/activity").read_dir().unwrap().next().unwrap().unwrap();
    without(&sandbox, &record.path(), || {
        gate.wait();
        data(&agent.result(call));
    });
    sandbox.await_row("the end of the mutation", |row| row["mutation"].is_null());
    assert!(!sandbox.gmcp("events").ok().contains("watchdog"));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs user namespaces"]
fn doctor_fails_on_a_full_disk() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("registry")).unwrap();
    let fill = "mount -t tmpfs -o size=1m,mode=700 none ../registry && \
                ! cat /dev/zero > ../registry/filler";
    let doctor = Finished::of(&mut crate::faults::after(&sandbox, "unshare -Urm", fill, "doctor"));
    assert_eq!(doctor.status, Some(1));
    assert!(doctor.stdout.contains("No space left") && doctor.stdout.contains("free some space"));
}

#[test]
fn doctor_fails_on_a_registry_that_cannot_be_written() {
    let sandbox = Sandbox::new();
    sandbox.write("registry/activity", "");
    let doctor = sandbox.gmcp("doctor");
    assert!(doctor.status == Some(1) && doctor.stdout.contains("cannot write in"), "{doctor:?}");
}
