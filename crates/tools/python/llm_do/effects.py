"""How a tool says that it has no side effect."""

from typing import TypeVar

_Tool = TypeVar("_Tool")
_ATTRIBUTE = "__llm_do_read_only__"


def read_only(tool: _Tool) -> _Tool:
    """Marks a function, or a pydantic-ai `Tool`, as safe to call again. This approves nothing."""
    if not callable(tool) and not hasattr(tool, "function_schema"):
        raise TypeError(
            f"`read_only` takes a function or a Tool, not a {type(tool).__name__}; "
            'for a toolset, use set_toolset_approval_config(toolset, {"name": {"read_only": True}})'
        )
    try:
        setattr(tool, _ATTRIBUTE, True)
    except AttributeError:
        raise TypeError(
            f"`read_only` cannot mark {tool!r}; put `@read_only` on its `def`, or on a function that calls it"
        ) from None
    return tool


def is_read_only(tool: object) -> bool:
    """Whether it is marked, or is a `Tool` whose function is."""
    return any(
        getattr(one, _ATTRIBUTE, False) is True
        for one in (tool, getattr(tool, "function", None))
    )
