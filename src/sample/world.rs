//! The sample game's rules and its picture.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Outcome;
use crate::game::{Access, Call, Command};

/// `#` is a wall, `o` a coin and `@` the start.
const MAP: [&str; 9] = [
    "################",
    "#@..o....#....o#",
    "#.####...#.##..#",
    "#.#o.....o..#..#",
    "#.#..####...#o.#",
    "#....#o.....#..#",
    "#.##.#..###....#",
    "#o...........o.#",
    "################",
];
const TILE: usize = 16;

type Place = (i64, i64);

pub struct World {
    player: Place,
    coins: BTreeSet<Place>,
    score: i64,
    /// How often `set_score` has run. After read-then-write increments that never overlapped,
    /// it equals the score.
    writes: u64,
}

impl Default for World {
    fn default() -> Self {
        let player = places_of(b'@').next().unwrap_or_default();
        Self { player, coins: places_of(b'o').collect(), score: 0, writes: 0 }
    }
}

impl World {
    pub fn commands() -> [Command; 5] {
        [
            Command::new("state", "The player, the score and the coins left").access(Access::Read),
            Command::new("move", "Steps one tile and picks up any coin; walls are in the way")
                .optional_arg("dx", "integer")
                .optional_arg("dy", "integer"),
            Command::new("teleport", "Puts the player on a tile")
                .optional_arg("x", "integer")
                .optional_arg("y", "integer"),
            Command::new("set_score", "Sets the score").arg("score", "integer"),
            Command::new("reset", "Starts again"),
        ]
    }

    pub fn run(&mut self, call: &Call) -> Outcome {
        let (x, y) = self.player;
        let number = |name, default| call.arg::<Option<i64>>(name).map(|it| it.unwrap_or(default));
        match call.command() {
            "move" => {
                let step = (x + number("dx", 0)?.signum(), y + number("dy", 0)?.signum());
                self.enter(if is_floor(step) { step } else { self.player });
            }
            "teleport" => match (number("x", x)?, number("y", y)?) {
                place if is_floor(place) => self.enter(place),
                place => return Err(format!("{place:?} is a wall, or outside the world")),
            },
            "set_score" => (self.score, self.writes) = (call.arg("score")?, self.writes + 1),
            "reset" => *self = Self::default(),
            _ => {}
        }
        Ok(self.state())
    }

    fn enter(&mut self, place: Place) {
        self.player = place;
        self.score = self.score.saturating_add(self.coins.remove(&place).into());
    }

    pub fn state(&self) -> Value {
        let (x, y) = self.player;
        let coins = self.coins.len();
        json!({"x": x, "y": y, "score": self.score, "coins": coins, "writes": self.writes})
    }

    /// The picture's size, and its PNG.
    pub fn screenshot(&self) -> Result<(Value, Vec<u8>), png::EncodingError> {
        let (width, height) = (MAP[0].len() * TILE, MAP.len() * TILE);
        let pixels = (0..width * height).flat_map(|at| self.colour(at % width, at / width));
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&pixels.collect::<Vec<_>>())?;
        writer.finish()?;
        Ok((json!({"width": width, "height": height}), file))
    }

    fn colour(&self, x: usize, y: usize) -> [u8; 3] {
        let place = ((x / TILE) as i64, (y / TILE) as i64);
        let from_centre = |at: usize| (2 * (at % TILE) + 1).abs_diff(TILE).pow(2);
        match from_centre(x) + from_centre(y) {
            _ if !is_floor(place) => [70, 80, 110],
            ..170 if place == self.player => [80, 200, 255],
            ..64 if self.coins.contains(&place) => [255, 205, 60],
            _ => [20, 24, 36],
        }
    }
}

fn places_of(wanted: u8) -> impl Iterator<Item = Place> {
    let rows = MAP.iter().zip(0..);
    rows.flat_map(move |(row, y)| {
        row.bytes().zip(0..).filter(move |it| it.0 == wanted).map(move |it| (it.1, y))
    })
}

fn is_floor((x, y): Place) -> bool {
    let tile = || MAP.get(usize::try_from(y).ok()?)?.as_bytes().get(usize::try_from(x).ok()?);
    tile().is_some_and(|&tile| tile != b'#')
}
