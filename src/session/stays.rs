//! The file in which the names of command lines are remembered, as each command is a process.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::client::Context;
use crate::error::Result;
use crate::lease::{Fence, Handle};
use crate::platform::Process;
use crate::registry::{Identity, read_json, wait_for_lock, write_json};

const FILE: &str = "names.json";
const MOST: usize = 1024;
/// A stay with an instance that has ended is kept among so many, so that its name can be told.
const RECENT: usize = 64;

/// What one name has on one instance or resource.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stay {
    pub name: String,
    /// The project that it was working in.
    pub root: PathBuf,
    pub process: Process,
    pub identity: Identity,
    pub scene: Option<String>,
    /// An explicit one. A lost one stays, so that commands fail until the name asks again.
    pub lease: Option<Handle>,
    /// The last grant that it knows of.
    pub fence: Option<Fence>,
}

/// The latest is at the end.
pub async fn read(context: &Context) -> Result<Vec<Stay>> {
    let path = context.registry.dir().join(FILE);
    Ok(context.files(move |_| read_json(&path, 64 << 20)).await?.unwrap_or_default())
}

pub async fn change(context: &Context, change: impl Fn(&mut Vec<Stay>)) -> Result<()> {
    let old = read(context).await?;
    let mut stays = old.clone();
    change(&mut stays);
    if stays == old {
        return Ok(());
    }
    let path = context.registry.dir().join(FILE);
    let _lock = wait_for_lock(&path.with_extension("lock")).await?;
    stays = read(context).await?;
    change(&mut stays);
    let recent = stays.split_off(stays.len().saturating_sub(RECENT));
    stays.retain(|it| !context.is_dead(it.process));
    stays.extend(recent);
    stays.drain(..stays.len().saturating_sub(MOST));
    context.files(move |_| write_json(&path, &stays)).await
}

/// Ends the stays that `is_over`, but for the scenes.
pub async fn leave(context: &Context, is_over: impl Fn(&Stay) -> bool) -> Result<()> {
    let keep = |stay: &mut Stay| {
        let is_left = is_over(stay);
        stay.lease.take_if(|_| is_left);
        !is_left || stay.scene.is_some()
    };
    change(context, |stays| stays.retain_mut(keep)).await
}
