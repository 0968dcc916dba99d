"""What ./package puts into each platform's files, and what it refuses."""

import json
import os
import re
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path
from platform import libc_ver

import pytest

from packages.installers import only
from packages.making import VERSION, header, package
from support.machine import REPO, clean_environment

OTHER_PLATFORMS = {
    "darwin-arm64": "macosx_11_0_arm64",
    "darwin-x64": "macosx_11_0_x86_64",
    "win32-x64": "win_amd64",
    "win32-arm64": "win_arm64",
}


def in_zip(path: Path, name: str) -> tuple[bytes, bool]:
    """The file's bytes, and whether it is marked as a program."""
    with zipfile.ZipFile(path) as archive:
        return archive.read(name), bool(archive.getinfo(name).external_attr >> 16 & 0o111)


def in_tar(path: Path, name: str) -> tuple[bytes, bool]:
    with tarfile.open(path) as archive:
        file = archive.extractfile(name)
        assert file
        return file.read(), bool(archive.getmember(name).mode & 0o111)


@pytest.mark.parametrize("platform", OTHER_PLATFORMS)
def test_another_platform_gets_its_own_names_and_tags(platform, tmp_path):
    (tmp_path / "built").write_bytes(header(platform))
    out = tmp_path / "out"
    out.mkdir()
    (out / "testmend-0.0.1.tgz").touch()
    assert package(tmp_path / "built", "--out", out, platform).returncode == 0

    name, tag = "testmend.exe" if "win32" in platform else "testmend", f"py3-none-{OTHER_PLATFORMS[platform]}"
    wheel, vsix = out / f"testmend-{VERSION}-{tag}.whl", out / "testmend.vsix"
    launcher, npm = out / f"testmend-{VERSION}.tgz", out / f"testmend-{platform}-{VERSION}.tgz"
    assert set(out.iterdir()) == {out / name, wheel, vsix, launcher, npm}
    program = (header(platform), True)

    assert in_zip(wheel, f"testmend-{VERSION}.data/scripts/{name}") == program
    assert f"Tag: {tag}\n" in in_zip(wheel, f"testmend-{VERSION}.dist-info/WHEEL")[0].decode()

    assert in_tar(npm, f"package/{name}") == program
    manifest = json.loads(in_tar(npm, "package/package.json")[0])
    assert manifest["os"] + manifest["cpu"] == platform.split("-")
    optional = json.loads(in_tar(launcher, "package/package.json")[0])["optionalDependencies"]
    assert optional[manifest["name"]] == manifest["version"] == VERSION

    assert in_zip(vsix, f"extension/server/{name}") == program
    identity = in_zip(vsix, "extension.vsixmanifest")[0].decode()
    assert f'TargetPlatform="{platform}"' in identity and f'Version="{VERSION}"' in identity


def test_the_linux_tag_covers_the_glibc_that_the_binary_needs(dist):
    versions = subprocess.check_output(["readelf", "--version-info", dist / "testmend"], text=True)
    needed = max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", versions))
    [promised] = re.findall(r"-manylinux_2_(\d+)_", only(dist, "*.whl").name)
    assert needed <= int(promised) <= int(libc_ver()[1].split(".")[1])


def test_with_no_python_and_a_new_version_there_is_all_but_the_wheel_in_that_version(tmp_path):
    repo, out = tmp_path / "repo", tmp_path / "repo/dist/win32-x64"
    ignored = shutil.ignore_patterns("node_modules")
    for folder in ["server/packages", "editors/vscode"]:
        shutil.copytree(REPO / folder, repo / folder, ignore=ignored)
    for file in ["package", "README.md", "LICENSE", "Cargo.toml"]:
        shutil.copy(REPO / file, repo)
    (repo / "editors/vscode/node_modules").symlink_to(REPO / "editors/vscode/node_modules")
    manifest = repo / "Cargo.toml"
    manifest.write_text(manifest.read_text().replace(f'\nversion = "{VERSION}"', '\nversion = "7.8.9"'))
    for name in ["python3", "python"]:
        (tmp_path / name).symlink_to("/bin/false")
    (tmp_path / "built").write_bytes(header("win32-x64"))

    env = clean_environment() | {"TESTMEND_BIN": "built", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run([repo / "package"], cwd=tmp_path, env=env, capture_output=True, text=True, check=True)
    assert "Left out: the wheel" in done.stderr
    made = {"testmend.exe", "testmend.vsix", "testmend-7.8.9.tgz", "testmend-win32-x64-7.8.9.tgz"}
    assert {file.name for file in out.iterdir()} == made
    assert json.loads(in_zip(out / "testmend.vsix", "extension/package.json")[0])["version"] == "7.8.9"


@pytest.mark.parametrize(
    ("content", "platform", "error"),
    [
        (header("win32-x64"), "darwin-x64", "is built for win32-x64, not darwin-x64"),
        (b"#!/bin/sh\n" * 10, "linux-x64", "is not a binary for Linux, macOS or Windows"),
        (None, "solaris", "solaris is not a platform. Name linux-x64"),
        (None, "darwin-arm64", "Build it on its own system, or name a binary in TESTMEND_BIN"),
    ],
    ids=["another platform's binary", "no binary", "no platform", "no compiler"],
)
def test_bad_input_names_the_cause_and_makes_nothing(content, platform, error, tmp_path):
    if content:
        (tmp_path / "built").write_bytes(content)
    done = package(tmp_path / "built" if content else None, "--out", tmp_path / "out", platform)
    assert done.returncode == 2 and error in done.stderr
    assert not (tmp_path / "out").exists()
