"""A user who has never chosen a model, on a machine where nothing is at hand but what a test puts there."""

import contextlib
import json
import os
import shutil
import socket
from collections.abc import Iterator

from support.machine import PYTHON
from support.project import Project


@contextlib.contextmanager
def never_chose(project: Project) -> Iterator[Project]:
    """PATH leads to `base/programs`, which has no agent. Each local server is at a port of ours where none listens."""
    (project.home / "chosen-model").unlink()
    (programs := project.base / "programs").mkdir()
    for name in ("bash", "git", "sed", "sh"):
        (programs / name).symlink_to(str(shutil.which(name)))
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        moved = {"base_url": f"http://127.0.0.1:{reserved.getsockname()[1]}"}
        project.env["TESTMEND_PROVIDERS"] = json.dumps(dict.fromkeys(["llamacpp", "lmstudio", "ollama", "vllm"], moved))
        project.env["PATH"] = f"{PYTHON.parent}{os.pathsep}{programs}"
        yield project
