"""What a project's Python files can import. The `llm-do` binary brings it along."""

from llm_do.effects import read_only, repeatable
from llm_do.models import register_model_factory
from llm_do.runtime import (
    AgentArgs,
    AgentSpec,
    Attachment,
    CallContext,
    PromptContent,
    PromptInput,
    Runtime,
)

__all__ = [
    "AgentArgs",
    "AgentSpec",
    "Attachment",
    "CallContext",
    "PromptContent",
    "PromptInput",
    "Runtime",
    "read_only",
    "register_model_factory",
    "repeatable",
]
