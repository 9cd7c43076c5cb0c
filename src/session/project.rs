//! Which project each holder of an agent's connection works in.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::{Holder, Holders};
use crate::error::Result;
use crate::protocol::Request;
use crate::registry::{Scope, Selector, canonical};
use crate::settings::{Root, Settings, scope_around, scope_of};
use crate::sync::lock;

pub struct Projects {
    /// As they were when the connection began.
    settings: Arc<Settings>,
    root: Mutex<Root>,
}

impl Projects {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, root: Mutex::default() }
    }

    pub fn move_to(&self, root: Root) {
        *lock(&self.root) = root;
    }

    /// Brings the holder's settings up to date, if `request` chooses an instance.
    pub async fn prepare(&self, holder: &Holder, request: &mut Request) -> Result<()> {
        let selects = request.selector().is_some_and(|selector| {
            if let (Root::Folder(folder) | Root::Games(folder), Some(project)) =
                (&*lock(&self.root), &mut selector.project)
            {
                *project = folder.join(&*project);
            }
            *selector != Selector::new()
        });
        self.follow_root(holder, request).await;
        let is_attached = holder.state().attached.is_some();
        match request {
            Request::List(_) => Ok(()),
            Request::Prompts(_) => self.read_settings(holder).await.or(Ok(())),
            Request::Connect(_) => self.read_settings(holder).await,
            _ if !is_attached => self.read_settings(holder).await,
            // A half-saved gmcp.toml must not keep it from an instance that it has already.
            _ if selects || matches!(request, Request::Acquire(_)) => {
                self.read_settings(holder).await.or(Ok(()))
            }
            _ => Ok(()),
        }
    }

    /// Once the client has opened another project, a holder leaves its game in the old one. If it
    /// is in the middle of something there, it stays and is told.
    async fn follow_root(&self, holder: &Holder, request: &Request) {
        let root = lock(&self.root).clone();
        if holder.state().root == root {
            return;
        }
        let attached = holder.attached().filter(|_| holder.state().project.is_none());
        // Its next choice of an instance reports any fault in the new project's settings.
        let _ = self.read_settings(holder).await;
        let home = match &root {
            Root::Unknown => None,
            Root::Folder(folder) => scope_around(folder, |_| false, |_| false),
            Root::Games(folder) => Some(scope_of(folder)),
        };
        if let Some((old, home)) = attached.zip(home)
            && let Some(project) =
                old.identity().project.as_deref().filter(|it| !home.holds(Some(it)))
        {
            let moved = format!("the client has moved to {home}");
            let old = format!("{old} in {}", project.display());
            let has_own_task = holder.name.is_some() && holder.state().has_connected;
            if (has_own_task || holder.client.leases.remembers_any())
                && !matches!(request, Request::Connect(_))
            {
                let news = format!("{moved}, but you are still on {old}; game_connect follows");
                return holder.client.notify(news);
            }
            holder.detach();
            holder.client.notify(format!("{moved}, so calls no longer go to {old}"));
        }
        holder.state().root = root;
    }

    /// Finds the holder's project, and reads its `gmcp.toml` as it is now.
    async fn read_settings(&self, holder: &Holder) -> Result<()> {
        let first = Arc::clone(&self.settings);
        let project = holder.state().project.clone().or_else(|| first.project.clone());
        let (project, folder) = match lock(&self.root).clone() {
            Root::Unknown => (project, first.working_dir.clone()),
            Root::Folder(folder) => (project, folder),
            Root::Games(folder) => (project.or(Some(folder.clone())), folder),
        };
        let read = holder.context().files(move |_| first.read_again(project.as_deref(), &folder));
        read.await.map(|settings| holder.context().set_settings(settings))
    }

    /// A subagent goes on in the project that it has named. So does an agent that had none, or
    /// that has chosen one of its repository's.
    pub async fn note_connected(&self, holder: &Holder, named: Option<PathBuf>, all: &Holders) {
        if holder.agent.is_none() {
            return;
        }
        let named = named.as_deref().map(canonical);
        let has_home = || match holder.context().settings().scope(&[]) {
            Some(several @ Scope::Worktree(_)) => !several.holds(named.as_deref()),
            scope => scope.is_some(),
        };
        let has_chosen_before = holder.state().project.is_some();
        if named.is_some() && (holder.name.is_some() || has_chosen_before || !has_home()) {
            holder.state().project = named;
        }
        holder.state().has_connected = true;
        if holder.name.is_none() {
            all.follow_the_unnamed();
        }
        for moved in all.all().iter().filter(|it| holder.name.is_none() || it.name == holder.name) {
            // Its next choice of an instance reads them again, and reports any fault.
            let _ = self.read_settings(moved).await;
        }
    }
}
