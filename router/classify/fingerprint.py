"""A short id that failures with the same cause share."""

import re

from router.text import digest
from schemas.event import Event

_MAX_WORDS = 60
# A word with a digit in it, or an address: the parts of a message that vary from item to item.
_VARIES = re.compile(r"[\d@]")


def fingerprint(event: Event, rule: str) -> str:
    if event.error:
        root = event.error.chain()[-1]
        cause: tuple[object, ...] = (
            root.type,
            root.code,
            root.status,
            _masked(root.message, event),
        )
    else:
        cause = (_masked(event.reason, event),)
    return digest(event.workflow, event.step, rule, *cause, size=8).hex()


def _masked(message: str | None, event: Event) -> str:
    ids = (event.item_id, event.run_id)
    words = (message or "").split(maxsplit=_MAX_WORDS)[:_MAX_WORDS]
    return " ".join(
        ["#" if _VARIES.search(word) or word.strip("'\"().,:;") in ids else word for word in words]
    )
