//! The games of a replay. What is launched comes from the caller's settings, and never from a
//! record.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use super::History;
use crate::client::{Context, Progress};
use crate::error::{Code, FileContext, Result};
use crate::json::Json;
use crate::lease::Handle;
use crate::plan::{Clock, Display, Plan, Reset};
use crate::protocol::{
    Acquire, Call, Handler, KeepStart, List, Peer, Release, Restart, Stop, Verdict, Wish,
};
use crate::record::{Game, Saves, Step};
use crate::registry::{Kind, Selector};
use crate::session::Session;
use crate::settings::{Occasion, Recording, Settings, with_defaults};
use crate::{engines, launch, platform, text};

const LABEL: &str = "replay";
/// Has gmcp's addon play no faster than a person would see it.
const PACED: &str = "GMCP_PACED";
/// A replay holds its own games, so nobody waits for them.
const TTL_MS: u64 = 24 * 3600 * 1000;

#[derive(Clone, PartialEq)]
pub enum Showing {
    Nothing,
    Window,
    Video(PathBuf),
}

pub struct Stage<'a> {
    session: Arc<dyn Handler>,
    /// One for each seat.
    games: Vec<Selector>,
    lease: Option<Handle>,
    /// The lease's last game, until its games are in step.
    last_at_start: Option<String>,
    /// For saves, and for videos until they are whole.
    scratch: TempDir,
    showing: Showing,
    progress: Progress<'a>,
    pub notes: Vec<String>,
}

impl<'a> Stage<'a> {
    pub async fn set(
        context: &Context,
        history: &History,
        showing: &Showing,
        progress: Progress<'a>,
    ) -> Result<Self> {
        let context = context.apart();
        let mut settings = (*context.settings()).clone();
        // It has just been launched, and a game may write among its own sources.
        (settings.recording, settings.any_build) = (Recording::ForTheCaller, true);
        context.set_settings(settings);
        let mut stage = Self {
            session: Session::open(&context, Peer::unnamed("gmcp replay")),
            games: Vec::new(),
            lease: None,
            last_at_start: None,
            scratch: tempfile::tempdir().at("create a folder in", &std::env::temp_dir())?,
            showing: showing.clone(),
            progress,
            notes: Vec::new(),
        };
        for game in history.games() {
            let (name, mut plan) =
                (text::random(8), stage.plan(&context.settings(), game, history.is_stepped())?);
            plan.labels.insert(LABEL.into(), name.clone());
            (plan.private, plan.owner) = (Some(vec![LABEL.into()]), Some(context.process));
            launch::detach(&context, &with_defaults(plan, Occasion::Tests)?, progress).await?;
            stage.games.push(Selector::new().label(LABEL, name));
            stage.note_doubts(game).await?;
        }
        Ok(stage)
    }

    fn plan(&mut self, settings: &Settings, game: &Game, is_stepped: bool) -> Result<Plan> {
        let is_its = |name: &&String| {
            let copy = game.name.strip_prefix(name.as_str()).map(|it| it.trim_start_matches('-'));
            copy.is_some_and(|copy| copy.bytes().all(|byte| byte.is_ascii_digit()))
        };
        let name = settings.profiles.keys().rfind(is_its).map(String::as_str);
        let name = name.or(settings.usual_profile().map(|it| it.0)).unwrap_or("default");
        let none = || {
            let error = Code::InvalidParams
                .error(format!("{} has no game to launch", settings.root.display()));
            Err(error.hint("replay it in the game's folder, or name that with --project"))
        };
        let mut plan =
            settings.plan_named(name, Display::Inherit, Some(Kind::Game)).unwrap_or_else(none)?;
        if engines::opens(&plan).0 != Kind::Game {
            return none();
        } else if self.showing != Showing::Nothing && !game.addon {
            let error = Code::InvalidParams.error("only a game with gmcp's addon can be watched");
            return Err(error.hint("leave out --headed and --video"));
        }
        match &self.showing {
            Showing::Nothing => {}
            Showing::Window if !platform::has_display() => {
                let error = Code::InvalidParams.error("there is no desktop for a window");
                return Err(error.hint("make a video with --video FILE.avi"));
            }
            Showing::Window => {
                plan = engines::drawing_on(plan, Display::Inherit);
                plan.env.insert(PACED.into(), "1".into());
            }
            Showing::Video(file) => {
                let display =
                    if platform::has_display() { Display::Inherit } else { Display::Virtual };
                plan = engines::drawing_on(plan, display);
                let name = Path::new(&format!("video-{}", game.seat))
                    .with_extension(file.extension().unwrap_or_default());
                plan.video = Some(self.scratch.path().join(name));
            }
        }
        let saves = match &game.saves {
            Saves::Empty => None,
            saves => self.unpack(saves)?.or(plan.saves),
        };
        Ok(Plan {
            count: None,
            max: None,
            reset: Some(Reset::Named("none".into())),
            restart: false,
            private_data: Some(true),
            saves,
            clock: if is_stepped { Clock::Stepped } else { Clock::Real },
            seed: game.seed,
            ..plan
        })
    }

    fn unpack(&mut self, saves: &Saves) -> Result<Option<PathBuf>> {
        let folder = self.scratch.path().join(text::random(8));
        let is_there = saves.unpack(&folder)?;
        if !is_there {
            self.notes.push("the record does not have the saves that its game began with".into());
        }
        Ok(is_there.then_some(folder))
    }

