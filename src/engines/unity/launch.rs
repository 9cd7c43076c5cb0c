//! Launching an editor or a player, neither of which can be told a port.

use std::io;
use std::path::{Path, PathBuf};

use super::announcement::{self, Announcement, STATUS_DIR};
use super::{BRIDGE, MARKER, PIPELINE};
use crate::error::{Code, FileContext, Result};
use crate::plan::{Adapter, Lookup, Plan, Sighting, Start};
use crate::platform::files;
use crate::registry::{Entry, Kind, Protocol, canonical};
use crate::text;

pub const PROJECT_PATH: &str = "-projectPath";
/// In the order of choice.
const PACKAGES: [(&str, Protocol); 2] =
    [("com.unity.pipeline", PIPELINE), ("com.coplaydev.unity-mcp", BRIDGE)];

/// The project that an editor's command line opens.
pub fn project(plan: &Plan) -> Option<PathBuf> {
    let pair = plan.command.windows(2).rfind(|pair| pair[0].eq_ignore_ascii_case(PROJECT_PATH))?;
    Some(canonical(&plan.working_dir.join(&pair[1]))).filter(|it| it.join(MARKER).is_file())
}

pub fn recognise(plan: &mut Plan) {
    let is_meant = [Some(PIPELINE), Some(BRIDGE), Some(Protocol::NONE)].contains(&plan.protocol);
    if let Some(project) = project(plan).filter(|_| is_meant) {
        (plan.kind, plan.project) = (plan.kind.or(Some(Kind::Editor)), Some(project));
    }
}

/// The protocol of the package that `project` has.
pub fn installed(project: &Path) -> Result<Option<Protocol>> {
    for (name, protocol) in PACKAGES {
        // The lock file has the dependencies of dependencies too.
        let lists = |file| {
            let path = project.join("Packages").join(file);
            let bytes = files::read(&path, 16 << 20).at("read", &path)?.unwrap_or(b"{}".into());
            let listed = text::parse_json::<serde_json::Value>(&bytes).map_err(io::Error::other);
            listed.map(|listed| !listed["dependencies"][name].is_null()).at("read", &path)
        };
        let is_embedded = project.join("Packages").join(name).is_dir();
        if is_embedded || lists("manifest.json")? || lists("packages-lock.json")? {
            return Ok(Some(protocol));
        }
    }
    Ok(None)
}

pub fn hint(plan: &Plan) -> Option<&'static str> {
    match &plan.protocol {
        Some(it) if *it == PIPELINE => {
            Some("an editor needs com.unity.pipeline, and a player a development build with it")
        }
        Some(it) if *it == BRIDGE => Some("set MCP for Unity's transport to stdio, in its window"),
        _ => None,
    }
}

pub fn prepare(start: &mut Start) -> Result<()> {
    let (plan, project) = (&start.plan, project(&start.plan));
    let is_bridge = plan.protocol == Some(BRIDGE);
    if !is_bridge && plan.protocol != Some(PIPELINE) {
        return Ok(());
    }
    if plan.most_copies() > 1 {
        let cause =
            "Unity opens a project once, and copies of a player overwrite each other's token";
        let hint = "start one from each copy of the folder, such as each git worktree";
        return Err(Code::InvalidParams.error(cause).hint(hint));
    }
    // The bridge may also be among the project's assets. An editor with neither would never listen.
    if let Some(project) = project.as_ref().filter(|_| !is_bridge)
        && installed(project)? != Some(PIPELINE)
    {
        return Err(Code::LaunchFailed
            .error(format!("{} lacks the package com.unity.pipeline", project.display()))
            .hint("add it in Unity's Package Manager, or use --protocol unity-bridge or none"));
    }
    let kind = if project.is_some() { Kind::Editor } else { plan.kind.unwrap_or_default() };
    // A player's descriptor is beside the program, or on macOS at the top of its bundle.
    let program = canonical(&plan.working_dir.join(plan.program()));
    let guesses = program.ancestors().take(3).chain([plan.working_dir.as_path()]);
    let folders = project.map_or_else(|| guesses.map(Into::into).collect(), |it| vec![it]);
    let status_dir = start.env.get(STATUS_DIR).map(PathBuf::from).or_else(announcement::status_dir);
    if is_bridge {
        start.env.entry("UNITY_MCP_ALLOW_BATCH".into()).or_insert("1".into());
    }
    start.adapter = Some(Box::new(Child { is_bridge, kind, folders, status_dir, found: None }));
    Ok(())
}

struct Child {
    is_bridge: bool,
    kind: Kind,
    folders: Vec<PathBuf>,
    status_dir: Option<PathBuf>,
    found: Option<Announcement>,
}

impl Child {
    /// A file that cannot be read may be half written, and is looked at again.
    fn announcements(&self) -> io::Result<Vec<Announcement>> {
        let read: Vec<_> = if self.is_bridge {
            let files = self.status_dir.as_deref().map(announcement::status_files);
            files.transpose()?.iter().flatten().map(|it| Announcement::of_bridge(it)).collect()
        } else {
            self.folders.iter().map(|it| Announcement::of_pipeline(it, self.kind)).collect()
        };
        Ok(read.into_iter().flatten().flatten().filter(|found| !found.is_starting).collect())
    }
}

impl Adapter for Child {
    fn look(&mut self, _: u16, on: Lookup<'_>) -> io::Result<Sighting> {
        for found in self.announcements()? {
            // The file of an earlier run may name the same port, with another token.
            if let Sighting::Own(process, address) = on(found.control.address.port())?
                && found.process()? == Some(process)
            {
                self.found = Some(found);
                return Ok(Sighting::Own(process, address));
            }
        }
        Ok(Sighting::NotYet)
    }

    fn describe(&self, entry: &mut Entry) {
        self.found.iter().for_each(|found| found.describe(entry));
    }
}
