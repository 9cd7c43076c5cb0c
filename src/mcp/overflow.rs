//! `--max-result`: what a client would cut or drop goes to a file, and the reply says where.

use std::path::PathBuf;

use serde_json::json;

use crate::error::{FileContext, Result};
use crate::platform::{self, files};
use crate::registry::Registry;
use crate::text;
use crate::wire::Image;

/// Room for the path and for a start worth reading.
pub const SMALLEST_LIMIT: u64 = 1000;
/// Across all servers. The oldest go first.
const FILES_KEPT: usize = 200;

pub struct Overflow {
    folder: PathBuf,
    /// In characters, over all the text of a result.
    limit: usize,
}

impl Overflow {
    pub fn new(registry: &Registry, limit: usize) -> Self {
        Self { folder: registry.dir().join("results"), limit }
    }

    pub fn fits(&self, data: &str, notices: &[String]) -> bool {
        length(data) + length_of_all(notices) <= self.limit
    }

    /// Shortens `data` and `notices` to fit. Whatever happens, `data` stays valid JSON.
    pub fn fit(&self, data: &mut String, notices: &mut Vec<String>, images: &[Image]) {
        for image in images {
            let kind = image.mime_type.strip_prefix("image/");
            let kind = kind.filter(|it| it.chars().all(char::is_alphanumeric)).unwrap_or("bin");
            notices.push(match image.bytes().and_then(|bytes| self.save(kind, &bytes)) {
                Ok(path) => format!("the image is also in {}", path.display()),
                Err(error) => format!("the image was not saved: {error}"),
            });
        }
        if self.fits(data, notices) {
            return;
        }
        while length_of_all(notices) > self.limit / 3 {
            let longest = notices.iter_mut().max_by_key(|it| it.len()).filter(|it| it.len() > 200);
            match longest {
                Some(notice) => *notice = format!("{notice:.half$}…", half = length(notice) / 2),
                None => drop(notices.pop()),
            }
        }
        let room = self.limit - length_of_all(notices);
        if length(data) > room {
            *data = self.start_of(data, room);
        }
    }

    fn start_of(&self, data: &str, room: usize) -> String {
        let mut reply = json!({"truncated": true, "length": length(data)});
        match self.save("json", data.as_bytes()) {
            Ok(path) => reply["path"] = path.to_string_lossy().into(),
            Err(error) => reply["not_saved"] = error.message.into(),
        }
        // Quoting makes it longer, by how much depends on the text.
        let mut kept = room;
        loop {
            reply["start"] = data.chars().take(kept).collect::<String>().into();
            let text = reply.to_string();
            match length(&text).checked_sub(room) {
                Some(over) if over > 0 && kept > 0 => kept = kept.saturating_sub(over.div_ceil(2)),
                _ => return text,
            }
        }
    }

    fn save(&self, extension: &str, bytes: &[u8]) -> Result<PathBuf> {
        let name = format!("{:.6}-{}.{extension}", platform::unix_time(), text::random(6));
        let path = self.folder.join(name);
        files::write_volatile(&path, bytes).at("write", &path)?;
        let mut all = files::list(&self.folder).unwrap_or_default();
        all.sort();
        all.iter().rev().skip(FILES_KEPT).for_each(|old| files::remove(old));
        Ok(path)
    }
}

/// As JavaScript counts, which is never less than the number of characters.
fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

/// With the line ends by which a client joins them.
fn length_of_all(notices: &[String]) -> usize {
    notices.iter().map(|notice| length(notice) + 2).sum()
}
