"""A secret's name with its value, as in `password=...`, told apart from prose about secrets."""

from collections.abc import Iterator
from typing import Any

from router.redaction.spans import Span, compiled, utf8

# How a name ends, so `db_password` and `X-Api-Key` count and `token_type` does not.
_ENDING = (
    "(?:passw(?:or)?d|pwd|passphrase|secret|token|authorization|cookie"
    "|(?:api|access|account|secret|private|signing|encryption|subscription)[_-]?key)"
)
_JOIN = r"""(\\*["'])? *(=>|:|=) *"""
CUE = f"(?i){_ENDING}{_JOIN}"

_NAME = compiled(rf"(?i){_ENDING}\z")
_NOT_A_SECRET = compiled(
    r"(?i)(?:next|page|paging|pagination|continuation|cancellation|idempotency|request|sync|resume)"
    r"[_-]?token\z|:secret\z"  # the last is in an ARN
)
# Names that prose and exceptions' names end with, before a colon.
_VAGUE = compiled(r"(?i:token|secret|authorization|cookie)|[\w.]*\.[A-Z]\w*|[A-Z][a-z]+[A-Z]\w*")
_LEAD = compiled(rf"(?i)(:?[\w.-]*{_ENDING}){_JOIN}")
_SCHEME = "(?i:(bearer|basic|token|negotiate|ntlm|apikey|key|bot|ssws|dpop) +)?"
_QUOTED = compiled(
    r'"((?:[^"\\\n]|\\.)*)|\\+"(.*?)(?:\\+"|(?m:$))' r"|b?'((?:[^'\\\n]|\\.)*)|\{([^{}\"'\n]+)\};"
)
_BARE = compiled(
    rf"""{_SCHEME}([^\s"';=][^\s"';]*?)([.,:)\]}}\\]*(?:[\s"';]|$)|[&,][\w.-]+=|\\+[nr]|</)"""
)
_STAND_IN = compiled(r"\W*|[xX]{3,}|<.*>|\$\{.*|\{\{.*|\$\d|%s|%\(\w+\)s|:[a-z_]+")
_WORD = compiled(r"[(\[]?(?:[A-Za-z][a-z]*(?:[_-][a-z]+)*|[A-Z_]+|\d{1,3}|[\x{80}-\x{10ffff}\pL]+)")
_RANDOM = compiled(r"[\d!@#$%^*+=]|(?:[a-z][A-Z]+[a-z]?[A-Z].*){2}")
_STATES = compiled(
    "(?i)null|none|nil|undefined|true|false|yes|no|ok|empty|blank|missing|required|invalid|expired"
    "|revoked|incorrect|wrong|mismatch|unknown|unset|denied|declined|failed|rejected|malformed"
    "|unauthorized|forbidden|timeout|eof|approved|pending|redacted|hidden|filtered|masked"
    "|bearer|basic|token|string"
)


def hides(name: str, value: Any) -> bool:
    """Whether an object's member is a secret, by its name."""
    if value is None or isinstance(value, bool) or not _is_name(utf8(name)):
        return False
    return not _says_nothing(utf8(value)) if isinstance(value, str) else value not in ([], {})


def looks_random(value: bytes) -> bool:
    return len(value) >= 6 and _RANDOM.search(value) is not None


def find(text: bytes) -> Iterator[Span]:
    read_to = 0
    for lead in _LEAD.finditer(text):
        if lead.end() >= read_to and _is_name(lead[1]) and (span := _value(text, lead)):
            read_to = span[1]
            yield span


def _is_name(name: bytes) -> bool:
    return _NAME.search(name) is not None and _NOT_A_SECRET.search(name) is None


def _says_nothing(value: bytes) -> bool:
    return value.isascii() and bool(_STAND_IN.fullmatch(value) or _STATES.fullmatch(value))


def _value(text: bytes, lead: Any) -> Span | None:
    name, name_quoted, join = lead.groups()
    may_be_prose = join == b":" and not name_quoted and _VAGUE.fullmatch(name)
    if quoted := _QUOTED.match(text, lead.end()):
        span: Span = quoted.span(quoted.lastindex)
        value = text[slice(*span)]
        secret = not may_be_prose or looks_random(value)
    elif bare := _BARE.match(text, lead.end()):
        span, value = bare.span(2), bare[2]
        if join != b":":
            secret = not (name.endswith(b"PWD") and value.startswith(b"/"))
        elif _goes_on(text, bare):
            secret = False
        else:
            secret = bool(bare[1]) or not may_be_prose or looks_random(value)
    else:
        return None
    return span if secret and not _says_nothing(value) else None


def _goes_on(text: bytes, bare: Any) -> bool:
    """Whether what follows a colon is the start of a sentence, or the next error in a chain."""
    _, value, after = bare.groups()
    if after == b": " or value.startswith((b"http://", b"https://")):
        return len(value) <= 200
    following = text[bare.end() : bare.end() + 1].strip()
    return after in (b" ", b"'") and bool(following) and _WORD.fullmatch(value) is not None
