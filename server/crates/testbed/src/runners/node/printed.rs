//! What the default reporters of the four runners print in a terminal.

use regex::{Captures, regex};

use super::{Node, SEPARATOR};
use crate::framework::Printed;
use crate::runners::reading::{first_paragraph, group, sections};

pub fn read(runner: Node, output: &str) -> Vec<Printed> {
    match runner {
        Node::Vitest => vitest(output),
        Node::Jest => jest(output),
        Node::Mocha => mocha(output),
        Node::Builtin => builtin(output),
    }
}

/// A project's name may stand before the file, between bars or on a coloured label.
fn vitest(output: &str) -> Vec<Printed> {
    let ran = regex!(r"(?m)^ [✓❯] (?:\|[^|]+\| | \S+  )?(?<file>.+?\.[cm]?[jt]sx?) +\(\d+(?: tests?)?[ )]");
    let heading = regex!(r"(?m)^ ?FAIL  (?:\|[^|]+\| | \S+  )?(?<file>.+?\.[cm]?[jt]sx?)(?: > (?<name>.+)| \[ .+ \])$");
    let mut printed: Vec<_> = ran.captures_iter(output).map(|it| Printed::cleared(group(&it, "file"), "")).collect();
    // Tests that fail with the same error are listed one below the other, above that error.
    let mut error = "";
    for (found, detail) in sections(heading, output).into_iter().rev() {
        error = if detail.trim().is_empty() { error } else { detail };
        printed.push(Printed::failed(group(&found, "file"), group(&found, "name"), &first_paragraph(error), error));
    }
    printed
}

fn jest(output: &str) -> Vec<Printed> {
    let heading = regex!(r"(?m)^ ?(?:PASS|FAIL) +(?:\S+ +)??(?<file>\S+\.[cm]?[jt]sx?)(?: \(.*\))?$|^  ● (?<name>.+)$");
    let (mut printed, mut file) = (Vec::new(), "");
    for (found, detail) in sections(heading, output) {
        let name = match group(&found, "name") {
            "" => {
                printed.push(Printed::cleared(group(&found, "file"), ""));
                file = group(&found, "file");
                continue;
            }
            "Console" => continue,
            "Test suite failed to run" if !file.is_empty() => String::new(),
            name => name.replace(" › ", SEPARATOR),
        };
        let values =
            detail.lines().map(str::trim).filter(|it| it.starts_with("Expected") || it.starts_with("Received"));
        let message = [first_paragraph(detail)].into_iter().chain(values.take(2).map(str::to_owned));
        printed.push(Printed::failed(file, &name, &message.collect::<Vec<_>>().join("\n"), detail));
    }
    printed
}

/// A failure's titles stand one below the other, and the last ends with a colon.
fn mocha(output: &str) -> Vec<Printed> {
    let passed = regex!(r"(?m)^ +[✔✓] (.+?)(?: \(\d+ ?ms\))?$");
    let heading = regex!(r"(?m)^  \d+\) (?<titles>(?:.+\n {7})*?.+):$");
    let failed = |(found, detail): (Captures<'_>, &str)| {
        let titles: Vec<&str> = group(&found, "titles").lines().map(str::trim).collect();
        Printed::failed("", &titles.join(SEPARATOR), &first_paragraph(detail), detail)
    };
    let cleared = passed.captures_iter(output).map(|found| Printed::cleared("", &found[1]));
    cleared.chain(sections(heading, output).into_iter().map(failed)).collect()
}

/// Its titles leave out the suites around a test, so a failure is placed by its line. Into a pipe, it may print TAP.
fn builtin(output: &str) -> Vec<Printed> {
    let passed = regex!(r"(?m)^ *(?:✔ (?<spec>.+) \([\d.]+ms\)|ok \d+ - (?<tap>[^#\n]+))$");
    let heading = regex!(r"(?m)^(?:test at | +location: ')(?:file://)?(?<file>.+):(?<line>\d+):\d+'?\n(?:✖ .*)?");
    let failed = |(found, detail): (Captures<'_>, &str)| {
        let error = regex!(r"(?m)^ +error: (?:\|-)?").splitn(detail, 2).last().unwrap_or_default();
        let printed = Printed::failed(group(&found, "file"), "", &first_paragraph(error), detail);
        Printed { line: Some(group(&found, "line").parse().unwrap_or(0)), ..printed }
    };
    let cleared =
        passed.captures_iter(output).map(|it| Printed::cleared("", &[group(&it, "spec"), group(&it, "tap")].concat()));
    cleared.chain(sections(heading, output).into_iter().map(failed)).collect()
}
