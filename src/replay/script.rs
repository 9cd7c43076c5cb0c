//! A record as a test for pytest: the same actions, with what was read as assertions.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::python::{Object, arguments, dict, literal, string, take_locator};
use super::{Beat, History};
use crate::record::{Game, Saves, Step};

/// So many of a snapshot's new lines are asserted, and so many of a query's matches.
const MOST_CLAIMS: usize = 8;
/// Arguments that are longer get several lines.
const WIDTH: usize = 80;
/// A longer answer would bury the test.
const LONGEST_ANSWER: usize = 300;
/// The errors that no player means to cause.
const FAULTS: [&str; 3] = ["SCRIPT_ERROR", "OUTCOME_UNKNOWN", "INSTANCE_GONE"];
/// Arguments that say nothing, as they are the defaults of the command and of its method alike.
const DEFAULTS: [(&str, &str); 3] =
    [("timeout_ms", "5000"), ("button", "\"left\""), ("double", "false")];

pub fn as_pytest(history: &History) -> String {
    let (games, mut was_explicit) = (history.games(), None);
    let mut script = Script { has_several: games.len() > 1, ..Script::default() };
    let fatal = history.failure().and(history.last().steps().last());
    for beat in history.beats() {
        match beat {
            Beat::Holder { is_explicit } => {
                let is_undone =
                    was_explicit.replace(is_explicit).is_some_and(|it| it || is_explicit);
                if let Some(seed) = games[0].seed.filter(|_| is_undone) {
                    script
                        .write(format!("game.call(\"seed\", value={seed})  # a new holder began"));
                }
            }
            Beat::Restart(game) => script.restart(game),
            Beat::Pause { seat, frames } => {
                script.turn_to(seat);
                script.frames += frames;
            }
            Beat::Step(step, game) => {
                script.add(step, game, fatal.is_some_and(|it| std::ptr::eq(it, step)))
            }
        }
    }
    script.flush();
    let mut marker = Object::new();
    marker.extend(script.has_several.then(|| ("count".into(), games.len().into())));
    marker.extend(history.is_stepped().then(|| ("clock".into(), "stepped".into())));
    marker.extend(games[0].seed.map(|seed| ("seed".into(), seed.into())));
    marker.extend(folder_of(games[0]).map(|folder| ("saves".into(), folder)));
    let body = if script.lines.is_empty() { vec!["pass".into()] } else { script.lines };
    let imports = ["GmcpError", "expect"].into_iter().filter(|name| script.imports.contains(name));
    let imports = Vec::from_iter(imports).join(", ");
    let imports =
        if imports.is_empty() { imports } else { format!("\nfrom gmcp import {imports}\n") };
    format!(
        "import pytest\n{imports}\n\n@pytest.mark.gmcp({})\ndef test_record_{}({}):\n    {}\n",
        arguments(&[], &marker),
        history.last().head.id.as_str().replace('-', "_"),
        if script.has_several { "games" } else { "game" },
        body.join("\n    "),
    )
}

fn folder_of(game: &Game) -> Option<Value> {
    if let Saves::Copy { of, .. } = &game.saves { Some(of.to_string_lossy().into()) } else { None }
}

#[derive(Default)]
struct Script {
    lines: Vec<String>,
    imports: BTreeSet<&'static str>,
    has_several: bool,
    /// The expression for the game of the step in hand.
    game: String,
    /// Frames that are to pass in that game, and are not written yet.
    frames: u64,
    /// What has been asserted of the screen, and was still on it at the last look.
    seen: BTreeSet<String>,
    /// Ids that another run will not have.
    peers: BTreeSet<String>,
}

impl Script {
    fn turn_to(&mut self, seat: usize) {
        let game = if self.has_several { format!("games[{seat}]") } else { "game".into() };
        if game != self.game {
            self.flush();
            self.game = game;
        }
    }

    fn flush(&mut self) {
        if let frames @ 1.. = std::mem::take(&mut self.frames) {
            self.lines.push(format!("{}.step({frames})", self.game));
        }
    }

