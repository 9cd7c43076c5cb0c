//! How soon a waiter has the lease, after a release and after the holder's death.

use crate::Result;
use crate::bare::Watched;
use crate::queue::Queue;
use crate::report::{Goal, Row};
use crate::timing::Turns;

pub fn rows() -> Result<Vec<Row>> {
    let (mut released, mut killed) = (Queue::new()?, Queue::new()?);
    let watched = Watched::new()?;
    let [released, killed, rename] = Turns::single(150).medians([
        &mut || released.release(),
        &mut || killed.kill(),
        &mut || watched.rename_seen(),
    ])?;
    let rename = (Watched::NAME, rename);
    Ok(vec![
        Row::timed(("release to the waiter's grant", released), rename, Goal::Within(5.0)),
        Row::timed(("holder killed to the waiter's grant", killed), rename, Goal::Within(20.0)),
    ])
}
