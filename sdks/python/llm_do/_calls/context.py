"""Carries the calls of a `CallContext` to llm-do. The other side is `code_calls.rs`."""

import asyncio
import re
import sys
import time
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from llm_do._calls import watch
from llm_do._calls.functions import invoke
from llm_do._calls.records import NoRecord, from_record, to_record
from llm_do._calls.values import to_json
from llm_do.runtime import (
    AgentError,
    Attachment,
    ToolError,
    UnknownOutcome,
    UnrecordedResult,
)

if TYPE_CHECKING:
    from llm_do.runtime import AgentArgs

# llm-do's request that the running code serves. Tasks and our threads inherit it.
REQUEST: ContextVar[int | None] = ContextVar("request", default=None)
# The error on record for a step that the code has cancelled itself, as a timeout does.
_GIVEN_UP = (
    "the code gave up on this step after {} s, so it may or may not have taken effect"
)
_GIVEN_UP_PATTERN = re.compile(_GIVEN_UP.format(r"(\d+\.\d)"))
# On a resume, how much longer than the first time the code may take to give such a step up again.
_GIVING_UP_MARGIN_S = 5.0


class Wire(Protocol):
    """The way to llm-do, for code that serves one of its requests."""

    loop: asyncio.AbstractEventLoop

    async def ask(self, request: int | None, call: dict[str, object]) -> Any: ...

    def tell(self, request: int | None, call: dict[str, object]) -> None:
        """Asks without waiting for the answer."""

    def cancel(self, request: int | None, number: int) -> None: ...

    def progress(self, request: int | None, report: dict[str, object]) -> None: ...

    def is_serving(self, request: int | None) -> bool:
        """Whether llm-do still waits for the answer to that request."""


def describe(error: BaseException) -> str:
    if type(error).__name__ in ("ModelRetry", "AgentError", "BadArguments"):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def path_of(attachment: Attachment) -> str:
    return str(Path(attachment.path).expanduser())


class RunLink:
    def __init__(self, channel: Wire, typed_agents: list[str]) -> None:
        self._channel = channel
        self._typed_agents = typed_agents
        # Inputs on their way to an agent. To validate one again could change it.
        self.given: list[tuple[str, object, AgentArgs]] = []

    async def call_agent(self, name: str, input_data: object) -> str:
        # Without that module there are no such objects, and it is slow to import.
        args = sys.modules.get("llm_do.runtime.args")
        if args is None or not isinstance(input_data, args.AgentArgs):
            return await self._ask_agent(name, input_data)
        if name not in self._typed_agents:
            return await self._ask_agent(name, input_data.prompt_messages())
        given = (name, to_json(input_data), input_data)
        self.given.append(given)
        try:
            return await self._ask_agent(name, given[1])
        finally:
            self.given.remove(given)

    async def _ask_agent(self, name: str, input_data: object) -> str:
        if isinstance(input_data, str):
            input_data = [input_data]
        if isinstance(input_data, list | tuple):
            files = [
                path_of(part) for part in input_data if isinstance(part, Attachment)
            ]
            text = "\n\n".join(
                part for part in input_data if not isinstance(part, Attachment)
            )
            input_data = (
                {"input": text, "attachments": files} if files else {"input": text}
            )
        try:
            return str(
                await self._call(agent={"name": name, "input": to_json(input_data)})
            )
        except ToolError as error:
            raise AgentError(str(error)) from None

    async def call_tool(self, name: str, args: object) -> Any:
        return await self._call(tool={"name": name, "args": to_json(args)})

    async def approve(self, reason: str) -> None:
        await self._call(approval={"reason": reason})

    async def step(self, name: str, function: Callable[[], object]) -> Any:
        try:
            return from_record(await self._record_of_step(name, function))
        except NoRecord as reason:
            raise UnrecordedResult(
                f"the step `{name}` is done and will not run again, but its result cannot be recorded: {reason}."
                " For later tasks, have its function return plain data, such as `response.text`."
                " To go on with this one, catch `UnrecordedResult` around the step"
            ) from None

    def progress(self, message: str, done: float | None, total: float | None) -> None:
        report = {"message": str(message), "progress": done, "total": total}
        self._channel.progress(REQUEST.get(), to_json(report))

    async def _record_of_step(self, name: str, function: Callable[[], object]) -> Any:
        try:
            begun = await self._call(step={"name": name})
        except ToolError as error:
            if not (given_up := _GIVEN_UP_PATTERN.fullmatch(str(error))):
                raise
            # The same timeout then fires again. The wait has an end, since the code may have changed.
            await asyncio.sleep(float(given_up[1]) + _GIVING_UP_MARGIN_S)
            raise UnknownOutcome(str(error)) from None
        if "ticket" not in begun:
            return begun["value"]
        end, cause, start = {"ticket": begun["ticket"]}, None, time.monotonic()
        try:
            with watch.in_step():
                end["value"] = to_record(await invoke(function))
        except Exception as error:  # noqa: BLE001
            end["error"], cause = describe(error), error
        except BaseException as error:
            request = REQUEST.get()
            is_cancel = isinstance(error, asyncio.CancelledError)
            if is_cancel and self._channel.is_serving(request):
                end["error"] = _GIVEN_UP.format(f"{time.monotonic() - start:.1f}")
                self._channel.tell(request, {"step_end": end})
            else:
                self._channel.cancel(request, begun["ticket"])
            raise
        # The value and the error are taken from the record, so that they are the same on a resume.
        try:
            return (await self._ask({"step_end": end}))["value"]
        except ToolError as error:
            raise error from cause

    async def _call(self, **call: object) -> Any:
        if scope := watch.current_scope():
            if scope.is_in_step:
                raise RuntimeError(
                    "a step's function cannot make a call through its context; make that call before or after the step"
                )
            if not scope.watch.note_call():
                raise ToolError("the run was stopped")
        return await self._ask(call)

    async def _ask(self, call: dict[str, object]) -> Any:
        asking = self._channel.ask(REQUEST.get(), call)
        # A sync tool may run a loop of its own, on its thread.
        if asyncio.get_running_loop() is not self._channel.loop:
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(asking, self._channel.loop)
            )
        return await asking
