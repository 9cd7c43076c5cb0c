//! The one JUnit file of a run.

use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText};

use crate::engines::suite::{Outcome, Results, Test};
use crate::text;

#[derive(Default)]
pub struct Counts {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

impl Counts {
    pub fn of(all: &[Results]) -> Self {
        let mut counts = Self::default();
        for test in all.iter().flat_map(|it| &it.tests) {
            *match test.outcome {
                Outcome::Passed => &mut counts.passed,
                Outcome::Failed { .. } => &mut counts.failed,
                Outcome::Skipped { .. } => &mut counts.skipped,
            } += 1;
        }
        counts
    }
}

pub fn write(to: impl Write, all: &[Results]) -> io::Result<()> {
    let mut xml = Writer::new_with_indent(io::BufWriter::new(to), ' ', 2);
    xml.write_event(quick_xml::events::Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let whole = totals("gmcp test", all);
    xml.create_element("testsuites").with_attributes(pairs(&whole)).write_inner_content(|xml| {
        for results in all {
            let own = totals(&results.script, std::slice::from_ref(results));
            let suite = xml.create_element("testsuite").with_attributes(pairs(&own));
            suite.write_inner_content(|xml| {
                results.tests.iter().try_for_each(|test| write_test(xml, &results.script, test))
            })?;
        }
        Ok(())
    })?;
    writeln!(xml.get_mut()).and_then(|()| xml.get_mut().flush())
}

fn write_test(xml: &mut Writer<impl Write>, script: &str, test: &Test) -> io::Result<()> {
    let first = test.faults().first();
    let mut attributes = vec![
        ("name", fit(&test.name)),
        ("classname", fit(script)),
        ("time", format!("{:.3}", test.seconds)),
        ("file", fit(first.map_or(script, |it| &it.file))),
    ];
    attributes.extend(first.and_then(|it| it.line).map(|line| ("line", line.to_string())));
    let case = xml.create_element("testcase").with_attributes(pairs(&attributes));
    let (element, said) = match &test.outcome {
        Outcome::Passed => return case.write_empty().map(drop),
        Outcome::Skipped { reason } => ("skipped", fit(reason)),
        Outcome::Failed { faults } => {
            let said = faults.iter().map(|it| format!("{}: {}", it.place(), it.message));
            ("failure", fit(&Vec::from_iter(said).join("\n\n")))
        }
    };
    let written = case.write_inner_content(|xml| {
        let message = ("message", said.lines().next().unwrap_or_default());
        let element = xml.create_element(element).with_attribute(message);
        element.write_text_content(BytesText::new(&said)).map(drop)
    });
    written.map(drop)
}

fn totals(name: &str, all: &[Results]) -> [(&'static str, String); 6] {
    let Counts { passed, failed, skipped } = Counts::of(all);
    [
        ("name", fit(name)),
        ("tests", (passed + failed + skipped).to_string()),
        ("failures", failed.to_string()),
        ("errors", "0".into()),
        ("skipped", skipped.to_string()),
        ("time", format!("{:.3}", all.iter().map(Results::seconds).sum::<f64>())),
    ]
}

fn pairs<'a>(all: &'a [(&'a str, String)]) -> impl Iterator<Item = (&'a str, &'a str)> {
    all.iter().map(|(name, value)| (*name, value.as_str()))
}

/// Without the characters that XML cannot hold, even escaped.
fn fit(text: &str) -> String {
    text::printable_lines(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
