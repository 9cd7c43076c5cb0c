//! The link's reference and the bindings' types, checked against the protocol.

use std::collections::BTreeSet;

use serde_json::Value;

use super::params::Properties;
use super::*;

const SELECTOR: [&str; 4] = ["instance", "project", "kind", "labels"];

fn file(path: &str) -> String {
    std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The cells of the row of `docs/link.md` that begins with `name`, below `heading`.
fn row(heading: &str, name: &str) -> Vec<String> {
    let page = file("docs/link.md");
    let mut rows = page.lines().skip_while(|line| *line != heading);
    let row = rows.find(|line| line.starts_with(&format!("| `{name}` |")));
    let cells = row.unwrap_or_else(|| panic!("{name} is not in the reference")).split('|');
    cells.skip(2).map(String::from).collect()
}

/// The names that stand in backticks by themselves.
fn names(cell: &str) -> BTreeSet<String> {
    let quoted = cell.split('`').skip(1).step_by(2);
    let names = quoted.filter(|it| it.chars().all(|c| c.is_ascii_lowercase() || c == '_'));
    let selector = SELECTOR.into_iter().filter(|_| cell.contains("a selector"));
    names.chain(selector).map(String::from).collect()
}

fn keys(properties: Properties) -> BTreeSet<String> {
    properties.schemas.into_iter().map(|(name, _)| name).collect()
}

#[test]
fn the_reference_has_each_method_with_its_parameters_and_its_result() {
    for (method, response) in responses() {
        let cells = row("## Methods", method);
        assert_eq!(names(&cells[0]), keys(Request::schema(method).unwrap()), "{method}");
        assert_eq!(names(&cells[1]), keys(response), "the result of {method}");
    }
}

#[test]
fn the_reference_has_each_notification_with_its_parameters() {
    let schema = schemars::schema_for!(Notification);
    let all = schema.get("oneOf").unwrap().as_array().unwrap();
    assert_eq!(all.len(), 6);
    for notification in all.iter().map(|it| &it["properties"]) {
        let method = notification["method"]["const"].as_str().unwrap();
        let params = notification["params"]["properties"].as_object().into_iter().flatten();
        let params: BTreeSet<_> = params.map(|(name, _)| name.clone()).collect();
        assert_eq!(names(&row("## Notifications", method)[0]), params, "{method}");
    }
}

/// A binding's type of this name, with what the link adds to it, and whether it is a response.
fn schema_of(name: &str) -> (Properties, bool) {
    let response = match name {
        "Grant" => Some(properties::<Grant>()),
        "Granted" => Some(properties::<Granted>()),
        "Answer" => Some(properties::<Answer>()),
        "Lines" => Some(properties::<Lines>()),
        _ => None,
    };
    let is_response = response.is_some();
    let request = || Request::schema(&name.to_lowercase());
    let mut own = response.or_else(request).unwrap_or_else(|| panic!("there is no {name}"));
    own.schemas.insert("holder".into(), serde_json::json!({"type": "string"}));
    own.schemas.extend(properties::<Asides>().schemas);
    own.required.extend(is_response.then(|| "notices".into()));
    (own, is_response)
}

/// Checks each `field: type` below a line that `declares` a type. Returns how many there were.
fn check_binding(path: &str, declares: &str, json_type: fn(&str) -> &str) -> usize {
    let (mut within, mut checked) = (None, 0);
    for line in file(path).lines() {
        if let Some(rest) = line.strip_prefix(declares) {
            within = rest.split(['(', ' ']).next().map(schema_of);
        } else if let (Some((own, is_response)), Some((name, declared))) =
            (&within, line.trim().split_once(": ").filter(|it| !it.0.contains(' ')))
        {
            let field = name.trim_end_matches('?');
            let schema = own.schemas.get(field).unwrap_or_else(|| panic!("{path}: {line}"));
            let expected = schema["type"].get(0).unwrap_or(&schema["type"]);
            let is_any = *expected == Value::Null;
            assert!(is_any || expected == json_type(declared), "{path}: {line}");
            if path.ends_with(".ts") && *is_response {
                assert_eq!(name == field, own.required.iter().any(|it| it == field), "{line}");
            }
            checked += 1;
        }
    }
    checked
}

#[test]
fn the_bindings_declare_only_fields_that_there_are_with_their_types() {
    let python = check_binding("python/gmcp/_protocol.py", "class ", |declared| {
        match declared.split([' ', '[']).next().unwrap() {
            "str" => "string",
            "int" => "integer",
            "bool" => "boolean",
            "list" => "array",
            "dict" => "object",
            other => other,
        }
    });
    let node =
        check_binding("node/src/protocol.ts", "export interface ", |declared| {
            match declared.split([' ', ';', '<']).next().unwrap() {
                _ if declared.contains("[]") => "array",
                quoted if quoted.starts_with('"') => "string",
                "number" => "integer",
                "Record" => "object",
                other => other,
            }
        });
    assert!(python > 30 && node > 30, "{python} and {node}");
}
