"""Runs ./package, and makes the smallest files that pass for another platform's binary."""

import struct
import subprocess
import tomllib
from pathlib import Path

from support.machine import REPO, clean_environment

VERSION = tomllib.loads((REPO / "Cargo.toml").read_text())["workspace"]["package"]["version"]
# A debug build takes minutes to compress on a busy machine.
PACKAGING_DEADLINE = 900.0


def package(binary: Path | None, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    env = clean_environment() | ({"TESTMEND_BIN": str(binary)} if binary else {})
    return subprocess.run(
        [REPO / "package", *arguments], env=env, capture_output=True, text=True, timeout=PACKAGING_DEADLINE
    )


def header(platform: str) -> bytes:
    system, arch = platform.split("-")
    if system == "darwin":
        return struct.pack("<II", 0xFEEDFACF, {"x64": 0x1000007, "arm64": 0x100000C}[arch]).ljust(64, b"\0")
    return b"MZ".ljust(60, b"\0") + struct.pack("<I4sH", 64, b"PE", {"x64": 0x8664, "arm64": 0xAA64}[arch])
