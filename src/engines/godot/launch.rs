//! What gmcp adds when it launches Godot, so that several editors and games coexist.

use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{PRESET, ProjectSettings, Words, defaults, pin_variable};
use crate::engines::{Reserved, start_limit};
use crate::env::{misset, parse_port};
use crate::error::{Code, Error, Result};
use crate::plan::{Clock, Display, Plan, Port, Start};
use crate::platform::{self, Moment, SizeCap};
use crate::registry::{Address, Endpoint, Kind, Protocol, canonical};

/// Programs that run the rest of their command line.
const WRAPPERS: [&str; 8] =
    ["xvfb-run", "env", "nice", "timeout", "flatpak", "prime-run", "gamemoderun", "stdbuf"];
/// What follows "godot" in the names of its builds, if not a version.
const BUILDS: [&str; 8] = ["mono", "exe", "sh", "bin", "x86", "linuxbsd", "windows", "macos"];
/// An editor's servers: the endpoint's name, its flag, and what the flag wants before the port.
const SERVERS: [(&str, &str, &str); 3] = [
    ("lsp", "--lsp-port", ""),
    ("dap", "--dap-port", ""),
    ("debug", "--debug-server", "tcp://127.0.0.1:"),
];
/// Enough for a predecessor on a pinned port to finish exiting.
const PIN_PATIENCE: Duration = Duration::from_secs(3);

/// Where the engine's own arguments start, if the command runs Godot.
fn arguments_at(plan: &Plan) -> Option<usize> {
    let stem = plan.program().file_stem().and_then(OsStr::to_str);
    let is_wrapped = stem.is_some_and(|stem| WRAPPERS.contains(&stem));
    let mut candidates = plan.command.iter().take(if is_wrapped { usize::MAX } else { 1 });
    Some(1 + candidates.position(|word| *word == PRESET.program() || names_godot(word))?)
}

/// What the command starts, if it runs Godot.
pub fn kind(plan: &Plan) -> Option<Kind> {
    arguments_at(plan).map(|at| Words(&plan.command[at..]).kind())
}

/// The words of a Godot command before the engine's own arguments, and the folder that it opens.
pub fn engine_and_project(plan: &Plan) -> Option<(&[OsString], PathBuf)> {
    let (engine, arguments) = plan.command.split_at(arguments_at(plan)?);
    let named = Words(arguments).project().unwrap_or(Path::new(""));
    let is_packed = Words(arguments).has("--main-pack");
    (!is_packed).then(|| (engine, canonical(&plan.working_dir.join(named))))
}

