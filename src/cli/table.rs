//! Tables that fit the terminal.

use std::io::IsTerminal;
use std::time::Duration;

use comfy_table::{
    Attribute, Cell, Color, ColumnConstraint, ContentArrangement, Row, Table, Width,
};

use crate::client::Listed;
use crate::lease::State;
use crate::platform;
use crate::text::printable;

/// The columns of `gmcp ls`, and the order in which a narrow terminal loses them.
const COLUMNS: [&str; 10] =
    ["ID", "NAME", "KIND", "ADDRESS", "PID", "AGE", "STATE", "HOLDER", "WAITERS", "PROJECT"];
const DISPENSABLE: [&str; 5] = ["PROJECT", "AGE", "PID", "KIND", "ADDRESS"];
/// Free text, which is cut before a column is lost.
const ELASTIC: [&str; 3] = ["NAME", "HOLDER", "PROJECT"];
const NARROWEST_ELASTIC: u16 = 14;

/// A table without borders. Off a terminal it has no colour and no limit on its width.
pub fn plain(header: &[&str]) -> Table {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_truncation_indicator("…");
    table.set_header(
        header.iter().map(|title| styled(Cell::new(title), |it| it.add_attribute(Attribute::Bold))),
    );
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    if table.is_tty() {
        table.set_content_arrangement(ContentArrangement::Dynamic);
    }
    table
}

fn styled(cell: Cell, style: impl FnOnce(Cell) -> Cell) -> Cell {
    let declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if std::io::stdout().is_terminal() && !declined { style(cell) } else { cell }
}

pub fn instances(rows: &[Listed]) -> String {
    let mut table = plain(&COLUMNS);
    for row in rows {
        let mut row = Row::from(cells(row));
        row.max_height(1);
        table.add_row(row);
    }
    if let Some(width) = table.width().filter(|_| table.is_tty()) {
        fit(&mut table, width);
    }
    table.trim_fmt() + "\n"
}

fn cells(row: &Listed) -> [Cell; 10] {
    let (facts, usage) = (&row.entry.facts, &row.usage);
    let or_dash = |text: Option<String>| Cell::new(text.as_deref().map_or("-".into(), printable));
    let colour = match usage.state {
        State::Free => Color::Green,
        State::Unresponsive => Color::Red,
        _ => Color::Yellow,
    };
    let age = Duration::try_from_secs_f64(platform::unix_time() - row.entry.started_at);
    [
        Cell::new(&facts.id),
        or_dash(Some(facts.name.clone()).filter(|name| !name.is_empty())),
        Cell::new(facts.kind),
        Cell::new(row.address),
        Cell::new(row.entry.pid),
        Cell::new(rough(age.unwrap_or_default())),
        styled(Cell::new(usage.state), |cell| cell.fg(colour)),
        or_dash(usage.lease.as_ref().map(|lease| lease.holder.clone())),
        Cell::new(usage.waiters),
        or_dash(facts.project.as_ref().map(|project| project.display().to_string())),
    ]
}

/// Hides columns until the rest fit, and lets only free text be cut.
fn fit(table: &mut Table, terminal: u16) {
    let widths = table.column_max_content_widths();
    let least = |(title, &width): (&&str, &u16)| {
        2 + usize::from(if ELASTIC.contains(title) { width.min(NARROWEST_ELASTIC) } else { width })
    };
    let needed = |hidden: &[&str]| {
        COLUMNS.iter().zip(&widths).filter(|(it, _)| !hidden.contains(it)).map(least).sum::<usize>()
    };
    let enough =
        (0..DISPENSABLE.len()).find(|&lost| needed(&DISPENSABLE[..lost]) <= terminal.into());
    let hidden = &DISPENSABLE[..enough.unwrap_or(DISPENSABLE.len())];
    table.set_constraints(COLUMNS.iter().zip(&widths).map(|column| match column.0 {
        title if hidden.contains(title) => ColumnConstraint::Hidden,
        title if ELASTIC.contains(title) => {
            ColumnConstraint::LowerBoundary(Width::Fixed(least(column) as u16))
        }
        _ => ColumnConstraint::ContentWidth,
    }));
}

/// A duration in its largest unit.
pub fn rough(span: Duration) -> String {
    match span.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
