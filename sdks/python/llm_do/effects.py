"""How a function says what its side effects are, and whether a person has to agree to them."""

import functools
from collections.abc import Callable
from typing import TypeVar, cast

_Tool = TypeVar("_Tool")
_MARKS = ("read_only", "repeatable", "needs_approval")


def read_only(tool: _Tool) -> _Tool:
    """Marks a function, or a pydantic-ai `Tool`, as safe to call again. This approves nothing."""
    return _marked(tool, "read_only")


def repeatable(tool: _Tool) -> _Tool:
    """Marks an entry function, or a tool that makes calls, as safe to run again from its start."""
    return _marked(tool, "repeatable")


def needs_approval(tool: _Tool) -> _Tool:
    """Marks a function whose calls wait for a person's yes, unless a rule allows them."""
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
    """For each mark, whether it has that, or is a `Tool` or a `partial` whose function has."""
    carriers = [tool, getattr(tool, "function", None)]
    while isinstance(tool, functools.partial):
        tool = tool.func
        carriers.append(tool)
    return {
        mark: any(getattr(one, f"__llm_do_{mark}__", False) is True for one in carriers)
        for mark in _MARKS
    }
