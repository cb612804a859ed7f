"""How a function says what its side effects are, and whether a person has to agree to them."""

import functools
from collections.abc import Callable, Iterable
from typing import TypeVar, cast

_Tool = TypeVar("_Tool")
_MARKS = ("read_only", "repeatable", "needs_approval")
_MAX_WRAPPERS = 10


def read_only(tool: _Tool) -> _Tool:
    """Marks a function, or a pydantic-ai `Tool`, as safe to call again. This approves nothing."""
    return _marked(tool, "read_only")


def repeatable(tool: _Tool) -> _Tool:
    """Marks an entry function, or a tool that makes calls, as safe to run again from its start."""
    return _marked(tool, "repeatable")


def needs_approval(tool: _Tool) -> _Tool:
    """Marks a function whose calls wait for a person's yes, unless a rule allows them."""
    # Also a method's function, so that the guard holds if the caller drops what this returns.
    if hasattr(tool, "__func__"):
        _marked(tool.__func__, "needs_approval")
    return _marked(tool, "needs_approval")


def _marked(tool: _Tool, mark: str) -> _Tool:
    if not callable(tool) and not hasattr(tool, "function_schema"):
        raise TypeError(
            f"`{mark}` takes a function or a Tool, not a {type(tool).__name__}; "
            f'for a toolset, use set_toolset_approval_config(toolset, {{"name": {{"{mark}": True}}}})'
        )
    try:
        setattr(tool, f"__llm_do_{mark}__", True)
    except AttributeError:
        # A bound method or a built-in takes no attributes, so a stand-in gets the mark.
        function = cast("Callable[..., object]", tool)
        stand_in = functools.update_wrapper(functools.partial(function), function)
        return _marked(cast(_Tool, stand_in), mark)
    return tool


def marks_of(tool: object) -> dict[str, bool]:
    """For each mark, whether it or its function has that."""

    def has(carriers: Iterable[object], mark: str) -> bool:
        return any(
            getattr(one, f"__llm_do_{mark}__", False) is True for one in carriers
        )

    # A wrapper may add a side effect, but it does not take the need for an approval away.
    inside = {"needs_approval": _carriers(tool, ("function", "func", "__wrapped__"))}
    own = _carriers(tool, ("function", "func"))
    return {mark: has(inside.get(mark, own), mark) for mark in _MARKS}


def _carriers(tool: object, links: tuple[str, ...], depth: int = 0) -> list[object]:
    """It and what it calls: a `Tool`'s or a `partial`'s function, and an object's `__call__`."""
    carriers = [tool, type(tool).__call__]
    # An object may make up any attribute, as a mock does.
    for link in links if depth < _MAX_WRAPPERS else ():
        is_own = link != "func" or isinstance(tool, functools.partial)
        if is_own and (inner := getattr(tool, link, None)) is not None:
            carriers += _carriers(inner, links, depth + 1)
    return carriers
