//! What `cargo test` and cargo-nextest print in a terminal.

use regex::{Captures, regex};

use super::libtest::account;
use crate::framework::Printed;
use crate::runners::reading::{group, sections};

pub fn read(output: &str) -> Vec<Printed> {
    let passed = regex!(r"(?m)^(?:test (?<plain>\S+)(?: - should panic)? \.\.\. ok| +PASS \[.+\] .+ (?<next>\S+))$");
    let failed =
        regex!(r"(?m)^(?:test (?<plain>.+?)(?: - should panic)? \.\.\. FAILED| +FAIL \[.+\] .+ (?<next>\S+))$");
    let name = |found: &Captures<'_>| [group(found, "plain"), group(found, "next")].concat();
    let mut printed: Vec<_> = passed.captures_iter(output).map(|found| Printed::cleared("", &name(&found))).collect();
    // With `--quiet`, a pass is only a dot.
    if regex!(r"(?m)^\.+\ntest result: ok\..* 0 filtered out").is_match(output) {
        printed.push(Printed::cleared("", ""));
    }
    let examples = regex!(r"(?m)^test (.+\.rs) - (.*?) ?\(line \d+\).* \.\.\. ok$").captures_iter(output);
    let item = |found: &Captures<'_>| super::doctest_name(found[2].rsplit("::").next().unwrap_or_default());
    printed.extend(examples.map(|found| Printed::cleared(&found[1], &item(&found))));
    printed.extend(failed.captures_iter(output).map(|found| failure(&name(&found), "")));
    let accounts = sections(regex!(r"(?m)^---- (.+) stdout ----$"), output);
    printed.extend(accounts.into_iter().map(|(found, detail)| failure(&found[1], detail)));
    printed
}

fn failure(name: &str, detail: &str) -> Printed {
    let message = account(detail.split("\nfailures:").next().unwrap_or_default()).0;
    match regex!(r"^(.+\.rs) - .*\(line (\d+)\)").captures(name) {
        Some(example) => {
            Printed { line: example[2].parse().ok(), ..Printed::failed(&example[1], "", &message, detail) }
        }
        None => Printed::failed("", name, &message, detail),
    }
}
