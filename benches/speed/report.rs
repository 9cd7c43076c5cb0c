//! The table: each figure, its baseline, and whether their ratio meets the goal.

use std::time::Duration;

pub const HEADER: &str = "| what | gmcp | baseline | its figure | ratio | goal | met |\n\
    |---|--:|---|--:|--:|---|---|";

#[derive(Clone, Copy)]
pub enum Figure {
    Time(Duration),
    Bytes(u64),
}

impl Figure {
    pub fn amount(self) -> f64 {
        match self {
            Self::Time(span) => span.as_secs_f64(),
            Self::Bytes(bytes) => bytes as f64,
        }
    }

    /// The number to show, and its unit.
    fn shown(self) -> (f64, &'static str) {
        match self {
            Self::Time(_) => (self.amount() * 1e3, " ms"),
            Self::Bytes(_) => (self.amount() / 1e6, " MB"),
        }
    }
}

impl From<Duration> for Figure {
    fn from(span: Duration) -> Self {
        Self::Time(span)
    }
}

#[derive(Clone, Copy)]
pub enum Goal {
    /// At most so many times the baseline.
    Within(f64),
    /// The baseline is at least so many times the figure.
    Better(f64),
    /// Under so many percent of the baseline.
    Percent(f64),
}

impl Goal {
    /// For "no worse", "unchanged" and "linear": two medians are never exactly equal.
    pub const SAME: Self = Self::Within(1.25);

    /// The ratio as this goal states it, and its unit.
    fn shown(self, ratio: f64) -> (f64, &'static str) {
        match self {
            Self::Within(_) => (ratio, "×"),
            Self::Better(_) => (ratio.recip(), "× less"),
            Self::Percent(_) => (ratio * 100.0, "%"),
        }
    }

    fn is_met(self, ratio: f64) -> bool {
        let shown = self.shown(ratio).0;
        match self {
            Self::Within(most) => shown <= most,
            Self::Better(least) => shown >= least,
            Self::Percent(most) => shown < most,
        }
    }

    fn words(self) -> String {
        match self {
            Self::Within(most) => format!("at most {most}×"),
            Self::Better(least) => format!("{least}× less"),
            Self::Percent(most) => format!("under {most}%"),
        }
    }
}

/// A figure is `None` if this machine cannot give it.
pub struct Row {
    what: String,
    measured: Option<Figure>,
    against: String,
    baseline: Option<Figure>,
    goal: Goal,
}

impl Row {
    pub fn new(
        (what, measured): (&str, Option<Figure>),
        (against, baseline): (&str, Option<Figure>),
        goal: Goal,
    ) -> Self {
        Self { what: what.into(), measured, against: against.into(), baseline, goal }
    }

    pub fn timed(measured: (&str, Duration), baseline: (&str, Duration), goal: Goal) -> Self {
        let figure = |(name, span)| (name, Some(Figure::Time(span)));
        Self::new(figure(measured), figure(baseline), goal)
    }

    fn ratio(&self) -> Option<f64> {
        Some(self.measured?.amount() / self.baseline?.amount())
    }
}

/// A line for each row of a group, over all the `runs` of that group.
pub fn lines(runs: &[Vec<Row>]) -> Vec<String> {
    let line = |(place, Row { what, against, goal, .. }): (usize, &Row)| {
        let rows = || runs.iter().filter_map(|run| run.get(place));
        let measured = range(rows().filter_map(|row| row.measured).map(Figure::shown));
        let baseline = range(rows().filter_map(|row| row.baseline).map(Figure::shown));
        let ratios = Vec::from_iter(rows().filter_map(Row::ratio));
        let ratio = range(ratios.iter().map(|&ratio| goal.shown(ratio)));
        let met = match (ratios.iter().filter(|&&ratio| goal.is_met(ratio)).count(), ratios.len()) {
            (_, 0) => "-".into(),
            (0, _) => "**no**".into(),
            (met, of) if met == of => "yes".into(),
            (met, of) => format!("**in {met} of {of}**"),
        };
        let goal = goal.words();
        format!("| {what} | {measured} | {against} | {baseline} | {ratio} | {goal} | {met} |")
    };
    runs.iter().take(1).flatten().enumerate().map(line).collect()
}

/// From the least to the most of numbers that have one unit.
fn range(numbers: impl Iterator<Item = (f64, &'static str)>) -> String {
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (Some(&(least, unit)), Some(&(most, _))) = (numbers.first(), numbers.last()) else {
        return "not measured".into();
    };
    match (three_digits(least), three_digits(most)) {
        (least, most) if least == most => format!("{least}{unit}"),
        (least, most) => format!("{least}–{most}{unit}"),
    }
}

fn three_digits(number: f64) -> String {
    let decimals = (2.0 - number.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{number:.decimals$}")
}
