"""A request to the process, and its answer."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from llm_do import errors
from llm_do._client.connection import Connection, Message
from llm_do.runtime import Denied, ToolError, UnknownOutcome

# How long a task that is cancelled waits for its run to stop.
_STOP_TIME_S = 5.0
_ERRORS: dict[str, Callable[[str], BaseException]] = {
    "usage": errors.UsageError,
    "invalid_project": errors.ProjectError,
    "no_such_run": errors.NoSuchRun,
    "conflict": errors.Conflict,
    "mismatch": errors.Mismatch,
    "storage": errors.StorageError,
    "ended": errors.ProcessError,
    "failed": ToolError,
    "denied": Denied,
    "unknown_outcome": UnknownOutcome,
}


class Request:
    """It is sent at once. All else happens on the loop that has made it."""

    def __init__(self, connection: Connection, method: str, params: object) -> None:
        self.loop = asyncio.get_running_loop()
        self.connection = connection
        self.response: Message | None = None
        # Ctrl-C or an exit, which a callback has raised.
        self.interruption: BaseException | None = None
        self._is_answered = asyncio.Event()
        self.id = connection.request(method, params, self)

    def take(self, message: Message) -> None:
        self.response = message
        self._is_answered.set()

    def cancel(self, is_due: bool = False) -> None:
        if self.response is None:
            self.connection.send(method="cancel", params={"id": self.id, "due": is_due})

    async def wait_for(self, event: asyncio.Event) -> None:
        """A cancel of the waiting task goes on to the request, and waits for its work to stop."""
        try:
            await event.wait()
        except asyncio.CancelledError:
            self.cancel()
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._is_answered.wait(), _STOP_TIME_S)
            raise

    async def answered(self) -> Message:
        await self.wait_for(self._is_answered)
        if self.interruption is not None:
            raise self.interruption
        assert self.response is not None
        return self.response

    async def result(self) -> Any:
        return result_of(await self.answered())


def kind_of(response: Message) -> str | None:
    """The kind of its error, if it has one."""
    kind: str | None = response.get("error", {}).get("data", {}).get("kind")
    return kind


def result_of(response: Message) -> Any:
    if "error" not in response:
        return response["result"]
    error = _ERRORS.get(kind_of(response) or "", errors.Error)
    raise error(response["error"]["message"])
