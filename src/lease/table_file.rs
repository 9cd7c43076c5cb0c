//! The [`Table`] on disk: `leases.json`, which is only ever replaced whole.

use std::io::ErrorKind;
use std::path::PathBuf;

use serde::Deserialize;

use super::table::Table;
use crate::error::{Code, FileContext, Result};
use crate::platform::{self, Moment, files};
use crate::registry::{FORMAT, Registry, warn_skipped};
use crate::text;

const LIMIT: u64 = 64 << 20;

pub fn table_path(registry: &Registry) -> PathBuf {
    registry.dir().join("leases.json")
}

/// The table as it was last read or written. It is parsed again only when its bytes change, which
/// lets a step parse it before taking the lock.
#[derive(Debug)]
pub struct TableFile {
    path: PathBuf,
    /// `None` when `table` may differ from them.
    bytes: Option<Vec<u8>>,
    table: Table,
    /// Why the file could not be parsed, if that is why the table is empty.
    pub damage: Option<String>,
}

impl TableFile {
    pub fn new(registry: &Registry) -> Self {
        Self { path: table_path(registry), bytes: None, table: Table::lost(), damage: None }
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn read(&mut self) -> Result<()> {
        let (parsed, bytes) = match files::read(&self.path, LIMIT).map(Option::unwrap_or_default) {
            Ok(bytes) if self.bytes.as_ref() == Some(&bytes) => return Ok(()),
            // It is missing, or a power cut has emptied it.
            Ok(bytes) if bytes.is_empty() => (Ok(Table::lost()), Some(bytes)),
            Ok(bytes) => (self.parse(&bytes)?, Some(bytes)),
            Err(cause) if cause.kind() == ErrorKind::FileTooLarge => (Err(cause.to_string()), None),
            Err(cause) => return Err(cause).at("read", &self.path),
        };
        self.damage = parsed.as_ref().err().inspect(|it| warn_skipped(&self.path, it)).cloned();
        let is_current = |it: &Table| !it.is_from_earlier_boot(platform::boot(), Moment::now());
        self.table = parsed.ok().filter(is_current).unwrap_or_else(Table::lost);
        self.bytes = bytes;
        Ok(())
    }

    pub fn write(&mut self, change: impl FnOnce(&mut Table)) -> Result<()> {
        self.bytes = None;
        change(&mut self.table);
        (self.table.version, self.table.boot) = (FORMAT, platform::boot());
        let bytes = serde_json::to_vec(&self.table).map_err(Into::into).at("write", &self.path)?;
        files::write_volatile(&self.path, &bytes).at("write", &self.path)?;
        (self.bytes, self.damage) = (Some(bytes), None);
        Ok(())
    }

    /// The inner error says how it is damaged.
    fn parse(&self, bytes: &[u8]) -> Result<Result<Table, String>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let table = text::parse_json::<Table>(bytes);
        let version = match &table {
            Ok(table) => table.version.into(),
            Err(_) => text::parse_json::<Versioned>(bytes).map_or(0, |it| it.version),
        };
        if version > FORMAT.into() {
            // Granting from an empty table would give a second client the same instances.
            let message = format!("{} has format version {version}", self.path.display());
            return Err(Code::InvalidConfig.error(message).hint("upgrade this gmcp"));
        }
        Ok(table)
    }
}
