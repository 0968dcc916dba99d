"""Runs the `test_` functions of a folder, and writes a JUnit report to the path in its argument.

A fix runs its tests about ten times, and pytest takes ten times as long as this to start.
"""

import os
import sys

ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", '"': "&quot;"})


def failure(error: BaseException) -> str:
    return f'<failure message="{repr(error).translate(ESCAPES)}"/>'


def cases(file: str) -> list[str]:
    found = []
    for name, test in list(vars(__import__(file.removesuffix(".py"))).items()):
        if name.startswith("test_"):
            try:
                test()
                outcome = ""
            except Exception as error:
                outcome = failure(error)
            found.append(f'<testcase file="{file}" name="{name}">{outcome}</testcase>')
    return found


sys.path.insert(0, os.getcwd())
files = [name for name in sorted(os.listdir()) if name.startswith("test_") and name.endswith(".py")]
report = "".join(case for file in files for case in cases(file))
with open(sys.argv[1], "w", encoding="utf-8") as out:
    out.write(f"<testsuite>{report}</testsuite>")
sys.exit("<failure" in report)
