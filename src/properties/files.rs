//! The files in the registry, and `gmcp.toml`.

use std::path::Path;
use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{damage, seeded};
use crate::error::Code;
use crate::lease::{self, Handle, Known, Need, Operation, Purpose, Store, Terms, Waiter};
use crate::platform::{self, Moment, Process, files};
use crate::registry::{Entry, Event, EventKind, Filter, Instance, Record, Registry};
use crate::settings::Settings;

fn entry() -> Value {
    let endpoint = json!({"protocol": "ndjson", "address": "127.0.0.1:6570"});
    json!({
        "version": 1, "id": "game", "pid": 4242.0, "started_at": 1798211285.4, "name": "arène",
        "kind": "game", "project": "/a", "labels": {"role": "server"}, "token": "t",
        "endpoints": {"control": endpoint, "lsp": endpoint}, "pid_ns": "pid:[7]", "slot": "s",
        "process": "1-2-3-4", "settings": {"lease_ttl_ms": 8000}, "access": {"state": "read"},
    })
}

/// Neither dead nor alive, so that it keeps its lease or its place and nothing rings its bell.
fn stranger(pid: u32) -> Process {
    Process::foreign(pid, 1, Process::own_namespace() + 1)
}

fn waiter(name: &str) -> Waiter {
    let (handle, holder, process) = (Handle::from(name), name.into(), stranger(2));
    Waiter {
        terms: Terms {
            handle,
            holder,
            purpose: Purpose::Explicit,
            continues: false,
            tied_to: Some(process),
        },
        needs: vec![Need { filter: Filter::default(), count: 1 }],
        ttl_ms: Some(3_600_000),
        process,
        bell: None,
        since: Moment::now(),
        until: None,
    }
}

/// A registry with one instance, its holder and a waiter.
fn busy_registry(folder: &Path) -> (Registry, Store, [Instance; 1]) {
    let registry = Registry::open(Some(folder.into())).unwrap();
    let entry = Entry::parse(entry().to_string().as_bytes()).unwrap();
    let (mut store, live) =
        (Store::new(registry.clone(), stranger(3)), [Instance::new(entry, stranger(1))]);
    for name in ["holder", "waiter"] {
        lease::step(&mut store, &Operation::Ask(waiter(name)), Known::All(&live)).unwrap();
    }
    (registry, store, live)
}

