"""Putting the marker over stretches of text.

Text is searched as UTF-8 bytes, since RE2 takes no `str` that holds a lone surrogate.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import re2

HIDDEN = "[redacted]"
MARKER = HIDDEN.encode()

Span = tuple[int, int]
Finder = Callable[[bytes], Iterable[Span]]

_MAX_PASSES = 8


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def compiled(source: str) -> Any:
    """For searching bytes. Raises `re2.error`."""
    options = re2.Options()
    options.log_errors = False
    return re2.compile(utf8(source), options)


def matches(pattern: Any, text: bytes) -> Iterator[Span]:
    """Each match's first group, or all of it if that group took no part."""
    for found in pattern.finditer(text):
        yield found.span(1) if pattern.groups and found.start(1) >= 0 else found.span()


def places(part: bytes, text: bytes) -> Iterator[int]:
    place = text.find(part)
    while place >= 0:
        yield place
        place = text.find(part, place + 1)


def hide(text: str, finders: Sequence[Finder]) -> str:
    """The same object if there is nothing to hide."""
    raw = utf8(text)
    clean = hide_bytes(raw, finders)
    try:
        return text if clean is raw else clean.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:  # `\C` can match half a character
        return HIDDEN


def hide_bytes(text: bytes, finders: Sequence[Finder]) -> bytes:
    """Repeats until nothing changes, since a marker can make a word of what stood beside it."""
    for _ in range(_MAX_PASSES):
        spans = [span for find in finders for span in find(text) if span[0] < span[1]]
        if not spans or (clean := _cover(text, spans)) == text:
            return text
        text = clean
    return MARKER


def _cover(text: bytes, spans: list[Span]) -> bytes:
    """Spans that touch each other, or a marker that is there already, share one marker."""
    markers = [(place, place + len(MARKER)) for place in places(MARKER, text)]
    kept = []
    covered = -1
    for start, end in sorted(spans + markers):
        if start > covered:
            kept.append(text[max(covered, 0) : start])
        covered = max(covered, end)
    return MARKER.join([*kept, text[covered:]])
