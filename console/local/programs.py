"""Finding the programs that a local Kafka needs, and installing them where that is possible."""

import os
import shutil
import socket
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

Say = Callable[[str], None]


class SetupError(Exception):
    """The message says what is missing and how to get it."""


@dataclass(frozen=True)
class Package:
    title: str
    apt: str
    dnf: str
    brew: str


def require(package: Package, find: Callable[[], str | None], say: Say) -> str:
    """What `find` finds, after installing the package if need be. It never asks for a password."""
    if found := find():
        return found
    commands = _install_commands(package)
    if not commands:
        raise SetupError(f"{package.title} is needed. Install it, and put it on the PATH.")

    needs_root = commands[0][0] != "brew" and os.geteuid() != 0
    by_hand = " && ".join("sudo " * needs_root + " ".join(command) for command in commands)
    advice = SetupError(f"{package.title} is needed. Install it with: {by_hand}")
    if needs_root and not (os.environ.get("CI") and shutil.which("sudo")):
        raise advice
    say(f"Installing {package.title}: {by_hand}")
    for command in commands:
        subprocess.run(
            ["sudo", "-n"] * needs_root + command,
            env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            check=False,
        )
    if found := find():
        return found
    raise advice


def _install_commands(package: Package) -> list[list[str]]:
    if shutil.which("apt-get"):
        return [["apt-get", "update"], ["apt-get", "install", "-y", package.apt]]
    if shutil.which("dnf"):
        return [["dnf", "install", "-y", package.dnf]]
    return [["brew", "install", package.brew]] if shutil.which("brew") else []


def free_ports(count: int, preferred: int = 0) -> list[int]:
    """Different loopback ports. The first is `preferred`, if that is free."""
    held = []
    for wanted in [preferred] + [0] * (count - 1):
        try:
            held.append(socket.create_server(("127.0.0.1", wanted)))
        except OSError:
            held.append(socket.create_server(("127.0.0.1", 0)))
    ports = [each.getsockname()[1] for each in held]
    for each in held:
        each.close()
    return ports


def dying_with_us(command: list[str]) -> list[str]:
    """Where Linux's setpriv is at hand, the command ends even if this process is killed."""
    return ["setpriv", "--pdeathsig", "KILL", *command] if shutil.which("setpriv") else command
