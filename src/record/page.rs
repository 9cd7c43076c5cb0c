//! The page of the console, and of one record. It is one file, which loads nothing.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use super::Record;
use crate::text;

const STYLE: &str = include_str!("page/style.css");

/// Each imports the others as `gmcp/NAME`.
macro_rules! modules {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("page/", $name, ".js")))),*] };
}

const OF_A_RECORD: [(&str, &str); 4] = modules!["dom", "screen", "timeline", "saved"];
const OF_THE_CONSOLE: [(&str, &str); 7] =
    modules!["api", "console", "control", "game", "games", "preview", "records"];

pub enum Page<'a> {
    /// It asks the server that it has come from.
    Console,
    Of(&'a Record),
}

impl Page<'_> {
    pub fn html(&self) -> String {
        let (entry, more, connects, data) = match self {
            Self::Console => ("console", &OF_THE_CONSOLE[..], "'self'", String::new()),
            Self::Of(record) => ("saved", &[][..], "'none'", record.text()),
        };
        let inline = |&(name, code): &(&str, &str)| {
            let url = format!("data:text/javascript;base64,{}", BASE64_STANDARD.encode(code));
            (format!("gmcp/{name}"), Value::from(url))
        };
        let imports =
            json!({"imports": Map::from_iter(OF_A_RECORD.iter().chain(more).map(inline))});
        // Nothing in it can then end its element.
        let (data, nonce) =
            (Value::from(data).to_string().replace('<', "\\u003c"), text::random(24));
        format!(
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:;
  connect-src {connects}; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}';
  base-uri 'none'; form-action 'none'">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>gmcp</title>
<link rel="icon" href="data:,">
<style nonce="{nonce}">{STYLE}</style>
<script type="application/json" id="record">{data}</script>
<script type="importmap" nonce="{nonce}">{imports}</script>
<body><noscript>This page needs JavaScript.</noscript>
<script type="module" nonce="{nonce}">import "gmcp/{entry}";</script>
"#
        )
    }
}
