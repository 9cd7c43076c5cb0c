//! Tables that fit the terminal.

use std::io::IsTerminal;
use std::path::Path;

use comfy_table::{
    Attribute, Cell, Color, ColumnConstraint, ContentArrangement, Row, Table, Width,
};

use crate::client::Listed;
use crate::text::printable;
use crate::{lease, platform};
use Column::*;

/// How far free text is cut before a column is lost.
const NARROWEST_TEXT: u16 = 16;
const GAP: u16 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Column {
    Host,
    Id,
    Name,
    Kind,
    Address,
    Pid,
    Age,
    State,
    Holder,
    Left,
    Mutation,
    Waiters,
    Queue,
    Project,
    /// The project, in short.
    Folder,
}

/// A table without borders. Off a terminal it has no colour and no limit on its width.
fn plain(header: impl IntoIterator<Item = impl ToString>) -> Table {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_truncation_indicator("…");
    let bold = |title| styled(Cell::new(title), |cell| cell.add_attribute(Attribute::Bold));
    table.set_header(header.into_iter().map(bold));
    for column in table.column_iter_mut() {
        column.set_padding((0, GAP));
    }
    if table.is_tty() {
        table.set_content_arrangement(ContentArrangement::Dynamic);
    }
    table
}

/// A [`plain`] table of texts from anywhere.
pub fn of_texts<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Table {
    let mut table = plain(head);
    table.add_rows(rows.map(|cells| cells.map(|cell| printable(&cell))));
    table
}

fn styled(cell: Cell, style: impl FnOnce(Cell) -> Cell) -> Cell {
    let declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if std::io::stdout().is_terminal() && !declined { style(cell) } else { cell }
}

/// A project by the name of its checkout, which tells worktrees apart, and its place in that.
pub fn folder(project: &Path) -> String {
    let checkout = project.ancestors().find(|it| it.join(".git").exists()).unwrap_or(project);
    let short = checkout.parent().and_then(|above| project.strip_prefix(above).ok());
    short.unwrap_or(project).display().to_string()
}

/// The table of `gmcp ls`.
pub fn instances(rows: &[Listed]) -> String {
    let columns = [Id, Name, Kind, Address, Pid, Age, State, Holder, Waiters, Project];
    render(rows, &columns, &[Project, Age, Pid, Kind, Address])
}

/// The table of `gmcp ls --watch`.
pub fn live(rows: &[Listed]) -> String {
    let columns = [Id, Name, Kind, Address, State, Holder, Left, Mutation, Queue, Folder];
    render(rows, &columns, &[Kind, Address, Id])
}

/// A terminal that is too narrow loses the `dispensable` columns, in that order.
fn render(rows: &[Listed], columns: &[Column], dispensable: &[Column]) -> String {
    // Another machine's addresses cannot be dialled, so its name takes their place.
    let is_far = rows.iter().any(|row| row.host.is_some());
    let columns =
        Vec::from_iter(columns.iter().map(|&it| if is_far && it == Address { Host } else { it }));
    let mut table = plain(columns.iter().map(|column| format!("{column:?}").to_uppercase()));
    for row in rows {
        let mut row = Row::from(columns.iter().map(|column| column.cell(row)));
        row.max_height(1);
        table.add_row(row);
    }
    if let Some(terminal) = table.width().filter(|_| table.is_tty()) {
        let widths: Vec<_> =
            columns.iter().copied().zip(table.column_max_content_widths()).collect();
        table.set_constraints(fit(&widths, dispensable, terminal));
    }
    table.trim_fmt() + "\n"
}

fn fit(widths: &[(Column, u16)], dispensable: &[Column], terminal: u16) -> Vec<ColumnConstraint> {
    let is_text = |column| matches!(column, Name | Holder | Mutation | Queue | Project | Folder);
    let needed = |hidden: &[Column], text_width: u16| {
        let shown = widths.iter().filter(|(column, _)| !hidden.contains(column));
        let cut = shown
            .map(|&(column, width)| if is_text(column) { width.min(text_width) } else { width });
        cut.map(|width| u32::from(width) + u32::from(GAP)).sum::<u32>()
    };
    let fits = |hidden, text_width| needed(hidden, text_width) <= terminal.into();
    let lost = (0..dispensable.len()).find(|&lost| fits(&dispensable[..lost], NARROWEST_TEXT));
    let hidden = &dispensable[..lost.unwrap_or(dispensable.len())];
    let text_width = (4..=terminal).rfind(|&width| fits(hidden, width)).unwrap_or(4);
    let constraint = |&(column, width): &(Column, u16)| match column {
        _ if hidden.contains(&column) => ColumnConstraint::Hidden,
        _ if is_text(column) => {
            ColumnConstraint::Absolute(Width::Fixed(width.min(text_width) + GAP))
        }
        _ => ColumnConstraint::ContentWidth,
    };
    widths.iter().map(constraint).collect()
}

impl Column {
    fn cell(self, row: &Listed) -> Cell {
        let (identity, usage) = (&row.entry.identity, &row.usage);
        let text = match self {
            State if row.broken && usage.state == lease::State::Free => {
                return styled(Cell::new("broken"), |cell| cell.fg(Color::Red));
            }
            State if row.stale == Some(true) && usage.state == lease::State::Free => {
                return styled(Cell::new("stale"), |cell| cell.fg(Color::Yellow));
            }
            State if identity.private && usage.state == lease::State::Free => {
                Some("private".into())
            }
            State => return styled(Cell::new(usage.state), |cell| cell.fg(colour(usage.state))),
            Host => row.host.clone(),
            Id => Some(identity.id.to_string()),
            Name => Some(identity.name.clone()),
            Kind => Some(identity.kind.to_string()),
            Address => row.entry.has_endpoint().then(|| row.address.to_string()),
            Pid => Some(row.entry.pid.to_string()),
            Age => Some(rough(((platform::unix_time() - row.entry.started_at) * 1000.0) as u64)),
            Holder => usage.lease.as_ref().map(|lease| lease.holder.clone()),
            Left => usage.lease.as_ref().map(|lease| match lease.left_ms {
                0 => "lapsed".into(),
                left => rough(left.saturating_add(999)),
            }),
            Mutation => {
                usage.mutation.as_ref().map(|it| format!("{} {}", rough(it.running_ms), it.command))
            }
            Waiters => Some(usage.waiters.to_string()),
            Queue => (usage.waiters > 0).then(|| {
                let names: Vec<_> =
                    usage.queue.iter().take(16).map(|it| it.holder.as_str()).collect();
                format!("{}: {}", usage.waiters, names.join(", "))
            }),
            Folder => identity.project.as_deref().map(folder),
            Project => identity.project.as_ref().map(|project| project.display().to_string()),
        };
        let text = text.filter(|text| !text.is_empty()).map_or("-".into(), |text| printable(&text));
        // With no place to wrap at, a long text is cut at the column's edge and not at a word.
        Cell::new(text).set_delimiter('\0')
    }
}

fn colour(state: lease::State) -> Color {
    match state {
        lease::State::Free => Color::Green,
        lease::State::Unresponsive | lease::State::Unreachable => Color::Red,
        _ => Color::Yellow,
    }
}

/// A duration in its largest unit.
pub fn rough(millis: u64) -> String {
    match millis / 1000 {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
