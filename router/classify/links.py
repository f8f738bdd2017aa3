"""An error's chain of causes, with those that only its message or its stack trace names."""

from typing import NamedTuple

from router.formats import traces
from router.formats.values import fold
from router.text import encodable
from schemas.event import Error

# Where libraries keep a code, besides `code`.
_OTHER_CODES = frozenset(
    ("codename", "declinecode", "errno", "errornumber", "number", "pgcode", "reason", "sqlstate")
)


class Link(NamedTuple):
    type: str | None
    message: str
    codes: tuple[str, ...] = ()
    status: int | None = None

    @property
    def code(self) -> str | None:
        return self.codes[0] if self.codes else None

    def members(self) -> dict[str, str | int | None]:
        return {
            "type": self.type,
            "message": self.message,
            "code": self.code,
            "status": self.status,
        }


def of(error: Error) -> tuple[Link, ...]:
    """The outermost first and the root cause last."""
    given = error.chain()
    links = list(map(_stated, given))
    for depth, each in enumerate(given):
        told = in_message = traces.parse(each.message or "")
        if each.stack:
            told = max(in_message, traces.parse(each.stack), key=_detail)
        if not told:
            continue
        link, first = links[depth], told[0]
        if link.type and first.type and not traces.same_type(link.type, first.type):
            told = [traces.Raised(None, ""), *told]  # it tells of a cause, not of this error
        else:
            message = next(iter(in_message), first).message
            codes = (*link.codes, first.code) if first.code else link.codes
            links[depth] = Link(link.type or first.type, message, codes, link.status)
        for raised in told[len(links) - depth :]:
            links.append(Link(raised.type, raised.message, (raised.code,) if raised.code else ()))
    return tuple(links)


def _stated(error: Error) -> Link:
    codes = [error.code[:200]] if error.code else []
    for name, value in (error.model_extra or {}).items():
        if fold(name) in _OTHER_CODES and isinstance(value, str | int):
            codes.append(encodable(str(value))[:200])
    return Link(error.type, error.message or "", tuple(codes), error.status)


def _detail(chain: list[traces.Raised]) -> tuple[int, int]:
    return sum(each.type is not None for each in chain), len(chain)
