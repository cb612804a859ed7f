"""The records of steps, which give back what JSON would change."""

import base64
import collections.abc
import dataclasses
import enum
import math
import pathlib
import re
from typing import Any

from llm_do._calls.values import to_json
from llm_do.runtime import Attachment

# In a step's record, `{_TAG: [kind, content]}` stands for a value that JSON would change.
_TAG = "$python"
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class NoRecord(Exception):
    """The record of a step holds only the reason why it does not hold the result."""


def to_record(result: Any) -> Any:
    """A step's result as JSON. It cannot fail, since the step has had its effect and must count as done."""
    try:
        return _exact(result)
    except Exception as error:  # noqa: BLE001
        return {_TAG: ["unrecorded", str(error) or type(error).__name__]}


def _exact(value: Any) -> Any:
    """Like `to_json`, but `from_record` gives back what that would lose."""
    match value:
        case enum.Enum():
            return _exact(value.value)
        case bytes() | bytearray():
            return {_TAG: ["bytes", base64.b64encode(value).decode()]}
        case float() if not math.isfinite(value):
            return {_TAG: ["float", str(float(value))]}
        case int() if not -(2**63) <= value < 2**64:
            return {_TAG: ["int", hex(value)]}
        case str() if _SURROGATE.search(value):
            return {_TAG: ["str", value.encode("unicode_escape").decode()]}
        case pathlib.PurePath():
            return _exact(str(value))
        case Attachment():
            return _exact(value.path)
        case collections.abc.Mapping():
            return _exact_mapping(value)
        case list() | tuple() | set() | frozenset():
            return [_exact(item) for item in value]
    if hasattr(value, "model_dump"):
        return _exact(value.model_dump(mode="json", by_alias=True))
    if type(value).__name__ == "ToolReturn":
        return _exact(value.return_value)
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return {field.name: _exact(getattr(value, field.name)) for field in fields}
    return to_json(value)


def _exact_mapping(mapping: collections.abc.Mapping[Any, Any]) -> Any:
    named = {
        key if isinstance(key, bytes) else str(to_json(key)): item
        for key, item in mapping.items()
    }
    if len(named) < len(mapping):
        raise ValueError("two keys of a dict are the same as text")
    pairs = [[_exact(key), _exact(item)] for key, item in named.items()]
    if all(isinstance(key, str) and key != _TAG for key, _ in pairs):
        return dict(pairs)
    return {_TAG: ["dict", pairs]}


def from_record(record: Any) -> Any:
    if isinstance(record, list):
        return [from_record(item) for item in record]
    if not isinstance(record, dict):
        return record
    match record.get(_TAG):
        case ["unrecorded", reason]:
            raise NoRecord(reason)
        case ["bytes", text]:
            return base64.b64decode(text)
        case ["float", text]:
            return float(text)
        case ["int", text]:
            return int(text, 16)
        case ["str", text]:
            return text.encode().decode("unicode_escape")
        case ["dict", pairs]:
            return dict(from_record(pairs))
    return {key: from_record(item) for key, item in record.items()}
