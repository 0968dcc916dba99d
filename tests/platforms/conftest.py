"""These tests run on every system: as they are on Linux and macOS, and on Windows or under Wine (tests/windows)."""

import pytest

from support import CALC

# Spaces, characters that mean something to a shell, and a letter outside ASCII.
NAME = "my shöp (new) & co"


def crlf(text):
    return text.replace("\n", "\r\n").encode()


@pytest.fixture
def make(new_project):
    """Makes a project with an awkward name and Windows' line ends."""

    def make(files=CALC):
        project = new_project(files, git=False, name=NAME)
        project.env["TESTMEND_REPEAT_BUDGET"] = "0"
        project.write({name: crlf(project.read(name)) for name in files})
        return project

    return make
