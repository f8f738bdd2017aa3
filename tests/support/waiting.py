import time

PATIENCE = 90  # seconds; only a failing test waits this long


def wait_until(condition, explain=lambda: ""):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while True:
        began = time.thread_time()
        if found := condition():
            return found
        assert time.monotonic() < deadline, f"gave up waiting\n{explain()}"
        # A costly look is made less often, which leaves the processor to what is awaited.
        time.sleep(min(0.03 + 10 * (time.thread_time() - began), 0.25))
