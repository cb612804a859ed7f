"""The context that code is given, and the parts of the Python llm-do that are not offered."""

from collections.abc import Callable
from typing import Any, Literal, Protocol


class AgentError(RuntimeError):
    """An agent that code called gave no answer."""


class ToolError(RuntimeError):
    """A tool that code called has failed, or a step's function has."""


class Denied(ToolError):
    """A person, a rule or a hook has refused the call."""


class UnknownOutcome(ToolError):
    """The call was cut off, and may or may not have taken effect."""


class UnrecordedResult(RuntimeError):
    """A step is done, but its result could not be recorded.

    It is no `ToolError`, so that code which tries a failed step again does not repeat this one.
    """


class _Link(Protocol):
    async def call_agent(self, name: str, input_data: object) -> str: ...
    async def call_tool(self, name: str, args: object) -> Any: ...
    async def approve(self, reason: str) -> None: ...
    async def step(self, name: str, function: Callable[[], object]) -> Any: ...
    def progress(
        self, message: str, done: float | None, total: float | None
    ) -> None: ...


class CallContext:
    """The link from a tool or an entry function to its run."""

    def __init__(self, link: _Link) -> None:
        self._link = link

    async def call_agent(self, name: str, input_data: object) -> str:
        """The agent's answer to a dict, an `AgentArgs`, a text, or a list of texts and attachments."""
        return await self._link.call_agent(name, input_data)

    async def call_tool(self, name: str, args: object = None) -> Any:
        """The result of one of the project's tools, which is called under the usual rules."""
        return await self._link.call_tool(name, args)

    async def approve(self, reason: str) -> Literal[True]:
        """Asks a person. A no raises `Denied`, so code that ignores the answer does not go on."""
        await self._link.approve(reason)
        return True

    async def step(self, name: str, function: Callable[[], object]) -> Any:
        """Runs a sync or async function once in a task, and returns its result as it was recorded."""
        if not callable(function):
            raise TypeError(
                f"a step takes a function, such as `lambda: send(mail)`, not a {type(function).__name__}"
            )
        return await self._link.step(name, function)

    def progress(
        self, message: str, done: float | None = None, total: float | None = None
    ) -> None:
        """Reports how the tool is getting on. Sync code can call this too."""
        self._link.progress(message, done, total)


class AgentSpec:
    def __init__(self, *_: object, **__: object) -> None:
        raise NotImplementedError(
            "agents defined in Python are not offered to a project's files; write an .agent file,"
            " list it in `agent_files`, and call it by its name"
        )


class Runtime:
    def __init__(self, *_: object, **__: object) -> None:
        raise NotImplementedError(
            "the Python `Runtime` is not offered; name an async function in"
            " `entry.function`, or use `llm_do.run` or `llm_do.Client`"
        )
