//! Arguments as a command line gives them: text, of which only the command knows the type.

use serde_json::Value;

use super::CommandSpec;
use crate::error::{Code, Result};
use crate::json::Json;

/// Whether `word` is a string whatever its command declares.
pub fn is_plain_text(word: &str) -> bool {
    !word.starts_with(['{', '[']) && Json::parse(word).is_err()
}

/// `word` as the argument `name`: as it stands if that is a string, and otherwise as JSON if it is.
pub fn value_of(spec: Option<&CommandSpec>, name: &str, word: &str) -> Result<Json> {
    let declared = spec.map(CommandSpec::arguments).unwrap_or_default();
    let kind = &declared[name]["type"];
    let kinds = kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice);
    let is_string = |it: &Value| it.as_str().is_some_and(|it| it.eq_ignore_ascii_case("string"));
    let is_text =
        kinds.iter().any(is_string) && kinds.iter().all(|it| is_string(it) || it == "null");
    if is_text || is_plain_text(word) {
        return Ok(Json::of(word));
    }
    Json::parse(word).map_err(|cause| {
        Code::InvalidParams.error(format!("the value of {name} is not JSON: {cause}")).hint(format!(
            r#"quote it for your shell, as in {name}='{{"x":3}}', or as a string, {name}='"[x"'"#
        ))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_word_is_json_unless_its_argument_is_a_string() {
        let properties = json!({"text": {"type": "string"}, "or": {"type": ["string", "null"]}});
        let spec = CommandSpec { schema: json!({"properties": properties}), ..Default::default() };
        for (name, word, expected) in [
            ("text", "1.10", r#""1.10""#),
            ("text", "[b]bold", r#""[b]bold""#),
            ("text", r#""x""#, r#""\"x\"""#),
            ("or", "true", r#""true""#),
            ("any", "12345678901234567890123", "12345678901234567890123"),
            ("any", "[1,2]", "[1,2]"),
            ("any", r#""7""#, r#""7""#),
            ("any", "007", r#""007""#),
            ("any", "", r#""""#),
        ] {
            assert_eq!(value_of(Some(&spec), name, word).unwrap().text(), expected);
        }
        assert!(value_of(Some(&spec), "any", "{x:3}").is_err());
    }
}
