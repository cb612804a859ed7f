"""A run that has been started, and its result."""

from __future__ import annotations

import asyncio
import collections
import dataclasses
import functools
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from typing import TYPE_CHECKING, Any, Generic

from llm_do import errors
from llm_do._calls.hints import from_json
from llm_do._client.connection import LOG, Connection, Message
from llm_do._client.job import Callbacks, Job
from llm_do._client.request import Request, kind_of, result_of
from llm_do._decode import decode
from llm_do.data import RunEnded, TokenUsage

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from llm_do.events import Event

    Output = TypeVar("Output", default=Any)
else:
    from typing import TypeVar

    Output = TypeVar("Output")

# The default of `output_type`. With `| None` in its hint, mypy would not take a union or a `Literal`.
UNTYPED: Any = None

_ERRORS: dict[str, type[errors.RunError]] = {
    "invalid_input": errors.InvalidInput,
    "model_error": errors.ModelError,
    "context_overflow": errors.ModelError,
    "refusal": errors.ModelError,
    "invalid_output": errors.InvalidOutput,
    "limit": errors.LimitReached,
    "cancelled": errors.Cancelled,
    "waiting": errors.Waiting,
}


@dataclasses.dataclass(kw_only=True)
class Result(Generic[Output]):
    """A task's answer."""

    # Of the output type if there is one, parsed if the agent has an output schema, and otherwise text.
    output: Output
    text: str
    run_id: str
    # What all the task's runs have used.
    usage: TokenUsage
    warnings: list[str]


class RunJob(Job):
    """It keeps the run's events until they are read, so that nothing waits for their reader."""

    def __init__(
        self,
        connection: Connection,
        method: str,
        params: dict[str, Any],
        callbacks: Callbacks,
    ) -> None:
        self.run_id: str = params["run"]["run_id"]
        self.unread: collections.deque[Message] = collections.deque()
        self.has_news = asyncio.Event()
        connection.runs[self.run_id] = self
        try:
            super().__init__(connection, method, params, callbacks)
        except BaseException:
            del connection.runs[self.run_id]
            raise

    def take(self, message: Message) -> None:
        if "seq" in message.get("params", ()):
            self.unread.append(message)
        else:
            super().take(message)
            if self.response is None:
                return
            self.connection.runs.pop(self.run_id, None)
        self.has_news.set()


class Run(Generic[Output]):
    """Iterate over it for its events, and await it for its result. It goes on without either.

    A task that is cancelled while it does one of these cancels the run. Each event is given once, so
    a new loop over them takes over from an earlier one.
    """

    def __init__(self, job: RunJob, output_type: object) -> None:
        self._job, self._output_type = job, output_type
        self._reader = object()

    @property
    def id(self) -> str:
        return self._job.run_id

    def cancel(self) -> None:
        """Stops the run, as Ctrl-C does. Its task can be resumed."""
        self._job.cancel()

    async def steer(self, text: str) -> bool:
        """Sends the entry agent a message. False if the run can no longer take it."""
        if self._job.response is not None:
            return False
        params = {"run": self.id, "text": text}
        return bool(await Request(self._job.connection, "runs.steer", params).result())

    def __aiter__(self) -> AsyncIterator[Event]:
        return self._events(self._job.wait_for)

    def watch(self) -> AsyncIterator[Event]:
        """Its events, for a reader that may be cancelled while the run is to go on."""
        return self._events(asyncio.Event.wait)

    async def _events(
        self, wait_for: Callable[[asyncio.Event], Awaitable[object]]
    ) -> AsyncIterator[Event]:
        job = self._job
        self._reader = reader = object()
        while self._reader is reader:
            if not job.unread and job.response is not None:
                # A run that has not begun, or was cut off, has no last event to say so.
                self._ended(await job.answered())
                return
            if not job.unread:
                job.has_news.clear()
                await wait_for(job.has_news)
            elif event := _event_of(job.unread.popleft()):
                yield event
        raise errors.UsageError(
            "another loop has taken over this run's events; read them in one, and pass them on from there"
        )

    def __await__(self) -> Generator[Any, None, Result[Output]]:
        return self._result().__await__()

    def _ended(self, response: Message) -> RunEnded:
        if kind_of(response) == "cancelled":
            nothing = TokenUsage(
                input_tokens=0, cached_tokens=0, output_tokens=0, cost_usd=0.0
            )
            return RunEnded(
                run_id=self.id,
                status="cancelled",
                text=None,
                is_json=False,
                usage=nothing,
                error=None,
                waiting_for=[],
                warnings=[],
            )
        try:
            return decode(RunEnded, result_of(response))
        except errors.ProcessError as error:
            error.run_id = self.id
            raise

    async def _result(self) -> Result[Output]:
        ended = self._ended(await self._job.answered())
        for warning in ended.warnings:
            _log_once(warning)
        if ended.text is None:
            raise _failure(ended) from self._job.approver_error
        is_parsed = ended.is_json and self._output_type is not str
        output: Any = json.loads(ended.text) if is_parsed else ended.text
        if self._output_type not in (None, str):
            try:
                output = from_json(self._output_type, output)
            except Exception as error:
                message = f"the answer does not suit the output type: {error}"
                raise _run_error(ended, "invalid_output", message) from error
        return Result(
            output=output,
            text=ended.text,
            run_id=ended.run_id,
            usage=ended.usage,
            warnings=ended.warnings,
        )


@functools.lru_cache(maxsize=1000)
def _log_once(warning: str) -> None:
    """Each run of a project has that project's warnings."""
    LOG.warning("%s", warning)


def _event_of(message: Message) -> Event | None:
    """`None` for a kind that a later release has added."""
    # Only a program that reads events waits for their classes to be made.
    from llm_do.events import BY_TYPE

    fields = message["params"] | message["params"].get("event", {})
    kind = BY_TYPE.get(fields.get("type") or message["method"].replace(".", "_"))
    return decode(kind, fields) if kind else None


def _run_error(ended: RunEnded, code: str, message: str) -> errors.RunError:
    error = _ERRORS.get(code, errors.RunError)(message)
    error.run_id, error.code = ended.run_id, code
    error.usage, error.warnings = ended.usage, ended.warnings
    if isinstance(error, errors.Waiting):
        error.calls = ended.waiting_for
    return error


def _failure(ended: RunEnded) -> errors.RunError:
    if ended.status == "waiting":
        calls = ", ".join(
            f"`{call.tool}`" + (f" ({why})" if why else "")
            for call in ended.waiting_for
            for why in [call.rerun_reason or call.hook_reason]
        )
        message = f"the run {ended.run_id} waits for an approval of {calls}; answer it and resume it, or give it an `approver`"
        return _run_error(ended, "waiting", message)
    if ended.error is None:
        return _run_error(ended, "cancelled", f"the run {ended.run_id} was cancelled")
    return _run_error(ended, ended.error.code, ended.error.message)
