//! What a farm keeps in etcd. None of it is secret, and none of it is trusted.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::lease::can_satisfy;
use crate::protocol::{Wants, accepts};
use crate::registry::{Identity, InstanceId, Kind, Labels};

/// By a host's name: its [`Member`].
pub const HOSTS: &str = "gmcp/1/hosts/";
/// By a host's name: each [`Holding`]. It changes often, so nobody watches it.
pub const USAGE: &str = "gmcp/1/usage/";
/// By a host's name: whether it is to drain, until it has taken note.
pub const ORDERS: &str = "gmcp/1/orders/";
/// By client and number: a [`Ticket`]. The revision of its creation is its place.
pub const QUEUE: &str = "gmcp/1/queue/";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// Of its registry, to tell a restart from another machine with the same name.
    pub id: String,
    pub reach: String,
    pub draining: bool,
    /// What it has, or could start.
    pub games: Vec<Game>,
}

/// It has no id, so that a relaunch changes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Game {
    pub name: String,
    pub kind: Kind,
    pub labels: Labels,
    /// The name of its project's folder, whose path differs between hosts.
    pub project: Option<String>,
    /// The one that a test would get.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    pub instance: String,
    pub holder: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub holder: String,
    pub wants: Wants,
    pub ttl_ms: Option<u64>,
    /// The hosts that its client cannot reach.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_on: Vec<String>,
    /// Written by the host that keeps a grant for it. Only its client takes this away again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub host: String,
    pub reach: String,
    pub offer: String,
}

impl Game {
    pub fn of(
        Identity { name, kind, labels, project, .. }: Identity,
        build: Option<String>,
    ) -> Self {
        let project =
            project.as_deref().and_then(Path::file_name).map(|it| it.to_string_lossy().into());
        Self { name, kind, labels, project, build }
    }

    pub fn identity(&self) -> Identity {
        let Self { name, kind, labels, project, .. } = self.clone();
        let id = InstanceId::try_from("-".to_owned()).unwrap_or_else(|_| InstanceId::random());
        Identity { kind, labels, project: project.map(Into::into), ..Identity::with_id(id, name) }
    }
}

impl Member {
    /// Whether it has enough that match, however long they stay taken.
    pub fn could_serve(&self, wants: &Wants) -> bool {
        let needs = wants.needs();
        let will_do = |game: &&Game| {
            let mut filters = needs.iter().map(|need| &need.filter);
            filters.any(|it| accepts(&wants.builds, it, game.build.as_deref()))
        };
        can_satisfy(
            &needs,
            &[],
            &Vec::from_iter(self.games.iter().filter(will_do).map(Game::identity)),
        )
    }
}
