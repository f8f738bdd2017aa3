"""Read scenarios/*.txt. Each file is one runtime's.

    [client library]                    the client in clients/; no library means the standard one
    name | label | target | argument    one scenario

A target is a function in targets/ and its words. The argument goes to the target (a reply to
give) and to the client (statements or code to run). A label says what the scenario really does,
and is written before any output is seen.
"""

from collections import namedtuple
from pathlib import Path

LABELS = {
    "safe": ("transient", False),  # Never sent, turned away, or rolled back.
    "applied": ("transient", True),  # The server took the request; the outcome is unknown.
    "transient": ("transient", None),  # Arguable whether anything was applied.
    "permanent": ("permanent", None),
    "business": ("business", None),
}

Scenario = namedtuple("Scenario", "id runtime client library label target argument")


def scenarios():
    for path in sorted((Path(__file__).parent / "scenarios").glob("*.txt")):
        for line in path.read_text().splitlines():
            if line.startswith("["):
                client, _, library = line.strip("[]").partition(" ")
            elif line:
                name, label, target, argument = [*line.split(" | ", 3), ""][:4]
                name = f"{path.stem}-{client}-{name}"
                yield Scenario(
                    name, path.stem, client, library, LABELS[label], target.split(), argument
                )
