"""What people are shown of one case."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from router.formats import exact_json
from router.redaction import originals, secrets, shapes
from router.redaction.fields import Fields
from router.redaction.quotes import Quotes
from router.redaction.spans import HIDDEN, Finder, hide, utf8
from router.redaction.walk import Walk, parsed, scalars


@dataclass(frozen=True, slots=True)
class Rules:
    fields: Fields
    patterns: Sequence[Finder]
    secrets: bool

    @property
    def custom(self) -> bool:
        return bool(self.fields or self.patterns)

    @property
    def concern_payload(self) -> bool:
        return bool(self.patterns) or self.fields.concern_payload()


@dataclass(slots=True)
class _Learned:
    """What is hidden in a case, and so must not be quoted elsewhere in it."""

    fields: set[str] = field(default_factory=set)
    secrets: set[str] = field(default_factory=set)
    # A pattern finds these again by itself, unless a quotation has cut them short.
    matches: set[str] = field(default_factory=set)

    def copy(self) -> "_Learned":
        return _Learned(set(self.fields), set(self.secrets), set(self.matches))


class Screen:
    """Made by `Redaction.screen`. What it returns may share unchanged parts with what it took."""

    def __init__(self, rules: Rules, learned: _Learned) -> None:
        self._rules, self._learned = rules, learned
        self._custom = [*rules.patterns, *_finders(Quotes(learned.fields, learned.matches))]
        self._all = self._custom
        if rules.secrets:
            self._all = [*self._custom, secrets.find, *_finders(Quotes(learned.secrets))]

    @classmethod
    def of(cls, rules: Rules, sources: Iterable[Mapping[str, Any]]) -> "Screen":
        learned = _Learned()
        for source in sources:
            _learn(rules, source, learned)
        return cls(rules, learned)

    def members(self, members: Mapping[str, Any]) -> dict[str, Any]:
        """An event or a packet, for people. It need not be one of the sources."""
        learned = self._learned.copy()
        _learn(self._rules, members, learned)
        return self._with(learned).part_of_source(members, members.keys())

    def payload(self, value: Any) -> Any:
        return self.members({"payload": value})["payload"]

    def text(self, text: str) -> str:
        return hide(text, self._all)

    def event(self, raw: bytes) -> bytes | None:
        """The same object if nothing needs hiding. None if what is in it cannot be told."""
        rules = self._rules
        text = originals.as_text(raw)
        if text is None:
            if rules.custom:
                return None
            # Latin-1 gives each byte a character, and takes it back unchanged.
            clean = self.text(text := raw.decode("latin-1"))
            return raw if clean is text else clean.encode("latin-1")
        values = parsed(text)
        if values is None:
            if originals.names_a_field(text, rules.fields):
                return None
            clean = self.text(text)
            return raw if clean is text else clean.encode("utf-8", "backslashreplace")
        learned = self._learned.copy()
        learning = self._for_originals(*_learning_walks(rules, learned))
        for value in values:
            learning.value(value, rules.fields.rooted)
        walk = self._for_originals(*self._with(learned)._walks())
        shown = [walk.value(value, rules.fields.rooted) for value in values]
        return raw if shown == values else b"\n".join(map(exact_json.dumps, shown))

    def part_of_source(self, source: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
        """One of the sources, with the named members cleaned and the others as they are."""
        shown = _walked(self._rules, source, names, *self._walks())
        if "payload" in names and shapes.is_base64(source) and self._rules.concern_payload:
            shown["payload"] = HIDDEN
            del shown["payload_encoding"]
        return shapes.mended(shown)

    def _with(self, learned: _Learned) -> "Screen":
        return self if learned == self._learned else Screen(self._rules, learned)

    def _walks(self) -> tuple[Walk, Walk]:
        fields = self._rules.fields
        return (
            Walk(fields, cache(partial(hide, finders=self._all)), self._rules.secrets),
            Walk(fields, cache(partial(hide, finders=self._custom)), secrets=False),
        )

    def _for_originals(self, full: Walk, custom: Walk) -> Walk:
        return originals.walk(full, custom, hide_encoded=self._rules.concern_payload)


def cleaned(rules: Rules, packet: Mapping[str, Any], names: Collection[str]) -> Mapping[str, Any]:
    """The packet with the named members cleaned. A second walk is made only if there is cause."""
    learned = _Learned()
    if not _learn(rules, packet, learned):
        return packet
    return Screen(rules, learned).part_of_source(packet, names)


def _finders(quotes: Quotes) -> list[Finder]:
    return [quotes.find] if quotes else []


def _walked(
    rules: Rules, members: Mapping[str, Any], names: Collection[str], full: Walk, custom: Walk
) -> dict[str, Any]:
    shown = dict(members)
    for name, value in members.items():
        if name not in names or name in shapes.NEVER_HIDDEN:
            continue
        if name == "occurred_at":  # a time with a part hidden is no longer a time
            hidden = rules.fields.into_member(rules.fields.rooted, name) is None
            shown[name] = HIDDEN if hidden else value
        elif name not in shapes.NO_SECRETS:
            shown[name] = full.member(name, value, rules.fields.rooted)
        elif rules.custom:
            shown[name] = custom.member(name, value, rules.fields.rooted)
    return shown


def _learn(rules: Rules, source: Mapping[str, Any], learned: _Learned) -> bool:
    """Adds to `learned`. False only if the source, taken alone, has nothing to hide."""
    walks = _learning_walks(rules, learned)
    hides_members = _walked(rules, source, source.keys(), *walks) != source
    if rules.concern_payload and shapes.is_base64(source):
        learned.fields.update(scalars(source["payload"]))
        _walked(rules, {"payload": originals.unbase64(source["payload"])}, ["payload"], *walks)
        return True
    return hides_members or bool(learned.matches)


def _learning_walks(rules: Rules, learned: _Learned) -> tuple[Walk, Walk]:
    def walk(finders: Sequence[Finder], with_secrets: bool) -> Walk:
        @cache
        def note(text: str) -> str:
            raw = utf8(text)
            for find in finders:
                for start, end in find(raw):
                    learned.matches.add(raw[start:end].decode("utf-8", "ignore"))
            return text

        return Walk(
            rules.fields,
            note,
            with_secrets,
            on_field=lambda value: learned.fields.update(scalars(value)),
            on_secret=lambda value: learned.secrets.update(filter(_is_distinct, scalars(value))),
        )

    everything = [*rules.patterns, secrets.find] if rules.secrets else rules.patterns
    return walk(everything, rules.secrets), walk(rules.patterns, False)


def _is_distinct(secret: str) -> bool:
    """A password such as `postgres` would be given away by the places where it went missing."""
    return not secret.isalpha() or len(secret) >= 12