    fn write(&mut self, line: String) {
        self.flush();
        // A read that is repeated says nothing more.
        let acts = line.contains(".call(") || line.contains(".act(");
        let is_claim = line.starts_with("assert ") && !acts || line.starts_with("expect(");
        self.imports.extend(line.starts_with("expect(").then_some("expect"));
        if !is_claim || self.lines.last() != Some(&line) {
            self.lines.push(line);
        }
    }

    fn restart(&mut self, game: &Game) {
        self.turn_to(game.seat);
        let saves = Object::from_iter(folder_of(game).map(|folder| ("saves".into(), folder)));
        self.write(format!("{}.restart({})", self.game, arguments(&[], &saves)));
    }

    /// The error of a step that `has_failed_a_test` is the bug, and so is a crash or a script's
    /// error. Such a step is written as if it had gone well, and fails until the bug is fixed.
    fn add(&mut self, step: &Step, of: &Game, has_failed_a_test: bool) {
        self.turn_to(step.seat);
        self.peers.extend(step.peers().into_iter().flatten().map(u32::to_string));
        let mut args: Object = step.lasting_args().read().unwrap_or_default();
        let data = step.data.tree().unwrap_or_default();
        if of.addon {
            args.retain(|key, value| !DEFAULTS.contains(&(key, &value.to_string())));
        }
        let code = step.error.as_ref().map(|error| error.code.as_str());
        if let Some(code) = code.filter(|it| !has_failed_a_test && !FAULTS.contains(it)) {
            return self.add_failure(step, code, &args);
        }
        let is_built_in = of.addon && !step.expect_exit && (step.mutation || code.is_none());
        if is_built_in && self.add_built_in(step, args.clone(), &data).is_some() {
            return;
        }
        let (call, is_empty) = (self.call(step, &args), data.is_null() || data == json!({}));
        let answer = (!is_empty && self.is_lasting(&data)).then(|| literal(&data));
        match answer {
            // Under the real clock, what a mutation answers depends on the moment.
            Some(answer) if step.mutation && !of.stepped => {
                self.write(format!("{call}  # gave {answer}"))
            }
            Some(answer) => self.write(format!("assert {call} == {answer}")),
            None if step.mutation || code.is_some() || step.frames_passed() > Some(0) => {
                self.write(call)
            }
            None => {}
        }
    }

    fn call(&self, step: &Step, args: &Object) -> String {
        let options = if step.expect_exit { ".with_options(expect_exit=True)" } else { "" };
        format!("{}{options}.call({})", self.game, arguments(&[string(&step.command)], args))
    }

    /// A slip that did nothing is left out, and a wait in vain is the time that it took.
    fn add_failure(&mut self, step: &Step, code: &str, args: &Object) {
        let is_slip =
            matches!(code, "INVALID_PARAMS" | "UNKNOWN_COMMAND" | "NOT_FOUND" | "HEADLESS");
        if !step.mutation
            || step.command == "wait_for"
            || (is_slip && step.frames_passed() <= Some(0))
        {
            self.frames += step.frames_passed().unwrap_or(0);
        } else {
            self.imports.insert("GmcpError");
            self.write("with pytest.raises(GmcpError):".into());
            self.write(format!("    {}", self.call(step, args)));
        }
    }

    /// `None` if only `call` can say it.
    fn add_built_in(&mut self, step: &Step, mut args: Object, data: &Value) -> Option<()> {
        let (game, command) = (self.game.clone(), step.command.as_str());
        match command {
            "step" => self.frames += args.get("frames").map_or(Some(1), Value::as_u64)?,
            "snapshot" => self.assert_screen(data["text"].as_str()?, &args),
            "scene_tree" | "screenshot" | "get_errors" | "performance" => {
                self.frames += step.frames_passed()?
            }
            "input" => {
                let (method, key) = [("press", "action"), ("key", "key")]
                    .into_iter()
                    .find(|it| args.contains_key(it.1))?;
                let what = literal(&args.shift_remove(key)?);
                has_only(&args, &["frames"])?;
                self.write(format!("{game}.{method}({})", arguments(&[what], &args)));
            }
            "act" => self.add_act(args, data)?,
            "node_find" => self.assert_found(args, data)?,
            "wait_for" => self.add_wait(args)?,
            _ => {
                let locator = take_locator(&game, &mut args)?;
                self.add_on_node(command, &locator, args, &data["value"])?;
            }
        }
        Some(())
    }