/// Whether a Godot with such arguments runs on `project`, which it makes its working directory.
pub fn runs_in(project: &Path, is_such: impl Fn(Words<'_>) -> bool) -> Result<bool> {
    let commands = platform::commands_in(project)
        .map_err(|cause| Error::system("list the processes", &cause))?;
    Ok(commands.iter().any(|words| {
        words.first().is_some_and(|program| names_godot(program)) && is_such(Words(words))
    }))
}

/// `godot`, `godot4`, `Godot_v4.6-stable_linux.x86_64`, but not `godot_bot.py`.
pub fn names_godot(word: &OsStr) -> bool {
    // A wrapper's `NAME=value` or `--option=value`.
    if word.to_string_lossy().split(['/', '\\']).next().is_some_and(|first| first.contains('=')) {
        return false;
    }
    let name = Path::new(word).file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let Some(rest) = name.trim_start_matches("org.godotengine.").strip_prefix("godot") else {
        return false;
    };
    let next = rest.split(['-', '_', '.']).find(|part| !part.is_empty());
    next.is_none_or(|next| {
        BUILDS.contains(&next) || next.trim_start_matches('v').starts_with(char::is_numeric)
    })
}

/// Takes the project and the kind from a Godot command, and gives an editor its own servers and a
/// game its own log file. Any other command is left alone.
pub fn adapt(start: &mut Start) -> Result<()> {
    let Some(at) = arguments_at(&start.plan) else { return Ok(()) };
    let arguments = start.plan.command[at..].to_vec();
    let godot = Words(&arguments);
    let plan = &mut start.plan;
    if plan.display == Display::Virtual && godot.has("--headless") {
        let message = "with --headless Godot draws nothing, also on a virtual display";
        return Err(Code::InvalidParams.error(message).hint("leave out --headless"));
    }
    let project = canonical(&plan.working_dir.join(godot.project().unwrap_or(Path::new(""))));
    if godot.project().is_some() {
        plan.project = Some(project.clone());
    }
    plan.kind.get_or_insert(godot.kind());
    let flags = match godot.kind() {
        Kind::Editor => own_servers(start, godot)?,
        Kind::Game => [own_log(start, godot, &project)?, clock(start, godot, &project)?].concat(),
    };
    start.plan.command.splice(at..at, flags);
    if godot.kind() == Kind::Game {
        let flags = defaults::prepare(start, godot, &project)?;
        start.plan.command.splice(at..at, flags);
    }
    Ok(())
}

/// The addon reads it for the errors from before its own start. Godot cannot be told to stop
/// writing it, and crashes if given the null device.
fn own_log(start: &mut Start, godot: Words<'_>, project: &Path) -> Result<Vec<OsString>> {
    let (given, own) = (godot.value("--log-file"), start.file("godot.log"));
    let mut logs = vec![own.clone()];
    // A Godot that the game starts logs among the saves, which may be in the registry too.
    if let Some(data) = start.env.get("GMCP_DATA_DIR").map(PathBuf::from) {
        let homes = [data.join("Library/Application Support"), data];
        let settings = ProjectSettings::read(project)?;
        let saves = homes.iter().flat_map(|home| settings.user_dirs(home));
        logs.extend(saves.map(|it| it.join("logs/godot.log")));
    }
    let cap = SizeCap::new(logs).map_err(|cause| Error::system("start a thread", &cause))?;
    start.log_cap = Some(cap);
    let file = given.map_or(own, |given| project.join(given));
    start.env.insert("GMCP_GODOT_LOG".into(), file.clone().into());
    Ok(if given.is_some() { Vec::new() } else { vec!["--log-file".into(), file.into()] })
}

/// The flags for the stepped clock, under which every frame is one step of physics.
fn clock(start: &mut Start, godot: Words<'_>, project: &Path) -> Result<Vec<OsString>> {
    if start.plan.clock != Clock::Stepped {
        return Ok(Vec::new());
    }
    start.env.insert(Clock::VARIABLE.into(), "stepped".into());
    let ticks = ProjectSettings::read(project)?.physics_ticks_per_second().to_string();
    Ok(if godot.has("--fixed-fps") { Vec::new() } else { vec!["--fixed-fps".into(), ticks.into()] })
}

/// The flags to add. Godot hides them from scripts, so only the launcher can publish the ports.
fn own_servers(start: &mut Start, godot: Words<'_>) -> Result<Vec<OsString>> {
    let mut flags = Vec::new();
    for (name, flag, prefix) in SERVERS {
        let number = match godot.value(flag) {
            Some(given) => {
                let given = given.to_string_lossy();
                parse_port(given.rsplit(':').next().unwrap_or_default()).map_err(|cause| {
                    let hint = "leave that flag out, and gmcp chooses a free port";
                    Code::InvalidParams.error(format!("{flag}: {cause}")).hint(hint)
                })?
            }
            None => {
                let number = start.reserve(Port::any()?);
                flags.extend([flag.into(), format!("{prefix}{number}").into()]);
                number
            }
        };
        let endpoint = Endpoint::new(Protocol::other(name), Address::local(number));
        start.endpoints.insert(name.into(), endpoint);
    }
    Ok(flags)
}

/// The control port that the user's pin or band demands of a Godot command; `None` if any will do.
/// A launched addon listens where it is told, so the launcher keeps these rules in its place.
pub async fn demanded_port(plan: &Plan, warn: impl Fn(String)) -> Result<Option<Reserved>> {
    let Some(kind) = kind(plan) else { return Ok(None) };
    let pin = pin_variable(kind);
    let (usual_first, usual_last) = if kind == Kind::Editor { (6550, 6560) } else { (6570, 6585) };
    if let Some(port) = variable(plan, pin)? {
        if let copies @ 2.. = plan.most_copies() {
            return Err(misset(pin, &format!("{copies} copies cannot share port {port}")));
        }
        let taken = Code::LaunchFailed
            .error(format!("port {port}, which {pin} pins, is in use"))
            .hint(format!("free that port, or change {pin}"));
        return first_free(port..=port, PIN_PATIENCE).await.ok_or(taken).map(Some);
    }
    let (min, max) = (format!("{pin}_MIN"), format!("{pin}_MAX"));
    let (first, last) = match (variable(plan, &min)?, variable(plan, &max)?) {
        (None, None) => return Ok(None),
        (first, last) => (first.unwrap_or(usual_first), last.unwrap_or(usual_last)),
    };
    if first > last {
        return Err(misset(&min, &format!("{first} is above {max} ({last})")));
    }
    if let Some(port) = first_free(first..=last, Duration::ZERO).await {
        return Ok(Some(port));
    }
    let full = format!("ports {first} to {last} ({min} and _MAX) are all in use");
    warn(format!("{full}; still trying"));
    let full = Code::LaunchFailed.error(full).hint("widen that band, or stop an instance");
    first_free(first..=last, start_limit(plan)).await.ok_or(full).map(Some)
}

async fn first_free(band: RangeInclusive<u16>, patience: Duration) -> Option<Reserved> {
    let until = Moment::now() + patience;
    loop {
        match band.clone().find_map(Port::exactly) {
            None if Moment::now() < until => tokio::time::sleep(Duration::from_millis(100)).await,
            found => return found.map(Reserved::from),
        }
    }
}

/// A port from the child's environment. A profile's `{port}` asks for gmcp's own choice.
fn variable(plan: &Plan, name: &str) -> Result<Option<u16>> {
    let inherited = || Some(std::env::var_os(name)?.to_string_lossy().into_owned());
    let value = plan.env.get(name).cloned().or_else(inherited);
    let value = value.filter(|value| !value.is_empty() && value != "{port}");
    value.map(|value| parse_port(&value).map_err(|cause| misset(name, &cause))).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn godot_is_told_from_programs_that_are_only_named_after_it() {
        let builds = [
            "/usr/bin/godot",
            "godot4",
            "godot-4",
            "Godot.exe",
            "Godot_v4.6-stable_linux.x86_64",
            "godot.linuxbsd.editor.x86_64",
            "Godot.app/Contents/MacOS/Godot",
            "org.godotengine.Godot",
        ];
        for name in builds {
            assert!(names_godot(name.as_ref()), "{name}");
        }
        for name in ["godot_bot.py", "godot-mcp", "godotenv", "/opt/godot/game", "project.godot"] {
            assert!(!names_godot(name.as_ref()), "{name}");
        }
        for setting in ["XDG_DATA_HOME=/x/godot", "--filesystem=/x/godot"] {
            assert!(!names_godot(setting.as_ref()), "{setting}");
        }
        assert!(names_godot("/opt/v=4/godot".as_ref()));
    }
}
