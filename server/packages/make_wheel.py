"""Usage: make_wheel.py BINARY PLATFORM VERSION FOLDER

Makes a wheel whose only script is the binary itself, so that no Python starts when it runs.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import tomllib
from packaging.version import Version

SERVER = Path(__file__).resolve().parents[1]
# A Linux tag is only a first step: auditwheel then says which glibc the binary needs.
TAGS = {
    "linux-x64": "linux_x86_64",
    "linux-arm64": "linux_aarch64",
    "darwin-x64": "macosx_11_0_x86_64",
    "darwin-arm64": "macosx_11_0_arm64",
    "win32-x64": "win_amd64",
    "win32-arm64": "win_arm64",
}


def tool(*arguments: str | Path) -> str:
    done = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{arguments[0]} failed, so there is no wheel:\n{done.stderr}")
    return done.stdout


def lay_out(folder: Path, binary: Path, version: Version) -> Path:
    """Writes the wheel's files, all but its tag, and returns its .dist-info."""
    scripts, info = folder / f"testmend-{version}.data/scripts", folder / f"testmend-{version}.dist-info"
    scripts.mkdir(parents=True)
    (info / "licenses").mkdir(parents=True)
    shutil.copy(binary, scripts)
    shutil.copy(SERVER.parent / "LICENSE", info / "licenses")
    summary = tomllib.loads((SERVER / "Cargo.toml").read_text("utf-8"))["package"]["description"]
    fields = [
        "Metadata-Version: 2.4",
        "Name: testmend",
        f"Version: {version}",
        f"Summary: {summary}",
        "License-Expression: MIT",
        "License-File: LICENSE",
        "Description-Content-Type: text/markdown",
    ]
    readme = (SERVER.parent / "README.md").read_text("utf-8")
    (info / "METADATA").write_text("\n".join([*fields, "", readme]), "utf-8", newline="\n")
    return info


def write_tag(info: Path, tag: str) -> None:
    fields = f"Wheel-Version: 1.0\nGenerator: testmend\nRoot-Is-Purelib: false\nTag: py3-none-{tag}\n"
    (info / "WHEEL").write_text(fields, newline="\n")


def audited_tag(info: Path, plain_tag: str) -> str:
    if sys.platform != "linux":
        sys.exit("Only Linux can tell which glibc a binary needs. Package this one there.")
    with tempfile.TemporaryDirectory() as scratch:
        # auditwheel reads only whole wheels. This one is not compressed, which would take most of the time.
        draft = Path(scratch) / f"{info.stem}-py3-none-{plain_tag}.whl"
        files = [path for path in info.parent.rglob("*") if path.is_file()]
        with zipfile.ZipFile(draft, "w") as archive:
            names = [path.relative_to(info.parent).as_posix() for path in files]
            for path, name in zip(files, names, strict=True):
                archive.write(path, name)
            archive.writestr(f"{info.name}/RECORD", "".join(f"{name},,\n" for name in names))
        return str(json.loads(tool("auditwheel", "show", "--json", draft))["overall_tag"])


def main(binary: str, platform: str, version: str, out: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        info = lay_out(Path(folder), Path(binary), Version(version))
        tag = TAGS[platform]
        write_tag(info, audited_tag(info, tag) if platform.startswith("linux") else tag)
        tool("wheel", "pack", "--dest-dir", out, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
