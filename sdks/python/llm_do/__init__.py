"""Runs llm-do's agents from a program, and gives a project's Python files their context.

Each name is imported when it is first used, so that a program pays only for what it needs.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from llm_do import data as data
    from llm_do import events as events
    from llm_do._client.answers import LATER, Deny
    from llm_do._client.client import Client
    from llm_do._client.evals import Report
    from llm_do._client.options import Agent
    from llm_do._client.run import Result, Run
    from llm_do._client.sync import (
        approve,
        batch,
        cancel_task,
        deny,
        rerun,
        resume,
        run,
        runs,
        steer,
    )
    from llm_do._client.sync import eval as eval
    from llm_do.data import Approval
    from llm_do.effects import needs_approval, read_only, repeatable
    from llm_do.errors import (
        Cancelled,
        Conflict,
        Error,
        InvalidInput,
        InvalidOutput,
        LimitReached,
        Mismatch,
        ModelError,
        NoSuchRun,
        ProcessError,
        ProjectError,
        RunError,
        Stopped,
        StorageError,
        UsageError,
        Waiting,
    )
    from llm_do.events import Event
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

_NAMES = {
    "_client.answers": "LATER Deny",
    "_client.client": "Client",
    "_client.evals": "Report",
    "_client.options": "Agent",
    "_client.run": "Result Run",
    "_client.sync": "approve batch cancel_task deny eval rerun resume run runs steer",
    "data": "Approval",
    "effects": "needs_approval read_only repeatable",
    "errors": "Cancelled Conflict Error InvalidInput InvalidOutput LimitReached Mismatch ModelError"
    " NoSuchRun ProcessError ProjectError RunError Stopped StorageError UsageError Waiting",
    "events": "Event",
    "models": "register_model_factory",
    "runtime": "AgentArgs AgentSpec Attachment CallContext PromptContent PromptInput Runtime",
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}

# It leaves out `eval`, since `import *` would hide Python's own.
__all__ = [
    "LATER",
    "Agent",
    "AgentArgs",
    "AgentSpec",
    "Approval",
    "Attachment",
    "CallContext",
    "Cancelled",
    "Client",
    "Conflict",
    "Deny",
    "Error",
    "Event",
    "InvalidInput",
    "InvalidOutput",
    "LimitReached",
    "Mismatch",
    "ModelError",
    "NoSuchRun",
    "ProcessError",
    "ProjectError",
    "PromptContent",
    "PromptInput",
    "Report",
    "Result",
    "Run",
    "RunError",
    "Runtime",
    "Stopped",
    "StorageError",
    "UsageError",
    "Waiting",
    "approve",
    "batch",
    "cancel_task",
    "deny",
    "needs_approval",
    "read_only",
    "register_model_factory",
    "repeatable",
    "rerun",
    "resume",
    "run",
    "runs",
    "steer",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _NAMES:
            return importlib.import_module(f"llm_do.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        found = getattr(importlib.import_module(f"llm_do.{_HOMES[name]}"), name)
        globals()[name] = found
        return found

    def __dir__() -> list[str]:
        return [*_HOMES, "data", "events"]
