"""Secrets that are known by their form, or by the name that they are given."""

from base64 import b64decode
from collections.abc import Callable
from functools import partial

import re2

from router.redaction import pairs
from router.redaction.spans import Finder, Span, compiled, matches

# Each pattern must also match its secret as JSON would escape it, for `may_be_in` to be sound.
_START = r"(?:\b|\\[bfnrt]|\\u....)"
_BASE64 = "[A-Za-z0-9+/=]"
_VENDORS = (
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",  # AWS
    r"gh[oprsu]_[A-Za-z0-9]{20,}|github_pat_\w{20,}",
    r"glpat-[\w-]{20,}",  # GitLab
    r"(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{9,}",  # Slack
    r"[rs]k_(?:live|test)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9+/=]{16,}",  # Stripe
    r"sk-(?:(?:proj|svcacct|admin|ant|or)-[\w-]{20,}|[A-Za-z0-9]{20,})",  # OpenAI, Anthropic
    r"AIza[\w-]{30,}|(?:ya29\.|GOCSPX-)[\w-]{20,}",  # Google
    r"SG\.[\w-]{16,}\.[\w-]{16,}",  # SendGrid
    r"(?:npm|hf|shpat|shpss|dop_v1)_[A-Za-z0-9]{30,}",  # npm, Hugging Face, Shopify, DigitalOcean
    r"pypi-AgE[\w-]{30,}|hvs\.[\w-]{24,}",  # PyPI, Vault
)
_CERTAIN = (
    rf"{_START}({'|'.join(_VENDORS)})",
    r"eyJ[\w-]{8,}\.(?:eyJ[\w-]+(?:\.[\w-]+)?|[\w-]*(?:\.[\w-]+)+)",  # a JWT
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
    rf"(?:(?:-?[^-])*-----END [A-Z0-9 ]*-----|(?:\s|\\+[nrtf])*{_BASE64}{{16}}[\w+/=\s\\]*)",
    # In a URL. What starts with a digit may be a port, so it is allowed less.
    r'://[^\s/:"\[]*:([^\s/"\d][^\s/"]*|\d[^\s/"?,]*)@',
    r'://[^\s/:@"\[]*:([^\s/:@"\d][^\s:@"]*)@',
    r'jdbc:oracle:\w+:\w+/([^\s:@"]+)@',
    r'\w:([^\s:"]+)@(?:tcp|unix)\(',  # Go's MySQL driver
    r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{20,})",
    r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{20,})",
    r"api\.telegram\.org/bot(\d+:[\w-]{20,})",
    r"""(?i)cookie\\*["']?: *(?:\\*["'])?([\w.-]+=[^\s"'\\]+(?: [\w.-]+=[^\s"'\\]+)*)""",
    r"(?i)<(?:\w+:)?(?:password|client_?secret|api_?key)(?: [^<>]*)?>([^<>]+)</",
)


def _is_login(value: bytes) -> bool:
    try:
        login = b64decode(value.rstrip(b"=") + b"==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


def _is_token(value: bytes) -> bool:
    """A challenge's `error=` or `realm=` is not one."""
    return pairs.looks_random(value.partition(b"=")[0])


# Prose has these forms too, so the value is looked at.
_LIKELY: dict[str, Callable[[bytes], bool]] = {
    r"(?i)bearer(?: +|%20)([\w~+/=%-]{4,}(?:\.[\w~+/=%-]+)*)": _is_token,
    rf"(?i:basic) +({_BASE64}{{8,}})": _is_login,
    rf"(?i){_START}(?:sig|signature)=([\w%+/=~-]{{8,}})": pairs.looks_random,
}


def _checked(source: str, is_secret: Callable[[bytes], bool]) -> Finder:
    find_all = partial(matches, compiled(source))
    return lambda text: (span for span in find_all(text) if is_secret(text[slice(*span)]))


_KINDS: dict[str, Finder] = {
    **{source: partial(matches, compiled(source)) for source in _CERTAIN},
    **{source: _checked(source, is_secret) for source, is_secret in _LIKELY.items()},
    pairs.CUE: pairs.find,
}
_FINDERS = list(_KINDS.values())
# One scan tells which kinds are worth looking for.
_CUES = re2.Set.SearchSet()
for _source in _KINDS:
    _CUES.Add(_source)
_CUES.Compile()


def may_be_in(text: bytes) -> bool:
    """False only if the text, or the compact JSON that it is, holds no secret."""
    return bool(_CUES.Match(text))


def find(text: bytes) -> list[Span]:
    return [span for kind in _CUES.Match(text) or () for span in _FINDERS[kind](text)]
