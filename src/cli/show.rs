//! `gmcp show`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::output::note;
use super::{Shell, records};
use crate::error::{FileContext, Result};
use crate::platform::{self, files};
use crate::record::Page;
use crate::registry::Address;
use crate::show::Console;

/// The same each time, so that an open page finds a console that has been restarted.
const USUAL_PORT: u16 = 6790;

/// Show every game, its holder and its records in a browser
#[derive(Args)]
#[command(after_help = "Examples:\n  gmcp show\n  gmcp show last --out failure.html")]
pub struct Show {
    /// Open at this record: an id from `gmcp records`, a file, or `last`
    record: Option<PathBuf>,
    /// Save the record as a page that needs nothing else
    #[arg(long, value_name = "FILE", requires = "record", conflicts_with = "port")]
    out: Option<PathBuf>,
    /// On loopback; 0 takes any [default: 6790, or any if that is taken]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the URL
    #[arg(long)]
    no_open: bool,
}

impl Show {
    pub async fn run(self, shell: &Shell) -> Result<()> {
        let context = shell.lenient_context(None)?;
        let record = match &self.record {
            Some(word) => Some(records::find(shell, &context, word).await?.0),
            None => None,
        };
        if let (Some(file), Some(record)) = (&self.out, &record) {
            files::write_users_file(file, Page::Of(record).html().as_bytes()).at("write", file)?;
            return shell
                .output
                .either(&json!({"page": file}), &format!("wrote {}", file.display()));
        }
        let venue = shell.venue(context)?;
        let bind = |port| Console::bind(&shell.registry, venue.clone(), Address::local(port));
        let mut console = match (bind(self.port.unwrap_or(USUAL_PORT)).await, self.port) {
            (Err(_), None) => bind(0).await?,
            (bound, _) => bound?,
        };
        let view = record.as_ref().map(|it| format!("#/record/{}", it.head.id)).unwrap_or_default();
        console.opened = record.filter(|_| self.record.is_some_and(|it| it.is_file()));
        let url = console.url() + &view;
        shell.output.either(&json!({"url": url}), &url)?;
        if !self.no_open
            && platform::has_display()
            && let Err(cause) = open::that_detached(console.url_for_once() + &view)
        {
            note(&format!("cannot start a browser ({cause}); open that URL yourself"));
        }
        match console.serve().await {}
    }
}
