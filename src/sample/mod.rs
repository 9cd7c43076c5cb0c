//! The sample game: a player who collects coins, and an editor for it. It uses only the public
//! [`crate::game`] API, so it is also that API's longer example.

mod editor;
mod world;

use std::io::Write;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::game::{Access, Builder, Call, Command};
use crate::{Kind, Result};
use editor::Editor;
use world::World;

const FRAME: Duration = Duration::from_millis(16);

/// What a command gives its caller, or why not.
type Outcome = Result<Value, String>;

/// Plays until `quit` is called or `should_stop` says so.
pub fn run(builder: Builder, kind: Kind, should_stop: impl Fn() -> bool) -> Result<()> {
    let own = [
        Command::new("screenshot", "A PNG of the world").access(Access::Read),
        Command::new("wait", "Lets the game run for a while; a mutation in flight until then")
            .arg("ms", "integer"),
        Command::new("quit", "Ends the game"),
    ];
    let mut editor = (kind == Kind::Editor).then(Editor::default);
    let editing = editor.iter().flat_map(|_| Editor::commands());
    let commands = World::commands().into_iter().chain(own).chain(editing);
    let mut game = commands.fold(builder, Builder::command).publish()?;
    log(&format!("sample {kind} listening on {}", game.address()));

    let mut world = World::default();
    let mut waiting: Vec<(Instant, Call)> = Vec::new();
    while !should_stop() {
        let due = waiting.extract_if(.., |(until, _)| *until <= Instant::now());
        due.for_each(|(_, call)| call.reply(world.state()));
        if let Some(editor) = &editor {
            game.set_scene(Some(&editor.open));
            game.set_scanning(editor.is_scanning());
        }
        let Some(call) = game.wait(FRAME) else { continue };
        log(&format!("{} {}", call.command(), Value::from(call.args())));
        let outcome = match call.command() {
            "quit" => {
                call.reply(world.state());
                break;
            }
            "screenshot" => match world.screenshot() {
                Ok((size, png)) => {
                    call.reply_with_image(size, &png);
                    continue;
                }
                Err(cause) => Err(cause.to_string()),
            },
            "wait" => match call.arg::<u32>("ms") {
                Ok(ms) => {
                    waiting.push((Instant::now() + Duration::from_millis(ms.into()), call));
                    continue;
                }
                Err(cause) => Err(cause),
            },
            _ => editor.as_mut().and_then(|it| it.run(&call)).unwrap_or_else(|| world.run(&call)),
        };
        match outcome {
            Ok(data) => call.reply(data),
            Err(cause) => call.fail_with("INVALID_PARAMS", cause, "see `gmcp commands`"),
        }
    }
    log(&format!("sample {kind} ended: {}", json!(world.state())));
    Ok(())
}

fn log(line: &str) {
    let _ = writeln!(std::io::stdout(), "{}", crate::text::printable(line));
}
