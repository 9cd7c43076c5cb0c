//! The errors in what Godot prints, for when its addon cannot see or tell them.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::registry::{Entry, Kind};
use crate::verdict::{Frame, Logged};

const ADDON: &str = "res://addons/gmcp/";
/// Where the engine complains about the machine.
const DRIVERS: [&str; 11] = [
    "platform/",
    "drivers/alsa",
    "drivers/coreaudio",
    "drivers/d3d12",
    "drivers/egl",
    "drivers/metal",
    "drivers/pulseaudio",
    "drivers/sdl",
    "drivers/vulkan",
    "drivers/wasapi",
    "drivers/xaudio2",
];
/// What correct games log only under `--headless`: a part of the source's path, and of the words.
const HEADLESS: [(&str, &str); 3] = [
    ("display_server.cpp", "not supported by this display server"),
    ("shader_compiler.cpp", "actions.custom_samplers.has("),
    ("rendering/dummy/", "texture_2d_get"),
];
/// A message of more lines is some other output.
const LONGEST_MESSAGE: usize = 40;

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is constant")
}

static LABEL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:USER )?(SCRIPT ERROR|SHADER ERROR|ERROR|WARNING): (.*)"));
static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ +at: (.*?) \((.*):(-?\d+)\)$"));
static FRAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^ +\[\d+\] (.*?) \((res://.*):(-?\d+)\)$"));
static CRASH: LazyLock<Regex> = LazyLock::new(|| pattern(r"Program crashed( with signal \d+)?$"));
/// What the engine finds left over as it ends. Any game that keeps a cache has some.
static LEAK: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\bleaked\b|\bat exit\b"));

pub fn errors(of: &Entry, output: &str) -> Option<Vec<Logged>> {
    let is_godot = of.engine.as_ref().is_some_and(|engine| engine.starts_with("godot"));
    (is_godot && of.identity.kind == Kind::Game).then(|| parse(output))
}

pub fn parse(output: &str) -> Vec<Logged> {
    let (mut all, mut open) = (Vec::<Logged>::new(), None::<(Logged, usize)>);
    let mut takes_frames = false;
    for line in output.lines() {
        if let Some(found) = LABEL.captures(line) {
            let level = found[1].split(' ').next().unwrap_or_default().to_lowercase();
            all.extend(open.take().map(|it| it.0).filter(|it| LEAK.is_match(&it.message)));
            open = Some((Logged { level, message: found[2].into(), ..Logged::default() }, 1));
        } else if let Some(found) = CRASH.captures(line) {
            let message =
                format!("the engine crashed{}", found.get(1).map_or("", |it| it.as_str()));
            all.push(Logged { level: "error".into(), message, ..Logged::default() });
            (open, takes_frames) = (None, true);
        } else if let Some(found) = PLACE.captures(line) {
            takes_frames = open.is_some();
            all.extend(open.take().map(|(logged, _)| Logged { place: frame(&found), ..logged }));
        } else if let Some((logged, lines)) = &mut open {
            logged.message.extend(["\n", line]);
            *lines += 1;
            open.take_if(|(_, lines)| *lines > LONGEST_MESSAGE);
        } else if let (Some(found), Some(last)) = (FRAME.captures(line), all.last_mut()) {
            last.stack.extend(takes_frames.then(|| frame(&found)));
        }
    }
    all.extend(open.map(|it| it.0).filter(|it| LEAK.is_match(&it.message)));
    all.into_iter().map(blamed).collect()
}

fn frame(found: &Captures<'_>) -> Frame {
    let line = found[3].parse().unwrap_or_default();
    Frame { function: found[1].into(), file: found[2].trim_start_matches("./").into(), line }
}

/// Says whose it is, and places it in the game's script if that has a part.
fn blamed(mut logged: Logged) -> Logged {
    let is_games = |it: &Frame| it.file.starts_with("res://") && !it.file.starts_with(ADDON);
    let Frame { file, function, .. } = logged.place.clone();
    let is_called_by_addon = !logged.stack.is_empty() && function != "emit_signalp";
    logged.stack.retain(is_games);
    let has_script = is_games(&logged.place) || !logged.stack.is_empty();
    let is_audio_driver = file.ends_with("audio_server.cpp") && function == "initialize";
    let words = format!("{function} {}", logged.message).to_lowercase();
    logged.source = match () {
        () if HEADLESS.iter().any(|it| file.contains(it.0) && words.contains(it.1)) => "driver",
        // Endless recursion leaves this, after the error that names the script.
        () if logged.message.starts_with("Stack underflow! (Engine Bug)") => "gmcp",
        () if has_script || file.is_empty() => "game",
        () if file.starts_with(ADDON) || is_called_by_addon => "gmcp",
        () if is_audio_driver || DRIVERS.iter().any(|it| file.starts_with(it)) => "driver",
        () => "game",
    }
    .into();
    if !has_script && LEAK.is_match(&logged.message) {
        logged.level = "warning".into();
    }
    if let Some(innermost) = logged.stack.first().filter(|_| !is_games(&logged.place)) {
        logged.place = innermost.clone();
    }
    logged
}

#[cfg(test)]
mod tests {
    use super::parse;

    fn faults(output: &str) -> Vec<String> {
        let all = parse(output);
        all.iter().filter(|it| it.is_games() && !it.is_warning()).map(|it| it.line()).collect()
    }

    #[test]
    fn an_error_is_placed_in_the_games_script() {
        let output = "hello\nSCRIPT ERROR: No 'go'.\n          at: _input (res://main.gd:3)\n\
            ERROR: two\nlines\n   at: push_error (core/variant/variant_utility.cpp:1098)\n   \
            GDScript backtrace (most recent call first):\n       [0] _exit_tree (res://a b.gd:7)\n";
        assert_eq!(faults(output), ["res://main.gd:3: No 'go'.", "res://a b.gd:7: two lines"]);
    }

    #[test]
    fn a_crash_names_its_signal_and_its_line() {
        let output = "handle_crash: Program crashed with signal 11\n[1] /lib/libc.so (??:0)\n\
            GDScript backtrace (most recent call first):\n    [0] fall (res://main.gd:9)\n";
        assert_eq!(faults(output), ["res://main.gd:9: the engine crashed with signal 11"]);
    }

    #[test]
    fn leaks_drivers_and_the_games_own_prints_are_no_faults() {
        let output = "ERROR: 3 resources still in use at exit (run with --verbose for details).\n   \
            at: clear (core/io/resource.cpp:614)\n\
            ERROR: 2 RID allocations of type 'N5Dummy' were leaked at exit.\n\
            ERROR: No card.\n   at: init (./drivers/alsa/audio_driver_alsa.cpp:90)\n\
            ERROR: Not supported by this display server.\n   at: key (servers/display_server.cpp:9)\n\
            ERROR: the game's own word for a wrong password\n";
        assert_eq!((faults(output), parse(output).len()), (vec![], 4));
    }

    #[test]
    fn a_script_that_speaks_of_a_leak_is_at_fault() {
        assert_eq!(faults("SCRIPT ERROR: oil leaked\n   at: f (res://car.gd:1)\n").len(), 1);
    }
}
