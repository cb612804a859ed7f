"""Schemas from type hints, and JSON as the values that those describe."""

import collections.abc
import dataclasses
import datetime
import enum
import functools
import importlib.util
import inspect
import json
import pathlib
import sys
import types
import typing
import uuid
from typing import Any

from llm_do._calls.values import to_json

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
# In a schema, words that are added to its description once a field has set that.
_NOTE = "$llm-do-note"
_DECIMAL = r"^[+-]?[0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?$"


class BadArguments(ValueError):
    def __str__(self) -> str:
        return f"invalid arguments: {self.args[0]}"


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
