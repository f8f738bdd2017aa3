"""Weighing the signs that an error shows. The signs themselves are in `families/*.toml`."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

import re2

from router.classify import family, signals
from router.classify.family import Diagnosis, Family
from router.classify.index import Index, Patterns, Sign
from router.classify.links import Link
from schemas.vocabulary import Class

_MAX_FOUND_CODES = 8
_MAX_REMEMBERED_CHARACTERS = 8000
_VAGUE = (Sign.STATUS, Sign.BROAD)
# Where signs are equally telling, the class that repeats nothing wins.
_CAUTION = {Class.BUSINESS: 0, Class.AI_UNCERTAINTY: 0, Class.TRANSIENT: 2}


class Match(NamedTuple):
    wrappers: int  # 0 for the root cause
    sign: Sign
    general: bool  # not from a family that the error is marked as
    seen: str
    diagnosis: Diagnosis

    @property
    def transient(self) -> bool:
        return self.diagnosis.class_ is Class.TRANSIENT

    @property
    def specific(self) -> bool:
        return self.sign < Sign.STATUS


class Finding(NamedTuple):
    diagnosis: Diagnosis
    maybe_applied: bool
    match: Match


class _Dialect:
    """What a family's words mean in its own errors. It is compiled when first needed."""

    def __init__(self, written: Family, diagnoses: dict[str, Diagnosis]) -> None:
        self._entries = [(diagnoses[name], signs) for name, signs in written.marked.items()]
        self._code_patterns = [
            re2.compile(f"(?m){each}".encode()) for each in written.code_patterns
        ]

    @cached_property
    def index(self) -> Index:
        return Index(self._entries)

    def codes_in(self, wording: bytes) -> list[str]:
        return [
            signals.key((found[1] or b"").decode("utf-8", "replace"))
            for pattern in self._code_patterns
            for found in islice(pattern.finditer(wording), _MAX_FOUND_CODES)
        ]


class Knowledge:
    def __init__(self, families: Iterable[Family]) -> None:
        families = list(families)
        self.diagnoses = {each.name: each for one in families for each in one.diagnosis}
        self._general = Index(
            [(self.diagnoses[name], s) for one in families for name, s in one.anywhere.items()]
        )
        self._refinable = {
            refined
            for one in families
            for name, signs in one.anywhere.items()
            if signs.clues and self.diagnoses[name].class_ is not Class.TRANSIENT
            for refined in self.diagnoses[name].refines
        }
        dialects = [(one.marks, _Dialect(one, self.diagnoses)) for one in families]
        self._marks = Patterns((mark, dialect) for marks, dialect in dialects for mark in marks)

    def find(self, chain: Sequence[Link]) -> Finding | None:
        """The root cause beats its wrappers, a better sign a worse one, and caution a tie."""
        found = self.matches(chain)
        return _weighed(tuple(found)) if found else None

    def matches(self, chain: Sequence[Link]) -> list[Match]:
        said = list(map(signals.read, reversed(chain)))
        dialects = dict.fromkeys(self._marks.search(b"\n".join([each.identity for each in said])))
        matches: list[Match] = []
        for wrappers, link in enumerate(said):
            taken = set()  # 451 from a mail server is not HTTP's 451
            for dialect in dialects:
                if codes := dialect.codes_in(link.wording):
                    link = link._replace(codes=link.codes + codes)
            for dialect in dialects:
                for sign, seen, diagnosis in dialect.index.hits(link):
                    matches.append(Match(wrappers, sign, False, seen, diagnosis))
                    taken.add(seen)
            for sign, seen, diagnosis in self._general.hits(link):
                if seen not in taken:
                    matches.append(Match(wrappers, sign, True, seen, diagnosis))
        return self._by_clues(said, matches) or matches

    def _by_clues(self, said: list[signals.Signals], others: list[Match]) -> list[Match]:
        """Clues count only if there is no other sign, or just a status that they all refine."""
        names = {each.diagnosis.name for each in others}
        if not names <= self._refinable or any(each.sign not in _VAGUE for each in others):
            return []
        clues = [
            Match(wrappers, hit.sign, True, hit.seen, hit.diagnosis)
            for wrappers, link in enumerate(said)
            for hit in self._general.clues(link)
        ]
        return clues if all(names <= set(each.diagnosis.refines) for each in clues) else []


@lru_cache(maxsize=512)
def _weighed(found: tuple[Match, ...]) -> Finding:
    """Errors of one shape show the same signs, whatever ids and numbers their messages have."""
    ranked = sorted(_unrefined(found), key=_rank)
    best = ranked[0]
    maybe_applied = any(each.diagnosis.casts_doubt for each in found) or (
        _any_doubt(ranked) if best.transient else best.diagnosis.maybe_applied
    )
    return Finding(best.diagnosis, maybe_applied, best)


def _unrefined(matches: Sequence[Match]) -> Sequence[Match]:
    """Less those that another is a more exact account of."""
    refiners: dict[str, set[tuple[bool, Sign]]] = {}
    for each in matches:
        for name in each.diagnosis.refines if each.sign <= Sign.WORDING else ():
            refiners.setdefault(name, set()).add((each.transient, each.sign))

    def is_refined(match: Match) -> bool:
        # A code or a type does not yield to a status, nor to wording that would have it retried.
        firm = match.specific and not match.transient
        return any(
            not (firm and (sign is Sign.STATUS or (transient and sign is Sign.WORDING)))
            for transient, sign in refiners.get(match.diagnosis.name, ())
        )

    return [each for each in matches if not is_refined(each)] or matches


def _any_doubt(ranked: list[Match]) -> bool:
    """So "503: read timed out" is retried only if a timeout would be.

    On its own link, a code or a type outweighs all but its equals and a vendor's own sentences.
    A bug that struck on top of the root cause counts.
    """
    best: dict[int, Match] = {}
    for each in ranked:
        leader = best.setdefault(each.wrappers, each)
        equal = (each.sign, each.general) == (leader.sign, leader.general)
        heard = equal or each.sign is Sign.MESSAGE or not leader.specific
        if heard and (each.transient or each.specific) and each.diagnosis.maybe_applied:
            return True
    return False


def _rank(match: Match) -> tuple[object, ...]:
    diagnosis = match.diagnosis
    caution = _CAUTION.get(diagnosis.class_, 1), not diagnosis.maybe_applied
    return match.wrappers, match.sign, match.general, caution, diagnosis.name


@cache
def built_in() -> Knowledge:
    return Knowledge(family.built_in().values())


def recognise(chain: tuple[Link, ...]) -> Finding | None:
    # Storms repeat one error. Only short ones are remembered, to keep the cache's size bounded.
    short = sum([len(link.message) + 100 for link in chain]) <= _MAX_REMEMBERED_CHARACTERS
    return _remembered(chain) if short else built_in().find(chain)


@lru_cache(maxsize=512)
def _remembered(chain: tuple[Link, ...]) -> Finding | None:
    return built_in().find(chain)
