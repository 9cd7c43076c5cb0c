//! Text from outside: decoding it, and keeping it text when it is shown.

use std::borrow::Cow;
use std::time::Duration;

use serde::de::DeserializeOwned;

/// Decodes a file as people save it: UTF-8, or whatever its byte-order mark says.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (_, encoding, true) => Err(format!("it is not valid {}", encoding.name())),
    }
}

/// What a peer has sent, with U+FFFD in place of whatever is not UTF-8.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode_with_bom_removal(bytes).0
}

/// Parses the JSON in a file.
pub fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    serde_json::from_str(&decode(bytes)?).map_err(|cause| json_fault(&cause))
}

/// Why some JSON was refused, naming the limit if it was nested too deeply.
pub fn json_fault(cause: &serde_json::Error) -> String {
    cause.to_string().replace("recursion limit exceeded", "nested over the limit of 128 levels")
}

/// `text` on one line, with anything that a terminal would act on spelled out.
pub fn printable(text: &str) -> String {
    escape(text, &[])
}

/// Like [`printable`], but line ends and tabs stay.
pub fn printable_lines(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

fn escape(text: &str, keep: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if acts_on_terminal(c) && !keep.contains(&c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Control characters, and the marks that reorder text.
pub fn acts_on_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The start of `bytes`, quoted, for an error message.
pub fn excerpt(bytes: &[u8]) -> String {
    const SHOWN: usize = 80;
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]);
    format!("{start:?}{}", if bytes.len() > SHOWN { "…" } else { "" })
}

/// A duration as the command line takes it, to the millisecond.
pub fn duration(span: Duration) -> String {
    humantime::format_duration(Duration::from_millis(millis(span))).to_string()
}

/// As one word of a shell's command.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| format!("{word:?}"), String::from)
}

/// Whole milliseconds, as files and messages carry them.
pub fn millis(span: Duration) -> u64 {
    u64::try_from(span.as_millis()).unwrap_or(u64::MAX)
}

/// `length` unguessable characters that are safe in file names, URLs and arguments.
pub fn random(length: usize) -> String {
    const ALPHABET: &[u8; 32] = b"abcdefghijkmnpqrstuvwxyz23456789";
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).expect("the system has a random source");
    bytes.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect()
}
