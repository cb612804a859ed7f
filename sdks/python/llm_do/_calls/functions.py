"""A plain function as a tool, with the standard library alone."""

import asyncio
import concurrent.futures
import contextvars
import functools
import inspect
import os
import queue
import re
import threading
import types
import typing
from collections.abc import Callable
from typing import Any

from llm_do._calls.hints import BadArguments, Field, Record
from llm_do.effects import marks_of
from llm_do.runtime import CallContext

_HEADING = re.compile(
    r"^(Args|Arguments|Parameters|Returns?|Raises|Yields):?\s*$|^:(param|returns?|raises?)\b",
    re.MULTILINE,
)


class _Threads:
    """As many as are needed, so that a slow tool holds up no other; and none holds up the exit."""

    _IDLE_S = 30.0

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """A fork has none of the threads."""
        self._lock = threading.Lock()
        self._idle: list[queue.SimpleQueue[Callable[[], None]]] = []

    def submit(self, work: Callable[[], object]) -> "concurrent.futures.Future[object]":
        future: concurrent.futures.Future[object] = concurrent.futures.Future()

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

        with self._lock:
            inbox = self._idle.pop() if self._idle else None
        if inbox is None:
            inbox = queue.SimpleQueue()
            threading.Thread(target=self._serve, args=[inbox], daemon=True).start()
        inbox.put(job)
        return future

    def _serve(self, inbox: "queue.SimpleQueue[Callable[[], None]]") -> None:
        while True:
            try:
                inbox.get(timeout=self._IDLE_S)()
            except queue.Empty:
                with self._lock:
                    # Otherwise it has just been taken, and its job is coming.
                    if inbox in self._idle:
                        return self._idle.remove(inbox)
            else:
                with self._lock:
                    self._idle.append(inbox)


_THREADS = _Threads()
# It is told of the work that the current task gives to a thread.
ON_THREAD: contextvars.ContextVar[
    Callable[[concurrent.futures.Future[object]], None] | None
] = contextvars.ContextVar("on_thread", default=None)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_THREADS.forget)


async def invoke(
    function: Callable[..., Any], /, *args: object, **named: object
) -> Any:
    """Calls an async function here, and any other on a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **named)
    context = contextvars.copy_context()
    work = _THREADS.submit(lambda: context.run(function, *args, **named))
    if note := ON_THREAD.get():
        note(work)
    result = await asyncio.wrap_future(work)
    return await result if inspect.isawaitable(result) else result


def takes_call_context(function: Callable[..., Any]) -> bool:
    first = next(iter(inspect.signature(function).parameters.values()), None)
    return first is not None and _is_context(first.annotation)


def _is_context(annotation: object) -> bool:
    is_text = isinstance(annotation, str)
    name = str(annotation).strip("'").rpartition(".")[2]
    return annotation is CallContext or (is_text and name == "CallContext")


def unbound(function: Any) -> Any:
    """The function inside a `functools.partial`, or inside a decorator's wrapper."""
    function = inspect.unwrap(function, stop=is_partial)
    return unbound(function.func) if is_partial(function) else function


def is_partial(function: object) -> bool:
    return isinstance(function, functools.partial)


def _bound_names(function: Any) -> set[str]:
    """What a `functools.partial` has fixed, such as a user's id, is not for a model to choose."""
    function = inspect.unwrap(function, stop=is_partial)
    if not is_partial(function):
        return set()
    return set(function.keywords) | _bound_names(function.func)


def _documented(function: Any) -> Any:
    """A partial's own docstring is that of its class, unless somebody has set one."""
    is_bare = is_partial(function) and "__doc__" not in vars(function)
    return _documented(function.func) if is_bare else function


def _hints(function: Any) -> dict[str, Any]:
    """Those of its parameters alone. The others may name what is imported only for a type checker."""
    parameters = inspect.signature(function).parameters
    annotations = {
        name: one.annotation
        for name, one in parameters.items()
        if one.annotation is not one.empty
    }
    if inspect.isroutine(function):
        annotations |= getattr(function, "__annotations__", {})
    holder = types.SimpleNamespace(
        __annotations__={
            name: annotation
            for name, annotation in annotations.items()
            if name in parameters and not _is_context(annotation)
        }
    )
    routine = unbound(function)
    if not inspect.isroutine(routine):
        routine = routine.__init__ if inspect.isclass(routine) else routine.__call__
    # From these, Python 3.10 makes a parameter whose default is None optional.
    for name in ("__code__", "__defaults__", "__kwdefaults__"):
        if hasattr(routine, name):
            setattr(holder, name, getattr(routine, name))
    names = getattr(inspect.unwrap(routine), "__globals__", {})
    return typing.get_type_hints(holder, names, include_extras=True)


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
        text = inspect.getdoc(_documented(function)) or ""
        heading = _HEADING.search(text)
        summary, sections = (
            (text[: heading.start()], text[heading.start() :])
            if heading
            else (text, "")
        )
        hints, bound = _hints(function), _bound_names(function)
        parameters = list(inspect.signature(function).parameters.values())[
            self._takes_context :
        ]
        self._positional = [
            one for one in parameters if one.kind == one.POSITIONAL_ONLY
        ]
        fields = {
            one.name: Field.of(
                hints.get(one.name, Any),
                one.default,
                _description_of(one.name, sections),
            )
            for one in parameters
            if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
            and one.name not in bound
        }
        self._arguments = Record(
            fields, is_open=any(one.kind == one.VAR_KEYWORD for one in parameters)
        )
        self._bound = bound
        self.definition: dict[str, Any] = {
            "name": name,
            "description": summary.strip(),
            "parameters": self._arguments.whole_schema(),
            "ordered": False,
            "marks": marks_of(function),
            "needs_approval": marks_of(function)["needs_approval"],
        }

    async def call(self, args: dict[str, Any], context: CallContext) -> object:
        if taken := self._bound.intersection(args):
            raise BadArguments(f"there is no `{min(taken)}`")
        named = self._arguments.convert(args, "")
        leading = [context] * self._takes_context + [
            named.pop(one.name, one.default) for one in self._positional
        ]
        return await invoke(self._function, *leading, **named)
