"""Finding hidden values where other text quotes them."""

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from router.redaction.spans import HIDDEN, Span, places, utf8
from router.text import encodable, printable

# A shorter value is too likely to turn up by chance.
MIN_LENGTH = 4
# A value shorter than this counts only as a whole word.
_DISTINCT_LENGTH = 6
# A long value is sought piece by piece, which bounds the work at any one place.
_PIECE = 64
# Past this many, one walk along the text beats a search for each.
_FEW_HEADS = 100
# What `router.text.brief` and `router.text.cut` leave where they have cut.
_CUTS = (b"...", b"\n[... ")


class Quotes:
    """Matches ignore ASCII case. There may be too many values for a pattern to hold."""

    def __init__(self, values: Iterable[str], *, only_if_cut: Iterable[str] = ()) -> None:
        self._whole = _pieces(values)
        self._sorted = sorted(self._whole | _pieces(only_if_cut))
        self._longest = max(map(len, self._sorted), default=0)
        self._lengths: dict[bytes, set[int]] = {}
        for piece in self._sorted:
            self._lengths.setdefault(piece[:MIN_LENGTH], set()).add(len(piece))

    def find(self, text: bytes) -> Iterator[Span]:
        if not self._sorted:
            return
        text = text.lower()
        for start in self._starts(text):
            for length in self._lengths[text[start : start + MIN_LENGTH]]:
                piece = text[start : start + length]
                if piece in self._whole and _stands_out(text, start, start + len(piece)):
                    yield start, start + len(piece)
            for cut in _CUTS:
                end = text.find(cut, start + MIN_LENGTH, start + self._longest + len(cut))
                if end >= 0 and self._begins_one(text[start:end]):
                    yield start, end

    def _starts(self, text: bytes) -> Iterator[int]:
        heads = self._lengths
        if len(heads) <= _FEW_HEADS:
            return (place for head in heads if head in text for place in places(head, text))
        return (place for place in range(len(text)) if text[place : place + MIN_LENGTH] in heads)

    def _begins_one(self, start: bytes) -> bool:
        index = bisect_left(self._sorted, start)
        return index < len(self._sorted) and self._sorted[index].startswith(start)


def _stands_out(text: bytes, start: int, end: int) -> bool:
    if end - start >= _DISTINCT_LENGTH:
        return True
    return not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())


def _pieces(values: Iterable[str]) -> set[bytes]:
    pieces = set()
    for value in values:
        if value == HIDDEN or len(value.strip()) < MIN_LENGTH:
            continue
        for spelling in _spellings(value.strip()):
            # The last piece takes the remainder, so that none is short.
            starts = range(0, max(len(spelling) - _PIECE, 0) + 1, _PIECE)
            for start in starts:
                end = None if start == starts[-1] else start + _PIECE
                pieces.add(utf8(spelling[start:end]).lower())
    return {piece for piece in pieces if len(piece) >= MIN_LENGTH}


def _spellings(value: str) -> set[str]:
    """As it is, inside JSON, inside a URL, and on one line as `router.text.brief` puts it."""
    if value.isascii() and value.isalnum():
        return {value}
    forms = {value, encodable(value), json.dumps(value)[1:-1]}
    forms.add(encodable(json.dumps(value, ensure_ascii=False)[1:-1]))
    forms |= {printable(" ".join(form.split())) for form in forms}
    return forms | {quote(utf8(value), safe="")} if len(value) <= 4 * _PIECE else forms
