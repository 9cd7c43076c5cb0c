//! JSON that is kept as text, for what gmcp passes on and need not understand.
//!
//! A tree of [`Value`]s takes up to a hundred times the size of its text. A [`Json`] takes that
//! size once, and its parts share it.

use std::ops::Range;
use std::sync::Arc;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::text;

/// As deep as `serde_json` will build a tree.
const DEPTH_LIMIT: usize = 127;
const TOO_DEEP: &str = "nested over the limit of 128 levels";
/// The most values that [`Json::tree`] builds.
const TREE_LIMIT: usize = 500_000;

/// One valid value, without white space or needless escapes.
#[derive(Clone, derive_more::Debug, derive_more::Display)]
#[debug("{}", self.text())]
#[display("{}", self.text())]
#[cfg_attr(feature = "harness", derive(schemars::JsonSchema), schemars(with = "Value"))]
pub struct Json {
    whole: Arc<String>,
    part: Range<usize>,
}

impl Json {
    fn new(compact: String) -> Self {
        Self { part: 0..compact.len(), whole: Arc::new(compact) }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let valid: &RawValue =
            serde_json::from_str(text).map_err(|it| fault(text.as_bytes(), &it))?;
        compact(valid.get()).map(Self::new)
    }

    /// For a type that always has a JSON form. Any other gives `null`.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        serde_json::to_string(value).map(Self::new).unwrap_or_default()
    }

    /// For a type from outside this crate, which may write anything.
    pub fn try_of(value: &impl Serialize) -> Result<Self, String> {
        compact(&serde_json::to_string(value).map_err(|cause| cause.to_string())?).map(Self::new)
    }

    pub fn empty_object() -> Self {
        Self::new("{}".into())
    }

    pub fn object<K: AsRef<str>>(fields: impl IntoIterator<Item = (K, Self)>) -> Self {
        let mut text = String::from("{");
        for (key, value) in fields {
            let comma = if text.len() > 1 { "," } else { "" };
            text.extend([comma, Self::of(key.as_ref()).text(), ":", value.text()]);
        }
        Self::new(text + "}")
    }

    pub fn array(items: impl IntoIterator<Item = Self>) -> Self {
        let mut text = String::from("[");
        for item in items {
            text.extend([if text.len() > 1 { "," } else { "" }, item.text()]);
        }
        Self::new(text + "]")
    }

    pub fn text(&self) -> &str {
        &self.whole[self.part.clone()]
    }

    pub fn is_null(&self) -> bool {
        self.text() == "null"
    }

    pub fn is_object(&self) -> bool {
        self.text().starts_with('{')
    }

    pub fn is_array(&self) -> bool {
        self.text().starts_with('[')
    }

    pub fn as_string(&self) -> Option<String> {
        self.read().ok()
    }

    pub fn as_f64(&self) -> Option<f64> {
        self.text().parse().ok()
    }

    pub fn read<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.text())
    }

    /// Fails if its tree would be too large to build.
    pub fn check_size(&self) -> Result<(), String> {
        let starts_value = |token: &&str| matches!(*token, "," | "[" | "{");
        match tokens(self.text()).filter(starts_value).nth(TREE_LIMIT) {
            Some(_) => Err("it is over the limit of 500,000 values".into()),
            None => Ok(()),
        }
    }

    /// As a tree, for what gmcp has to read whole, such as a list of commands.
    pub fn tree(&self) -> Result<Value, String> {
        self.check_size()?;
        self.read().map_err(|cause| text::json_fault(&cause))
    }

    /// The field called `key`, or `null`. Of two the last counts, as it does for a game.
    pub fn get(&self, key: &str) -> Self {
        let key = Self::of(key);
        let found = self.raw_fields().filter(|(name, _)| *name == key).last();
        found.map(|(_, value)| value).unwrap_or_default()
    }

    /// The fields of an object; none of anything else.
    pub fn fields(&self) -> impl Iterator<Item = (String, Self)> + '_ {
        self.raw_fields().filter_map(|(key, value)| Some((key.as_string()?, value)))
    }

    /// The items of an array; none of anything else.
    pub fn items(&self) -> impl Iterator<Item = Self> + '_ {
        self.is_array().then(|| self.children()).into_iter().flatten()
    }

    /// An object without the field called `key`. Anything else stays as it is.
    #[must_use]
    pub fn without(&self, key: &str) -> Self {
        if !self.is_object() {
            return self.clone();
        }
        Self::object(self.fields().filter(|(name, _)| name != key))
    }

    /// An object whose last field is `key`, in place of any other of that name.
    #[must_use]
    pub fn with(&self, key: &str, value: Self) -> Self {
        Self::object(self.fields().filter(|(name, _)| name != key).chain([(key.into(), value)]))
    }

    fn raw_fields(&self) -> impl Iterator<Item = (Self, Self)> + '_ {
        let mut children = self.is_object().then(|| self.children()).into_iter().flatten();
        std::iter::from_fn(move || children.next().zip(children.next()))
    }

    /// An array's items, or an object's keys and values in turn.
    fn children(&self) -> impl Iterator<Item = Self> + '_ {
        let (mut tokens, mut at) = (tokens(self.text()).skip(1), self.part.start + 1);
        std::iter::from_fn(move || {
            let (start, mut depth) = (at, 0_usize);
            loop {
                let token = tokens.next()?;
                at += token.len();
                match token {
                    "," | ":" | "]" | "}" if depth == 0 => break,
                    "[" | "{" => depth += 1,
                    "]" | "}" => depth -= 1,
                    _ => {}
                }
            }
            let part = start..at - 1;
            (!part.is_empty()).then(|| Self { whole: Arc::clone(&self.whole), part })
        })
    }
}

