"""A seeded mix of failures, of about 600 bytes each, with varied messages and some duplicates."""

import random
from collections.abc import Callable
from typing import Any

import orjson

DUPLICATE_SHARE = 0.05

_Failure = Callable[[int], dict[str, Any]]
_MIX: list[tuple[int, _Failure]] = [
    (
        25,
        lambda n: {"error": {"status": 429, "message": f"Rate limit reached for request req_{n}"}},
    ),
    (15, lambda n: {"error": f"connect ECONNREFUSED 10.0.{n % 250}.{n % 199}:5432"}),
    (15, lambda n: {"error": {"type": "ReadTimeout", "message": f"No reply to {n} in 30 s"}}),
    (10, lambda n: {"error": {"status": 401, "message": f"API key key_{n} has expired"}}),
    (5, lambda n: {"error": {"type": "KeyError", "message": f"'line_{n}'"}}),
    (5, lambda n: {"error": {"type": "LedgerError", "message": f"Period {n} is in flux"}}),
    (15, lambda n: {"reason": f"The total differs from that of purchase order PO-{n}"}),
    (10, lambda n: {"ai": {"confidence": n % 70 / 100, "best_guess": {"total": n}}}),
]


def make(count: int) -> tuple[list[bytes], int]:
    """That many records, and how many of them are different events."""
    chance = random.Random(count)
    weights, failures = zip(*_MIX, strict=True)
    unique = round(count * (1 - DUPLICATE_SHARE))
    records = [
        orjson.dumps(_event(n, chance) | failure(n))
        for n, failure in enumerate(chance.choices(failures, weights, k=unique))
    ]
    records += chance.sample(records, count - unique)
    chance.shuffle(records)
    return records, unique


def _event(n: int, chance: random.Random) -> dict[str, Any]:
    lines = [
        {
            "sku": f"SKU-{chance.randrange(10**6)}",
            "quantity": 2,
            "price": chance.randrange(10**5) / 100,
        }
        for _ in range(4)
    ]
    return {
        "id": chance.randbytes(16).hex(),
        "workflow": f"invoice-posting-{n % 8}",
        "step": "post-to-erp",
        "item_id": f"INV-{n}",
        "completed_steps": ["extract", "match-po"],
        "context": {"correlation_id": chance.randbytes(16).hex(), "region": "eu-west-1"},
        "payload": {"supplier": f"Supplier {n % 977}", "currency": "EUR", "lines": lines},
    }
