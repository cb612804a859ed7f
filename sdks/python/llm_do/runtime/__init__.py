"""Calling agents and tools from code."""

import importlib
from typing import TYPE_CHECKING

from llm_do.runtime.attachment import Attachment
from llm_do.runtime.contracts import (
    AgentError,
    AgentSpec,
    CallContext,
    Denied,
    Runtime,
    ToolError,
    UnknownOutcome,
    UnrecordedResult,
)

if TYPE_CHECKING:
    from llm_do.runtime.args import (
        AgentArgs,
        PromptContent,
        PromptInput,
        get_display_text,
    )
else:

    def __getattr__(name: str) -> object:
        # That module imports pydantic, which takes longer than a whole run.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("llm_do.runtime.args"), name)


__all__ = [
    "AgentArgs",
    "AgentError",
    "AgentSpec",
    "Attachment",
    "CallContext",
    "Denied",
    "PromptContent",
    "PromptInput",
    "Runtime",
    "ToolError",
    "UnknownOutcome",
    "UnrecordedResult",
    "get_display_text",
]
