"""Against a stand-in package manager on the PATH, so that nothing is really installed."""

import os
import shutil

import pytest

from console.local.programs import Package, SetupError, require

TOOL = Package("Tool", apt="tool-deb", dnf="tool-rpm", brew="tool")


@pytest.fixture
def path(tmp_path, monkeypatch):
    chmod = shutil.which("chmod")
    apt = tmp_path / "apt-get"
    apt.write_text(
        f'#!/bin/sh\n[ "$3" = tool-deb ] && : > {tmp_path}/tool && {chmod} +x {tmp_path}/tool\n'
    )
    apt.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


def test_root_has_a_missing_program_installed(path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    said = []
    assert require(TOOL, lambda: shutil.which("tool"), said.append) == str(path / "tool")
    assert said == ["Installing Tool: apt-get update && apt-get install -y tool-deb"]


def test_anyone_else_is_given_the_command(path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(SetupError, match=r"Tool is needed.* sudo apt-get install -y tool-deb$"):
        require(TOOL, lambda: shutil.which("tool"), print)
    assert not (path / "tool").exists()