/// Why `text` was refused. Endless nesting is named, though the parser got as far as another fault.
pub fn fault(text: &[u8], cause: &serde_json::Error) -> String {
    let readable = text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let mut depths = tokens(readable).scan(0_usize, |depth, token| {
        *depth += usize::from(matches!(token, "[" | "{"));
        *depth = depth.saturating_sub(usize::from(matches!(token, "]" | "}")));
        Some(*depth)
    });
    if depths.any(|depth| depth > DEPTH_LIMIT) { TOO_DEEP.into() } else { text::json_fault(cause) }
}

/// The strings, words and punctuation of JSON.
fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let ends_word = |byte: u8| matches!(byte, b',' | b']' | b'}') || byte.is_ascii_whitespace();
        let length = match rest.bytes().next()? {
            b'"' => string_length(rest)?,
            b'{' | b'}' | b'[' | b']' | b',' | b':' => 1,
            _ => rest.bytes().position(ends_word).unwrap_or(rest.len()),
        };
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
}

/// Of the string that `text` begins with, both quotes included.
fn string_length(text: &str) -> Option<usize> {
    let is_escaped = |at: usize| text[..at].bytes().rev().take_while(|&it| it == b'\\').count() % 2;
    let mut quotes = text.match_indices('"').skip(1).map(|(at, _)| at);
    quotes.find(|&at| is_escaped(at) == 0).map(|at| at + 1)
}

/// Also makes the checks that `serde_json` leaves out for a value that it only skips.
fn compact(valid: &str) -> Result<String, String> {
    let (mut compact, mut depth) = (String::with_capacity(valid.len()), 0);
    for token in tokens(valid) {
        match token.as_bytes() {
            b"[" | b"{" if depth == DEPTH_LIMIT => return Err(TOO_DEEP.into()),
            b"[" | b"{" => depth += 1,
            b"]" | b"}" => depth -= 1,
            [b'"', ..] if token.contains("\\u") || token.contains("\\/") => {
                let text: String = serde_json::from_str(token).map_err(|it| it.to_string())?;
                compact.push_str(Json::of(&text).text());
                continue;
            }
            // A shorter number cannot overflow.
            [b'-' | b'0'..=b'9', _, _, _, _, ..] if token.parse().is_ok_and(f64::is_infinite) => {
                return Err("number out of range".into());
            }
            _ => {}
        }
        compact.push_str(token);
    }
    Ok(compact)
}

impl Default for Json {
    fn default() -> Self {
        Self::new("null".into())
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::of(&value)
    }
}

impl From<Map<String, Value>> for Json {
    fn from(fields: Map<String, Value>) -> Self {
        Self::of(&fields)
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl PartialEq<bool> for Json {
    fn eq(&self, other: &bool) -> bool {
        *self == Self::of(other)
    }
}

impl PartialEq<&str> for Json {
    fn eq(&self, other: &&str) -> bool {
        *self == Self::of(other)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(self.text()).map_err(ser::Error::custom)?.serialize(to)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let valid = Box::<RawValue>::deserialize(from)?;
        compact(valid.get()).map(Self::new).map_err(de::Error::custom)
    }
}
