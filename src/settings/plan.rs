//! The launch that a command line or a profile means under these settings.

use std::ffi::OsString;
use std::path::Path;

use super::{Profile, Settings};
use crate::engines;
use crate::error::Result;
use crate::plan::{Display, Plan, Reset};
use crate::platform;
use crate::registry::Kind;

/// What a launch is for, which decides its defaults.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// A test runner's own pool.
    Tests,
    /// `gmcp run` of a profile.
    Profile,
    /// An agent's launch, or a command as it was typed.
    Other,
}

/// `plan` with the safe value of whatever it leaves open, and checked.
pub fn with_defaults(mut plan: Plan, occasion: Occasion) -> Result<Plan> {
    let (is_game, known) = (engines::opens(&plan).0 == Kind::Game, engines::game(&plan));
    // Any other is one window that a person has asked to see.
    let suits_tests = |game: &engines::Game| {
        let is_default = plan.name.as_deref() == Some("default");
        is_default || !game.has_window || plan.count.is_some() || plan.max.is_some()
    };
    let resets = match occasion {
        Occasion::Tests => is_game,
        Occasion::Profile => known.as_ref().is_some_and(suits_tests),
        Occasion::Other => false,
    };
    if resets && plan.reset.is_none() {
        plan.reset = Some(Reset::Named("relaunch".into()));
        plan.is_reset_implied = known.as_ref().is_none_or(|game| game.has_window);
    }
    plan.reset.take_if(|reset| *reset == Reset::Named("none".into()));
    plan.is_for_tests = occasion == Occasion::Tests || plan.reset.is_some();
    // A profile that sets the variable itself has said where its saves are.
    let of_profile = plan.env.contains_key(platform::DATA_HOME_VARIABLE).then_some(false);
    let is_usual = (is_game && (known.is_some() || plan.is_for_tests)) || plan.saves.is_some();
    plan.private_data = plan.private_data.or(of_profile).or(is_usual.then_some(true));
    plan.checked()
}

/// As people write one, on any system.
fn as_glob(text: &str) -> String {
    let (sign, glob) = text.trim().split_at(usize::from(text.trim().starts_with('!')));
    let glob = glob.replace('\\', "/");
    format!("{sign}{}", glob.trim_start_matches("res://").trim_start_matches("./"))
}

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
    pub fn built_in_plan(&self, display: Display, kind: Option<Kind>) -> Option<Result<Plan>> {
        let (name, root) = (Some("default".into()), &self.root);
        let (working_dir, project) = (root.clone(), Some(root.clone()));
        let plan = Plan { name, working_dir, project, display, kind, ..self.plan(Vec::new()) };
        engines::built_in(root, &plan)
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
            saves: profile.saves.as_ref().map(|folder| self.root.join(folder)),
            sources: profile.sources.iter().map(|it| as_glob(it)).collect(),
            timeout: profile.timeout,
            ..self.plan(command)
        }
    }
}