    fn add_on_node(
        &mut self,
        command: &str,
        locator: &str,
        mut args: Object,
        value: &Value,
    ) -> Option<()> {
        let mut take = |key: &str| args.shift_remove(key);
        let (method, first) = match command {
            "node_click" => ("click", Vec::new()),
            "node_hover" => ("hover", Vec::new()),
            "node_fill" => ("fill", vec![literal(&take("value")?)]),
            "node_drag" => ("drag_to", vec![self.place(&take("to")?)]),
            "node_set" => ("set", vec![literal(&take("property")?), literal(&take("value")?)]),
            "node_call" => {
                let given = take("args").and_then(|it| it.as_array().cloned()).unwrap_or_default();
                ("call", Vec::from_iter([take("method")?].iter().chain(&given).map(literal)))
            }
            // All of a node's properties are too many to assert.
            "node_get" => {
                take("property").iter().for_each(|it| self.assert_has(locator, it, value));
                return Some(());
            }
            _ => return None,
        };
        let own: &[_] = if method == "click" { &["button", "double"] } else { &[] };
        has_only(&args, own)?;
        let call = format!("{locator}.{method}({})", arguments(&first, &in_seconds(args)));
        let is_result = method == "call" && !value.is_null() && self.is_lasting(value);
        self.write(if is_result { format!("assert {call} == {}", literal(value)) } else { call });
        Some(())
    }

    fn add_wait(&mut self, mut args: Object) -> Option<()> {
        let (visible, one) = (args.shift_remove("visible"), args.shift_remove("one"));
        let locator = match args.shift_remove("query") {
            Some(Value::Object(mut query)) => take_locator(&self.game, &mut query)?,
            _ => take_locator(&self.game, &mut args)?,
        };
        let not = if args.shift_remove("negate") == Some(true.into()) { "not_" } else { "" };
        let mut take = |key: &str| args.shift_remove(key).as_ref().map(literal);
        let (claim, first) = match (visible.and_then(|it| it.as_bool()), one.is_some()) {
            (Some(true), true) => ("to_be_visible", Vec::new()),
            (Some(false), false) => ("to_be_hidden", Vec::new()),
            (Some(_), _) | (None, true) => return None,
            _ if let Some(text) = take("has_text") => ("to_have_text", vec![text]),
            _ if let Some(count) = take("count") => ("to_have_count", vec![count]),
            _ if let Some(name) = take("property") => {
                ("to_have", [name].into_iter().chain(take("equals")).collect())
            }
            _ if let Some(text) = take("value_contains") => ("to_contain_text", vec![text]),
            _ => ("to_exist", Vec::new()),
        };
        has_only(&args, if claim == "to_have" { &["above", "below"] } else { &[] })?;
        self.write(format!(
            "expect({locator}).{not}{claim}({})",
            arguments(&first, &in_seconds(args))
        ));
        Some(())
    }

    fn add_act(&mut self, mut args: Object, data: &Value) -> Option<()> {
        let entry = |entry: &Value| match entry.as_object() {
            Some(fields) => dict(fields, |part| self.place(part)),
            None => literal(entry),
        };
        let inputs =
            args.shift_remove("inputs").and_then(|it| it.as_array().cloned()).unwrap_or_default();
        let inputs = Vec::from_iter(inputs.iter().map(entry));
        let (reports, _) = (args.shift_remove("report"), args.shift_remove("snapshot"));
        has_only(&args, &["frames", "until"])?;
        // With `frames`, a condition that is not met is no error.
        let has_met_one = args.contains_key("frames") && !data["until"].is_null();
        let rest = arguments(&[], &in_seconds(args));
        let parts = |list| [list].into_iter().filter(|_| !inputs.is_empty()).chain([rest.clone()]);
        let parts = |list: String| Vec::from_iter(parts(list).filter(|part| !part.is_empty()));
        let mut inside = parts(format!("[{}]", inputs.join(", "))).join(", ");
        if inside.len() > WIDTH && inputs.len() > 1 {
            let list = format!("[\n            {},\n        ]", inputs.join(",\n            "));
            inside = format!("\n        {},\n    ", parts(list).join(",\n        "));
        }
        let act = format!("{}.act({inside})", self.game);
        self.write(if has_met_one { format!("assert {act}[\"until\"]") } else { act });
        for (place, query) in reports.iter().filter_map(Value::as_array).flatten().enumerate() {
            self.assert_found(
                query.as_object().cloned().unwrap_or_default(),
                &data["report"][place],
            );
        }
        if let Some(text) = data["snapshot"].as_str() {
            self.assert_screen(text, &Object::new());
        }
        Some(())
    }

