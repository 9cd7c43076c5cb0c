//! Whether a caller that names no scene, and cannot be remembered, means the one that is open.
//!
//! It does as long as nobody else has switched the editor's scene, which a record tells. Only the
//! holder of the lease writes that.

use serde::{Deserialize, Serialize};

use super::{Caller, Context, Errand};
use crate::error::{Code, Result};
use crate::registry::{Record, read_json, write_json};
use crate::wire::Effect;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Scenes {
    /// The last other client to open one.
    switched_by: Option<String>,
    /// The one that the command lines without a name have last worked in.
    of_shell: Option<String>,
}

impl Errand<'_> {
    /// A lease makes a command line a client of its own.
    fn is_plain_shell(&self) -> bool {
        self.client.caller == Caller::Shell && self.target.lease.is_none()
    }

    /// Refuses an edit in `open` that may be meant for another scene. Of a read, or the start of a
    /// playtest, the caller is told where it ran, and this is false.
    pub(super) async fn check_is_meant(&self, open: &str, effect: Effect) -> Result<bool> {
        let (client, instance) = (self.client, &self.target.instance);
        let way_out = match client.caller {
            Caller::Connection | Caller::NamedShell => return Ok(true),
            Caller::Request => "name yours as `scene`",
            Caller::Shell => "name yours with --scene, or give every command the same --as NAME",
        };
        let path = client.context.registry.record(Record::Scenes, instance.process);
        let read = client.context.files(move |_| read_json::<Scenes>(&path, 64 << 10)).await?;
        let Scenes { switched_by, of_shell } = read.unwrap_or_default();
        let doubt = match (switched_by, of_shell) {
            (Some(other), _) => format!("{other} has opened a scene there"),
            (_, Some(_)) if client.caller == Caller::Request => "a command line works there".into(),
            (_, Some(last)) if last != open => format!("the last command worked in {last}"),
            _ => return Ok(true),
        };
        if !effect.access.is_mutation() || effect.ends_playtest {
            client.notify(format!("this ran in {open}, which is open; {doubt}, so {way_out}"));
            return Ok(false);
        }
        let message = format!("{instance} shows {open}, which may not be your scene: {doubt}");
        Err(Code::InvalidParams.error(message).hint(format!("nothing ran; {way_out}")))
    }

    /// Before this client opens a scene.
    pub(super) async fn note_switch(&self) -> Result<()> {
        if self.is_plain_shell() {
            return Ok(());
        }
        let name = self.client.name.clone();
        self.note(move |it| it.switched_by = Some(name)).await
    }

    /// Under the lease, once this client is in `scene`.
    pub(super) async fn note_scene(&self, scene: Option<String>) -> Result<()> {
        if self.is_plain_shell() { self.note(|it| it.of_shell = scene).await } else { Ok(()) }
    }

    async fn note(&self, change: impl FnOnce(&mut Scenes) + Send + 'static) -> Result<()> {
        let context = &self.client.context;
        let path = context.registry.record(Record::Scenes, self.target.instance.process);
        let update = move |_: &Context| {
            let old: Scenes = read_json(&path, 64 << 10)?.unwrap_or_default();
            let mut new = old.clone();
            change(&mut new);
            if new == old { Ok(()) } else { write_json(&path, &new) }
        };
        context.files(update).await
    }
}
