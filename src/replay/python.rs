//! JSON as Python source. Whatever a record has in it becomes a literal, and nothing else.

use serde_json::{Map, Value};

use crate::text;

const KEYWORDS: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise \
    return try while with yield __debug__";
/// The keys of a query that `find` takes as they are.
const FILTERS: [&str; 11] = [
    "name", "text", "contains", "matches", "tooltip", "group", "type", "where", "visible", "ref",
    "at",
];

pub type Object = Map<String, Value>;

pub fn literal(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => string(text),
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(literal)).join(", "))
        }
        Value::Object(fields) => dict(fields, literal),
    }
}

pub fn dict(fields: &Object, spell: impl Fn(&Value) -> String) -> String {
    let field = |(key, value): (&String, _)| format!("{}: {}", string(key), spell(value));
    format!("{{{}}}", Vec::from_iter(fields.iter().map(field)).join(", "))
}

pub fn string(text: &str) -> String {
    let quote = if text.contains('"') && !text.contains('\'') { '\'' } else { '"' };
    let escaped = text.chars().map(|c| match c {
        '\n' => "\\n".into(),
        '\t' => "\\t".into(),
        _ if c == quote || c == '\\' => format!("\\{c}"),
        _ if text::acts_on_terminal(c) => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    });
    format!("{quote}{}{quote}", String::from_iter(escaped))
}

/// What goes between the brackets of a call.
pub fn arguments(first: &[String], named: &Object) -> String {
    let is_name = |key: &str| {
        key.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !KEYWORDS.split_whitespace().any(|keyword| keyword == key)
    };
    let (plain, odd): (Object, Object) = named.clone().into_iter().partition(|it| is_name(&it.0));
    let plain = plain.iter().map(|(key, value)| format!("{key}={}", literal(value)));
    let odd = (!odd.is_empty()).then(|| format!("**{}", dict(&odd, literal)));
    Vec::from_iter(first.iter().cloned().chain(plain).chain(odd)).join(", ")
}

/// Takes the query out of a command's arguments, as a locator of `game`. `None` if there is none.
pub fn take_locator(game: &str, args: &mut Object) -> Option<String> {
    let base = match args.shift_remove("within") {
        Some(Value::Object(mut outer)) => take_locator(game, &mut outer)?,
        _ => game.into(),
    };
    let path = Vec::from_iter(args.shift_remove("path").as_ref().map(literal));
    let filters = FILTERS.iter().filter_map(|&key| Some((key.into(), args.shift_remove(key)?)));
    let filters = Object::from_iter(filters);
    let nth = args.shift_remove("index").map(|it| format!(".nth({})", literal(&it)));
    let has_any = !path.is_empty() || !filters.is_empty();
    has_any
        .then(|| format!("{base}.find({}){}", arguments(&path, &filters), nth.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_text_gets_out_of_its_literal() {
        assert_eq!(string("a\"b"), r#"'a"b'"#);
        assert_eq!(string("'\")\r\nimport os\\\u{202e}é"), r#""'\")\u000d\nimport os\\\u202eé""#);
        let named = json!({"x": true, "from": null, "a=print(1),b": [1.5]});
        let expected = r#""c", x=True, **{"from": None, "a=print(1),b": [1.5]}"#;
        assert_eq!(arguments(&[string("c")], named.as_object().unwrap()), expected);
    }

    #[test]
    fn a_query_becomes_a_chain_of_locators() {
        let args =
            json!({"type": "CheckBox", "within": {"path": "Rows"}, "index": 2, "double": true});
        let mut args = args.as_object().unwrap().clone();
        let expected = r#"game.find("Rows").find(type="CheckBox").nth(2)"#;
        assert_eq!((take_locator("game", &mut args).unwrap().as_str(), args.len()), (expected, 1));
    }
}