fn read(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn an_entry_is_refused_or_is_safe_to_use(damage in damage()) {
        if let Ok(entry) = Entry::parse(&damage.to_json(&entry())) {
            let address = entry.endpoints.control.address.socket();
            assert!(address.ip().is_loopback() && address.port() != 0);
            assert!(!entry.identity.id.as_str().contains(['/', '\\', '.']));
            let again = Entry::parse(&serde_json::to_vec(&entry).unwrap()).unwrap();
            assert_eq!(again.foreign_namespace(), entry.foreign_namespace());
            assert_eq!(again.identity, entry.identity);
        }
    }

    #[test]
    fn an_entry_is_the_same_in_each_encoding(name in "(?s).{0,20}") {
        let mut entry = entry();
        entry["name"] = name.as_str().into();
        let text = format!("\u{feff}{entry:#}").replace('\n', "\r\n");
        let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
        for bytes in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(Entry::parse(&bytes).unwrap().identity.name, name);
        }
    }

    #[test]
    fn a_damaged_table_is_refused_by_name_or_still_works(damage in damage()) {
        let folder = tempfile::tempdir().unwrap();
        let (_, mut store, live) = busy_registry(folder.path());
        let path = folder.path().join("leases.json");
        std::fs::write(&path, damage.to_json(&read(&path))).unwrap();
        let late = waiter("late");
        match lease::step(&mut store, &Operation::Ask(late.clone()), Known::All(&live)) {
            Ok(outcome) => {
                let (table, handle) = (outcome.table, &late.terms.handle);
                assert!(table.lease(handle).is_some() != table.place_of(handle).is_some());
                assert_eq!(store.overview(&live).unwrap().len(), 1);
            }
            Err(fault) => assert!(format!("{fault:?}").contains("leases.json has format version")),
        }
    }

    #[test]
    fn a_damaged_activity_record_is_put_right_by_the_table(damage in damage()) {
        let folder = tempfile::tempdir().unwrap();
        let (registry, mut store, live) = busy_registry(folder.path());
        let process = live[0].process;
        let fence = store.lease(&"holder".into()).unwrap().unwrap().fence;
        let path = registry.record(Record::Activity, process);
        let mut record = read(&path);
        let mutation = json!({"sent_at": 1, "overdue_at": 2, "orphaned": false});
        record["commands"] = json!([{
            "id": "c", "name": "move", "holder": "holder", "sender": stranger(2), "fence": fence,
            "alone": true, "until": u64::MAX, "mutation": mutation,
        }]);
        files::write_whole(&path, &damage.to_json(&record)).unwrap();
        assert_eq!(store.overview(&live).unwrap().len(), 1);
        lease::step(&mut store, &Operation::Look(vec![process]), Known::All(&live)).unwrap();
        assert_eq!(store.activity(process).unwrap().gate.fence, Some(fence));
    }

    #[test]
    fn a_damaged_journal_line_hides_no_other(damage in damage()) {
        let folder = tempfile::tempdir().unwrap();
        let (registry, ..) = busy_registry(folder.path());
        let (events, path) = (registry.read_journal().read(), folder.path().join("journal.jsonl"));
        let line = damage.to_json(&json!(events[0]));
        std::fs::write(&path, [std::fs::read(&path).unwrap(), line, vec![b'\n']].concat()).unwrap();
        registry.journal(&[Event::new(EventKind::Death, None)]);
        let found: Vec<_> = registry.read_journal().read().iter().map(|it| it.event).collect();
        assert!(found.starts_with(&[EventKind::Grant, EventKind::Wait]));
        assert_eq!(found.last(), Some(&EventKind::Death));
    }

    #[test]
    fn a_project_file_is_refused_by_name_or_can_be_run(damage in damage()) {
        let profile = json!({
            "command": ["godot", "{port}"], "env": {"A": "b"}, "protocol": "ndjson", "count": 2,
            "kind": "game", "labels": {"a": "b"}, "restart": true, "timeout": "1m",
            "reset": {"command": "reset", "args": {"hard": true}}, "access": {"state": "read"},
        });
        let file = json!({"lease_ttl": "8s", "watchdog_grace": "0s", "profiles": {"p": profile}});
        // TOML cannot spell every value; as JSON, such a file is damaged in another way.
        let spell = |it: &Value| toml::to_string(it).unwrap_or_else(|_| it.to_string()).into();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("gmcp.toml"), damage.to_framed(&file, spell)).unwrap();
        match Settings::read(Some(folder.path())) {
            Ok(settings) => {
                assert!(settings.lease_ttl.is_none_or(|ttl| !ttl.is_zero()));
                assert!(settings.profiles.values().all(|profile| !profile.command.is_empty()));
            }
            Err(error) => {
                assert!(error.code == Code::InvalidConfig && error.message.contains("gmcp.toml"));
            }
        }
    }
}

#[test]
fn a_record_that_is_cut_short_counts_as_a_mutation_in_flight() {
    let folder = tempfile::tempdir().unwrap();
    let (registry, mut store, live) = busy_registry(folder.path());
    let path = registry.record(Record::Activity, live[0].process);
    let whole = std::fs::read(&path).unwrap();
    std::fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    assert!(store.overview(&live).unwrap()[0].mutation.is_some());
    let outcome = lease::step(&mut store, &Operation::Release("holder".into()), Known::All(&live));
    assert!(outcome.unwrap().table.leases.is_empty(), "the waiter was granted without asking");
    assert!(store.activity(live[0].process).unwrap().mutation().is_some_and(|it| it.1.orphaned));
}

fn edit(path: &Path, change: impl FnOnce(&mut Value)) {
    let mut contents = read(path);
    change(&mut contents);
    std::fs::write(path, contents.to_string()).unwrap();
}

#[test]
fn a_table_with_fewer_fields_and_unknown_ones_keeps_its_leases_and_its_queue() {
    let folder = tempfile::tempdir().unwrap();
    let (_, mut store, live) = busy_registry(folder.path());
    let path = folder.path().join("leases.json");
    edit(&path, |table| {
        table.as_object_mut().unwrap().retain(|key, _| key != "boot" && key != "began");
        table["backlog"] = json!({"file": 1, "leaders": ["waiter"]});
    });
    lease::look(&mut store, &waiter("last"), Known::All(&live)).unwrap();
    let table = read(&path);
    let queue = table["queue"].as_array().unwrap().iter().map(|it| &it["terms"]["holder"]);
    assert_eq!(Vec::from_iter(queue), ["waiter", "last"]);
    assert_eq!(table["leases"][0]["holder"], "holder");
}

