"""One call of `verify` among several on the same project."""

from support import Project


def verify(project: Project) -> tuple[str, dict[str, list[str]]]:
    """The verdict and the lists that are not empty. The project is put back afterwards."""
    with project.unchanged():
        result = project.run("verify", "--json")
    print(result.json["summary"])
    assert result.status == ["verified", "rejected"].index(result.json["verdict"])
    project.git("reset", "--quiet", "--hard")
    project.git("clean", "--quiet", "--force", "-d")
    return result.json["verdict"], {name: tests for name, tests in result.json["tests"].items() if tests}
