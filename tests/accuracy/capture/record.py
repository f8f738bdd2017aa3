"""Play every scenario: set its target up, have its client call it, and keep the error."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, chdir
from itertools import groupby
from pathlib import Path

import catalogue
import rows
from install import CACHE, DOTNET, HERE, PINS, PYTHON
from targets import sockets, sql, stores, stubs

# How to start each runtime's client, and how to ask for the runtime's version. A client reads
# lines of "client, URL, timeout in ms, argument", split by tabs, and answers each with JSON.
RUNTIMES = {
    "python": ([PYTHON, "-BWignore", HERE / "clients/python/main.py"], [PYTHON, "-V"]),
    "node": (["node", CACHE / "node/main.js"], ["node", "-v"]),
    "java": (
        [
            "java",
            "-Djdk.net.hosts.file=/etc/hosts",
            "-cp",
            f"{CACHE}/java:{CACHE}/java/lib/*",
            "app.Main",
        ],
        ["java", "--version"],
    ),
    "go": ([CACHE / "go/app"], ["go", "version"]),
    "dotnet": ([DOTNET, CACHE / "dotnet/out/app.dll"], [DOTNET, "--list-runtimes"]),
}
TARGETS = sockets.TARGETS | stubs.TARGETS | sql.TARGETS | stores.TARGETS
SLOW = {"backlog", "silent", "hang", "stall", "mute"}


def _play(scenario, client):
    kind, *words = scenario.target
    timeout = 1000 if SLOW.intersection(scenario.target) else 15000
    scheme = "https" if kind in ("tls", "silent", "plaintext") else "http"
    sockets.heard.clear()
    with ExitStack() as stack:
        port = TARGETS[kind](stack, scenario.argument, *words)
        job = (scenario.client, f"{scheme}://127.0.0.1:{port}", timeout, scenario.argument)
        print(*job, sep="\t", file=client.stdin, flush=True)
        if not select.select([client.stdout], [], [], 30)[0]:
            client.kill()
            sys.exit(f"{scenario.id} never finished")
        caught = json.loads(client.stdout.readline())
    if not caught:
        sys.exit(f"{scenario.id} raised nothing")
    if scenario.label[1] and not sockets.heard.is_set():
        sys.exit(f"{scenario.id} never reached its server: {caught['text']}")
    return caught


def _lines(runtime, scenarios):
    command, ask = RUNTIMES[runtime]
    version = re.search(r"\d+\.\d+\.\d+", subprocess.check_output(ask, text=True))[0]
    libraries = {
        re.split(r":|\.com/", name)[-1]: pin for name, pin in PINS.get(runtime, {}).items()
    }
    # No proxies, and none of the user's credentials or settings.
    env = {"PATH": os.environ["PATH"], "HOME": str(Path.cwd()), "LANG": "C.UTF-8"}
    env["AWS_EC2_METADATA_DISABLED"] = "true"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=env, **pipes) as client:
        for scenario in scenarios:
            library = f"{scenario.library or runtime} {libraries.get(scenario.library, version)}"
            yield rows.line(scenario, library, _play(scenario, client))


def main(output):
    lines = []
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, chdir(folder), ExitStack() as stack:
        Path(folder).chmod(0o711)
        for start in (sql.start_postgres, sql.start_mysql, stores.start_mongo):
            start(stack)
        for runtime, scenarios in groupby(catalogue.scenarios(), lambda each: each.runtime):
            print(f"Recording {runtime}", flush=True)
            lines += _lines(runtime, scenarios)
    output.write_text("".join(lines))
    print(f"Wrote {len(lines)} rows to {output}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped"))
    main(Path(sys.argv[1]).resolve())
