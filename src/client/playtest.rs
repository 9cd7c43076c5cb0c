//! An editor's playtests, which are instances of their own, with holders of their own.

use super::{Client, Context, Target};
use crate::error::{Code, Result};
use crate::lease::Handle;
use crate::registry::{Instance, Kind};

/// Its value is the id of the editor.
const PLAYTEST_OF: &str = "playtest-of";

impl Context {
    /// The live games that `editor` has started.
    pub fn playtests(&self, editor: &Instance) -> Result<Vec<Instance>> {
        let unlisted = |cause| crate::Error::system("list the processes", &cause);
        let (mut live, children) =
            (self.registry.list()?, editor.process.tree().map_err(unlisted)?);
        live.retain(|game| {
            let says_so = game.identity().labels.get(PLAYTEST_OF);
            game.identity().kind == Kind::Game
                && game.process != editor.process
                && (says_so.is_some_and(|id| editor.answers_to(id))
                    || children.contains(&game.process))
        });
        Ok(live)
    }
}

impl Client {
    /// Fails if another client holds a playtest of the editor, which `what` would end.
    pub async fn spare_playtests(&self, editor: &Target, what: &str) -> Result<()> {
        let context = &self.context;
        let playtests = context.playtests(&editor.instance)?;
        let mut own = Vec::from_iter(editor.lease.clone());
        if let Some(inherited) = &context.settings().inherited_lease {
            own.extend(context.lease(&Handle::from(inherited.as_str())).await);
        }
        let is_own = |holder: &str| {
            holder == self.name || own.iter().any(|lease| lease.terms.holder == holder)
        };
        for (playtest, usage) in playtests.iter().zip(context.arbiter.overview(&playtests).await?) {
            if let Some(lease) = usage.lease.filter(|it| it.left_ms > 0 && !is_own(&it.holder)) {
                let holder = lease.holder;
                return Err(Code::Game("OTHERS_WORK".into())
                    .error(format!("{what} would end the playtest {playtest}, held by {holder}"))
                    .hint(r#"try again once it is released; "force": true ends it all the same"#));
            }
        }
        Ok(())
    }
}
