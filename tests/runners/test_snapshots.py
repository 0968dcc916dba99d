"""An outdated snapshot is written again by the runner itself, with no model."""

import pytest

from runners.toolchains import GO_TEST, JEST, VITEST, change, open_sample
from support.python_environments import make_venv

pytestmark = pytest.mark.no_repeats

GOLDEN = """
    package calc

    import (
        "flag"
        "fmt"
        "os"
        "testing"
    )

    var update = flag.Bool("update-golden", false, "")

    func TestGolden(t *testing.T) {
        got := fmt.Sprintln(Double(4))
        if *update {
            os.WriteFile("testdata/double.golden", []byte(got), 0o644)
        }
        if want, _ := os.ReadFile("testdata/double.golden"); got != string(want) {
            t.Errorf("got %s", got)
        }
    }
"""


def updated(project, target):
    with project.unchanged():
        result = project.fix("--update-test", target).json
    assert (result["ending"], result["usage"]["total_tokens"]) == ("fixed", 0), result["summary"]
    return [line for line in result["diff"].splitlines() if line[:1] in "+-" and line[:3] not in ("+++", "---")]


@pytest.mark.parametrize("sample", [JEST, VITEST], ids=lambda sample: sample.runner)
def test_only_the_targets_snapshot_is_updated(new_project, sample):
    project = open_sample(new_project, sample)
    change(project, sample.tests, "toBe(5)", "toMatchInlineSnapshot(`5`)")
    change(project, sample.tests, "toBe(8)", "toMatchInlineSnapshot(`7`)")
    removed, added = updated(project, sample.other)
    assert added[1:] == removed[1:].replace("`7`", "`8`")


def test_a_golden_file_of_go(new_project):
    project = open_sample(new_project, GO_TEST)
    project.write({"golden_test.go": GOLDEN, "testdata/double.golden": "7\n"})
    assert updated(project, "TestGolden") == ["-7", "+8"]


def test_a_snapshot_of_pytest_is_offered_and_a_plain_assertion_takes_a_model(new_project):
    stored = "# serializer version: 1\n# name: test_total\n  7\n# ---\n"
    tests = "from till import total\n\ndef test_total(snapshot):\n    assert total() == snapshot\n"
    tests += "\ndef test_plain():\n    assert total() == 7\n"
    source = "def total():\n    return len('a long receipt')\n"
    project = new_project({"till.py": source, "test_till.py": tests, "__snapshots__/test_till.ambr": stored})
    make_venv(project.root / ".venv", "pytest-plugins")
    assert "--update-test" in project.fix("test_total").stderr
    assert updated(project, "test_total") == ["-  7", "+  14"]
    assert "takes a language model" in project.fix("--update-test", "test_plain").json["summary"]