fn in_ten_days() -> Value {
    json!(Moment::now() + Duration::from_secs(864_000))
}

#[test]
fn no_lease_or_waiter_of_an_earlier_boot_stands() {
    let signs: [fn(&mut Value); 3] = [
        |table| table["boot"] = json!(platform::boot().wrapping_add(1).max(1)),
        |table| table["last_fence"] = in_ten_days(),
        |table| table["queue"][0]["since"] = in_ten_days(),
    ];
    for sign in signs {
        let folder = tempfile::tempdir().unwrap();
        let (_, mut store, live) = busy_registry(folder.path());
        edit(&folder.path().join("leases.json"), sign);
        lease::look(&mut store, &waiter("new"), Known::All(&live)).unwrap();
        let fence = store.lease(&"new".into()).unwrap().unwrap().fence;
        assert!(fence.granted_after() < Moment::now());
        assert!(!store.knows(&"holder".into()).unwrap() && !store.knows(&"waiter".into()).unwrap());
    }
}

#[test]
fn no_deadline_in_a_record_of_an_earlier_boot_stands() {
    let mutation = json!([{
        "id": "c", "name": "move", "holder": "holder", "sender": stranger(2), "fence": null,
        "alone": true, "until": in_ten_days(),
        "mutation": {"sent_at": in_ten_days(), "overdue_at": in_ten_days(), "orphaned": false},
    }]);
    for (field, value) in [
        ("active_at", in_ten_days()),
        ("silent_at", in_ten_days()),
        ("drivers", json!([[in_ten_days(), "holder"]])),
        ("commands", mutation),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let (registry, store, live) = busy_registry(folder.path());
        edit(&registry.record(Record::Activity, live[0].process), |it| it[field] = value);
        assert_eq!(store.activity(live[0].process).unwrap(), Default::default(), "{field}");
    }
}

/// The error of each question that a supervisor or a listing asks.
fn faults(store: &mut Store, live: &[Instance]) -> [Option<String>; 4] {
    let faults = [
        store.is_awaited(live[0].identity()).err(),
        store.demand().err(),
        store.condition(&live[0]).err(),
        store.overview(live).err(),
    ];
    faults.map(|fault| fault.map(|fault| format!("{fault:?}")))
}

#[test]
fn a_table_or_record_that_cannot_be_read_is_an_error_and_ends_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (registry, mut store, live) = busy_registry(folder.path());
    let record = registry.record(Record::Activity, live[0].process);
    let (table, aside) = (folder.path().join("leases.json"), folder.path().join("aside"));
    for (path, fail) in [(&table, [true; 4]), (&record, [false, false, true, true])] {
        std::fs::rename(path, &aside).unwrap();
        std::fs::create_dir(path).unwrap();
        let name = path.file_name().unwrap().to_str().unwrap();
        let faults = faults(&mut store, &live);
        assert_eq!(faults.map(|it| it.is_some_and(|it| it.contains(name))), fail, "{name}");
        assert_eq!(store.activity(live[0].process).is_err(), *path == record);
        std::fs::remove_dir(path).unwrap();
        std::fs::rename(&aside, path).unwrap();
    }
    let usage = store.overview(&live).unwrap().remove(0);
    assert_eq!((usage.lease.unwrap().holder.as_str(), usage.waiters), ("holder", 1));
}

#[test]
fn a_damaged_table_is_reported_to_a_supervisor_and_replaced() {
    for damaged in ["{x", "{}", r#"{"version":1}"#] {
        let folder = tempfile::tempdir().unwrap();
        let (_, mut store, live) = busy_registry(folder.path());
        std::fs::write(folder.path().join("leases.json"), damaged).unwrap();
        let [first, later @ ..] = faults(&mut store, &live);
        assert!(first.unwrap().contains("was damaged"));
        assert_eq!(later, [None, None, None]);
    }
}
