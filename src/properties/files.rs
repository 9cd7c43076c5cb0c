//! The files in the registry, and `gmcp.toml`.

use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{damage, seeded};
use crate::error::Code;
use crate::lease::{Handle, Need, Purpose, Request, Store, Terms, Waiter};
use crate::platform::{Moment, Process, files};
use crate::registry::{Entry, Event, Filter, Happening, Instance, Record, Registry};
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

pub fn waiter(name: &str) -> Waiter {
    let (handle, holder, process) = (Handle::from(name), name.into(), stranger(2));
    Waiter {
        terms: Terms { handle, holder, purpose: Purpose::Explicit, tied_to: Some(process) },
        needs: vec![Need { filter: Filter::default(), count: 1 }],
        ttl_ms: Some(3_600_000),
        process,
        bell: None,
        since: Moment::now(),
        until: None,
    }
}

/// A registry with one instance, its holder and a waiter.
pub fn busy_registry(folder: &Path) -> (Registry, Store, [Instance; 1]) {
    let registry = Registry::open(Some(folder.into())).unwrap();
    let entry = Entry::parse(entry().to_string().as_bytes()).unwrap();
    let (store, live) = (Store::new(registry.clone()), [Instance::new(entry, stranger(1))]);
    for name in ["holder", "waiter"] {
        store.step(Request::Ask(&waiter(name)), Some(&live)).unwrap();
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
            assert!(!entry.facts.id.as_str().contains(['/', '\\', '.']));
            let again = Entry::parse(&serde_json::to_vec(&entry).unwrap()).unwrap();
            assert_eq!(again.foreign_namespace(), entry.foreign_namespace());
            assert_eq!(again.facts, entry.facts);
        }
    }

    #[test]
    fn an_entry_is_the_same_in_each_encoding(name in "(?s).{0,20}") {
        let mut entry = entry();
        entry["name"] = name.as_str().into();
        let text = format!("\u{feff}{entry:#}").replace('\n', "\r\n");
        let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
        for bytes in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(Entry::parse(&bytes).unwrap().facts.name, name);
        }
    }

    #[test]
    fn a_damaged_table_is_refused_by_name_or_still_works(damage in damage()) {
        let folder = tempfile::tempdir().unwrap();
        let (_, store, live) = busy_registry(folder.path());
        let path = folder.path().join("leases.json");
        std::fs::write(&path, damage.to_json(&read(&path))).unwrap();
        let late = waiter("late");
        match store.step(Request::Ask(&late), Some(&live)) {
            Ok(_) => {
                let (table, handle) = (store.table().unwrap(), &late.terms.handle);
                assert!(table.lease(handle).is_some() != table.place_of(handle).is_some());
                assert_eq!(store.overview(&live).unwrap().len(), 1);
            }
            Err(error) => assert!(error.message.contains("leases.json has format version")),
        }
    }

    #[test]
    fn a_damaged_activity_record_is_put_right_by_the_table(damage in damage()) {
        let folder = tempfile::tempdir().unwrap();
        let (registry, store, live) = busy_registry(folder.path());
        let (process, fence) = (live[0].process, store.table().unwrap().leases[0].fence);
        let path = registry.record(Record::Activity, process);
        let mut record = read(&path);
        let mutation = json!({"sent_at": 1, "overdue_at": 2, "orphaned": false});
        record["commands"] = json!([{
            "id": "c", "name": "move", "holder": "holder", "sender": stranger(2), "fence": fence,
            "alone": true, "until": u64::MAX, "mutation": mutation,
        }]);
        files::write_whole(&path, &damage.to_json(&record)).unwrap();
        assert_eq!(store.overview(&live).unwrap().len(), 1);
        store.step(Request::Look(&[process]), Some(&live)).unwrap();
        assert_eq!(store.activity(process).gate.fence, Some(fence));
    }

    #[test]
    fn a_damaged_journal_line_hides_no_other(damage in damage()) {
        let folder = tempfile::tempdir().unwrap();
        let (registry, ..) = busy_registry(folder.path());
        let (events, path) = (registry.read_journal().read(), folder.path().join("journal.jsonl"));
        let line = damage.to_json(&json!(events[0]));
        std::fs::write(&path, [std::fs::read(&path).unwrap(), line, vec![b'\n']].concat()).unwrap();
        registry.journal(&[Event::new(Happening::Death, None)]);
        let found: Vec<_> = registry.read_journal().read().iter().map(|it| it.event).collect();
        assert!(found.starts_with(&[Happening::Grant, Happening::Wait]));
        assert_eq!(found.last(), Some(&Happening::Death));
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
