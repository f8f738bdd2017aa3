"""A router in a process of its own, on loopback, with none of the caller's settings."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
import orjson

Log = Iterator[dict[str, Any]]


@contextmanager
def started(**settings: str) -> Iterator[tuple[dict[str, Any], Log]]:
    """Yields its `starting` line as soon as that is logged, and the lines after it."""
    settings |= {"metrics_address": "127.0.0.1:0", "http_address": "127.0.0.1:0"}
    environment = {k: v for k, v in os.environ.items() if not k.startswith("EXR_")}
    environment |= {f"EXR_{name.upper()}": value for name, value in settings.items()}
    command = [sys.executable, "-m", "console", "run"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as router:
        try:
            lines = iter(router.stderr or ())
            if b"starting" not in (first := next(lines, b"")):
                raise click.ClickException(f"the router did not start: {first.decode()}")
            yield orjson.loads(first), map(orjson.loads, lines)
        finally:
            router.terminate()
