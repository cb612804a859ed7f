"""The types of the library's arguments. Only a type checker needs most of them."""

from __future__ import annotations

import os
import types
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from llm_do._client.answers import Approver
from llm_do._client.protocol import (
    AgentKeys,
    BatchOptions,
    EvalOptions,
    Settings,
)


class _AnyFunction(Protocol):
    """All that mypy knows of the items of a list, if their signatures differ."""

    @property
    def __code__(self) -> types.CodeType: ...


Path: TypeAlias = str | os.PathLike[str]
Tool: TypeAlias = Callable[..., Any] | _AnyFunction
Tools: TypeAlias = Sequence[Tool] | Mapping[str, Tool]


class Agent(AgentKeys, total=False):
    """An agent that is defined in code, with the keys of an agent file."""

    instructions: str
    # Names of tools, or functions.
    tools: Sequence[str | Tool]


# A path, an agent, or agents of which the first is the entry agent.
Project: TypeAlias = Path | Agent | Sequence[Agent]


class ClientOptions(Settings, total=False):
    """The keyword arguments of `Client`."""

    tools: Tools
    approver: Approver | None
    scope: str | int | uuid.UUID | None
    agent: str | None
    model: str | None
    fallback_models: Sequence[str]
    env_files: Sequence[Path]
    folder: Path | None
    env: Mapping[str, str] | None


class BatchSettings(BatchOptions, Settings, total=False):
    pass


class EvalSettings(EvalOptions, Settings, total=False):
    pass


class ClientBatchOptions(BatchOptions, ClientOptions, total=False):
    pass


class ClientEvalOptions(EvalOptions, ClientOptions, total=False):
    pass
