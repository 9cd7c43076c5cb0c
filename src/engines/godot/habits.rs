//! What a game's code says of it that bears on a fork, and that its process does not show.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::sources::{code_lines, writes_in_project};
use super::survey::has_ending;
use crate::engines::Habits;
use crate::error::{FileContext, Result};
use crate::text;

/// A call of the global function, and not of a generator's method or a definition.
static SEEDS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:^|[^.\w\s]\s*|:\s+)seed\s*\(").expect("the pattern is fixed"));

pub fn of(root: &Path, sources: &BTreeSet<String>) -> Result<Habits> {
    let mut habits = Habits::default();
    // A scene can have scripts built in.
    let has_code = |path: &&String| has_ending(path, "gd") || has_ending(path, "tscn");
    for path in sources.iter().filter(has_code).filter(|it| !it.starts_with("addons/gmcp/")) {
        let bytes = std::fs::read(root.join(path)).at("read", &root.join(path))?;
        let text = text::lossy(&bytes);
        if text.contains("seed") && code_lines(&text).any(|line| SEEDS.is_match(line)) {
            habits.seeds_in.push(path.clone());
        }
        if !path.starts_with("addons/") && has_ending(path, "gd") && writes_in_project(&text) {
            habits.saves_in_project.get_or_insert_with(|| path.clone());
        }
    }
    Ok(habits)
}

#[cfg(test)]
mod tests {
    use super::super::sample_project::Project;
    use super::*;

    #[test]
    fn only_a_call_of_seed_and_a_write_into_res_count() {
        let files = [
            ("built_in.tscn", "script/source = \"extends Node\nfunc _ready():\n\tseed(4)\""),
            ("inline.gd", "if fixed: seed (1)"),
            ("other.gd", "# seed(1)\nfunc seed(x):\n\trng.seed(2)\n\tplant_seed(3)"),
            ("reads.gd", "var a = FileAccess.open(\"res://a\", FileAccess.READ)"),
            (
                "user.gd",
                "const B = \"res://b\"\nvar a = FileAccess.open(\"user://a\", FileAccess.WRITE)",
            ),
            ("writes.gd", "const A = \"res://a\"\nvar a = FileAccess.open(A, FileAccess.WRITE)"),
        ];
        let project = Project::with(&files);
        let habits = of(&project.path(""), &files.iter().map(|it| it.0.into()).collect()).unwrap();
        assert_eq!(habits.seeds_in, ["built_in.tscn", "inline.gd"]);
        assert_eq!(habits.saves_in_project.as_deref(), Some("writes.gd"));
    }
}
