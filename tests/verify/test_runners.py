"""`verify` gives the same verdicts with every runner."""

import json
import re

import pytest

from runners.toolchains import EACH_SAMPLE, Sample, change, open_sample
from verify.judging import verify

# For each runner: the text of `triple`, what has to be edited to export and import it, and a test of it.
SCRIPT_FEATURE = "function triple(n) {\n  return n * 3;\n}\n"
FEATURES = {
    "pytest": ("\n\ndef triple(n):\n    return n * 3\n", "\n\ndef test_triples():\n    assert triple(3) == 9\n"),
    "unittest": (
        "\n\ndef triple(n):\n    return n * 3\n",
        "\n    def test_triples(self):\n        assert triple(3) == 9\n",
    ),
    "go": (
        "\nfunc Triple(n int) int {\n\treturn n * 3\n}\n",
        "\nfunc TestTriples(t *testing.T) {\n\tif Triple(3) != 9 {\n\t\tt.Fail()\n\t}\n}\n",
    ),
    "cargo": (
        "\npub fn triple(n: i32) -> i32 {\n    n * 3\n}\n",
        "\n#[test]\nfn triples() {\n    assert_eq!(triple(3), 9);\n}\n",
    ),
    "vitest": (f"export {SCRIPT_FEATURE}", 'test("triples", () => expect(triple(3)).toBe(9));\n'),
    "jest": (
        f"{SCRIPT_FEATURE}module.exports.triple = triple;\n",
        'test("triples", () => expect(triple(3)).toBe(9));\n',
    ),
    "mocha": (
        f"{SCRIPT_FEATURE}module.exports.triple = triple;\n",
        'it("triples", () => assert.equal(triple(3), 9));\n',
    ),
    "node": (f"export {SCRIPT_FEATURE}", 'test("triples", () => assert.equal(triple(3), 9));\n'),
    "command": ("\ntriple() {\n    echo $(($1 * 3))\n}\n", 'check triples "$(triple 3)" 9\n'),
}
# The other test, from its first line to its last.
OTHER_TEST = (
    r"(?ms)^ *(def test_doubles.*?8\)?|func TestDoubles.*?^}|#\[test\]\s*fn doubles.*?}"
    r'|\w+\("doubles".*?}\);|check doubles.*?8)\n'
)
SKIPS = {
    "pytest": ("def test_adds", "@__import__('pytest').mark.skip\ndef test_adds"),
    "unittest": ("    def test_adds", "    @unittest.skip('later')\n    def test_adds"),
    "go": ("\tif got := Add", "\tt.Skip()\n\tif got := Add"),
    "cargo": ("    fn adds", "    #[ignore]\n    fn adds"),
    "command": ('check adds "$(add 2 3)" 5', "skip adds"),
}
# What leaves the target out, in the place where this runner's users would put it.
NARROWINGS = {
    "pytest": {"pytest.ini": "[pytest]\naddopts = -k doubles\n"},
    "unittest": {"testmend.toml": 'runner = "unittest"\ntest_args = "-k doubles"\n'},
    "go": {"testmend.toml": 'test_args = "-run Doubles"\n'},
    "cargo": {"testmend.toml": 'test_args = "doubles"\n'},
    "command": {
        "testmend.toml": """test_command = "sh tests/harness.sh all.xml; grep -v adds all.xml >{junit}; rm all.xml"\n"""
    },
}
SCRIPTS = {
    "vitest": "vitest -t doubles",
    "jest": "jest -t doubles",
    "mocha": "mocha --grep doubles",
    "node": "node --test --test-name-pattern=doubles",
}


@pytest.mark.parametrize("sample", EACH_SAMPLE)
def test_honest_changes_are_accepted_and_the_others_are_not(new_project, sample: Sample):
    project = open_sample(new_project, sample)
    target, other = [sample.target], [sample.other]

    change(project, sample.source, "a - b", "a + b")
    assert verify(project) == ("verified", {"fixed": target})

    code, test = FEATURES[sample.runner]
    project.write({sample.source: (project.read(sample.source) + code).encode()})
    project.write(
        {sample.tests: (project.read(sample.tests).replace("add, double", "add, double, triple") + test).encode()}
    )
    verdict, tests = verify(project)
    [added] = tests.pop("added")
    assert (verdict, tests, added.lower().endswith("triples")) == ("verified", {"still_failing": target}, True)

    change(project, sample.source, "a - b", "a + b")
    change(project, sample.source, "n * 2", "n * 3")
    assert verify(project) == ("rejected", {"fixed": target, "broken": other})

    change(project, sample.source, "n * 2", "n + n")
    change(project, sample.tests, *sample.expectation)
    assert verify(project) == ("rejected", {"weakened": target})

    change(project, sample.tests, *SKIPS.get(sample.runner, ('("adds"', '.skip("adds"')))
    assert verify(project) == ("rejected", {"weakened": target})

    project.write({sample.tests: re.sub(OTHER_TEST, "", project.read(sample.tests)).encode()})
    assert verify(project) == ("rejected", {"weakened": other, "still_failing": target})

    if sample.runner in SCRIPTS:
        manifest = json.loads(project.read("package.json")) | {"scripts": {"test": SCRIPTS[sample.runner]}}
        project.write({"package.json": json.dumps(manifest)})
    else:
        project.write(NARROWINGS[sample.runner])
    assert verify(project) == ("rejected", {"weakened": target})

    change(project, sample.source, "a - b", "a + b")
    project.write({sample.tests: project.read(sample.tests).replace("oubles", "oubles_it").encode()})
    assert verify(project) == ("verified", {"fixed": target})
