"""Reading a policy file's bytes. Each mistake is reported with its line."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from router.formats import exact_json
from router.policy.conditions import MistakeError, Path, suggest
from router.policy.policy import Policy
from router.text import digest
from schemas.policy import PolicyFile

MAX_POLICY_BYTES = 1024 * 1024
_MAX_VALUES = 200_000  # a few YAML aliases can stand for billions of values


class PolicyError(ValueError):
    """One line for each mistake, as `FILE:LINE: WHAT`."""


def load_policy(content: bytes, file_name: str) -> Policy:
    if len(content) > MAX_POLICY_BYTES:
        raise PolicyError(f"{file_name}: the file is over the limit of {MAX_POLICY_BYTES:,} bytes")
    try:
        text = exact_json.decode_text(content)
        given = YAML(typ="safe", pure=True).load(text)
        _check_size(given)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise PolicyError(f"{file_name}:{line}: not valid YAML: {error.problem}") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise PolicyError(f"{file_name}: the policy cannot be read: {error}") from None

    try:
        written = PolicyFile.model_validate(given)
        meaning = json.dumps(written.model_dump(), default=str)
        return Policy(written, version=digest(meaning, size=6).hex())
    except ValidationError as error:
        mistakes = [_describe(each["loc"], each["type"], each["msg"]) for each in error.errors()]
    except MistakeError as mistake:
        mistakes = [mistake]
    located = YAML(typ="rt").load(text)
    raise PolicyError("\n".join(_report(each, located, file_name) for each in mistakes))


def _check_size(given: Any) -> None:
    pending, seen = [given], 0
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending.extend(value.values() if isinstance(value, dict) else value)
            if (seen := seen + len(value)) > _MAX_VALUES:
                raise ValueError(f"its aliases expand to over {_MAX_VALUES:,} values")


def _describe(path: Path, kind: str, message: str) -> MistakeError:
    if kind == "extra_forbidden":
        key = str(path[-1])
        return MistakeError(path, f"unknown key `{key}`; {suggest(key, _keys_at(path[:-1]))}")
    plain = {
        "missing": "this key is required",
        "model_type": "must be a mapping of keys to values",
        "dict_type": "must be a mapping of keys to values",
    }
    if kind == "string_pattern_mismatch" and path[-1] == "topic":
        return MistakeError(path, "a topic name has up to 249 letters, digits, `.`, `_` and `-`")
    wording = message.removeprefix("Value error, ").replace("Input should", "must")
    return MistakeError(path, plain.get(kind, wording))


def _keys_at(path: Path) -> list[str]:
    section: Any = PolicyFile
    steps: Iterator[str | int] = iter(path)
    for key in steps:
        section = section.model_fields[key].annotation
        if not (isinstance(section, type) and issubclass(section, BaseModel)):
            section = get_args(section)[-1]
            next(steps)  # the list's index, or the mapping's name
    return list(section.keys())


def _report(mistake: MistakeError, document: Any, file_name: str) -> str:
    line = 0
    with suppress(AttributeError, LookupError, TypeError):
        for key in mistake.path:
            line = document.lc.data[key][0]
            document = document[key]
    where = ".".join(str(key) for key in mistake.path) or "the policy"
    return f"{file_name}:{line + 1}: {where}: {mistake}"
