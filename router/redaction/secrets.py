"""Secrets that are known by their form, or by the name that they are given."""

from base64 import b64decode
from collections.abc import Callable, Iterator
from typing import Any

from router.redaction import pairs
from router.redaction.spans import Span, compiled, matches

# Each pattern must also match its secret as JSON would escape it, for `may_be_in` to be sound.
_START = r"(?:\b|\\[bfnrt]|\\u00..)"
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


# Prose has these forms too, so the value is looked at.
_LIKELY: dict[str, Callable[[bytes], bool]] = {
    r"(?i)bearer(?: +|%20)([\w~+/=%-]{4,}(?:\.[\w~+/=%-]+)*)": pairs.looks_random,
    rf"(?i:basic) +({_BASE64}{{8,}})": _is_login,
    rf"(?i){_START}(?:sig|signature)=([\w%+/=~-]{{8,}})": pairs.looks_random,
}

_KINDS: list[tuple[Any, Callable[[bytes], bool]]] = [
    *[(compiled(source), bool) for source in _CERTAIN],
    *[(compiled(source), is_secret) for source, is_secret in _LIKELY.items()],
]
_ANY = compiled("|".join(f"(?:{each})" for each in (*_CERTAIN, *_LIKELY, pairs.CUE)))


def may_be_in(text: bytes) -> bool:
    """One scan. False only if the text, or the compact JSON that it is, holds no secret."""
    return _ANY.search(text) is not None


def find(text: bytes) -> Iterator[Span]:
    if may_be_in(text):
        for pattern, is_secret in _KINDS:
            yield from (span for span in matches(pattern, text) if is_secret(text[slice(*span)]))
        yield from pairs.find(text)
