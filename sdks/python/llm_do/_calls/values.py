"""Python's values as JSON."""

import collections.abc
import dataclasses
import datetime
import decimal
import enum
import math
import pathlib
import uuid
from typing import Any

from llm_do.runtime import Attachment


def to_json(value: Any) -> Any:
    match value:
        case enum.Enum():
            return to_json(value.value)
        case float() if not math.isfinite(value):
            return None
        # Other readers of JSON would round it.
        case int() if not -(2**63) <= value < 2**64:
            return str(value)
        case None | str() | int() | float():
            return value
        case collections.abc.Mapping():
            return {str(to_json(key)): to_json(item) for key, item in value.items()}
        case list() | tuple() | set() | frozenset():
            return [to_json(item) for item in value]
        case Attachment():
            return str(value.path)
        case datetime.date() | datetime.time():
            # `NaT` of pandas, which is a missing date, is not equal to itself.
            return value.isoformat() if value == value else None  # noqa: PLR0124
        case (
            pathlib.PurePath() | uuid.UUID() | decimal.Decimal() | datetime.timedelta()
        ):
            return str(value)
        case bytes():
            return value.decode(errors="replace")
    if hasattr(value, "model_dump"):
        return to_json(value.model_dump(mode="json", by_alias=True))
    if type(value).__name__ == "ToolReturn":
        return to_json(value.return_value)
    if dataclasses.is_dataclass(value):
        return {
            field.name: to_json(getattr(value, field.name))
            for field in dataclasses.fields(value)
        }
    package = type(value).__module__.partition(".")[0]
    if package == "numpy" and hasattr(value, "dtype"):
        is_time = value.dtype.kind in "Mm"
        return to_json((value.astype(str) if is_time else value).tolist())
    if package == "pandas":
        return to_json(_from_pandas(value))
    if package == "sqlite3" and type(value).__name__ == "Row":
        return to_json(_named(value.keys(), value))
    raise TypeError(f"a {type(value).__name__} cannot be made JSON")


def _from_pandas(value: Any) -> object:
    kind = type(value).__name__
    if kind == "DataFrame":
        return _records(value)
    if kind == "Series":
        return value.to_dict() if value.index.is_unique else _records(value.to_frame())
    if kind in ("Period", "Interval"):
        return str(value)
    if kind == "NAType":
        return None
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {kind} cannot be made JSON")


def _records(frame: Any) -> list[dict[Any, Any]]:
    """The index is a column too, unless it only counts the rows."""
    names, index = [*frame.columns], frame.index
    rows = frame.itertuples(index=False, name=None)
    counts = all(type(label) is int and label == at for at, label in enumerate(index))
    if index.name is not None or not counts:
        for level in reversed(range(index.nlevels)):
            name = index.names[level] or "index"
            while name in names:
                name = f"{name}_"
            names.insert(0, name)
            labels = index.get_level_values(level)
            rows = [(label, *row) for label, row in zip(labels, rows, strict=True)]
    return [_named(names, row) for row in rows]


def _named(columns: Any, cells: Any) -> dict[Any, Any]:
    row = dict(zip(columns, cells, strict=True))
    if len(row) < len(columns):
        raise TypeError("two of its columns have the same name")
    return row
