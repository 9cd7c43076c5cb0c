//! Publishing the editors and players that Unity's files announce.
//!
//! Once published, one stays listed while its process lives: from any folder, and through a reload
//! that removes its file. Each listing follows it to the port that it announces next.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use super::announcement::{self, Announcement, status_files};
use super::{BRIDGE, is_it};
use crate::platform::{Listener, Process};
use crate::registry::{Entry, Identity, Instance, InstanceId, Kind, Registry, Unusable};

pub fn discover(registry: &Registry, live: &mut Vec<Instance>) -> Unusable {
    let (mut unusable, mut bridges) = (Vec::new(), Vec::<(_, Announcement)>::new());
    let list = |dir: PathBuf| status_files(&dir).map_err(|cause| unusable.push((dir, cause))).ok();
    for file in announcement::status_dir().and_then(list).into_iter().flatten() {
        match Announcement::of_bridge(&file) {
            Ok(found) => bridges.extend(found.map(|found| (file, found))),
            Err(cause) => unusable.push((file, cause)),
        }
    }
    let known = live.iter().filter(|it| is_it(it)).filter_map(|it| it.identity().project.clone());
    let mut folders: BTreeSet<_> = registry.folders_to_look_in();
    folders.extend(known.chain(bridges.iter().map(|(_, it)| it.project.clone())));
    // First, so that an editor with both packages is driven through Unity's own.
    for (folder, kind) in folders.iter().flat_map(|it| [(it, Kind::Editor), (it, Kind::Game)]) {
        let found = Announcement::of_pipeline(folder, kind);
        if let Err(cause) =
            found.and_then(|it| it.iter().try_for_each(|it| adopt(registry, it, live)))
        {
            unusable.push((folder.join(announcement::descriptor(kind)), cause));
        }
    }
    for (file, found) in &bridges {
        let is_outbid = bridges.iter().any(|(_, other)| found.is_outbid_by(other));
        if !is_outbid && let Err(cause) = adopt(registry, found, live) {
            unusable.push((file.clone(), cause));
        }
    }
    unusable
}

fn adopt(registry: &Registry, found: &Announcement, live: &mut Vec<Instance>) -> io::Result<()> {
    let is_of_project = |it: &&Instance| it.identity().project.as_ref() == Some(&found.project);
    // A project has one editor. Finding a process by its port is slow, so this comes first.
    let is_its_editor = |it: &&Instance| is_of_project(it) && it.identity().kind == Kind::Editor;
    if found.kind == Kind::Editor && is_known(found, live.iter().filter(is_its_editor)) {
        return Ok(());
    }
    let Some(process) = found.process()? else { return Ok(()) };
    let entries = || live.iter().filter(|it| it.process == process && is_it(it));
    // A file that gives no pid may be about an editor that has had this port before.
    let is_anothers = found.control.protocol == BRIDGE && !entries().all(|it| is_of_project(&it));
    if is_anothers || is_known(found, entries()) || registry.may_be_launching(process, live) {
        return Ok(());
    }
    let id = id_of(process);
    // One that gmcp has launched keeps its name when it moves.
    let known = live.iter().find(|it| it.process == process).map(|it| it.identity().name.clone());
    let folder = || found.project.file_name().unwrap_or_default().to_string_lossy().into();
    let name = known.unwrap_or_else(folder);
    let (kind, project) = (found.kind, Some(found.project.clone()));
    let identity = Identity { kind, project, ..Identity::with_id(id, name) };
    let mut entry = Entry::new(identity, process, found.control.clone());
    found.describe(&mut entry);
    entry.started_at = process.started_at();
    let listeners = Listener::on(found.control.address.port())?;
    entry.held_port = Process::holding(&listeners, &[process])?.is_some();
    registry.adopt(entry, process, live);
    Ok(())
}

/// Whether the entries of one process need no news of `found`. It keeps the protocol that it has.
fn is_known<'a>(found: &Announcement, entries: impl Iterator<Item = &'a Instance>) -> bool {
    // Once it has moved and so has an entry of ours, that is the one which clients dial.
    let dialled = entries.filter(|it| is_it(it)).max_by_key(|it| *it.id() == id_of(it.process));
    dialled
        .is_some_and(|it| found.is_in(&it.entry) || it.control().protocol != found.control.protocol)
}

/// The same for every reader, and new at every launch.
fn id_of(process: Process) -> InstanceId {
    InstanceId::derived("un", process)
}
