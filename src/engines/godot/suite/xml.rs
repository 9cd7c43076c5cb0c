//! Reading the JUnit files of GUT and gdUnit4. Both paste text into them without escaping it.

use std::collections::HashMap;
use std::path::Path;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use walkdir::WalkDir;

use crate::error::{Code, FileContext, Result};
use crate::platform::files;
use crate::text;

#[derive(Default)]
pub struct Element {
    pub name: String,
    attributes: HashMap<String, String>,
    pub text: String,
    pub children: Vec<Element>,
}

impl Element {
    fn new(start: &BytesStart<'_>) -> Result<Self, quick_xml::Error> {
        let mut element = Self { name: start.name().0.into(), ..Self::default() };
        for attribute in start.attributes() {
            let attribute = attribute?;
            // A file's name may have a bare `&`.
            let value = quick_xml::escape::unescape(&attribute.value);
            let value = value.map_or_else(|_| attribute.value.to_string(), String::from);
            element.attributes.insert(attribute.key.0.into(), value);
        }
        Ok(element)
    }

    pub fn get(&self, attribute: &str) -> &str {
        self.attributes.get(attribute).map_or("", String::as_str)
    }

    pub fn number(&self, attribute: &str) -> f64 {
        self.get(attribute).parse().ok().filter(|it: &f64| it.is_finite()).unwrap_or_default()
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |it| it.name == name)
    }
}

/// The root of the file whose path ends in `name`, wherever below `saves` Godot has put `user://`.
pub fn read(saves: &Path, name: &str) -> Result<Option<Element>> {
    let mut entries = WalkDir::new(saves).into_iter().flatten();
    let Some(found) = entries.find(|it| it.path().ends_with(name)) else { return Ok(None) };
    let bytes = files::read(found.path(), 1 << 30).at("read", found.path())?;
    let parsed = bytes.map(|bytes| parse(&text::lossy(&bytes))).transpose();
    parsed.map_err(|cause| Code::ProtocolError.error(format!("it is not JUnit XML: {cause}")))
}

pub fn parse(xml: &str) -> Result<Element, String> {
    let xml = with_whole_cdata(xml);
    let (mut reader, mut open) = (Reader::from_str(&xml), Vec::<Element>::new());
    let new = |start| Element::new(&start).map_err(|cause| cause.to_string());
    loop {
        let closed = match reader.read_event().map_err(|cause| cause.to_string())? {
            Event::Start(_) if open.len() > 16 => return Err("it is nested too deeply".into()),
            Event::Start(start) => {
                open.push(new(start)?);
                None
            }
            Event::CData(text) => {
                open.last_mut().into_iter().for_each(|it| it.text.push_str(&text));
                None
            }
            Event::Empty(start) => Some(new(start)?),
            Event::End(_) => open.pop(),
            Event::Eof => return Err("it is cut short".into()),
            _ => None,
        };
        match (closed, open.last_mut()) {
            (Some(closed), Some(parent)) => parent.children.push(closed),
            (Some(root), None) => return Ok(root),
            (None, _) => {}
        }
    }
}

/// A `]]>` that does not end its element is part of a message, such as one about nested arrays.
fn with_whole_cdata(xml: &str) -> String {
    let ends = |rest: &str| {
        ["</failure>", "</error>", "</skipped>"].iter().any(|it| rest.trim_start().starts_with(it))
    };
    let mut parts = xml.split("]]>");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |all, rest| all + if ends(rest) { "]]>" } else { "]]]]><![CDATA[>" } + rest)
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn text_that_was_not_escaped_is_read_as_it_was_meant() {
        let xml = "<s name=\"a&b\" n=\"&lt;\"><failure><![CDATA[<[[1]]> & <x]]>\n</failure></s>";
        let suite = parse(xml).unwrap();
        assert_eq!((suite.get("name"), suite.get("n")), ("a&b", "<"));
        assert_eq!(suite.children[0].text, "<[[1]]> & <x");
    }

    #[test]
    fn a_report_that_is_cut_short_is_refused() {
        for xml in ["", "<testsuites><testsuite/>", "<a><b></a>", "<a><![CDATA[x"] {
            assert!(parse(xml).is_err(), "{xml}");
        }
    }
}
