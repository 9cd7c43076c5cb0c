//! What gmcp adds when it launches Godot, so that several editors and games coexist.

use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::export::Export;
use super::{PRESET, ProjectSettings, Words, defaults, pin_variable};
use crate::engines::preset::inside_bundle;
use crate::engines::{Reserved, start_limit};
use crate::env::{misset, parse_port};
use crate::error::{Code, Error, Result};
use crate::plan::{Clock, Display, Plan, Port, Start};
use crate::platform::{self, Moment, SizeCap};
use crate::registry::{Address, Endpoint, Kind, Protocol, canonical};

/// Programs that run the rest of their command line.
const WRAPPERS: &str =
    "xvfb-run env nice timeout flatpak prime-run gamemoderun stdbuf steam-run mangohud";
/// What follows "godot" in the names of its builds, if not a version: a flavour, a channel, a
/// platform as Godot or Steam spells it, or the file's ending.
const BUILDS: &str = "mono dotnet net sharp engine editor console headless double \
                      stable beta rc dev git nightly latest \
                      linux linuxbsd x11 windows win32 win64 macos osx x86 arm32 arm64 \
                      exe sh bat cmd bin app appimage";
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
    let is_wrapper =
        |word: &Path| WRAPPERS.split(' ').any(|it| word.file_stem() == Some(it.as_ref()));
    let is_wrapped = is_wrapper(plan.program());
    let is_engine = |at: &usize| {
        let (word, rest) = (&plan.command[*at], Words(&plan.command[at + 1..]));
        let is_option = |word: &OsString| word.as_encoded_bytes().starts_with(b"-");
        // A pack says that this is Godot under any name, unless a script or a program comes first.
        let has_pack = rest.has("--main-pack") && rest.0.first().is_some_and(is_option);
        let is_such = |file: PathBuf| {
            (has_pack && !is_wrapper(word.as_ref()))
                || names_godot(file.as_os_str())
                || Export::of(&file).is_some()
        };
        *word == PRESET.program() || names_godot(word) || locate(plan, word).is_some_and(is_such)
    };
    Some(
        1 + (0..plan.command.len())
            .take(if is_wrapped { usize::MAX } else { 1 })
            .find(is_engine)?,
    )
}

/// The program that `word` names, through links, and inside a macOS application.
fn locate(plan: &Plan, word: &OsStr) -> Option<PathBuf> {
    let folders = plan.env.get("PATH").map(OsString::from).or_else(|| std::env::var_os("PATH"));
    let found = inside_bundle(&plan.working_dir.join(word))
        .or_else(|| which::which_in(word, folders, &plan.working_dir).ok());
    dunce::canonicalize(found?).ok()
}

/// The engine's file, or the word for it if it has none, as in a Flatpak.
pub fn engine_file(plan: &Plan) -> Option<PathBuf> {
    let word = &plan.command[arguments_at(plan)? - 1];
    Some(locate(plan, word).unwrap_or_else(|| word.into()))
}

/// The export that the command runs.
pub fn export(plan: &Plan) -> Option<Export> {
    let (program, arguments) = (engine_file(plan)?, Words(&plan.command[arguments_at(plan)?..]));
    let Some(pack) = arguments.value("--main-pack") else { return Export::of(&program) };
    // Godot has moved to the folder of `--path` by the time that it opens the pack.
    let folder = plan.working_dir.join(arguments.value("--path").unwrap_or_default());
    Some(Export { program, pack: folder.join(pack) })
}

/// What the command starts, if it runs Godot.
pub fn kind(plan: &Plan) -> Option<Kind> {
    let kind = Words(&plan.command[arguments_at(plan)?..]).kind();
    Some(if kind == Kind::Editor && export(plan).is_none() { kind } else { Kind::Game })
}

/// The words of a Godot command before the engine's own arguments, and the folder that it opens.
/// An export opens none.
pub fn engine_and_project(plan: &Plan) -> Option<(&[OsString], PathBuf)> {
    let (engine, arguments) = plan.command.split_at(arguments_at(plan)?);
    let named = Words(arguments).project().unwrap_or(Path::new(""));
    export(plan).is_none().then(|| (engine, canonical(&plan.working_dir.join(named))))
}

/// Makes a command one that can run. A macOS application is a folder, and an export aborts on the
/// `--path` that it gets if `GODOT_PATH` names it.
pub fn recognise(plan: &mut Plan) {
    let Some(at) = arguments_at(plan) else { return };
    if let Some(program) = inside_bundle(&plan.working_dir.join(&plan.command[at - 1])) {
        plan.command[at - 1] = program.into();
    }
    while engine_file(plan).is_some_and(|it| Export::of(&it).is_some())
        && let own = Words(&plan.command[at..]).own()
        && let Some(place) = own.windows(2).position(|pair| pair[0] == "--path")
    {
        let named = plan.command.drain(at + place..at + place + 2).next_back().unwrap_or_default();
        plan.project = Some(canonical(&plan.working_dir.join(named)));
    }
}

