"""Two values side by side, with what differs marked."""

import re
from decimal import Context, Decimal, DecimalException, Inexact
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from console.pages import values
from router.formats import exact_json
from router.formats.exact_json import Number
from router.text import cut

ABSENT: Any = object()

_WORDS = re.compile(r"\w+|.", re.DOTALL)
_COMPARED = 300  # words; the comparison's time grows faster than their square
_SHOWN = 2000  # characters of one span
_EXACT = Context(prec=40, Emax=40, Emin=-40, traps=[Inexact])


class Span(NamedTuple):
    text: str
    differs: bool


class Row(NamedTuple):
    name: str
    left: list[Span] | None  # None: it has no such value
    right: list[Span] | None
    differs: bool
    by: str | None  # for two numbers


class Rows(NamedTuple):
    rows: list[Row]
    more: int  # that there was no room for


def compare(left: Any, right: Any, *, exactly: bool = False, limit: int = 100) -> Rows:
    """A row for each leaf. `exactly`: only those that differ, be it just as 1.0 and 1.00 do."""
    lefts, rights = (_leaves(each) for each in (left, right))
    pairs = [(path, lefts.get(path, ABSENT), rights.get(path, ABSENT)) for path in lefts | rights]
    one_sided = ABSENT in (left, right) and not exactly
    found = [
        (path, one, other, differs)
        for path, one, other in pairs
        if (differs := not one_sided and _differ(one, other, exactly)) or not exactly
    ]
    if len(found) > limit:
        found.sort(key=lambda each: not each[-1])
    return Rows([_row(*each) for each in found[:limit]], len(found[limit:]))


def _leaves(value: Any) -> dict[values.Path, Any]:
    return {} if value is ABSENT else dict(values.leaves(value))


def _differ(one: Any, other: Any, exactly: bool) -> bool:
    if one is ABSENT or other is ABSENT:
        return True
    if type(one) is type(other) and one == other:
        return False
    return exactly or _gap(one, other) != 0


def _gap(one: Any, other: Any) -> Decimal | None:
    if {type(one), type(other)} <= {int, Number}:
        try:
            gap = _EXACT.subtract(Decimal(str(other)), Decimal(str(one)))
        except DecimalException:
            return None
        return gap if gap.is_finite() else None
    return None


def _row(path: values.Path, one: Any, other: Any, differs: bool) -> Row:
    name = values.name(path)
    if differs and isinstance(one, str) and isinstance(other, str) and one and other:
        return Row(name, *_marked(one, other), True, None)
    # Quotation marks tell the text "120" from the number.
    quoted = differs and ABSENT not in (one, other)
    left, right = (
        None if each is ABSENT else [_span(_text(each, quoted), differs)] for each in (one, other)
    )
    gap = _gap(one, other)
    return Row(name, left, right, differs, f"{gap:+,f}" if gap else None)


def _text(value: Any, quoted: bool) -> str:
    if isinstance(value, str):
        return f'"{value}"' if quoted or not value else value
    return exact_json.as_text(value)


def _marked(one: str, other: str) -> tuple[list[Span], list[Span]]:
    """By words; or by characters in a short code, where one wrong digit is easily missed."""
    is_code = all(len(each) <= 64 and " " not in each.strip() for each in (one, other))
    a, b = (list(each) if is_code else _WORDS.findall(each) for each in (one, other))
    start = _shared(a, b)
    end = _shared(a[start:][::-1], b[start:][::-1])
    middles = a[start : len(a) - end], b[start : len(b) - end]
    parts = [(False, a[:start], a[:start])]
    matcher = SequenceMatcher(None, *middles, autojunk=False)
    # Where little is shared, what happens to match would only clutter the rest.
    if max(map(len, middles)) <= _COMPARED and matcher.ratio() >= 0.5:
        parts += [
            (kind != "equal", middles[0][i:j], middles[1][k:m])
            for kind, i, j, k, m in matcher.get_opcodes()
        ]
    else:
        parts.append((True, *middles))
    parts.append((False, a[len(a) - end :], a[len(a) - end :]))
    left = [_span("".join(part), differs) for differs, part, _ in parts if part]
    return left, [_span("".join(part), differs) for differs, _, part in parts if part]


def _shared(one: list[str], other: list[str]) -> int:
    """How many they have in common at the start."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def _span(text: str, differs: bool) -> Span:
    return Span(cut(text, _SHOWN), differs)
