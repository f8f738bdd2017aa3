"""Finding hidden values where other text quotes them."""

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property
from urllib.parse import quote

from router.redaction.spans import HIDDEN, Span, places, utf8
from router.text import encodable, printable

# A shorter value is too likely to turn up by chance.
MIN_LENGTH = 4
# A value shorter than this counts only as a whole word.
_DISTINCT_LENGTH = 6
# A long value is sought in pieces of this many bytes, which bounds the work at any one place.
_PIECE = 64
# Past this many, one walk along the text beats a search for each.
_FEW_HEADS = 100
# What `router.text.brief` and `router.text.cut` put after what they keep, and before it.
_CUTS = (b"...", b"\n[... ")
_RESUMES = b" cut ...]\n"


class Quotes:
    """Matches ignore ASCII case. There may be too many values for a pattern to hold."""

    def __init__(self, values: Iterable[str], only_if_cut: Iterable[str] = ()) -> None:
        self._whole = _pieces(values)
        self._forwards = sorted(self._whole | _pieces(only_if_cut))
        lengths: dict[bytes, set[int]] = {}
        for piece in self._forwards:
            lengths.setdefault(piece[:MIN_LENGTH], set()).add(len(piece))
        self._lengths = {head: sorted(each, reverse=True) for head, each in lengths.items()}

    def __bool__(self) -> bool:
        return bool(self._forwards)

    def find(self, text: bytes) -> Iterator[Span]:
        text = text.lower()
        cuts = [cut for cut in _CUTS if cut in text]
        for start in self._starts(text):
            for length in self._lengths[text[start : start + MIN_LENGTH]]:
                piece = text[start : start + length]
                if piece in self._whole and _stands_out(text, start, start + len(piece)):
                    yield start, start + len(piece)
                    break
            for cut in cuts:
                end = text.find(cut, start + MIN_LENGTH, start + _PIECE + len(cut))
                if end >= 0 and _begins_one(text[start:end], self._forwards):
                    yield start, end
        if _RESUMES in text:
            yield from self._ends(text)

    def _starts(self, text: bytes) -> Iterable[int]:
        heads = self._lengths
        if len(heads) <= min(_FEW_HEADS, len(text)):
            return [place for head in heads if head in text for place in places(head, text)]
        return (place for place in range(len(text)) if text[place : place + MIN_LENGTH] in heads)

    def _ends(self, text: bytes) -> Iterator[Span]:
        """What is left of a piece whose start was cut away."""
        for place in places(_RESUMES, text):
            start = place + len(_RESUMES)
            for end in range(min(start + _PIECE, len(text)), start + MIN_LENGTH - 1, -1):
                if _begins_one(text[start:end][::-1], self._backwards):
                    yield start, end
                    break

    @cached_property
    def _backwards(self) -> list[bytes]:
        return sorted(piece[::-1] for piece in self._forwards)


def _begins_one(start: bytes, ordered: list[bytes]) -> bool:
    index = bisect_left(ordered, start)
    return index < len(ordered) and ordered[index].startswith(start)


def _stands_out(text: bytes, start: int, end: int) -> bool:
    if end - start >= _DISTINCT_LENGTH:
        return True
    return not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())


def _pieces(values: Iterable[str]) -> set[bytes]:
    """They overlap, so that wherever a value is cut, enough of one is left to be known."""
    pieces = set()
    for value in values:
        if value == HIDDEN or len(value.strip()) < MIN_LENGTH:
            continue
        for spelling in _spellings(value.strip()):
            raw = utf8(spelling).lower()
            starts = range(0, len(raw) - _PIECE, _PIECE - MIN_LENGTH)
            pieces.add(raw[-_PIECE:])
            pieces.update(raw[start : start + _PIECE] for start in starts)
    return {piece for piece in pieces if len(piece) >= MIN_LENGTH}


def _spellings(value: str) -> set[str]:
    """As it is, inside JSON, inside a URL, and on one line as `router.text.brief` puts it."""
    if value.isascii() and value.isalnum():
        return {value}
    forms = {value, encodable(value), json.dumps(value)[1:-1]}
    forms.add(encodable(json.dumps(value, ensure_ascii=False)[1:-1]))
    forms |= {printable(" ".join(form.split())) for form in forms}
    return forms | {quote(utf8(value), safe="")} if len(value) <= 4 * _PIECE else forms
