"""A plain function as a tool, with the standard library alone."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import queue
import re
import threading
import typing
from collections.abc import Callable
from typing import Any

from llm_do._host.values import Field, Record
from llm_do.effects import marks_of
from llm_do.runtime import CallContext

_HEADING = re.compile(
    r"^(Args|Arguments|Parameters|Returns?|Raises|Yields):?\s*$|^:(param|returns?|raises?)\b",
    re.MULTILINE,
)


class _Threads:
    """As many as are needed, so that a slow tool holds up no other; and none holds up the exit."""

    def __init__(self) -> None:
        self._idle: list[queue.SimpleQueue[Callable[[], None]]] = []

    def submit(self, work: Callable[[], object]) -> "concurrent.futures.Future[object]":
        future: concurrent.futures.Future[object] = concurrent.futures.Future()
        inbox = self._idle.pop() if self._idle else self._start()

        def job() -> None:
            try:
                if future.set_running_or_notify_cancel():
                    future.set_result(work())
            # asyncio cannot carry this one, and would wait for ever.
            except StopIteration as error:
                stand_in = RuntimeError("the function raised StopIteration")
                future.set_exception(stand_in.with_traceback(error.__traceback__))
            except BaseException as error:  # noqa: BLE001
                future.set_exception(error)
            self._idle.append(inbox)

        inbox.put(job)
        return future

    def _start(self) -> "queue.SimpleQueue[Callable[[], None]]":
        inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

        def serve() -> None:
            while True:
                inbox.get()()

        threading.Thread(target=serve, daemon=True).start()
        return inbox


_THREADS = _Threads()


async def invoke(
    function: Callable[..., Any], /, *args: object, **named: object
) -> Any:
    """Calls an async function here, and any other on a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **named)
    context = contextvars.copy_context()
    result = await asyncio.wrap_future(
        _THREADS.submit(lambda: context.run(function, *args, **named))
    )
    return await result if inspect.isawaitable(result) else result


def takes_call_context(function: Callable[..., Any]) -> bool:
    first = next(iter(inspect.signature(function).parameters.values()), None)
    return first is not None and first.annotation in (CallContext, "CallContext")


def _description_of(name: str, sections: str) -> str | None:
    """From a docstring in Google's, Sphinx's or NumPy's style."""
    for pattern in (
        rf"^( +){name}(?: \(.*?\))?:(.*(?:\n\1 +.*)*)",
        rf"^():param (?:.+ )?{name}:(.*(?:\n +.*)*)",
        rf"^(){name}(?: ?:.*)?((?:\n +.*)+)",
    ):
        if found := re.search(pattern, sections, re.MULTILINE):
            return " ".join(found[2].split())
    return None


class Function:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._function, self._takes_context = function, takes_call_context(function)
        text = inspect.getdoc(function) or ""
        heading = _HEADING.search(text)
        summary, sections = (
            (text[: heading.start()], text[heading.start() :])
            if heading
            else (text, "")
        )
        hints = (
            typing.get_type_hints(
                function, localns={"CallContext": CallContext}, include_extras=True
            )
            if inspect.isroutine(function)
            else {}
        )
        parameters = list(inspect.signature(function).parameters.values())[
            self._takes_context :
        ]
        self._positional = [
            one for one in parameters if one.kind == one.POSITIONAL_ONLY
        ]
        fields = {
            one.name: Field(
                hints.get(one.name, Any),
                one.default is one.empty,
                _description_of(one.name, sections),
                one.default,
            )
            for one in parameters
            if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
        }
        self._arguments = Record(
            fields, is_open=any(one.kind == one.VAR_KEYWORD for one in parameters)
        )
        self.definition: dict[str, object] = {
            "name": name,
            "description": summary.strip(),
            "parameters": self._arguments.whole_schema(),
            "ordered": False,
            "marks": marks_of(function),
            "needs_approval": False,
        }

    async def call(self, args: dict[str, Any], context: CallContext) -> object:
        named = self._arguments.convert(args, "")
        leading = [context] * self._takes_context + [
            named.pop(one.name, one.default) for one in self._positional
        ]
        return await invoke(self._function, *leading, **named)
