"""Looking into an event as it was sent, whose format says nothing of where its payload is."""

from base64 import b64decode
from dataclasses import dataclass
from typing import Any

import re2

from router.formats import exact_json
from router.redaction import shapes
from router.redaction.fields import Fields, Trail
from router.redaction.spans import HIDDEN, compiled, utf8
from router.redaction.walk import Walk

_CONTROL = compiled(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_MIN_BASE64 = 12


@dataclass(slots=True)
class _Original(Walk):
    # For the members in which `secrets` does not look.
    exempt: Walk | None = None
    hide_encoded: bool = False

    def members(self, members: dict[str, Any], trail: Trail, depth: int) -> Any:
        kept = {}
        if self.exempt and "workflow" in members and depth <= 2:
            for name in shapes.NO_SECRETS & members.keys():
                kept[name] = self.exempt.member(name, members[name], trail, depth)
        if self.hide_encoded:
            kept |= dict.fromkeys(_encoded(members), HIDDEN)
        if not kept:
            return Walk.members(self, members, trail, depth)
        shown = Walk.members(self, members | dict.fromkeys(kept), trail, depth) | kept
        return members if shown == members else shown

    def string(self, text: str, trail: Trail, depth: int) -> str:
        inner = unbase64(text)
        if inner and self.string(inner, trail, depth + 1) != inner:
            return HIDDEN
        shown = self.inside(text, trail, depth)
        return text if (shown := self.clean(shown)) == text else shown


def walk(full: Walk, custom: Walk, *, hide_encoded: bool) -> Walk:
    def unrooted(given: Walk, exempt: Walk | None) -> Walk:
        fields = given.fields.unrooted()
        return _Original(
            fields,
            given.clean,
            given.secrets,
            given.on_field,
            given.on_secret,
            exempt,
            hide_encoded,
        )

    return unrooted(full, unrooted(custom, None))


def _encoded(members: dict[str, Any]) -> list[str]:
    """The members that are said to be base64: ours, a CloudEvent's, and kombu's."""
    properties = members.get("properties")
    said = {
        "payload": str(members.get("payload_encoding")).lower() == "base64",
        "data_base64": True,
        "body": isinstance(properties, dict) and properties.get("body_encoding") == "base64",
    }
    return [name for name, encoded in said.items() if encoded and name in members]


def as_text(raw: bytes) -> str | None:
    """None if it is binary."""
    try:
        text = exact_json.decode_text(raw)
    except exact_json.JsonError:
        return None
    return None if _CONTROL.search(utf8(text)) else text


def unbase64(value: Any) -> str | None:
    """The text that the value encodes, if it does."""
    if not isinstance(value, str) or len(value) < _MIN_BASE64 or len(value) % 4:
        return None
    try:
        return as_text(b64decode(value, validate=True))
    except ValueError:
        return None


def names_a_field(text: str, fields: Fields) -> bool:
    """In what is not JSON, there is no telling where a field's value ends."""
    if not fields:
        return False
    names = "|".join(re2.escape(name) for name in sorted(fields.last_names()))
    return compiled(rf"""(?i)(?:^|\W)(?:{names})\\*["']?\s*[:=>]""").search(utf8(text)) is not None
