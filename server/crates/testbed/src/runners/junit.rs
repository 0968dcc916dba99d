//! Reads JUnit XML, which has no standard: each tool names a test's file in its own way, or not at all.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use base::{Failure, RelPath, RunReport, TestId, Verdict};
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::reading::{append, record};

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// The `file` of the case or of its suite, as written.
    pub file: Option<String>,
    /// The `classname`, or else the suite's name.
    pub class: String,
    pub name: String,
    pub verdict: Verdict,
}

/// The cases of a report. A report that is cut short, or is some other XML, is an error.
pub fn parse(xml: &str) -> Result<Vec<Case>> {
    let mut reader = quick_xml::Reader::from_str(xml.trim_start_matches('\u{feff}'));
    reader.config_mut().expand_empty_elements = true;
    let mut suites: Vec<(String, Option<String>)> = Vec::new();
    let (mut cases, mut open, mut text) = (Vec::new(), None::<Case>, String::new());
    let mut depth = 0usize;
    loop {
        match reader.read_event()? {
            Event::Start(tag) => {
                let element = tag.local_name().into_inner();
                ensure!(depth > 0 || element.starts_with("testsuite"), "it is not a JUnit report");
                depth += 1;
                let (suite, suite_file) = suites.last().cloned().unwrap_or_default();
                let file = attribute(&tag, "file").or(suite_file);
                let said = || attribute(&tag, "message").or_else(|| attribute(&tag, "type")).unwrap_or_default();
                match (element, &mut open) {
                    ("testsuite", _) => suites.push((attribute(&tag, "name").unwrap_or_default(), file)),
                    ("testcase", _) => {
                        let status = attribute(&tag, "status").unwrap_or_default();
                        let verdict = match status.as_str() {
                            "notrun" | "disabled" | "skipped" => Verdict::Skipped(status),
                            "fail" | "failed" => Verdict::Failed(Failure::default()),
                            _ => Verdict::Passed,
                        };
                        let class = attribute(&tag, "classname").unwrap_or(suite);
                        open = Some(Case { file, class, name: attribute(&tag, "name").unwrap_or_default(), verdict });
                        text.clear();
                    }
                    ("failure" | "error", Some(case)) => case.verdict = Verdict::Failed(Failure::new(said(), "")),
                    ("skipped", Some(case)) if case.verdict.passed() => case.verdict = Verdict::Skipped(said()),
                    _ => {}
                }
            }
            Event::End(tag) => {
                depth = depth.saturating_sub(1);
                match tag.local_name().into_inner() {
                    "testsuite" => _ = suites.pop(),
                    "testcase" => cases.extend(open.take().map(|case| with_detail(case, text.trim()))),
                    _ => append(&mut text, "\n"),
                }
            }
            Event::Text(part) => append(&mut text, &part.xml10_content()),
            Event::CData(part) => append(&mut text, &part.xml10_content()),
            Event::GeneralRef(name) => {
                append(&mut text, &unescape(&format!("&{};", name.xml10_content())).unwrap_or_default())
            }
            Event::Eof => break,
            _ => {}
        }
    }
    ensure!(depth == 0, "the JUnit report is cut short");
    Ok(cases)
}

fn with_detail(mut case: Case, text: &str) -> Case {
    if let Verdict::Failed(failure) = &mut case.verdict {
        failure.detail = text.to_owned();
        if failure.message.is_empty() {
            failure.message = text.lines().next().unwrap_or("failed").to_owned();
        }
    }
    case
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    let value = tag.try_get_attribute(name).ok()??.value;
    Some(unescape(&value).map_or_else(|_| value.to_string(), |plain| plain.into_owned()))
        .filter(|text| !text.is_empty())
}

/// Each case under its id in the project at `root`. One whose file is not among `files` belongs to the root.
pub fn results(cases: Vec<Case>, root: &Path, files: &[RelPath]) -> BTreeMap<TestId, Verdict> {
    let mut by_stem: BTreeMap<&str, Vec<&RelPath>> = BTreeMap::new();
    for file in files {
        by_stem.entry(stem(file.as_str())).or_default().push(file);
    }
    let mut report = RunReport::default();
    for case in cases {
        record(&mut report, identify(&case, root, &by_stem), case.verdict);
    }
    report.results
}

fn identify(case: &Case, root: &Path, by_stem: &BTreeMap<&str, Vec<&RelPath>>) -> TestId {
    let ends_with = |whole: &str, end: &str| Path::new(whole).ends_with(end);
    let by_path = |path: &str| {
        let path = RelPath::of(root, root.join(path))?;
        let candidates = by_stem.get(stem(path.as_str()))?.iter();
        candidates
            .filter(|file| ends_with(file.as_str(), path.as_str()))
            .min_by_key(|file| file.as_str().len())
            .copied()
    };
    if let Some(file) = by_path(&case.class) {
        return TestId::new(file.clone(), &case.name);
    }
    // A dotted class is a module's path, and then the classes inside it.
    let parts: Vec<&str> = case.class.split(['.', '$', '\\']).collect();
    let by_module = (1..=parts.len()).rev().find_map(|length| {
        let module = parts[..length].join("/");
        let holds = |file: &&&RelPath| file.as_str().rsplit_once('.').is_some_and(|(path, _)| ends_with(path, &module));
        Some((*by_stem.get(parts[length - 1])?.iter().find(holds)?, &parts[length..]))
    });
    let (file, classes) = match (case.file.as_deref().and_then(by_path), by_module) {
        (Some(named), Some((file, classes))) if named == file => (file.clone(), classes.to_vec()),
        (None, Some((file, classes))) => (file.clone(), classes.to_vec()),
        (named, _) => (named.cloned().unwrap_or_default(), vec![case.class.as_str()]),
    };
    let name: Vec<&str> = classes.into_iter().chain([case.name.as_str()]).filter(|part| !part.is_empty()).collect();
    TestId::new(file, name.join("::"))
}

fn stem(path: &str) -> &str {
    Path::new(path).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPORT: &str = r#"<?xml version="1.0"?><testsuites><testsuite name="all">
        <testcase classname="tests.test_a.TestB" name="test_c[1 &lt; 2]"><failure>1 &gt; 2<![CDATA[!]]></failure></testcase>
        <testcase classname="org.shop.CartTest" name="adds"/>
        <testcase classname="web/cart.test.js" name="cart adds"><skipped message="later"/></testcase>
        <testcase name="loose" status="notrun"/><testcase name="loose"/>
        </testsuite></testsuites>"#;

    #[test]
    fn cases_get_their_files_and_verdicts() {
        let files = ["tests/test_a.py", "src/test/java/org/shop/CartTest.java", "web/cart.test.js"];
        let results = results(parse(REPORT).unwrap(), Path::new("/p"), &files.map(|file| RelPath::new(file).unwrap()));
        let shown: Vec<_> = results.into_iter().map(|(id, verdict)| (id.to_string(), verdict)).collect();
        let expected = [
            (".::all::loose", Verdict::Skipped("notrun".into())),
            ("src/test/java/org/shop/CartTest.java::adds", Verdict::Passed),
            ("tests/test_a.py::TestB::test_c[1 < 2]", Verdict::Failed(Failure::new("1 > 2!", "1 > 2!"))),
            ("web/cart.test.js::cart adds", Verdict::Skipped("later".into())),
        ];
        assert_eq!(shown, expected.map(|(id, verdict)| (id.to_owned(), verdict)));
    }

    #[test]
    fn other_xml_and_half_a_report_are_refused() {
        assert!(parse("<project/>").is_err());
        assert!(parse(REPORT.split("</testsuite>").next().unwrap()).is_err());
    }
}
