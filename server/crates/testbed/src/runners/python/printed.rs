//! What pytest and unittest print in a terminal.

use regex::regex;

use crate::framework::Printed;
use crate::runners::reading::{group, sections};

/// Its cache says which failures are over, so only the summary is read, for its messages.
pub fn pytest(output: &str) -> Vec<Printed> {
    let line =
        regex!(r"(?m)^(?:FAILED|ERROR) (?<file>.+?\.py)(?:::(?<name>[^\s\[]+(?:\[.*?\])?))?(?: - (?<message>.*))?$");
    let failed = |found| Printed::failed(group(&found, "file"), group(&found, "name"), group(&found, "message"), "");
    line.captures_iter(output).map(failed).collect()
}

/// It names no test that passes, so the end of a run clears all that it does not name.
pub fn unittest(output: &str) -> Vec<Printed> {
    let heading = regex!(r"(?m)^(?:(?:FAIL|ERROR): (?<name>\w+ \([\w.]+\)).*|Ran [1-9]\d* tests? in [\d.]+s)$");
    let read = |(found, detail): (_, &str)| match group(&found, "name") {
        "" => Printed::cleared("", ""),
        name => {
            let mut after_frames = detail.lines().skip_while(|line| !line.starts_with("  File "));
            Printed::failed("", name, after_frames.find(|line| !line.starts_with(' ')).unwrap_or_default(), detail)
        }
    };
    sections(heading, output).into_iter().map(read).collect()
}

/// `test_add (shop.Sums.test_add)` as a dotted name. Before Python 3.11, the brackets end with the class.
pub fn dotted(spelling: &str) -> String {
    match regex!(r"^(\w+) \(([\w.]+)\)$").captures(spelling) {
        Some(found) if found[2].ends_with(&format!(".{}", &found[1])) => found[2].to_owned(),
        Some(found) => format!("{}.{}", &found[2], &found[1]),
        None => spelling.to_owned(),
    }
}
