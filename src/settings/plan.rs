//! The launch that a command line or a profile means under these settings.

use std::ffi::OsString;
use std::path::Path;

use super::{Profile, Settings};
use crate::engines;
use crate::error::{Code, Error, Result};
use crate::plan::{Display, Plan, Reset};
use crate::platform;
use crate::registry::{Entry, Kind, Rules};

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

    /// The one that tests get unless they name another: `default`, or the only one.
    pub fn usual_profile(&self) -> Option<(&str, &Profile)> {
        let only = || self.profiles.first_key_value().filter(|_| self.profiles.len() == 1);
        self.profiles.get_key_value("default").or_else(only).map(|(name, it)| (name.as_str(), it))
    }

    /// A holder's `own` come before those of the game's profile. A game of this project that was
    /// started by hand goes by the usual profile, so that watching a test does not change its result.
    pub fn rules_for(&self, entry: &Entry, own: &Rules) -> Rules {
        let is_by_hand =
            entry.slot.is_none() && entry.identity.project.as_ref() == Some(&self.root);
        let profile = self.usual_profile().filter(|_| is_by_hand);
        let usual = profile.map_or_else(|| entry.rules.clone(), |(_, it)| it.rules());
        let allow_errors = [usual.allow_errors, own.allow_errors.clone()].concat();
        Rules { errors: own.errors.or(usual.errors), allow_errors }
    }

    /// That of a profile, or of the one that is built in.
    pub fn plan_named(&self, name: &str, on: Display, kind: Option<Kind>) -> Option<Result<Plan>> {
        match self.profiles.get(name) {
            Some(profile) => Some(Ok(self.plan_of(name, profile))),
            None => self.built_in_plan(on, kind).filter(|_| name == "default"),
        }
    }

    pub fn no_profile(&self, name: &str) -> Error {
        let known = Vec::from_iter(self.profiles.keys().map(String::as_str)).join(", ");
        let known = if known.is_empty() { known } else { format!(", or a profile: {known}") };
        let file = self.root.join("gmcp.toml");
        Code::InvalidParams
            .error(format!("there is no command, and no profile {name:?} in {}", file.display()))
            .hint(format!("give the command after --, as in `gmcp run -- ./game`{known}"))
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
            rules: profile.rules(),
            restart: profile.restart,
            reset: profile.reset.clone(),
            fork: profile.fork,
            private_data: profile.private_data,
            saves: profile.saves.as_ref().map(|folder| self.root.join(folder)),
            sources: profile.sources.iter().map(|it| as_glob(it)).collect(),
            timeout: profile.timeout,
            ..self.plan(command)
        }
    }
}
