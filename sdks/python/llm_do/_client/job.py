"""A request for runs, during which the process calls back."""

from __future__ import annotations

import asyncio
import contextvars
import dataclasses
import inspect
import threading
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from llm_do import data
from llm_do._calls import watch
from llm_do._calls.context import REQUEST, RunLink, describe
from llm_do._calls.functions import Function, invoke
from llm_do._calls.hints import BadArguments
from llm_do._calls.values import to_json
from llm_do._client import answers, unfinished, waiting
from llm_do._client.connection import LOG, Connection, Message
from llm_do._client.request import Request, kind_of, result_of
from llm_do._decode import decode
from llm_do.data import Approval, AskApproval, CallFunction, Progress
from llm_do.errors import ProcessError, Stopped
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
        self._asking = threading.Lock()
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
        serving = self._watch_over(request, work)
        self._tasks[request["id"]] = self._context.run(self.loop.create_task, serving)

    async def _watch_over(
        self, request: Message, work: Callable[[Message], Coroutine[Any, Any, None]]
    ) -> None:
        """It tells a loop that is shutting down, which cancels both tasks, from a callback that has
        raised `CancelledError` by itself."""
        task = asyncio.ensure_future(work(request))
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            if self._tasks.pop(request["id"], None):
                self.cancel(is_due=True)
            task.cancel()
            raise
        self._fail(request["id"], "the callback was cancelled", "unknown_outcome")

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
        waiting.leave_caller()
        context = CallContext(RunLink(_CallWire(self, number, call.call), []))
        function = self._callbacks.functions[call.name]
        unfinished.watch(function)
        try:
            value = await function.call(call.args, context)
        except Exception as error:
            if not isinstance(error, BadArguments | ToolError | AgentError):
                LOG.warning("`%s` has raised an exception", call.name, exc_info=True)
            return self._fail(number, describe(error))
        # It must end only this call.
        except SystemExit as error:
            return self._fail(number, describe(error), "unknown_outcome")
        except KeyboardInterrupt as error:
            return self._interrupt(number, error)
        try:
            self._reply(number, result={"value": to_json(value)})
        except Exception as error:  # noqa: BLE001
            message = (
                f"`{call.name}` has returned, but its result cannot be sent: {error}"
            )
            LOG.warning("%s", message)
            self._fail(number, message, "unknown_outcome")

    async def _ask(self, request: Message) -> None:
        number = request["id"]
        approval = decode(AskApproval, request["params"]).approval
        unfinished.watch(None)
        try:
            answer = await self._answer_of(self._callbacks.approver, approval, number)
            self._reply(number, result=answers.to_message(answer, approval))
        except Exception as error:
            LOG.exception("the approver has failed, so the call waits for an answer")
            self.approver_error = error
            self._reply(number, result={"decision": "later"})
        except (SystemExit, KeyboardInterrupt) as error:
            self._interrupt(number, error)

    async def _answer_of(
        self, approver: Any, approval: Approval, number: int
    ) -> object:
        """A sync approver is asked one question at a time, so that it can use the terminal."""
        if inspect.iscoroutinefunction(approver):
            return await approver(approval)

        def ask() -> object:
            with self._asking:
                if not self.is_serving(number):
                    return answers.LATER
                answer = approver(approval)
            if not self.is_serving(number):
                message = "the approver's answer about `%s` came too late: another has answered, or the run has stopped"
                LOG.warning(message, approval.tool)
            return answer

        answer = await (waiting.ask_caller(ask) or invoke(ask))
        return await answer if inspect.isawaitable(answer) else answer

    def _interrupt(self, number: int, error: BaseException) -> None:
        """Stops the work, and has whoever waits for it raise `error`."""
        self._tasks.pop(number, None)
        self.interruption = error
        self.cancel()


def stopped_early(what: str, stop: data.Stopped | None) -> Stopped:
    why = stop.message if stop else "it was cancelled"
    error = Stopped(f"the {what} has stopped early, since {why}")
    error.cause = stop.cause if stop else "cancelled"
    return error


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