/// Whether a Godot with such arguments runs on `project`, which it makes its working directory.
pub fn runs_in(project: &Path, is_such: impl Fn(Words<'_>) -> bool) -> Result<bool> {
    let commands = platform::commands_in(project)
        .map_err(|cause| Error::system("list the processes", &cause))?;
    let is_godot = |program: &OsString| names_godot(program) || *program == PRESET.program();
    Ok(commands.iter().any(|words| words.first().is_some_and(is_godot) && is_such(Words(words))))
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
        BUILDS.split_whitespace().any(|it| it == next)
            || next.trim_start_matches('v').starts_with(char::is_numeric)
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
    let kind = kind(plan).unwrap_or_default();
    plan.kind.get_or_insert(kind);
    let flags = match kind {
        Kind::Editor => own_servers(start, godot)?,
        Kind::Game => {
            [own_log(start, godot, &project)?, clock(start, godot, &project)?, video(start)]
                .concat()
        }
    };
    start.plan.command.splice(at..at, flags);
    if kind == Kind::Game {
        let flags = defaults::prepare(start, godot, &project)?;
        start.plan.command.splice(at..at, flags);
    }
    Ok(())
}

/// The addon reads it for the errors from before its own start. Godot cannot be told to stop
/// writing it, and crashes if given the null device.
fn own_log(start: &mut Start, godot: Words<'_>, project: &Path) -> Result<Vec<OsString>> {
    if start.plan.keeps_log {
        return Ok(Vec::new());
    }
    let (given, own) = (godot.value("--log-file"), start.file("godot.log"));
    let mut logs = vec![own.clone()];
    // A Godot that the game starts logs among the saves, which may be in the registry too.
    if let Some(data) = start.env.get("GMCP_DATA_DIR").map(PathBuf::from) {
        let homes = [data.join("Library/Application Support"), data];
        let settings = settings(&start.plan, project)?.unwrap_or_default();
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
    if godot.has("--fixed-fps") {
        return Ok(Vec::new());
    }
    let settings = settings(&start.plan, project)?.ok_or_else(|| {
        Code::InvalidParams
            .error(
                "the stepped clock needs the rate of physics, which gmcp cannot read in this pack",
            )
            .hint("add --fixed-fps with the project's physics ticks per second")
    })?;
    Ok(vec!["--fixed-fps".into(), settings.physics_ticks_per_second().to_string().into()])
}

/// Godot would write over the video of an earlier start.
fn video(start: &Start) -> Vec<OsString> {
    let Some(first) = &start.plan.video else { return Vec::new() };
    let ending = first.extension().unwrap_or_default().to_string_lossy();
    let later = (2..).map(|part| first.with_extension(format!("{part}.{ending}")));
    let file = [first.clone()].into_iter().chain(later).find(|file| !file.exists());
    file.into_iter().flat_map(|file| ["--write-movie".into(), file.into()]).collect()
}

/// `None` for an export whose pack gmcp cannot read.
pub fn settings(plan: &Plan, project: &Path) -> Result<Option<ProjectSettings>> {
    export(plan).map_or_else(|| ProjectSettings::read(project).map(Some), |it| it.settings())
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

    #[cfg(unix)]
    #[test]
    fn an_export_is_known_by_its_pack_and_never_given_a_path() {
        use std::os::unix::fs::PermissionsExt;
        let folder = tempfile::tempdir().unwrap();
        let root = canonical(folder.path());
        let embedded = [&b"engine codeGDPC"[..], &4_u64.to_le_bytes(), b"GDPC"].concat();
        for (path, bytes) in [
            ("beside.x86_64", &b"engine code"[..]),
            ("beside.sh", b"a script"),
            ("beside.pck", b"GDPC and the rest"),
            ("embedded", &embedded),
            ("My.app/Contents/MacOS/My", b"engine code"),
            ("My.app/Contents/Resources/My.pck", b"GDPC and the rest"),
            ("other", b"another engine"),
            ("other.pck", b"another kind of pack"),
        ] {
            let path = root.join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, bytes).unwrap();
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o700)).unwrap();
        }
        let bundled = ["My.app/Contents/MacOS/My", "My.app/Contents/Resources/My.pck"];
        for (command, files) in [
            ("./beside.x86_64 --path . -e", &["beside.x86_64", "beside.pck"][..]),
            ("xvfb-run -a ./beside.sh", &["beside.sh", "beside.x86_64", "beside.pck"]),
            ("./embedded", &["embedded"]),
            ("./My.app", &bundled),
            ("./other --main-pack beside.pck", &["other", "beside.pck"]),
            ("./other script.py --main-pack beside.pck", &[]),
            ("./other", &[]),
        ] {
            let words = command.split(' ').map(Into::into).collect();
            let mut plan = Plan { command: words, working_dir: root.clone(), ..Plan::default() };
            recognise(&mut plan);
            let files = Vec::from_iter(files.iter().map(|it| root.join(it)));
            assert_eq!(super::super::packed_files(&plan), files, "{command}");
            assert_eq!(kind(&plan), files.first().map(|_| Kind::Game), "{command}");
            assert!(engine_and_project(&plan).is_none() && !Words(&plan.command).has("--path"));
            assert!(!root.join(plan.program()).is_dir(), "{command}");
        }
    }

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
            "org.godotengine.GodotSharp",
            "godot.x11.opt.tools.64",
            "godot.windows.opt.tools.64.exe",
            "godot.osx.opt.tools.universal",
            "Godot_v4.6-stable_mono_win64_console.exe",
            "Godot_mono.app",
            "Godot.AppImage",
            "godot-beta",
            "godot4-mono",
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
