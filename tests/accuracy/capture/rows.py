"""Turn a recorded error into a row, in the one form that its id picks."""

import hashlib
import json
import re
import sys

from install import CACHE, HERE

_PLACES = {
    f"{CACHE}/python/lib/python3.{sys.version_info.minor}/": "",
    sys.base_prefix: "/usr",
    f"{HERE}/clients/python": "/app",
    f"{CACHE}/node": "/app",
    f"{CACHE}/dotnet": "/app",
}


def _percentile(purpose, name):
    return int(hashlib.sha256(f"{purpose}:{name}".encode()).hexdigest(), 16) % 100


def _shape(scenario, caught):
    error, roll = caught["error"], _percentile("form", scenario.id)
    if roll < 50:
        return "structured", error
    if roll >= 85 and scenario.runtime != "go":
        return "trace", {"message": caught["trace"]}
    if roll >= 70 and caught["text"]:
        return "text", {"message": caught["text"]}
    return "typed", {"type": error["type"], "message": error["message"]}


def line(scenario, library, caught):
    form, error = _shape(scenario, caught)
    row = {"id": scenario.id, "family": scenario.client, "library": library, "form": form}
    row |= {"error": error, "class": scenario.label[0], "maybe_applied": scenario.label[1]}
    text = json.dumps(row)
    for place, neutral in _PLACES.items():
        text = text.replace(place, neutral)
    # Go names the system's resolver even though it asked the stub.
    return re.sub(r" on \S+:53\b", " on 127.0.0.1:53", text) + "\n"
