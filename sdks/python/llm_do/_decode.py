"""Makes the generated dataclasses of JSON."""

from typing import Any, TypeVar

_Data = TypeVar("_Data")


def decode(kind: type[_Data], fields: dict[str, Any]) -> _Data:
    """Fields that a later release has added are left out."""
    known: dict[str, object] = kind.__dataclass_fields__  # type: ignore[attr-defined]
    values = {name: value for name, value in fields.items() if name in known}
    # That is a keyword here.
    if "from_" in known:
        values["from_"] = fields["from"]
    for name, inner in getattr(kind, "_nested", {}).items():
        value = values.get(name)
        if isinstance(value, list):
            values[name] = [decode(inner, item) for item in value]
        elif value is not None:
            values[name] = decode(inner, value)
    return kind(**values)
