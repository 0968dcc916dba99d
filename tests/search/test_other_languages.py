"""`builtin` where each candidate takes a fresh process, and perhaps a build."""

import pytest

from runners.toolchains import CARGO, change, equip, open_sample

pytestmark = pytest.mark.no_repeats


@pytest.mark.parametrize(
    ("package", "lines"),
    [
        ("paging", ["return (total + perPage - 1) / perPage, nil"]),
        ("shipping", ["if subtotal >= FreeShipping {"]),
        ("reports", ["if len(totals) == 0 {", "if visits == 0 {"]),
        ("tracking", ["Status: parcel.Status"]),
    ],
)
def test_the_slips_of_the_go_shop(new_project, package, lines):
    result = equip(new_project(fixture="go-shop"), "go").fix(package)
    assert result.status == 0
    assert [line for line in lines if line not in result.json["diff"]] == []


def test_an_unlikelier_edit_of_the_same_line_that_passes_too_makes_a_lead(new_project):
    source = 'package p\n\nfunc Escaped(mark, next string) bool {\n\treturn mark == "!" && next == "("\n}\n'
    test = """
        package p

        import "testing"

        func TestEscaped(t *testing.T) {
            if !Escaped("!", "a") || Escaped("", "a") {
                t.Fatal("wrong")
            }
        }
    """
    project = new_project({"go.mod": "module p\n\ngo 1.21\n", "p.go": source, "p_test.go": test})
    result = equip(project, "go").fix("TestEscaped").json
    assert (result["ending"], result["diff"]) == ("gave_up", "")
    assert "cannot tell it from" in result["summary"]


def test_rust_takes_the_compilers_suggestion(new_project):
    project = open_sample(new_project, CARGO)
    change(project, CARGO.source, "a - b", "let sum = a;\n    sum += b;\n    sum")
    project.commit()
    assert "+    let mut sum = a;" in project.fix(CARGO.target).json["diff"]
