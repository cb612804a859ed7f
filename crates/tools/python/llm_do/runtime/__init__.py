"""Calling agents from code."""

from llm_do.runtime.args import (
    AgentArgs,
    Attachment,
    PromptContent,
    PromptInput,
    get_display_text,
)
from llm_do.runtime.contracts import AgentError, AgentSpec, CallContext, Runtime

__all__ = [
    "AgentArgs",
    "AgentError",
    "AgentSpec",
    "Attachment",
    "CallContext",
    "PromptContent",
    "PromptInput",
    "Runtime",
    "get_display_text",
]
