"""Calling agents and tools from code."""

from llm_do.runtime.args import (
    AgentArgs,
    Attachment,
    PromptContent,
    PromptInput,
    get_display_text,
)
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
