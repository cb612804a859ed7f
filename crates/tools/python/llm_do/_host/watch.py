"""Whose effect it is, and getting the first one of each call on record. `probes` notices them."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import enum
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import Any

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
# The attribute of a thread that holds the scope of whoever has given it its work.
_INHERITED = "_llm_do_scope"
# For a pool's thread: where the project's code has submitted its job.
_ORIGIN = "_llm_do_origin"


class Report(enum.Enum):
    """When llm-do wants to hear of a call's first effect."""

    NEVER = "never"
    ONCE_IT_CALLS = "once_it_calls"
    AT_ONCE = "at_once"


class Watch:
    """One call of a tool or of the entry function."""

    def __init__(self, report: Report, store: Callable[[str], bool]) -> None:
        self._store = store
        self._is_due = report is Report.AT_ONCE
        self._is_settled = report is Report.NEVER
        self._first: str | None = None
        self.task: asyncio.Task[Any] | None = None
        self.running_steps: set[Step] = set()
        self.has_returned = False
        self.was_cancelled = False

    @property
    def wants_effects(self) -> bool:
        return not self._is_settled and (self._is_due or self._first is None)

    # These two take no lock. Each sets its own field before it reads the other's, so if they
    # overlap, at least one of them stores the effect.

    def note_effect(self, what: str) -> bool:
        """Returns whether the effect may happen."""
        self._first = self._first or what
        return self._store_if_due()

    def note_call(self) -> bool:
        """Returns whether the call may be made."""
        self._is_due = True
        return self._store_if_due()

    def _store_if_due(self) -> bool:
        if self._is_settled or not self._is_due or self._first is None:
            return True
        if self._store(self._first):
            self._is_settled = True
        return self._is_settled or self.has_returned


class Step:
    """One run of a step's function."""

    has_ended = False


@dataclasses.dataclass(frozen=True)
class Scope:
    """What some code runs as a part of."""

    watch: Watch
    step: Step | None = None
    # It runs on a thread of its own, which may go on to serve later calls.
    may_outlive: bool = False

    @property
    def is_in_step(self) -> bool:
        return self.step is not None and not self.step.has_ended


_SCOPE: ContextVar[Scope | None] = ContextVar("scope", default=None)
_UNWATCHED = Scope(Watch(Report.NEVER, lambda _: True))
_OPEN: set[Watch] = set()


def current_scope() -> Scope | None:
    return _SCOPE.get() or getattr(threading.current_thread(), _INHERITED, None)


def look_away() -> None:
    """From here on, the effects of this task or thread, and of what it starts, are nobody's."""
    _SCOPE.set(_UNWATCHED)


@contextlib.contextmanager
def watching(watch: Watch) -> Iterator[None]:
    watch.task = asyncio.current_task()
    _SCOPE.set(Scope(watch))
    _OPEN.add(watch)
    try:
        yield
    except asyncio.CancelledError:
        watch.was_cancelled = True
        raise
    finally:
        watch.has_returned = not watch.was_cancelled
        watch.task = None
        _OPEN.discard(watch)


@contextlib.contextmanager
def in_step() -> Iterator[None]:
    watch, step = (current_scope() or _UNWATCHED).watch, Step()
    token = _SCOPE.set(Scope(watch, step))
    watch.running_steps.add(step)
    is_cancelled = False
    try:
        yield
    except asyncio.CancelledError:
        is_cancelled = True
        raise
    finally:
        # A cancel does not stop a sync function, and what that goes on to do is still the step's.
        step.has_ended = not is_cancelled
        watch.running_steps.discard(step)
        _SCOPE.reset(token)


def suspects() -> tuple[list[Watch], bool]:
    """The calls that want to hear of an effect of the running code, and whether it is surely theirs."""
    scope = current_scope()
    if scope is not None and scope.is_in_step:
        return [], True
    if scope is not None and not _has_outlived_its_call(scope):
        return [scope.watch] * scope.watch.wants_effects, True
    # Such as a worker that was started at import. It may be working for any call, though one that is
    # in a step has most likely handed it the work there.
    return [
        watch
        for watch in _OPEN.copy()
        if watch.wants_effects and not watch.running_steps
    ], False


def _has_outlived_its_call(scope: Scope) -> bool:
    if scope.watch.was_cancelled:
        return scope.may_outlive or scope.step is not None
    return scope.watch.has_returned


def stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def place_of_effect(watch: Watch | None) -> str | None:
    """Where the project's code has led to the running code, whose own stack may have only a library's."""
    return (
        _place_of(stack())
        or getattr(threading.current_thread(), _ORIGIN, None)
        or (_place_of(_awaiting_frames(watch)) if watch else None)
    )


def _place_of(frames: Iterable[FrameType]) -> str | None:
    """The first of `frames` that is in the project's own code."""
    for frame in frames:
        file = frame.f_code.co_filename
        if not file.startswith(("<", _STANDARD_LIBRARY)) and "-packages" not in file:
            return f"{os.path.basename(file)}, line {frame.f_lineno}"
    return None


def _awaiting_frames(watch: Watch) -> list[FrameType]:
    """Where the call waits, innermost first."""
    frames: list[FrameType] = []
    coroutine: Any = watch.task and watch.task.get_coro()
    while frame := getattr(coroutine, "cr_frame", None):
        frames.insert(0, frame)
        coroutine = coroutine.cr_await
    return frames


def follow_into_threads() -> None:
    """Python gives a new thread, and a job of a pool, an empty context."""
    start = threading.Thread.start
    submit: Any = concurrent.futures.ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_in_scope(thread: threading.Thread) -> None:
        if scope := current_scope():
            setattr(thread, _INHERITED, dataclasses.replace(scope, may_outlive=True))
        start(thread)

    @functools.wraps(submit)
    def submit_in_scope(pool: Any, work: Any, /, *args: Any, **named: Any) -> Any:
        scope = current_scope()
        origin = _place_of(stack()) if scope and scope.watch.wants_effects else None

        def job() -> Any:
            setattr(threading.current_thread(), _INHERITED, scope)
            setattr(threading.current_thread(), _ORIGIN, origin)
            return work(*args, **named)

        return submit(pool, job)

    threading.Thread.start = start_in_scope  # type: ignore[method-assign, assignment]
    concurrent.futures.ThreadPoolExecutor.submit = submit_in_scope  # type: ignore[method-assign]
