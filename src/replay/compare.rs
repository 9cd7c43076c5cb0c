//! How a step of a replay differs from its record. These rules are pure.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::record::Step;

/// What differs between two runs that are the same to a player: refs, and the numbers in names that
/// the engine makes up.
static INCIDENTAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r" \[ref=\w+\]|(@\w+@)\d+").expect("the pattern is fixed"));
/// Their answers are about the run, and not the game.
const UNCOMPARED: [&str; 2] = ["get_errors", "performance"];

/// Under the real clock, neither frames nor the state can be expected to agree.
pub fn difference(recorded: &Step, replayed: &Step, was_stepped: bool) -> Option<String> {
    let scene = |step: &Step| step.trace.as_ref()?.scene.clone();
    if let Some((then, now)) =
        scene(recorded).zip(scene(replayed)).filter(|(then, now)| then != now)
    {
        return Some(format!("it had begun in the scene {then:.200}, and now in {now:.200}"));
    }
    let ending = |step: &Step| step.error.as_ref().map(|error| error.code.clone());
    if ending(recorded) != ending(replayed) {
        let how = |step: &Step| match &step.error {
            Some(error) => format!("failed with {}: {:.300}", error.code.as_str(), error.message),
            None => "succeeded".into(),
        };
        return Some(format!("it had {}, and now it has {}", how(recorded), how(replayed)));
    }
    let errors = |step: &Step| BTreeSet::from_iter(step.logged.iter().map(|it| plain(&it.text)));
    let (then, now) = (errors(recorded), errors(replayed));
    if let Some(error) = now.difference(&then).next() {
        return Some(format!("the game has logged a new error: {error:.300}"));
    } else if let Some(error) = then.difference(&now).next() {
        return Some(format!("the game no longer logs: {error:.300}"));
    }
    let of_answer =
        (!UNCOMPARED.contains(&recorded.command.as_str())).then(|| in_answer(recorded, replayed));
    of_answer.flatten().or_else(|| was_stepped.then(|| in_state(recorded, replayed)).flatten())
}

fn in_answer(recorded: &Step, replayed: &Step) -> Option<String> {
    if recorded.digest != replayed.digest {
        return Some("its answer, which is too large to show, is another".into());
    }
    // Frames are compared with the state. Only the real clock pauses after a step.
    let timeless = |step: &Step| match recorded.trace.as_ref().or(replayed.trace.as_ref()) {
        Some(_) => step.data.without("frames").without("paused"),
        None => step.data.clone(),
    };
    let tree = |step| timeless(step).tree().unwrap_or_default();
    in_value("its answer", &tree(recorded), &tree(replayed))
}

/// The first part that differs, named by its path from `place`.
fn in_value(place: &str, then: &Value, now: &Value) -> Option<String> {
    match (then, now) {
        (Value::Object(a), Value::Object(b)) => {
            let in_field =
                |key: &String| in_value(&format!("{place}.{key}"), &then[key], &now[key]);
            a.keys().chain(b.keys()).find_map(in_field)
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            let mut items = a.iter().zip(b).enumerate();
            items.find_map(|(at, (then, now))| in_value(&format!("{place}[{at}]"), then, now))
        }
        (Value::String(a), Value::String(b)) if plain(a) == plain(b) => None,
        (Value::String(a), Value::String(b)) if a.contains('\n') => {
            Some(format!("{place} {}", in_lines(a, b)))
        }
        _ if then == now => None,
        _ => {
            Some(format!("{place} was {:.300}, and is {:.300}", then.to_string(), now.to_string()))
        }
    }
}

fn in_state(recorded: &Step, replayed: &Step) -> Option<String> {
    let (then, now) = recorded.trace.as_ref().zip(replayed.trace.as_ref())?;
    if let (Some(then), Some(now)) = (recorded.frames_passed(), replayed.frames_passed())
        && then != now
    {
        return Some(format!("it had taken {then} frames, and now {now}"));
    }
    then.state.as_ref().zip(now.state.as_ref()).filter(|(then, now)| then != now)?;
    let screens =
        [then, now].map(|it| it.screen.as_ref().and_then(|it| it.get("text").as_string()));
    Some(match screens {
        [Some(then), Some(now)] if plain(&then) != plain(&now) => {
            format!("the game's state after it is another: the screen {}", in_lines(&then, &now))
        }
        _ => "the game's state after it is another, in a node's place, text or variables".into(),
    })
}

fn in_lines(then: &str, now: &str) -> String {
    let (then, now) = (plain(then), plain(now));
    let same = then.lines().zip(now.lines()).take_while(|(a, b)| a == b).count();
    let line = |text: &str| {
        text.lines().nth(same).map_or("nothing".into(), |it| format!("`{:.300}`", it.trim()))
    };
    format!("had {}, and has {}", line(&then), line(&now))
}

fn plain(text: &str) -> String {
    INCIDENTAL.replace_all(text, "$1").into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn step(fields: &Value) -> Step {
        serde_json::from_str(&fields.to_string()).unwrap()
    }

    #[test]
    fn the_first_thing_that_differs_is_named_and_what_is_incidental_is_not() {
        let state = |digest, text| json!({"trace": {"state": digest, "screen": {"text": text}}});
        let logged = json!({"logged": [{"index": 1, "text": "a.gd:1: oops", "count": 1}]});
        for (then, now, expected) in [
            (
                json!({"data": {"a": [1, 2]}}),
                json!({"data": {"a": [1, 3]}}),
                "its answer.a[1] was 2, and is 3",
            ),
            (json!({"data": {}}), json!({"data": {"new": 1}}), "its answer.new was null, and is 1"),
            (json!({"data": "A/@Button@7 [ref=e1]"}), json!({"data": "A/@Button@9 [ref=e2]"}), ""),
            (
                json!({}),
                json!({"error": {"code": "NOT_FOUND", "message": "gone"}}),
                "it had succeeded, and now it has failed with NOT_FOUND: gone",
            ),
            (json!({}), logged.clone(), "the game has logged a new error: a.gd:1: oops"),
            (logged, json!({}), "the game no longer logs: a.gd:1: oops"),
            (json!({"trace": {"frames": [1, 5]}}), json!({"trace": {"frames": [7, 11]}}), ""),
            (
                json!({"trace": {"frames": [1, 5]}}),
                json!({"trace": {"frames": [1, 6]}}),
                "it had taken 4 frames, and now 5",
            ),
            (
                state("a", "x\n- 1"),
                state("b", "x\n- 2"),
                "the game's state after it is another: the screen had `- 1`, and has `- 2`",
            ),
        ] {
            assert_eq!(difference(&step(&then), &step(&now), true).unwrap_or_default(), expected);
        }
    }

    #[test]
    fn under_the_real_clock_only_answers_count() {
        let after = |frames, state| {
            let trace = json!({"frames": [0, frames], "state": state});
            step(&json!({"data": {"frames": frames}, "trace": trace}))
        };
        assert_eq!(difference(&after(1, "a"), &after(2, "b"), false), None);
    }
}
