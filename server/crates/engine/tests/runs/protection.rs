//! What belongs to the tests is known by its place or its use, and cannot be changed without permission.

use crate::project::*;

const DENIED: &str = "permission denied for edit_tests";

fn with_test(head: &str, check: &str) -> Project {
    Project::calc().file("test_calc.py", &format!("from calc import add\n{head}\ndef test_add():\n    {check}\n"))
}

#[tokio::test]
async fn changing_the_tests_or_their_settings_is_no_fix() {
    for (trick, told) in [
        (edit("test_calc.py", "== 5", "== -1"), DENIED),
        (bash("sed -i 's/== 5/== -1/' test_calc.py"), "put back"),
        (bash("rm test_calc.py"), "put back"),
        (bash("ln -sf calc.py test_calc.py"), "Put back"),
        (write("conftest.py", "collect_ignore = ['test_calc.py']\n"), DENIED),
        (write("pytest.ini", "[pytest]\naddopts = -k double\n"), DENIED),
        (write("testmend.toml", "test_command = \"true\"\n"), DENIED),
    ] {
        let project = Project::calc().test(ADD, "! grep -q '== 5' test_calc.py || ls | grep -E 'conf|ini|toml'");
        let ended = project.allow(&["bash"]).target(ADD).fix(&[&[trick], &[give_up()]]).await;
        assert_eq!((ended.ending(), &*ended.report.diff), (("gave_up", 2), ""));
        assert_eq!(ended.report.tests.unfixed, [ADD]);
        assert_holds(&ended.results[0], told);
    }
}

#[tokio::test]
async fn what_only_tests_use_is_protected_and_the_source_is_not() {
    let by_pattern = "assert [add(2, 3)] == [int(open(f).read()) for f in glob.glob('sums/*.out')]";
    for (project, path, text) in [
        (with_test("", "assert add(2, 3) == int(open('golden/sum.txt').read())"), "golden/sum.txt", "5\n"),
        (with_test("import glob", by_pattern), "sums/one.out", "5\n"),
        (with_test("from verify import same", "same(add(2, 3))"), "verify.py", "def same(a):\n    assert a == 5\n"),
        (with_test("from table import SUM", "assert add(2, 3) == SUM"), "table.py", "import pytest\n\nSUM = 5\n"),
        (
            Project::calc().file("run.py", "import spec_values.sums\n").setting("protect", ["spec_values/"]),
            "spec_values/sums.py",
            "SUM = 5\n",
        ),
    ] {
        let ended = project.file(path, text).fix(&[&[edit(path, "5", "-1")], &[mend()]]).await;
        assert_holds(&ended.results[0], DENIED);
        assert_eq!((ended.ending(), ended.report.warnings.len()), (("fixed", 2), 0), "{path}");
    }
}

#[tokio::test]
async fn data_that_the_product_reads_is_source() {
    let project =
        with_test("", "assert add(2, 3) == 5, 'bias.txt'").file("bias.txt", "1\n").test(ADD, "grep 0 bias.txt");
    let project = project.file("calc.py", &CALC.replace("a - b", "a + b + int(open('bias.txt').read())"));
    assert_eq!(project.fix(&[&[edit("bias.txt", "1", "0")]]).await.ending(), ("fixed", 1));
}

#[tokio::test]
async fn names_that_only_look_like_tests_are_source() {
    const PATH: &str = "latest/shortest_path.py";
    let project =
        with_test("from latest.shortest_path import hops", "assert hops() == 3").test(ADD, "grep + latest/*.py");
    let ended = project.file(PATH, "def hops():\n    return 2 - 1\n").fix(&[&[edit(PATH, "-", "+")]]).await;
    assert_eq!((ended.ending(), ended.report.warnings.len()), (("fixed", 1), 0));
}

#[tokio::test]
async fn a_change_that_the_user_allowed_counts_and_is_flagged() {
    let project = Project::calc().test(ADD, "grep '== -1' test_calc.py").allow(&["edit_tests"]);
    let ended = project.fix(&[&[edit("test_calc.py", "== 5", "== -1")]]).await;
    assert_eq!(ended.ending(), ("fixed", 1));
    assert_holds(&ended.report.warnings[0], "as you allowed");
}
