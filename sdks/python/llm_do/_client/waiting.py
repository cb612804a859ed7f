"""Lets sync code wait for async work, which runs on a loop of the library's own.

That loop lasts for the whole program, so objects that are bound to it stay usable from one call to
the next. A notebook's own loop is not touched.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import os
import queue
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from llm_do.errors import UsageError

_T = TypeVar("_T")
# The work for the thread that waits. `None` ends its wait.
_Errands = queue.SimpleQueue[Callable[[], object] | None]

_ERRANDS: contextvars.ContextVar[_Errands | None] = contextvars.ContextVar(
    "errands", default=None
)
# Windows delivers Ctrl-C only between waits.
_WAKE_EVERY_S = 0.2


def _run_for_good(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # The task that has raised one of these keeps it, for whoever waits for that task.
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


class _Background:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self.thread: threading.Thread | None = None

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self.thread = threading.Thread(
                    target=_run_for_good,
                    args=[self._loop],
                    name="llm-do loop",
                    daemon=True,
                )
                self.thread.start()
            return self._loop


_BACKGROUND = _Background()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_BACKGROUND.forget)


def on_caller(function: Callable[..., object]) -> Callable[..., object]:
    """Has the thread that waits make the calls, if one does. What they print then goes to its cell."""
    errands = _ERRANDS.get()
    if errands is None:
        return function
    return lambda *args: errands.put(functools.partial(function, *args))


def ask_caller(work: Callable[[], _T]) -> "asyncio.Future[_T] | None":
    """Has the thread that waits do `work`. `None` if no thread waits."""
    errands = _ERRANDS.get()
    if errands is None:
        return None
    future: concurrent.futures.Future[_T] = concurrent.futures.Future()
    context = contextvars.copy_context()
    context.run(leave_caller)

    def errand() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(work))
            except Exception as error:  # noqa: BLE001
                future.set_exception(error)

    errands.put(errand)
    return asyncio.wrap_future(future)


def leave_caller() -> None:
    """From here on, this task has nothing to do with the thread that waits."""
    _ERRANDS.set(None)


def _next(errands: _Errands) -> Callable[[], object] | None:
    while True:
        try:
            return errands.get(timeout=_WAKE_EVERY_S)
        except queue.Empty:
            continue


def wait(work: Callable[[], Awaitable[_T]]) -> _T:
    """Ctrl-C, or an error in a callback, cancels the work and waits for it to stop."""
    if threading.current_thread() is _BACKGROUND.thread:
        raise UsageError(
            "an async tool cannot make a sync call of llm_do; use `ctx.call_agent`, or await a `Client`"
        )
    loop, errands = _BACKGROUND.loop(), _Errands()
    tasks: list[asyncio.Task[Any]] = []
    has_ended = threading.Event()

    async def perform() -> _T:
        _ERRANDS.set(errands)
        return await work()

    def end(_: object) -> None:
        has_ended.set()
        errands.put(None)

    def begin() -> None:
        tasks.append(loop.create_task(perform()))
        tasks[0].add_done_callback(end)

    loop.call_soon_threadsafe(begin)
    try:
        while (errand := _next(errands)) is not None:
            errand()
    except BaseException:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        while not has_ended.wait(_WAKE_EVERY_S):
            continue
        raise
    result: _T = tasks[0].result()
    return result
