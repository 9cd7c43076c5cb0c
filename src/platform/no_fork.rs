//! What stands for `fork` on the systems that have none.

use std::convert::Infallible;
use std::io::{self, PipeWriter};
use std::path::PathBuf;

use super::{Age, Process, Tether, Unfit};

const OBSTACLE: &str = "only x86-64 Linux can fork a game";
pub const FORK_OBSTACLE: Option<&str> = Some(OBSTACLE);

pub struct Frozen(Infallible);

pub struct Fork {
    pub process: Process,
    never: Infallible,
}

impl Frozen {
    pub async fn copy_of<T>(
        _: Process,
        _: Age,
        _: impl FnOnce(Vec<PathBuf>) -> Result<T, Unfit>,
    ) -> Result<(Self, T), Unfit> {
        Err(Unfit::Lasting(OBSTACLE.into()))
    }

    pub async fn fork(&self, _: &mut Tether, _: [PipeWriter; 2]) -> io::Result<Fork> {
        match self.0 {}
    }
}

impl Fork {
    pub async fn wait(&mut self) -> io::Result<i32> {
        match self.never {}
    }
}
