"""Between JSON and Python's values, by type hints."""

import base64
import collections.abc
import dataclasses
import datetime
import decimal
import enum
import functools
import importlib.util
import inspect
import json
import math
import pathlib
import re
import sys
import types
import typing
import uuid
from typing import Any

from llm_do.runtime import Attachment

Schema = dict[str, Any]

_SCALARS: dict[Any, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
}
_FROM_TEXT: dict[Any, tuple[Any, str]] = {
    pathlib.Path: (pathlib.Path, "path"),
    datetime.datetime: (
        # Python 3.10 does not read the Z.
        lambda text: datetime.datetime.fromisoformat(text.replace("Z", "+00:00")),
        "date-time",
    ),
    datetime.date: (datetime.date.fromisoformat, "date"),
    uuid.UUID: (uuid.UUID, "uuid"),
}
_LISTS = (
    list,
    set,
    frozenset,
    tuple,
    collections.abc.Sequence,
    collections.abc.Iterable,
)
_MAPS = (dict, collections.abc.Mapping)
_UNIONS = (typing.Union, types.UnionType)
# In a step's record, `{_TAG: [kind, content]}` stands for a value that JSON would change.
_TAG = "$python"
# In a schema, words that are added to its description once a field has set that.
_NOTE = "$llm-do-note"
_DECIMAL = r"^[+-]?[0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?$"
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class BadArguments(ValueError):
    def __str__(self) -> str:
        return f"invalid arguments: {self.args[0]}"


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


def _is_field_info(default: object) -> bool:
    fields = sys.modules.get("pydantic.fields")
    return isinstance(default, getattr(fields, "FieldInfo", ()))


@dataclasses.dataclass
class Field:
    """One parameter or field.

    This docstring is needed. For a class without one, `dataclasses` writes its own from the
    signature, and older Pythons fail at that because `empty` means "no default" there.
    """

    hint: Any
    is_required: bool
    description: str | None = None
    default: Any = inspect.Parameter.empty
    # For a default that Python would not fill in by itself.
    make_default: collections.abc.Callable[[], Any] | None = None

    @classmethod
    def of(cls, hint: Any, default: Any, description: str | None = None) -> "Field":
        """A `pydantic.Field` in place of the default has that, the bounds and the description."""
        if not _is_field_info(default):
            return cls(hint, default is inspect.Parameter.empty, description, default)
        annotated: Any = typing.Annotated
        return cls(
            annotated[(hint, *default.metadata)] if default.metadata else hint,
            default.is_required(),
            default.description or description,
            default.default,
            lambda: default.get_default(call_default_factory=True),
        )


@dataclasses.dataclass
class Record:
    """A function's parameters, or the fields of a dataclass or a `TypedDict`."""

    fields: dict[str, Field]
    is_open: bool = False

    @classmethod
    def of(cls, hint: Any) -> "Record | None":
        if typing.is_typeddict(hint):
            hints = typing.get_type_hints(hint)
            return cls(
                {
                    name: Field(hints[name], name in hint.__required_keys__)
                    for name in hints
                }
            )
        # pydantic reads its own dataclasses, with their aliases and bounds.
        if not dataclasses.is_dataclass(hint) or hasattr(
            hint, "__pydantic_validator__"
        ):
            return None
        hints, missing = (
            typing.get_type_hints(hint, include_extras=True),
            dataclasses.MISSING,
        )
        fields = [one for one in dataclasses.fields(hint) if one.init]
        return cls(
            {
                one.name: Field.of(hints[one.name], one.default)
                if _is_field_info(one.default)
                else Field(
                    hints[one.name],
                    one.default is missing and one.default_factory is missing,
                )
                for one in fields
            }
        )

    def whole_schema(self) -> Schema:
        definitions: Schema = {}
        return _whole(self.schema(definitions), definitions)

    def schema(self, definitions: Schema) -> Schema:
        properties = {
            name: _schema(field.hint, definitions)
            for name, field in self.fields.items()
        }
        for name, field in self.fields.items():
            if field.description:
                properties[name]["description"] = field.description
            if isinstance(field.default, str | int | float):
                properties[name]["default"] = to_json(field.default)
        required = [name for name, field in self.fields.items() if field.is_required]
        return {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": self.is_open,
        }

    def convert(self, value: Any, where: str) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise BadArguments(f"`{where}` must be an object")
        path = {name: f"{where}.{name}".lstrip(".") for name in (*value, *self.fields)}
        for name, whole in path.items():
            if name not in self.fields and not self.is_open:
                raise BadArguments(f"there is no `{whole}`")
            if name not in value and self.fields[name].is_required:
                raise BadArguments(f"`{whole}` is missing")
        hints = {name: field.hint for name, field in self.fields.items()}
        defaults = {
            name: field.make_default()
            for name, field in self.fields.items()
            if field.make_default and name not in value
        }
        return defaults | {
            name: _convert(hints.get(name, Any), item, path[name])
            for name, item in value.items()
        }


def _whole(schema: Schema, definitions: Schema) -> Schema:
    whole: Schema = _with_notes(
        schema | {"$defs": definitions} if definitions else schema
    )
    return whole


def _with_notes(schema: Any) -> Any:
    if isinstance(schema, list):
        return [*map(_with_notes, schema)]
    if not isinstance(schema, dict):
        return schema
    made = {key: _with_notes(item) for key, item in schema.items()}
    if note := made.pop(_NOTE, None):
        own = made.get("description")
        made["description"] = f"{own} ({note})" if own else note
    return made


