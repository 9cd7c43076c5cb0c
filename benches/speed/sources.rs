//! What the size of a project adds to a lease, when nothing in it has changed.

use gmcp::Selector;
use gmcp::harness::Request;
use serde_json::json;

use crate::Result;
use crate::report::{Goal, Row};
use crate::stage::{Stage, Talking};
use crate::timing::{Turns, time};

/// A project with so many sources, its supervised game, and a request for that.
fn project(files: usize) -> Result<(Request, Talking, Stage)> {
    let stage = Stage::new()?;
    for number in 0..files {
        let folder = stage.home().join(format!("src/{}", number / 20));
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join(format!("{number}.gd")), format!("const N := {number}\n"))?;
    }
    let command = json!([env!("CARGO_BIN_EXE_gmcp"), "sample"]);
    let profile = format!("[profiles.default]\ncommand = {command}\nsources = ['src']\n");
    std::fs::write(stage.home().join("gmcp.toml"), profile)?;
    let mut game = Talking::start(stage.gmcp("run"))?;
    game.await_line("is live")?;
    let request = Request::new().registry(stage.registry());
    Ok((request.selector(Selector::new().project(stage.home())), game, stage))
}

pub fn rows() -> Result<Vec<Row>> {
    let (small, large) = (project(20)?, project(20_000)?);
    let [few, many] = Turns { rounds: 50, each: 20 }
        .medians([&mut || time(|| Ok(small.0.acquire().map(drop)?)), &mut || {
            time(|| Ok(large.0.acquire().map(drop)?))
        }])?;
    let measured = ("acquire and release, with 20,000 sources", many);
    Ok(vec![Row::timed(measured, ("with 20", few), Goal::Within(2.0))])
}
