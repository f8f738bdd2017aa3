import time

PATIENCE = 90  # seconds; only a failing test waits this long


def wait_until(condition, explain=lambda: ""):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{explain()}"
        time.sleep(0.03)
    return found
