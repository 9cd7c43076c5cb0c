//! `gmcp ls --watch`.

use std::io::{IsTerminal, Stdout, stdout};
use std::time::Duration;

use crossterm::terminal::{self, ClearType};
use crossterm::{cursor, execute, queue, style::Print};
use serde_json::{Value, json};

use super::registry::lone_resources;
use super::{Shell, table};
use crate::client::Listed;
use crate::error::{Error, Result};
use crate::platform::Watch;
use crate::protocol::{List, Peer};
use crate::registry::Selector;
use crate::remote::{Choice, Venue};
use crate::text;

/// Leases and mutations change without a change in the watched folder.
const REFRESH: Duration = Duration::from_millis(100);

pub async fn run(shell: &Shell, venue: &Venue, selector: &Selector) -> Result<()> {
    let session = venue.open(Peer::unnamed("gmcp ls"));
    let watch = Watch::new(&shell.registry.instances_dir());
    let (place, refresh) = match &shell.choice {
        Some(Choice::Remote(place) | Choice::Farm(place)) => (place.clone(), REFRESH * 5),
        None => (shell.registry.dir().display().to_string(), REFRESH),
    };
    let terminal = |cause| Error::system("draw on the terminal", &cause);
    let is_live = stdout().is_terminal() && !shell.output.json;
    let mut screen = is_live.then(Screen::enter).transpose().map_err(terminal)?;
    let mut last = None;
    loop {
        let reply = session.send(List { selector: selector.clone() }, &|_| ()).await;
        let rows = reply.outcome?.instances;
        let warnings = reply.asides.notices.into_iter().map(|it| format!("warning: {it}\n"));
        let held = lone_resources(&*session).await.into_iter().map(|line| line + "\n");
        let below = text::printable_lines(&String::from_iter(held.chain(warnings)));
        let below = below + &of_farm(venue).await;
        match &mut screen {
            Some(screen) => screen.draw(&(frame(&place, &rows) + &below)).map_err(terminal)?,
            None if last.replace((gist(&rows), below.clone())) == last => {}
            None if shell.output.json => shell.output.data(&rows)?,
            None => shell.output.raw(&(table::live(&rows) + &below + "\n"))?,
        }
        watch.changed(refresh).await;
    }
}

/// A farm's hosts and its queue.
async fn of_farm(venue: &Venue) -> String {
    match venue {
        #[cfg(feature = "farm")]
        Venue::Far(crate::remote::Hosts::Farm(farm), _) => match farm.survey().await {
            Ok(survey) => format!("\n{}", super::farm::tables(&survey)),
            Err(error) => text::printable_lines(&format!("\nwarning: {error}\n")),
        },
        _ => String::new(),
    }
}

/// What the rows say, without the times that change at every look.
fn gist(rows: &[Listed]) -> Vec<Value> {
    let gist = |Listed { entry, usage, .. }: &Listed| {
        let fence = usage.lease.as_ref().map(|lease| lease.fence);
        let mutation = usage.mutation.as_ref().map(|mutation| &mutation.command);
        let queue: Vec<_> = usage.queue.iter().map(|waiter| &waiter.holder).collect();
        json!([entry.identity.id, usage.state, fence, mutation, queue])
    };
    rows.iter().map(gist).collect()
}

fn frame(place: &str, rows: &[Listed]) -> String {
    let held = rows.iter().filter(|row| row.usage.lease.is_some()).count();
    let place = text::printable(place);
    format!("{} live, {held} held (Ctrl-C to quit)  {place}\n\n{}", rows.len(), table::live(rows))
}

/// The terminal's alternate screen, until this is dropped.
struct Screen(Stdout);

impl Screen {
    fn enter() -> std::io::Result<Self> {
        let mut out = stdout();
        execute!(out, terminal::EnterAlternateScreen, terminal::DisableLineWrap, cursor::Hide)?;
        Ok(Self(out))
    }

    /// Writes over the last frame, since clearing it first would flicker.
    fn draw(&mut self, frame: &str) -> std::io::Result<()> {
        let height = usize::from(terminal::size()?.1).max(4);
        let mut lines: Vec<_> = frame.lines().map(String::from).collect();
        if lines.len() >= height {
            let hidden = lines.drain(height - 2..).count();
            lines.push(format!("… and {hidden} more; narrow the view with a selector"));
        }
        queue!(self.0, cursor::MoveTo(0, 0))?;
        for line in lines {
            queue!(self.0, terminal::Clear(ClearType::CurrentLine), Print(line), Print("\r\n"))?;
        }
        execute!(self.0, terminal::Clear(ClearType::FromCursorDown))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        use terminal::{EnableLineWrap, LeaveAlternateScreen};
        let _ = execute!(self.0, cursor::Show, EnableLineWrap, LeaveAlternateScreen);
    }
}
