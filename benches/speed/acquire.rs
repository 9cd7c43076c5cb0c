//! Taking and releasing a lease that nobody else wants, through the library.

use gmcp::Selector;
use gmcp::harness::Request;

use crate::Result;
use crate::bare::Replaced;
use crate::report::{Goal, Row};
use crate::stage::Stage;
use crate::timing::{Turns, time};

pub fn rows() -> Result<Vec<Row>> {
    let (stage, file) = (Stage::new()?, Replaced::new()?);
    let _game = stage.sample()?;
    let request = Request::new().registry(stage.registry());
    let request = request.selector(Selector::new().instance("sample"));
    // As a test does, it works in its game's folder.
    let started_in = std::env::current_dir()?;
    std::env::set_current_dir(stage.home())?;
    let [ours, bare] = Turns { rounds: 50, each: 20 }
        .medians([&mut || time(|| Ok(request.acquire().map(drop)?)), &mut || {
            time(|| file.step().and_then(|()| file.step()))
        }])?;
    std::env::set_current_dir(started_in)?;
    let bare = ("two bare lock-read-write-rename steps", bare);
    Ok(vec![Row::timed(("acquire and release, uncontended", ours), bare, Goal::Within(2.0))])
}
