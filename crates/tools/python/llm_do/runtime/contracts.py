"""The context that code is given, and the parts of the Python llm-do that are not offered."""

from collections.abc import Awaitable, Callable


class AgentError(RuntimeError):
    """An agent that code called gave no answer."""


class CallContext:
    """The link from a tool or an entry function to its run."""

    def __init__(self, call: Callable[[str, object], Awaitable[str]]) -> None:
        self._call = call

    async def call_agent(self, name: str, input_data: object) -> str:
        """The agent's answer to a dict, an `AgentArgs`, a text, or a list of texts and attachments."""
        return await self._call(name, input_data)


class AgentSpec:
    def __init__(self, *_: object, **__: object) -> None:
        raise NotImplementedError(
            "agents defined in Python are not offered; write an .agent file, list it in"
            " `agent_files`, and call it by its name"
        )


class Runtime:
    def __init__(self, *_: object, **__: object) -> None:
        raise NotImplementedError(
            "the Python `Runtime` is not offered; name an async function in"
            " `entry.function`, or use `llm-do run --display json` or `llm-do serve`"
        )
