//! Up to 64 clients over 16 instances, an elastic pool and a resource, while processes are killed,
//! frozen and suspended, games go deaf or move, gmcp is replaced and the registry is spoilt.
//!
//! `GMCP_CHAOS=GRANTS,FAULTS,SEED` sets the size of the run. The seed fixes what each client asks
//! for and the sequence of faults; the kernel's scheduling differs every time.

mod clients;
mod connection;
mod door;
mod faults;
mod processes;
mod stage;
mod verdict;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use faults::Faults;
use stage::{INSTANCES, Mix, Stage};

use crate::support::*;

/// Of every so many grants, the first are made with all clients asking at once.
const CYCLE: u64 = 1000;
const RUSH: u64 = 500;

#[test]
#[ignore = "keeps two processors busy for half a minute"]
fn no_promise_is_broken_under_random_faults() {
    play(&Stage::new(Mix::Alike));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs user namespaces"]
fn nor_with_some_clients_and_games_in_containers() {
    play(&Stage::new(Mix::WithContainers));
}

fn play(stage: &Stage) {
    let size = std::env::var("GMCP_CHAOS").unwrap_or("200,40,1".into());
    let size: Vec<u64> = size.split(',').map(|number| number.parse().unwrap()).collect();
    let [grants, fault_count, seed] = size[..] else { panic!("GMCP_CHAOS is GRANTS,FAULTS,SEED") };
    let started = Instant::now();
    await_full_house(stage);

    let mut faults = Faults::new(stage, seed);
    std::thread::scope(|scope| {
        let _also_after_a_panic = stage.curtain();
        let client = |number| scope.spawn(move || clients::run(stage, number, seed));
        let threads: Vec<_> = (0..stage.clients.len()).map(client).collect();
        let mut reported = Instant::now();
        while stage.grants.load(SeqCst) < grants || faults.count() < fault_count {
            assert!(!threads.iter().any(|it| it.is_finished()), "a client's thread has failed");
            faults.tick(stage.grants.load(SeqCst) * fault_count / grants.max(1));
            stage.door.set_rush(stage.grants.load(SeqCst) % CYCLE < RUSH);
            stage.assert_nobody_is_stuck();
            if reported.elapsed() > Duration::from_secs(30) {
                reported = Instant::now();
                println!("{} grants, {} faults", stage.grants.load(SeqCst), faults.count());
            }
        }
        faults.heal();
        stage.finishing.store(true, SeqCst);
        wait_until("every waiter to be served", || {
            stage.keep_supervisors();
            threads.iter().all(|thread| thread.is_finished())
        });
    });

    await_full_house(stage);
    let all = stage.sandbox.acquire(&format!("--count {INSTANCES} --wait 2m"));
    stage.sandbox.gmcp(&format!("lease release {all}")).ok();
    stage.end_every_process();

    let logs = verdict::read_logs(&stage.sandbox.path("logs"));
    let told = stage.told.lock().unwrap();
    let tally = verdict::judge(&logs, &told, &faults.wipes).unwrap_or_else(|it| panic!("{it}"));
    let holders = verdict::judge_resource(&logs, &faults.wipes);
    println!("{} holders of the resource", holders.unwrap_or_else(|it| panic!("{it}")));
    println!("seed {seed}, {:.0?}, {} runs of a game", started.elapsed(), logs.len());
    println!("{tally:?}\n{} faults: {:?}", faults.count(), faults.counts);
    println!("errors that clients got: {:?}", stage.errors.lock().unwrap());
    assert!(tally.mutations as u64 >= tally.grants);
    assert!(tally.grants >= grants, "the games saw only {} grants", tally.grants);

    faults.take_junk_away();
    let with_text = |path: PathBuf| (std::fs::read_to_string(&path), path);
    let left = Vec::from_iter(leftover_files(&stage.sandbox).into_iter().map(with_text));
    assert!(left.is_empty(), "left behind: {left:?}");
}

/// Waits until the listing is exactly the games that always run, with no holder and no waiter.
fn await_full_house(stage: &Stage) {
    wait_until("16 free instances", || {
        stage.keep_supervisors();
        let rows = stage.sandbox.ls();
        let free = rows.iter().all(|row| row["lease"].is_null() && row["waiters"] == 0);
        let listed: BTreeSet<_> = rows.iter().filter_map(|row| row["pid"].as_u64()).collect();
        // A container's game is listed with the pid that it has in there.
        let is_listed = |number: usize| {
            let is_contained = stage.supervisors[number].is_contained;
            stage.game(number).is_some_and(|pid| is_contained || listed.contains(&pid.into()))
        };
        free && rows.len() == INSTANCES && (0..INSTANCES).all(is_listed)
    });
}

/// What a listing leaves in the registry once nothing runs, besides the files that always stay.
fn leftover_files(sandbox: &Sandbox) -> Vec<PathBuf> {
    let registry = sandbox.path("registry");
    // Sweeping a dead game's entry leaves a proof of its death, which has to be old too.
    assert_eq!(sandbox.ls().len(), 0, "a ghost row");
    for path in files_in(&registry).into_iter().chain([registry.join("slots")]) {
        // What a frozen process may still be writing is swept only when it is old.
        make_old(&path);
    }
    sandbox.ls();
    // The log of a game that crashed is kept on purpose.
    let failed = |record: PathBuf| {
        std::fs::read_to_string(record).is_ok_and(|text| text.contains(r#""failed":true"#))
    };
    let stays = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_str().unwrap();
        let stem = name.split('.').next().unwrap();
        let lasting = ["leases", "journal"].contains(&stem) && !name.ends_with(".tmp");
        // So are records, the reports of failed tests, and the latest lists of sources.
        let is_kept =
            ["reports", "records", "builds"].iter().any(|it| path.starts_with(registry.join(it)));
        lasting || is_kept || failed(registry.join(format!("slots/{stem}.json")))
    };
    files_in(&registry).into_iter().filter(|path| !stays(path)).collect()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}