    /// A locator for what is no more than a query, and else a literal.
    fn place(&self, value: &Value) -> String {
        let mut rest = value.as_object().cloned().unwrap_or_default();
        take_locator(&self.game, &mut rest)
            .filter(|_| rest.is_empty())
            .unwrap_or_else(|| literal(value))
    }

    /// Whether it is worth asserting: short, and with no object, made-up name or peer's id in it.
    fn is_lasting(&self, value: &Value) -> bool {
        let text = value.to_string();
        let mut passing =
            ["@", "\"Object\""].into_iter().chain(self.peers.iter().map(String::as_str));
        text.len() <= LONGEST_ANSWER && !passing.any(|part| text.contains(part))
    }

    fn assert_has(&mut self, locator: &str, property: &Value, value: &Value) {
        if self.is_lasting(value) {
            self.write(format!(
                "expect({locator}).to_have({}, {})",
                literal(property),
                literal(value)
            ));
        }
    }

    fn assert_found(&mut self, mut query: Object, found: &Value) -> Option<()> {
        let (locator, count) =
            (take_locator(&self.game, &mut query)?, found["total_nodes"].as_u64()?);
        let read = found["nodes"].as_array()?.iter().take(MOST_CLAIMS).enumerate();
        let read =
            Vec::from_iter(read.filter_map(|(at, row)| Some((at, row["properties"].as_object()?))));
        if count != 1 || read.is_empty() {
            self.write(format!("expect({locator}).to_have_count({count})"));
        }
        for (at, properties) in read.into_iter().filter(|_| !query.contains_key("offset")) {
            let one = if count == 1 { locator.clone() } else { format!("{locator}.nth({at})") };
            properties
                .iter()
                .for_each(|(name, value)| self.assert_has(&one, &name.as_str().into(), value));
        }
        Some(())
    }

    /// The words and states that have come onto the screen, without their refs and boxes.
    fn assert_screen(&mut self, snapshot: &str, args: &Object) {
        let own =
            snapshot.lines().take_while(|line| !["actors:", "actions:", "gone:"].contains(line));
        let gist =
            |line: &str| Some(line.trim().strip_prefix("- ")?.rsplit_once(" [ref=")?.0.to_owned());
        // A frame rate follows real time, on any clock.
        let is_rate = |it: &str| {
            let has_number = it.contains(|c: char| c.is_ascii_digit());
            it.starts_with("text ") && has_number && it.to_lowercase().contains("fps")
        };
        let lasts = |it: &String| !it.starts_with("actor ") && !is_rate(it);
        let lines = Vec::from_iter(own.filter_map(gist).filter(lasts));
        let before = std::mem::take(&mut self.seen);
        let is_new = |line: &&String| self.seen.insert((*line).clone()) && !before.contains(*line);
        let mut new = Vec::from_iter(lines.iter().filter(is_new).map(|line| string(line)));
        new.truncate(MOST_CLAIMS);
        let look = format!("{}.snapshot({})", self.game, arguments(&[], args));
        if let [only] = new.as_slice() {
            return self.write(format!("assert {only} in {look}"));
        } else if !new.is_empty() {
            self.write(format!("screen = {look}"));
        }
        new.into_iter().for_each(|line| self.write(format!("assert {line} in screen")));
    }
}

/// Besides a timeout.
fn has_only(args: &Object, keys: &[&str]) -> Option<()> {
    args.keys().all(|key| key == "timeout_ms" || keys.contains(&key.as_str())).then_some(())
}

/// Python's methods take `timeout`.
fn in_seconds(mut args: Object) -> Object {
    let millis = args.shift_remove("timeout_ms").and_then(|it| it.as_f64());
    args.extend(millis.map(|it| ("timeout".into(), (it / 1000.0).into())));
    args
}
