//! The launch that a command line or a profile means under these settings.

use std::ffi::OsString;
use std::path::Path;

use super::{Profile, Settings};
use crate::engines;
use crate::error::Result;
use crate::plan::{Display, Plan};

impl Settings {
    pub fn plan(&self, command: Vec<OsString>) -> Plan {
        Plan {
            command,
            working_dir: self.working_dir.clone(),
            project: self.project.clone(),
            default_project: self.root.clone(),
            ..Plan::default()
        }
    }

    /// What an engine offers in place of a `default` profile.
    pub fn built_in_plan(&self, display: Display) -> Option<Result<Plan>> {
        let (name, root) = (Some("default".into()), &self.root);
        let (working_dir, project) = (root.clone(), Some(root.clone()));
        let plan = Plan { name, working_dir, project, display, ..self.plan(Vec::new()) };
        engines::test_pool(root, &plan)
    }

    /// A profile runs in the folder of its `gmcp.toml`.
    pub fn plan_of(&self, name: &str, profile: &Profile) -> Plan {
        let mut command: Vec<OsString> = profile.command.iter().map(Into::into).collect();
        if let Some(program) = command.first_mut() {
            *program = match Path::new(program).components().count() {
                2.. => self.root.join(&*program).into(),
                _ => engines::locate(program),
            };
        }
        Plan {
            env: profile.env.clone(),
            working_dir: self.root.clone(),
            name: Some(name.into()),
            kind: profile.kind,
            labels: profile.labels.clone(),
            project: Some(self.root.clone()),
            protocol: profile.protocol.clone(),
            token_file: profile.token_file.as_ref().map(|file| self.root.join(file)),
            url_path: profile.url_path.clone(),
            access: profile.access.clone(),
            count: profile.count,
            max: profile.max,
            idle_timeout: profile.idle_timeout,
            ports: profile.ports.clone(),
            display: profile.display,
            clock: profile.clock,
            seed: profile.seed,
            errors: profile.errors,
            restart: profile.restart,
            reset: profile.reset.clone(),
            private_data: profile.private_data,
            timeout: profile.timeout,
            ..self.plan(command)
        }
    }
}
