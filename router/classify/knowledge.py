"""Built-in knowledge of errors. The knowledge itself is in `families/*.toml`."""

import tomllib
from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import re2
from pydantic import BaseModel, ConfigDict, Field

from router.classify import signals
from router.formats.values import fold
from schemas.event import Error
from schemas.vocabulary import Class, Severity


class Diagnosis(BaseModel):
    """One known cause of failure, and the signs by which it is recognised."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    class_: Class = Field(alias="class")
    category: str
    severity: Severity | None = None
    maybe_applied: bool
    what: str  # completes "The step failed because ..."
    advice: str

    codes: list[str] = []
    types: list[str] = []
    statuses: list[int] = []
    wording: list[str] = []  # RE2, against lower-case text
    broad_types: list[str] = []
    hints: list[str] = []  # like `wording`, but often seen in errors of other kinds
    # Diagnoses that this one is a more exact account of. It wins where both match.
    refines: list[str] = []


class Finding(NamedTuple):
    diagnosis: Diagnosis
    maybe_applied: bool


class _Sign(IntEnum):
    """The most telling first."""

    CODE = 0
    TYPE = 1
    STATUS = 2
    WORDING = 3
    BROAD_TYPE = 4
    HINT = 5


class _Match(NamedTuple):
    wrappers: int  # 0 for the root cause
    sign: _Sign
    diagnosis: Diagnosis


class Knowledge:
    def __init__(self, diagnoses: Iterable[Diagnosis]) -> None:
        self.diagnoses = list(diagnoses)
        self._exact: dict[tuple[_Sign, object], list[Diagnosis]] = defaultdict(list)
        self._patterns = re2.Set.SearchSet()
        self._worded: list[tuple[_Sign, Diagnosis]] = []
        for each in self.diagnoses:
            for sign, keys in (
                (_Sign.CODE, map(fold, each.codes)),
                (_Sign.TYPE, map(fold, each.types)),
                (_Sign.STATUS, each.statuses),
                (_Sign.BROAD_TYPE, map(fold, each.broad_types)),
            ):
                for key in keys:
                    self._exact[sign, key].append(each)
            for sign, patterns in ((_Sign.WORDING, each.wording), (_Sign.HINT, each.hints)):
                for pattern in patterns:
                    self._patterns.Add(f"(?m){pattern}")
                    self._worded.append((sign, each))
        self._patterns.Compile()

    def find(self, chain: list[signals.Signals]) -> Finding | None:
        """The root cause beats its wrappers, a better sign a worse one, and caution a tie."""
        matches = [
            _Match(wrappers, sign, diagnosis)
            for wrappers, error in enumerate(reversed(chain))
            for sign, diagnosis in self._matches(error)
        ]
        refined = {
            name
            for each in matches
            if each.sign <= _Sign.WORDING
            for name in each.diagnosis.refines
        }
        matches = [each for each in matches if each.diagnosis.name not in refined]
        if not matches:
            return None
        best = min(matches, key=_rank).diagnosis
        if best.class_ is not Class.TRANSIENT:
            return Finding(best, best.maybe_applied)
        # "503: read timed out" is retried only if a timeout would be.
        transient = [m.diagnosis for m in matches if m.diagnosis.class_ is Class.TRANSIENT]
        return Finding(best, any(each.maybe_applied for each in transient))

    def _matches(self, error: signals.Signals) -> list[tuple[_Sign, Diagnosis]]:
        keys: list[tuple[_Sign, object]] = [(_Sign.CODE, code) for code in error.codes]
        keys += [
            (_Sign.CODE, error.type),  # SDKs often name the exception after the code
            (_Sign.TYPE, error.type),
            (_Sign.STATUS, error.status),
            (_Sign.BROAD_TYPE, error.type),
        ]
        found = [(key[0], diagnosis) for key in keys for diagnosis in self._exact.get(key, ())]
        return found + [self._worded[i] for i in self._patterns.Match(error.wording.encode()) or ()]


def _rank(match: _Match) -> tuple[int, int, bool, bool, str]:
    diagnosis = match.diagnosis
    retried = diagnosis.class_ is Class.TRANSIENT
    return match.wrappers, match.sign, retried, not diagnosis.maybe_applied, diagnosis.name


@cache
def built_in() -> Knowledge:
    return Knowledge(
        Diagnosis.model_validate(entry)
        for family in files("router.classify").joinpath("families").iterdir()
        for entry in tomllib.loads(family.read_text(encoding="utf-8"))["diagnosis"]
    )


def recognise(error: Error) -> Finding | None:
    chain = tuple((each.type, each.code, each.status, each.message) for each in error.chain())
    # Storms repeat one error. Only lone errors are remembered, to keep the cache's size bounded.
    return _remembered(chain) if len(chain) == 1 else _remembered.__wrapped__(chain)


@lru_cache(maxsize=512)
def _remembered(
    chain: tuple[tuple[str | None, str | None, int | None, str | None], ...],
) -> Finding | None:
    return built_in().find([signals.read(*error) for error in chain])
