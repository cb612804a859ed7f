"""A request for runs, during which the process calls back."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import dataclasses
import inspect
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from llm_do._calls import watch
from llm_do._calls.context import REQUEST, RunLink, describe
from llm_do._calls.functions import Function, invoke
from llm_do._calls.values import BadArguments, to_json
from llm_do._client import answers
from llm_do._client.connection import LOG, Connection, Message
from llm_do._client.request import Request, kind_of, result_of
from llm_do._decode import decode
from llm_do.data import AskApproval, CallFunction, Progress
from llm_do.errors import ProcessError
from llm_do.runtime import AgentError, CallContext, ToolError


@dataclasses.dataclass
class Callbacks:
    # Whatever must live for as long as the work goes on.
    project: object
    functions: Mapping[str, Function]
    approver: answers.Approver | None
    on_progress: Callable[[Progress], object] | None = None


class Job(Request):
    def __init__(
        self, connection: Connection, method: str, params: object, callbacks: Callbacks
    ) -> None:
        self._callbacks = callbacks
        # Callbacks see the context variables of whoever has started the work.
        self._context = contextvars.copy_context()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._asking = asyncio.Lock()
        self.approver_error: Exception | None = None
        super().__init__(connection, method, params)

    def take(self, message: Message) -> None:
        match message.get("method"):
            case None:
                for number in list(self._tasks):
                    self._stop(number)
                super().take(message)
            case "function.call":
                self._serve(message, self._call)
            case "approval.ask":
                self._serve(message, self._ask)
            case "cancel":
                self._stop(message["params"]["id"])
            case "progress" if report := self._callbacks.on_progress:
                try:
                    report(decode(Progress, message["params"]))
                except Exception:
                    LOG.exception("the callback for progress has failed")

    def is_serving(self, number: int) -> bool:
        return number in self._tasks

    def _serve(
        self, request: Message, work: Callable[[Message], Coroutine[Any, Any, None]]
    ) -> None:
        task = self._context.run(self.loop.create_task, work(request))
        self._tasks[request["id"]] = task

    def _stop(self, number: int) -> None:
        self.connection.serving.pop(number, None)
        if task := self._tasks.pop(number, None):
            task.cancel()

    def _reply(self, number: int, **answer: object) -> None:
        if number in self._tasks:
            self.connection.send(id=number, **answer)
            self.connection.serving.pop(number, None)
            del self._tasks[number]

    def _fail(self, number: int, message: str, kind: str = "failed") -> None:
        error = {"code": -32000, "message": message[:100_000], "data": {"kind": kind}}
        self._reply(number, error=error)

    async def _call(self, request: Message) -> None:
        number, call = request["id"], decode(CallFunction, request["params"])
        REQUEST.set(call.call)
        # The run may have been started inside another's step, and this call is no part of that.
        watch.look_away()
        context = CallContext(RunLink(_CallWire(self, number, call.call), []))
        try:
            value = await self._callbacks.functions[call.name].call(call.args, context)
        except Exception as error:
            if not isinstance(error, BadArguments | ToolError | AgentError):
                LOG.warning("`%s` has raised an exception", call.name, exc_info=True)
            return self._fail(number, describe(error))
        # Also `sys.exit`, which must end only this call.
        except BaseException as error:
            self._fail(number, describe(error), "unknown_outcome")
            if isinstance(error, SystemExit):
                return None
            raise
        try:
            self._reply(number, result={"value": to_json(value)})
        except Exception as error:  # noqa: BLE001
            message = (
                f"`{call.name}` has returned, but its result cannot be sent: {error}"
            )
            LOG.warning("%s", message)
            self._fail(number, message, "unknown_outcome")

    async def _ask(self, request: Message) -> None:
        approver = self._callbacks.approver
        approval = decode(AskApproval, request["params"]).approval
        # A sync approver is asked one question at a time, so that it can use the terminal.
        is_async = inspect.iscoroutinefunction(approver)
        try:
            assert approver is not None
            async with contextlib.nullcontext() if is_async else self._asking:
                answer = await invoke(approver, approval)
            self._reply(request["id"], result=answers.to_message(answer, approval))
        except Exception as error:
            LOG.exception("the approver has failed, so the call waits for an answer")
            self.approver_error = error
        finally:
            self._reply(request["id"], result={"decision": "later"})


class _CallWire:
    """Carries what one running function asks of its run."""

    def __init__(self, job: Job, number: int, call: int) -> None:
        self.loop = job.loop
        self._job, self._number, self._call = job, number, call

    async def ask(self, _: int | None, call: dict[str, object]) -> Any:
        params = {"call": self._call, "ask": call}
        try:
            asked = _Ask(self._job.connection, "function.ask", params)
        except ProcessError:
            raise asyncio.CancelledError from None
        try:
            response = await asked.answered()
        except asyncio.CancelledError:
            self.cancel(None, asked.id)
            raise
        # The function must not take the end of its run for a failure to recover from.
        if kind_of(response) in ("cancelled", "ended"):
            raise asyncio.CancelledError
        return result_of(response)

    def tell(self, _: int | None, call: dict[str, object]) -> None:
        self._job.connection.tell("function.ask", {"call": self._call, "ask": call})

    def cancel(self, _: int | None, number: int) -> None:
        self._notify("function.withdraw", {"id": number})

    def progress(self, _: int | None, report: dict[str, object]) -> None:
        self._notify("function.progress", report)

    def is_serving(self, _: int | None) -> bool:
        return self._job.is_serving(self._number)

    def _notify(self, method: str, params: dict[str, object]) -> None:
        self._job.connection.send(method=method, params={"call": self._call, **params})


class _Ask(Request):
    async def wait_for(self, event: asyncio.Event) -> None:
        """It is given up by `function.withdraw`, and nothing needs to wait for that."""
        await event.wait()