def _adapter(hint: Any) -> Any:
    """pydantic's, for its own models and constraints, and for types that are not known here."""
    if not importlib.util.find_spec("pydantic"):
        raise TypeError(f"a tool cannot take a {hint!r}, unless pydantic is installed")
    return importlib.import_module("pydantic").TypeAdapter(hint)


@functools.cache
def _exact_schemas() -> type:
    """pydantic's schemas, but with each `Decimal` as text, since a number of JSON would lose digits."""
    usual: Any = importlib.import_module("pydantic.json_schema").GenerateJsonSchema

    def decimal_schema(generator: Any, schema: Any) -> Any:
        made = usual.decimal_schema(generator, schema)
        number = {
            key: it for key, it in made.get("anyOf", [{}])[0].items() if key != "type"
        }
        bounds = "".join(f", {key} {it}" for key, it in number.items())
        return {
            "type": "string",
            "pattern": _DECIMAL,
            _NOTE: f"a number{bounds}",
        }

    return type("ExactSchemas", (usual,), {"decimal_schema": decimal_schema})


def schema_of(hint: Any) -> Schema:
    """A whole schema. Providers want a record's fields at its top, and not behind a `$ref`."""
    definitions: Schema = {}
    record = Record.of(hint)
    schema = record.schema(definitions) if record else _schema(hint, definitions)
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    return _whole(schema, definitions)


def from_json(hint: Any, value: Any) -> Any:
    try:
        return _convert(hint, value, "")
    except BadArguments as error:
        why = error.args[0].removeprefix("``: ").replace("`` ", "it ", 1)
        raise ValueError(why) from None


def _parts(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is typing.Annotated and (
        all(isinstance(note, str) for note in args[1:]) or "pydantic" not in sys.modules
    ):
        return _parts(args[0])
    return origin, args


def _choices(origin: Any, args: tuple[Any, ...]) -> list[Any] | None:
    if origin is typing.Literal:
        return list(args)
    return list(origin) if isinstance(origin, enum.EnumMeta) else None


def _is_fixed_tuple(origin: Any, args: tuple[Any, ...]) -> bool:
    return origin is tuple and bool(args) and args[-1] is not ...


def _schema(hint: Any, definitions: Schema) -> Schema:
    origin, args = _parts(hint)
    if origin in (Any, object):
        return {}
    if origin in _SCALARS:
        return {"type": _SCALARS[origin]}
    if origin in _FROM_TEXT:
        return {"type": "string", "format": _FROM_TEXT[origin][1]}
    if (choices := _choices(origin, args)) is not None:
        kinds = {_SCALARS[type(to_json(choice))] for choice in choices}
        return {"enum": to_json(choices)} | (
            {"type": kinds.pop()} if len(kinds) == 1 else {}
        )
    if origin in _UNIONS:
        return {"anyOf": [_schema(one, definitions) for one in args]}
    if _is_fixed_tuple(origin, args):
        return {
            "type": "array",
            "prefixItems": [_schema(one, definitions) for one in args],
            "minItems": len(args),
            "maxItems": len(args),
        }
    if origin in _LISTS:
        return {
            "type": "array",
            "items": _schema(args[0] if args else Any, definitions),
        }
    if origin in _MAPS:
        return {
            "type": "object",
            "additionalProperties": _schema(args[1], definitions) if args else True,
        }
    if record := Record.of(origin):
        if origin.__name__ not in definitions:
            # Noted first, since it may hold itself.
            definitions[origin.__name__] = {}
            definitions[origin.__name__] = record.schema(definitions)
        return {"$ref": f"#/$defs/{origin.__name__}"}
    schema: Schema = _adapter(hint).json_schema(schema_generator=_exact_schemas())
    definitions.update(schema.pop("$defs", {}))
    return schema


def _scalar(kind: type, value: Any) -> Any:
    if type(value) is kind:
        return value
    if kind is bool:
        return {"true": True, "false": False}[value.lower()]
    if (
        kind not in (int, float)
        or isinstance(value, bool)
        or (kind is int and float(value) % 1)
    ):
        raise ValueError(value)
    return kind(value)


def _convert(hint: Any, value: Any, where: str) -> Any:
    origin, args = _parts(hint)
    if origin in (Any, object):
        return value
    if origin in _UNIONS:
        # One that needs no conversion goes first.
        for one in sorted(args, key=lambda one: one is not type(value)):
            try:
                return _convert(one, value, where)
            except BadArguments:
                continue
        raise BadArguments(f"`{where}` suits none of its types")
    if record := Record.of(origin):
        return origin(**record.convert(value, where))
    try:
        if origin in _SCALARS:
            return _scalar(origin, value)
        if origin in _FROM_TEXT:
            return _FROM_TEXT[origin][0](value)
        if (choices := _choices(origin, args)) is not None:
            return choices[to_json(choices).index(value)]
        if origin in _MAPS:
            keys, values = args or (Any, Any)
            return {
                _convert(keys, key, where): _convert(values, item, f"{where}.{key}")
                for key, item in value.items()
            }
        if origin in _LISTS:
            hints = (
                args
                if _is_fixed_tuple(origin, args)
                else [args[0] if args else Any] * len(_scalar(list, value))
            )
            items = [
                _convert(one, item, f"{where}.{at}")
                for at, (one, item) in enumerate(
                    zip(hints, _scalar(list, value), strict=True)
                )
            ]
            return items if inspect.isabstract(origin) else origin(items)
    except BadArguments:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
        raise BadArguments(
            f"`{where}` must suit {_with_notes(_schema(hint, {}))}"
        ) from None
    try:
        # A strict model takes a date as text only from JSON.
        return _adapter(hint).validate_json(json.dumps(value))
    except ValueError as error:
        raise BadArguments(f"`{where}`: {error}") from None
