"""What one error says about itself, including what is only spelled out in its message."""

import re
import unicodedata
from typing import NamedTuple

from router.formats.values import fold

_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}m")
_URL = re.compile(r"\b[a-z][a-z0-9+]{1,15}://\S+")
_LEADING_TYPE = re.compile(r"([\w.$]{0,200}(?:Error|Exception|Timeout))(?:[:(]|$)")
# ECONNRESET, RATE_LIMITED, card_declined, ThrottlingException. Quoted words are senders' data.
_CODE_WORD = re.compile(
    r"(?<![\w'\"/.-])(?:E[A-Z]{4,20}|[A-Za-z]{1,30}(?:_[A-Za-z]{1,30}){1,8}"
    r"|(?:[A-Z][a-z]{1,30}){2,8})(?![\w'\"/-])"
)
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|_")
# A number is a status only beside words that say so: "invoice 503 not found" has none.
_STATUS = re.compile(
    r"\b(?:http(?:/[\d.]{1,3})?(?: ?error| status)?|status(?:[ _]?code)?|error code|response code"
    r"|returned|responded(?: with)?)\W{1,3}([45]\d\d)\b(?![.,-]\d)"
    r"|(?<![\w.-])([45]\d\d)\W{1,3}(?:client error|server error|bad request|unauthori[sz]ed"
    r"|forbidden|too many requests|internal server error|bad gateway|service unavailable"
    r"|gateway time-?out|request time-?out)"
    r"|\b(404)\W{1,3}not found|^([45]\d\d)$",
    re.ASCII,
)


class Signals(NamedTuple):
    codes: list[str]
    type: str | None
    status: int | None
    wording: str


def read(kind: str | None, code: str | None, status: int | None, message: str | None) -> Signals:
    text = _plain(message or "")
    if "://" in text:
        text = _URL.sub("", text)
    if not kind and (leading := _LEADING_TYPE.match(text)):
        kind = leading[1]
    kind = re.split(r"[.$:]", _plain(kind).rstrip(".: "))[-1] if kind else None
    lower = " ".join(text.lower().split())
    if status is None and (found := _STATUS.search(lower) or _STATUS.search(code or "")):
        status = int(found[found.lastindex or 0])
    # A name that the knowledge does not list may still be made of words that it does.
    names = [_HUMP.sub(" ", name).lower() for name in (kind, code) if name]
    return Signals(
        codes=[fold(each) for each in ([code] if code else _CODE_WORD.findall(text))],
        type=fold(kind) if kind else None,
        status=status,
        wording="\n".join([*names, lower]),
    )


def _plain(text: str) -> str:
    """Without terminal colours, and with look-alikes such as the no-break space made ordinary."""
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    return text if text.isascii() else unicodedata.normalize("NFKC", text)
