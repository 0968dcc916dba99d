//! What `go test` prints in a terminal. A package is named after its tests.

use regex::regex;

use crate::framework::Printed;
use crate::runners::reading::{first_paragraph, group, sections};

pub fn read(output: &str) -> Vec<Printed> {
    let heading = regex!(
        r"(?m)^ *--- (?<word>FAIL|PASS): (?<test>\S+) \([\d.]+s\)$|^(?<end>ok|FAIL)[ \t]+(?<package>\S+)[ \t]+(?<rest>[\d.]+s.*|\(cached\).*|\[\w+ failed\])$"
    );
    let (mut printed, mut in_package) = (Vec::new(), Vec::<Printed>::new());
    for (found, detail) in sections(heading, output) {
        let [word, test, package, rest] = ["word", "test", "package", "rest"].map(|name| group(&found, name));
        if word == "PASS" {
            in_package.push(Printed::cleared("", test));
        } else if word == "FAIL" {
            // A parent's failure is that of its subtest.
            in_package.retain(|it| !test.strip_prefix(&it.name).is_some_and(|rest| rest.starts_with('/')));
            let own = detail.split("\nFAIL").next().and_then(|it| it.split("\n=== ").next()).unwrap_or_default();
            in_package.push(Printed::failed("", test, &first_paragraph(own), detail));
        } else if rest.ends_with("failed]") {
            let errors = output.split(&format!("# {package}")).nth(1).and_then(|it| it.split_once('\n'));
            let first = errors.and_then(|(_, errors)| errors.lines().find(|line| !line.starts_with('#')));
            printed.push(Printed::failed(package, "", first.unwrap_or("its package does not build"), ""));
        } else {
            // A panic keeps the later tests from running.
            let failures: Vec<_> = in_package.iter().filter_map(|it| it.failure.as_ref()).collect();
            let has_run_all = match group(&found, "end") {
                "ok" => !rest.contains("no tests to run"),
                _ => !failures.is_empty() && failures.iter().all(|it| !it.detail.contains("panic: ")),
            };
            printed.extend(has_run_all.then(|| Printed::cleared(package, "")));
            printed.extend(in_package.drain(..).map(|it| Printed { place: package.to_owned(), ..it }));
        }
    }
    printed.into_iter().chain(in_package).collect()
}
