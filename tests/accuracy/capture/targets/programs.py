"""Start and stop server programs."""

import socket
import subprocess
import time


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(attempt):
    deadline = time.monotonic() + 40
    while time.monotonic() < deadline:
        try:
            if result := attempt():
                return result
        except Exception:
            if time.monotonic() > deadline - 1:
                raise
        time.sleep(0.05)
    raise TimeoutError(attempt)


def launch(stack, program, options, stop=subprocess.Popen.kill, **how):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    process = stack.enter_context(subprocess.Popen([program, *options.split()], **quiet, **how))
    stack.callback(stop, process)
    return process
