"""What the end-to-end tests share: temporary projects, scripted model replies, and waiting."""

from support.machine import (
    BINARY,
    FIXTURES,
    PYTHON,
    REPO,
    TOOLS,
    clean_environment,
    is_running,
    need,
    need_sandbox,
    wait_until,
)
from support.project import CALC, FIX_CALC, FIX_SIGN, SIGN, Project, Result
from support.replies import Json, call, finish, reply

__all__ = [
    "BINARY",
    "CALC",
    "FIXTURES",
    "FIX_CALC",
    "FIX_SIGN",
    "SIGN",
    "PYTHON",
    "REPO",
    "TOOLS",
    "Json",
    "Project",
    "Result",
    "call",
    "clean_environment",
    "finish",
    "is_running",
    "need",
    "need_sandbox",
    "reply",
    "wait_until",
]
