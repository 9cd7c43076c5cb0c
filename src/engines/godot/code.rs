//! The ways in which data can bring a script into a game.

use memchr::memmem;

use super::survey::has_ending;

const ENDINGS: &str = "gd gdc gdextension pck";
/// The two names of a script's text, and the property by which a node can fetch a file.
const WORDS: [&str; 3] = ["script/source", "source_code", "download_file"];
/// How a compressed resource begins, in which anything may be.
const COMPRESSED: &[u8] = b"RSCC";

pub fn is_in(name: &str, bytes: &[u8]) -> bool {
    has_ending(name, ENDINGS)
        || WORDS.iter().any(|word| memmem::find(bytes, word.as_bytes()).is_some())
        || bytes.starts_with(COMPRESSED)
}
