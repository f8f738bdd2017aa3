"""A rule's `when`, compiled to a test of an event's members."""

import difflib
import operator
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any

import re2

from router.formats import exact_json, values
from schemas.event import Event
from schemas.vocabulary import Class, Severity

Path = tuple[str | int, ...]
Condition = Callable[[Mapping[str, Any]], bool]
_Test = Callable[[Any], bool]

_FIELDS = [field.alias or name for name, field in Event.model_fields.items()]
_WORDS = {"class": values.word(list(Class)), "severity": values.word(list(Severity))}
_COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_OPERATORS = ["equals", "in", "glob", "matches", "exists", *_COMPARISONS]


class MistakeError(ValueError):
    """A mistake in the policy, with the keys that lead to it."""

    def __init__(self, path: Path, message: str) -> None:
        super().__init__(message)
        self.path = path


def suggest(word: str, known: Iterable[str]) -> str:
    choices = list(known)
    close = difflib.get_close_matches(word, choices, n=1)
    return f"did you mean `{close[0]}`?" if close else f"use one of {', '.join(choices)}"


def check_field(field: str, path: Path) -> None:
    root = field.partition(".")[0]
    if root not in _FIELDS:
        raise MistakeError(path, f"events have no field `{root}`; {suggest(root, _FIELDS)}")


def look_up(members: Any, field: str) -> Any:
    """The value at a dotted path, or None. A number picks from a list."""
    for key in field.split("."):
        if isinstance(members, Mapping):
            members = members.get(key)
        elif isinstance(members, list) and key.isdecimal() and int(key) < len(members):
            members = members[int(key)]
        else:
            return None
    return members


def compile_condition(when: Any, path: Path) -> Condition:
    if not isinstance(when, dict):
        raise MistakeError(path, "a condition must map fields to values")
    parts = [_part(str(key), value, (*path, key)) for key, value in when.items()]
    return lambda members: all(part(members) for part in parts)


def _part(key: str, expected: Any, path: Path) -> Condition:
    if key == "not":
        inner = compile_condition(expected, path)
        return lambda members: not inner(members)
    if key in ("any", "all"):
        if not isinstance(expected, list):
            raise MistakeError(path, f"`{key}` takes a list of conditions")
        each = [compile_condition(one, (*path, index)) for index, one in enumerate(expected)]
        combine = any if key == "any" else all
        return lambda members: combine(condition(members) for condition in each)

    check_field(key, path)
    if not isinstance(expected, dict):
        expected = {"in" if isinstance(expected, list) else "equals": expected}
    tests = []
    for name, operand in expected.items():
        try:
            tests.append(_test(str(name), operand, key))
        except ValueError as problem:
            raise MistakeError((*path, name), str(problem)) from None
    if not tests:
        raise MistakeError(path, f"give a value, or one of {', '.join(_OPERATORS)}")
    return lambda members: all(test(look_up(members, key)) for test in tests)


def _test(name: str, operand: Any, field: str) -> _Test:
    if name == "equals":
        return _equals(operand, field)
    if name == "in":
        if not isinstance(operand, list):
            raise ValueError("must be a list")
        choices = [_equals(one, field) for one in operand]
        return lambda value: any(choice(value) for choice in choices)
    if name == "exists":
        wanted = values.flag(operand)
        return lambda value: values.is_blank(value) != wanted
    if name in _COMPARISONS:
        compare, bound = _COMPARISONS[name], values.number(operand)
        return lambda value: (found := _as_number(value)) is not None and compare(found, bound)
    if name in ("glob", "matches"):
        pattern = _pattern(str(operand) if name == "matches" else _glob_as_pattern(str(operand)))
        return lambda value: value is not None and bool(pattern.search(exact_json.as_text(value)))
    raise ValueError(f"unknown operator `{name}`; {suggest(name, _OPERATORS)}")


def _equals(expected: Any, field: str) -> _Test:
    """The policy's value sets the kind: `500` equals `"500.0"`, and `true` equals `"true"`."""
    if expected is None or isinstance(expected, dict | list):
        raise ValueError("must be text, a number, true or false; for absence use {exists: false}")
    if field in _WORDS:
        expected = _WORDS[field](expected)
    if isinstance(expected, bool):
        return lambda value: str(value).lower() == str(expected).lower()
    if isinstance(expected, int | float):
        number = values.number(expected)
        return lambda value: _as_number(value) == number
    text = str(expected)
    return lambda value: value is not None and exact_json.as_text(value) == text


def _as_number(value: Any) -> Decimal | None:
    try:
        return values.number(value)
    except ValueError:
        return None


def _glob_as_pattern(glob: str) -> str:
    wildcards = {"*": ".*", "?": "."}
    return r"(?s)\A" + "".join(wildcards.get(char) or re2.escape(char) for char in glob) + r"\z"


def _pattern(source: str) -> Any:
    """RE2 runs in time linear in the text, so no message can stall a rule."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(source, options)
    except re2.error as error:
        raise ValueError(f"not a valid RE2 pattern: {error.args[0].decode()}") from None
