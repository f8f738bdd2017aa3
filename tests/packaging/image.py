"""The Dockerfile's steps, carried out with no container engine.

A folder stands for the image's root, and this machine's Python for the base image's. Nothing is
isolated. An instruction that is not known here fails, so that none is passed over.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.packaging.tools import DEPLOY, output
from tests.support.processes import ROOT
from tests.support.rig import clean_environment

AS_ROOT = os.geteuid() == 0

_OUR_PATHS = re.compile(r"/(?:opt|etc|var/lib)/exception-router|/build(?=/)")


def _instructions():
    text = re.sub(r"(?m)^#.*\n", "", (DEPLOY / "Dockerfile").read_text()).replace("\\\n", "")
    return [line.split(maxsplit=1) for line in text.splitlines() if line]


def _copy_context(target):
    lines = (DEPLOY / "Dockerfile.dockerignore").read_text().splitlines()
    everything, *patterns = [line for line in lines if not line.startswith("#")]
    allowed = [each.removeprefix("!") for each in patterns if each.startswith("!")]
    ignored = [each.removeprefix("**/") for each in patterns if each.startswith("**/")]
    assert (everything, len(allowed) + len(ignored)) == ("*", len(patterns))
    for name in allowed:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, target / name, ignore=shutil.ignore_patterns(*ignored))
        else:
            shutil.copy(ROOT / name, target / name)


class Image:
    def __init__(self, root):
        self.root = root
        # Another user cannot run a Python that is under root's home.
        self._base_path = os.defpath if AS_ROOT else f"{sys.base_prefix}/bin:{os.defpath}"
        self._earlier_stage = root / "earlier-stage"
        for instruction, argument in _instructions():
            getattr(self, f"_{instruction.lower()}")(argument)
        shutil.rmtree(self._earlier_stage)

    def within(self, text):
        """With the image's paths moved under the folder that stands for its root."""
        return _OUR_PATHS.sub(lambda found: f"{self.root}{found[0]}", text)

    def as_its_user(self):
        """Arguments for a subprocess. Anyone but root has to stay who they are."""
        user = {"user": self.user, "group": self.group, "extra_groups": []}
        return {"cwd": self.folder} | (user if AS_ROOT else {})

    def _arg(self, argument):
        assert argument.startswith("BASE=python:")

    def _from(self, _):
        built = set(self.root.iterdir()) - {self._earlier_stage}
        self._earlier_stage.mkdir(exist_ok=True)
        for each in built:
            each.rename(self._earlier_stage / each.name)
        self.environment = {"PATH": self._base_path, "HOME": "/"}
        self.user = self.group = 0

    def _workdir(self, path):
        self.folder = Path(self.within(path))
        assert self.folder.is_relative_to(self.root)
        self.folder.mkdir(parents=True, exist_ok=True)

    def _copy(self, argument):
        if argument == ". .":
            _copy_context(self.folder)
            return
        found = re.fullmatch(r"--from=build (?:--chown=(\d+):(\d+) )?/(\S+) /(\S+)", argument)
        user, group, source, target = found.groups()
        shutil.copytree(self._earlier_stage / source, self.root / target, symlinks=True)
        if user and AS_ROOT:
            os.chown(self.root / target, int(user), int(group))

    def _run(self, command):
        done = subprocess.run(
            ["sh", "-c", self.within(command)],
            cwd=self.folder,
            env=clean_environment() | {"PATH": self._base_path},
            capture_output=True,
            text=True,
        )
        output(done)

    def _env(self, argument):
        for each in shlex.split(self.within(argument)):
            name, _, value = each.partition("=")
            self.environment[name] = value.replace("$PATH", self.environment["PATH"])

    def _user(self, argument):
        self.user, self.group = map(int, argument.split(":"))

    def _expose(self, argument):
        self.ports = [int(each) for each in argument.split()]

    def _healthcheck(self, argument):
        self.healthcheck = json.loads(argument.partition("CMD")[2])

    def _entrypoint(self, argument):
        self.entrypoint = json.loads(argument)

    def _cmd(self, argument):
        self.command = json.loads(argument)
