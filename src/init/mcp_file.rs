//! Editing one entry of a client's configuration, and leaving the rest as its author wrote it.

use std::error::Error;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde_json::{Map, Value, json};
use toml_edit::{DocumentMut, Item};

/// The name under which gmcp is listed.
pub const SERVER: &str = "gmcp";

pub type Fields = Map<String, Value>;

#[derive(Clone, Copy)]
pub enum Format {
    /// With comments and trailing commas, as editors allow.
    Json,
    Toml,
}

impl Format {
    /// An empty file is an empty object.
    pub fn parse(self, text: &str) -> Result<Value, String> {
        match self {
            Self::Json => Ok(parse_json(text)?.to_serde_value().unwrap_or_else(|| json!({}))),
            Self::Toml => toml::from_str(text).map_err(|cause| cause.to_string()),
        }
    }

    /// `text`, with `fields` set in gmcp's entry under `section`. A null removes its field.
    pub fn set(self, text: &str, section: &str, fields: &Fields) -> Result<String, String> {
        match self {
            Self::Json => set_json(text, section, fields),
            Self::Toml => set_toml(text, section, fields).map_err(|cause| cause.to_string()),
        }
    }
}

fn parse_json(text: &str) -> Result<CstRootNode, String> {
    // The parser's defaults pass much that no client would read.
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    CstRootNode::parse(text, &options).map_err(|cause| cause.to_string())
}

fn set_json(text: &str, section: &str, fields: &Fields) -> Result<String, String> {
    let root = parse_json(text)?;
    let mut entry = root.object_value_or_set();
    for key in [section, SERVER] {
        property(&entry, key)?;
        entry = entry.object_value_or_set(key);
    }
    set_json_fields(&entry, fields)?;
    Ok(root.to_string())
}

/// A list or an object that only grows is added to, so that its layout and comments stay.
fn set_json_fields(object: &CstObject, fields: &Fields) -> Result<(), String> {
    for (key, value) in fields {
        let Some(old) = property(object, key)? else {
            object.append(key, json_input(value));
            continue;
        };
        let was = old.to_serde_value().unwrap_or_default();
        if let Some((list, items)) = old.array_value().zip(appended(&was, value)) {
            items.iter().for_each(|item| drop(list.append(json_input(item))));
        } else if let Some((inner, fields)) = old.object_value().zip(value.as_object()) {
            let mut changed = fields.clone();
            changed.retain(|key, value| was.get(key) != Some(&*value));
            set_json_fields(&inner, &changed)?;
        } else if value.is_null() {
            old.remove();
        } else {
            old.set_value(json_input(value));
        }
    }
    Ok(())
}

/// What the list `new` has after `old`, if it starts with that.
fn appended<'a>(old: &Value, new: &'a Value) -> Option<&'a [Value]> {
    new.as_array()?.strip_prefix(old.as_array()?.as_slice())
}

/// Of two with one name, the edit would reach the first and the client would read the last.
fn property(object: &CstObject, key: &str) -> Result<Option<CstObjectProp>, String> {
    let mut named = object.properties();
    named.retain(|property| property.decoded_name().as_deref() == Some(key));
    if named.len() > 1 { Err(format!("it has {key:?} twice")) } else { Ok(named.pop()) }
}

fn json_input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(json_input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(key, value)| (key.clone(), json_input(value))).collect(),
        ),
    }
}

fn set_toml(text: &str, section: &str, fields: &Fields) -> Result<String, Box<dyn Error>> {
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let with_line_ends = |text: &str| text.replace("\r\n", "\n").replace('\n', line_end);
    let mut document: DocumentMut = text.parse()?;
    // toml_edit regroups dotted keys, so a new table is appended as text wherever TOML allows it.
    let servers = document.get(section);
    if servers.is_none_or(|servers| servers.is_table() && servers.get(SERVER).is_none()) {
        let mut table = format!("[{section}.{SERVER}]\n");
        for (key, value) in fields {
            table += &format!("{key} = {}\n", toml_value(value)?);
        }
        let gap = match text {
            "" => "",
            _ if text.ends_with('\n') => "\n",
            _ => "\n\n",
        };
        return Ok(format!("{text}{}", with_line_ends(&format!("{gap}{table}"))));
    }
    let was = Format::Toml.parse(text)?;
    // Indexing panics on anything but a table, and TOML's dates pass for objects in JSON.
    let servers = document[section].as_table_like_mut().ok_or("its servers are not a table")?;
    let entry = servers.entry(SERVER).or_insert(toml_edit::value(toml_edit::InlineTable::new()));
    let entry = entry.as_table_like_mut().ok_or("its entry for gmcp is not a table")?;
    for (key, value) in fields {
        if value.is_null() {
            entry.remove(key);
            continue;
        }
        let list = entry.get_mut(key).and_then(Item::as_array_mut);
        if let Some((list, items)) = list.zip(appended(&was[section][SERVER][key], value)) {
            for item in items {
                push_in_style(list, toml_value(item)?);
            }
            continue;
        }
        let mut new = toml_value(value)?;
        // In place, so that the comments above it and beside it stay.
        if let Some(old) = entry.get_mut(key).and_then(Item::as_value_mut) {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        } else {
            entry.insert(key, new.into());
        }
    }
    Ok(with_line_ends(&document.to_string()))
}

/// A long list has an item on each line.
fn toml_value(value: &Value) -> Result<toml_edit::Value, Box<dyn Error>> {
    let mut new: toml_edit::Value = toml::Value::try_from(value)?.to_string().parse()?;
    if let Some(list) = new.as_array_mut().filter(|list| list.len() > 10) {
        list.iter_mut().for_each(|item| item.decor_mut().set_prefix("\n  "));
        list.set_trailing_comma(true);
        list.set_trailing("\n");
    }
    Ok(new)
}

/// On a line of its own, if the last item has one. A comment after that item stays beside it.
fn push_in_style(list: &mut toml_edit::Array, mut item: toml_edit::Value) {
    let text = |raw: Option<&toml_edit::RawString>| raw?.as_str().map(String::from);
    let mut after = text(Some(list.trailing())).unwrap_or_default();
    let Some(last) = list.iter_mut().last() else { return list.push(item) };
    let before = text(last.decor().prefix()).unwrap_or_default();
    after.insert_str(0, &text(last.decor().suffix()).unwrap_or_default());
    last.decor_mut().set_suffix("");
    let (comment, end) = after.split_at(after.rfind('\n').unwrap_or(0));
    let gap = match before.rfind('\n') {
        Some(at) => &before[at..],
        None if comment.contains('#') => "\n  ",
        None => " ",
    };
    item.decor_mut().set_prefix(format!("{}{gap}", comment.trim_end()));
    list.push_formatted(item);
    list.set_trailing(end);
}
