"""How a function says that it has no side effect, or none that does harm twice."""

from typing import TypeVar

_Tool = TypeVar("_Tool")
_MARKS = ("read_only", "repeatable")


def read_only(tool: _Tool) -> _Tool:
    """Marks a function, or a pydantic-ai `Tool`, as safe to call again. This approves nothing."""
    return _marked(tool, "read_only")


def repeatable(tool: _Tool) -> _Tool:
    """Marks an entry function, or a tool that makes calls, as safe to run again from its start."""
    return _marked(tool, "repeatable")


def _marked(tool: _Tool, mark: str) -> _Tool:
    if not callable(tool) and not hasattr(tool, "function_schema"):
        raise TypeError(
            f"`{mark}` takes a function or a Tool, not a {type(tool).__name__}; "
            f'for a toolset, use set_toolset_approval_config(toolset, {{"name": {{"{mark}": True}}}})'
        )
    try:
        setattr(tool, f"__llm_do_{mark}__", True)
    except AttributeError:
        raise TypeError(
            f"`{mark}` cannot mark {tool!r}; put `@{mark}` on its `def`, or on a function that calls it"
        ) from None
    return tool


def marks_of(tool: object) -> dict[str, bool]:
    """For each mark, whether it has that, or is a `Tool` whose function has."""
    carriers = (tool, getattr(tool, "function", None))
    return {
        mark: any(getattr(one, f"__llm_do_{mark}__", False) is True for one in carriers)
        for mark in _MARKS
    }
