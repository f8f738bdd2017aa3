"""Packets in the contract's shape, and the router's verdict on the client's events."""

import json

from exception_router_client import encode
from tests.support.world import first_packet

CASE = "c" * 32
ECHO = [("exr-case-id", CASE.encode()), ("exr-attempt", b"2")]


def undated(event):
    """As bytes, for a router whose clock is the test's."""
    return encode(event | {"occurred_at": None})


def verdict_on(event):
    return first_packet(undated(event))


def retry(item="INV-1", **members):
    return {
        "version": 1,
        "message_id": f"m-{item}",
        "case_id": CASE,
        "route": "retry-with-delay",
        "attempt": 2,
        "workflow": "invoices",
        "step": "post",
        "item_id": item,
    } | members


def decision(name, item="INV-1", **members):
    return retry(item, route="case-decisions", decision=name, decided_by="finance") | members


def with_payload(text):
    """With the payload spelled exactly so."""
    return json.dumps(retry()).encode()[:-1] + b', "payload": ' + text + b"}"
