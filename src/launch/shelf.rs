//! Which templates a slot keeps, and which one a start is forked from. These rules are pure.

use crate::plan::Clock;
use crate::registry::Ports;

/// Each may take as much memory as a game.
const MOST_KEPT: usize = 6;

/// All that can differ between two starts in one slot.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recipe {
    /// Of its sources and its program.
    pub build: String,
    pub clock: Clock,
    pub seed: Option<i64>,
    /// It has been told these, and may have read them.
    pub ports: Ports,
    /// A digest of those that it starts with.
    pub saves: u64,
    /// The name of what a holder has done with it since.
    pub start: Option<String>,
}

/// Where an instance comes from.
#[derive(Debug, PartialEq)]
pub enum Source<'a, T> {
    /// Its recipe may lack the `start` that was wanted, which the holder then has to play.
    Fork(&'a Recipe, &'a T),
    /// Launch it, and make a template of that.
    NewTemplate,
    Launch,
}

/// The templates of a slot, the latest used last. A recipe that cannot be forked has `None`.
pub struct Shelf<T> {
    kept: Vec<(Recipe, Option<T>)>,
    /// One has been made for the instance that is now being started.
    has_new: bool,
}

impl<T> Shelf<T> {
    pub fn new() -> Self {
        Self { kept: Vec::new(), has_new: false }
    }

    /// Each instance has at most one template made for it, so that it comes even if those fail.
    pub fn begin_instance(&mut self) {
        self.has_new = false;
    }

    pub fn has_new(&self) -> bool {
        self.has_new
    }

    /// Drops those of other builds.
    pub fn choose(&mut self, wanted: &Recipe) -> Source<'_, T> {
        self.kept.retain(|(recipe, _)| recipe.build == wanted.build);
        let plain = Recipe { start: None, ..wanted.clone() };
        let exact = self.kept.iter().position(|(it, template)| it == wanted && template.is_some());
        let Some(place) = exact.or_else(|| self.kept.iter().position(|(it, _)| *it == plain))
        else {
            return if self.has_new { Source::Launch } else { Source::NewTemplate };
        };
        self.kept[place..].rotate_left(1);
        match self.kept.last() {
            Some((recipe, Some(template))) => Source::Fork(recipe, template),
            _ => Source::Launch,
        }
    }

    /// Notes the template of `recipe`, or that it can have none.
    pub fn put(&mut self, recipe: Recipe, template: Option<T>) {
        self.kept.retain(|(known, _)| *known != recipe);
        self.has_new = template.is_some();
        self.kept.push((recipe, template));
        self.kept.drain(..self.kept.len().saturating_sub(MOST_KEPT));
    }

    /// Drops a template whose fork has failed. True if another would be no better: this one was
    /// not merely killed while it stood by, and the fault is not one that passes.
    pub fn discard(&mut self, recipe: &Recipe, is_passing: bool) -> bool {
        self.kept.retain(|(known, _)| known != recipe);
        !is_passing && (self.has_new || recipe.start.is_some())
    }

    pub fn has_tried(&self, recipe: &Recipe) -> bool {
        self.kept.iter().any(|(known, _)| known == recipe)
    }

    pub fn recipes(&self) -> impl DoubleEndedIterator<Item = &Recipe> {
        self.kept.iter().filter(|(_, template)| template.is_some()).map(|(recipe, _)| recipe)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recipe(build: &str, seed: i64, start: Option<&str>) -> Recipe {
        let (build, seed, start) = (build.into(), Some(seed), start.map(Into::into));
        Recipe { build, seed, start, ..Recipe::default() }
    }

    #[test]
    fn a_start_that_has_no_template_is_forked_from_the_launch() {
        let (plain, later) = (recipe("a", 1, None), recipe("a", 1, Some("intro")));
        let mut shelf = Shelf::new();
        assert_eq!(shelf.choose(&later), Source::NewTemplate);
        shelf.put(plain.clone(), Some("launch"));
        assert_eq!(shelf.choose(&later), Source::Fork(&plain, &"launch"));
        shelf.put(later.clone(), None);
        assert_eq!(shelf.choose(&later), Source::Fork(&plain, &"launch"));
        shelf.put(later.clone(), Some("later"));
        assert_eq!(shelf.choose(&later), Source::Fork(&later, &"later"));
        assert_eq!(shelf.choose(&plain), Source::Fork(&plain, &"launch"));
        shelf.begin_instance();
        assert_eq!(shelf.choose(&recipe("a", 2, Some("intro"))), Source::NewTemplate);
    }

    #[test]
    fn a_refusal_lasts_until_the_build_changes() {
        let mut shelf = Shelf::<()>::new();
        shelf.put(recipe("a", 1, None), None);
        assert_eq!(shelf.choose(&recipe("a", 1, None)), Source::Launch);
        assert_eq!(shelf.choose(&recipe("b", 1, None)), Source::NewTemplate);
        assert_eq!(shelf.choose(&recipe("a", 1, None)), Source::NewTemplate);
    }

    #[test]
    fn the_one_that_was_used_longest_ago_makes_room() {
        let mut shelf = Shelf::new();
        for seed in 0..20 {
            shelf.put(recipe("a", seed, None), Some(seed));
            shelf.choose(&recipe("a", 0, None));
        }
        let seeds = Vec::from_iter(shelf.recipes().filter_map(|it| it.seed));
        assert_eq!(seeds, [15, 16, 17, 18, 19, 0]);
    }
}