    async fn note_doubts(&mut self, game: &Game) -> Result<()> {
        let selector = self.games[game.seat].clone();
        let rows = self.session.ask(List { selector }, self.progress).await?.instances;
        self.notes.extend(match (&game.build, rows.first().and_then(|row| row.build.as_ref())) {
            (Some(then), Some(now)) if then == now => None,
            (Some(then), Some(now)) => {
                Some(format!("the build is another: it was {then:.12}, and is {now:.12}"))
            }
            _ => {
                Some("the build may be another, as the sources of one of them are not known".into())
            }
        });
        let engine = rows.first().and_then(|row| row.entry.engine.as_ref());
        if let Some((then, now)) =
            game.engine.as_ref().zip(engine).filter(|(then, now)| then != now)
        {
            self.notes.push(format!("the engine is another: it was {then}, and is {now}"));
        }
        if !game.stepped {
            self.notes.push(
                "the clock was real, so only its answers are compared, and they may differ".into(),
            );
        } else if game.seed.is_none() {
            self.notes.push("it had no seed, so its random numbers were others".into());
        }
        Ok(())
    }

    /// For the next record. A game undoes what the last holder has set when an explicit lease
    /// begins or ends.
    pub async fn begin(&mut self, is_explicit: bool) -> Result<()> {
        if let Some(lease) = self.lease.take() {
            self.session.ask(Release::of(&lease), self.progress).await?;
        }
        if is_explicit {
            let needs =
                self.games.iter().map(|it| Wish { count: None, selector: it.clone() }).collect();
            let (ttl_ms, start) = (TTL_MS.try_into().ok(), Some(LABEL.into()));
            let request = Acquire { needs, ttl_ms, start, ..Acquire::default() };
            let grant = self.session.ask(request, self.progress).await?;
            self.last_at_start = grant.instances.last().map(|it| it.id.to_string());
            self.lease = Some(grant.lease);
        }
        Ok(())
    }

    /// Until then each game runs alone, as in a test's `start`.
    pub async fn put_in_step(&mut self) -> Result<()> {
        let Some((instance, lease)) = self.last_at_start.take().zip(self.lease.clone()) else {
            return Ok(());
        };
        let request = KeepStart { lease, instance, start: LABEL.into() };
        self.session.ask(request, self.progress).await.map(drop)
    }

    /// A command that could not be sent is a step too, with that error.
    pub async fn run(&mut self, seat: usize, call: Call) -> Step {
        let call = Call { selector: self.games[seat].clone(), lease: self.lease.clone(), ..call };
        let reply = self.session.send(call, self.progress).await;
        let unsent = || Step { error: reply.outcome.err(), ..Step::default() };
        reply.asides.step.map_or_else(unsent, |step| *step)
    }

    /// The next step tells of a game that has ended.
    pub async fn step(&mut self, seat: usize, frames: u64) {
        self.run(seat, Call::new("step", Json::object([("frames", Json::of(&frames))]))).await;
    }

    /// Does to each game what its pool had done, since that may not leave it as a launch does.
    pub async fn reset(&mut self, games: &[&Game]) -> Result<()> {
        for (seat, reset) in games.iter().filter_map(|game| Some((game.seat, game.reset.as_ref()?)))
        {
            self.begin(true).await?;
            let done = self.run(seat, Call::new(&reset.command, reset.args.clone())).await;
            self.notes
                .extend(done.error.map(|error| format!("its pool's reset has failed: {error}")));
        }
        Ok(())
    }

    /// Of the games under the present lease.
    pub async fn failures(&mut self) -> Result<Vec<String>> {
        let Some(lease) = self.lease.clone() else { return Ok(Vec::new()) };
        let verdict = Verdict { lease, report: None, failed: false };
        Ok(self.session.ask(verdict, self.progress).await?.failures)
    }

    pub async fn restart(&mut self, game: &Game) -> Result<()> {
        let saves = if game.saves == Saves::Kept { None } else { self.unpack(&game.saves)? };
        let (selector, lease) = (self.games[game.seat].clone(), self.lease.clone());
        let request = Restart { selector, lease, saves, ..Restart::default() };
        self.session.ask(request, self.progress).await.map(drop)
    }

    /// Ends the games, and returns their videos.
    pub async fn close(mut self) -> Result<Vec<PathBuf>> {
        for seat in 0..self.games.len() {
            // A video is whole only once its game has quit.
            if matches!(self.showing, Showing::Video(_)) {
                self.run(
                    seat,
                    Call { expect_exit: true, ..Call::new("quit", Json::empty_object()) },
                )
                .await;
            }
            // One that has ended is gone already, and any other ends with this process.
            let stop = Stop { selector: self.games[seat].clone(), force: true, ..Stop::default() };
            let _ = self.session.send(stop, &|_| ()).await;
        }
        let Showing::Video(wanted) = &self.showing else { return Ok(Vec::new()) };
        let mut parts =
            platform::files::list(self.scratch.path()).at("read", self.scratch.path())?;
        parts.retain(|part| part.is_file() && part.extension() == wanted.extension());
        parts.sort_by_key(|part| (part.as_os_str().len(), part.clone()));
        let ending = wanted.extension().unwrap_or_default().to_string_lossy();
        let later = (2..).map(|number| wanted.with_extension(format!("{number}.{ending}")));
        let keep = |(part, file): (PathBuf, PathBuf)| {
            std::fs::copy(part, &file).at("write", &file).map(|_| file)
        };
        let videos: Vec<_> = parts
            .into_iter()
            .zip([wanted.clone()].into_iter().chain(later))
            .map(keep)
            .collect::<Result<_>>()?;
        let none =
            || Code::LaunchFailed.error("the game has written no video").hint("try FILE.avi");
        if videos.is_empty() { Err(none()) } else { Ok(videos) }
    }
}
