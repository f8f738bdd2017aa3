"""One pass over a JSON value, hiding members by name and cleaning what is left."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from router.formats import exact_json
from router.redaction import pairs
from router.redaction.fields import Fields, Trail
from router.redaction.spans import HIDDEN
from schemas.event import Ai, Error, Evidence
from schemas.limits import MAX_DEPTH
from schemas.packet import Undo

# JSON inside strings can go deeper than an event may, and than Python's stack does.
_TOO_DEEP = MAX_DEPTH + 32
_CONTRACT_KEYS = frozenset(
    key for model in (Ai, Error, Evidence, Undo) for key in model.model_fields
)


@dataclass(slots=True)
class Walk:
    """Whatever has nothing to hide is returned as the same object, and nothing is mutated."""

    fields: Fields
    clean: Callable[[str], str]
    secrets: bool
    # Each is told of a value that is hidden whole.
    on_field: Callable[[Any], None] = lambda _value: None
    on_secret: Callable[[Any], None] = lambda _value: None

    def member(self, key: str, value: Any, trail: Trail, depth: int = 0) -> Any:
        inside = self.fields.into_member(trail, key) if self.fields else trail
        if inside is not None and self.secrets and pairs.hides(key, value):
            self.on_secret(value)
            return HIDDEN
        return self.value(value, inside, depth)

    def value(self, value: Any, trail: Trail | None, depth: int = 0) -> Any:
        if trail is None or depth > _TOO_DEEP:
            self.on_field(value)
            return HIDDEN
        if isinstance(value, str):
            return self.string(value, trail, depth)
        if isinstance(value, dict):
            return self.members(value, trail, depth + 1)
        if isinstance(value, list):
            return self._items(value, trail, depth + 1)
        if is_number(value) and self.clean(spelling := str(value)) != spelling:
            return HIDDEN
        return value

    def members(self, members: dict[str, Any], trail: Trail, depth: int) -> Any:
        """Keeps their number and order, by which `restoring` finds a key that was hidden."""
        shown: dict[str, Any] = {}
        changed = False
        for key, value in members.items():
            name = key if key in _CONTRACT_KEYS else self.clean(key)
            while name != key and (name in shown or name in members):
                name = f"{name} ({len(shown) + 1})"
            shown[name] = self.member(key, value, trail, depth)
            changed = changed or name != key or shown[name] is not value
        return shown if changed else members

    def string(self, text: str, trail: Trail, depth: int) -> str:
        shown = self.clean(self.inside(text, trail, depth) if self.fields else text)
        return text if shown == text else shown

    def inside(self, text: str, trail: Trail, depth: int) -> str:
        """A path goes on into JSON that is written in a string."""
        if not text.lstrip().startswith(("{", "[", '"')):
            return text
        values = parsed(text) or []
        shown = [self.value(value, trail, depth + 1) for value in values]
        return text if shown == values else b"\n".join(map(exact_json.dumps, shown)).decode()

    def _items(self, items: list[Any], trail: Trail, depth: int) -> list[Any]:
        shown = [
            self.value(item, trail and self.fields.into_item(trail, index), depth)
            for index, item in enumerate(items)
        ]
        return items if all(new is old for new, old in zip(shown, items, strict=True)) else shown


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | exact_json.Number) and not isinstance(value, bool)


def scalars(value: Any) -> Iterator[str]:
    """The text of each string and number in the value, and in any JSON that its strings hold."""
    waiting = [value]
    while waiting:
        each = waiting.pop()
        if isinstance(each, dict | list):
            waiting += each.values() if isinstance(each, dict) else each
        elif is_number(each):
            yield str(each)
        elif isinstance(each, str):
            yield each
            if each.lstrip().startswith(("{", "[")):
                waiting += parsed(each) or []


def parsed(text: str) -> list[Any] | None:
    try:
        return exact_json.values(text)
    except exact_json.JsonError:
        return None
