"""One record, read and routed by the pure core."""

import json

from router.cases.preview import preview
from router.formats.decode import decode
from router.records import Record
from tests.support.events import NOW, as_bytes, as_headers, policy


def decoded(value, headers=None, policy_text="", key=None):
    record = Record("in", 0, 0, NOW, as_bytes(value), key, as_headers(headers))
    return decode(record, now=NOW, source=policy(policy_text).sources[0])


def routed(value, headers=None, policy_text="", key=None):
    """What `route --json` would print."""
    (only,) = decoded(value, headers, policy_text, key)
    return json.loads(preview(only, policy(policy_text), NOW).answer)


def chain_of(packet):
    chain = [packet["error"]] if "error" in packet else []
    while chain and "cause" in chain[-1]:
        chain.append(chain[-1]["cause"])
    return chain
