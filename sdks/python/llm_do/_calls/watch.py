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
# The attribute of an `asyncio.Queue` that holds the call that fills it, or `None` if that is not one call.
_FILLER = "_llm_do_filler"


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
        # One of its tasks has taken something from a queue that others fill.
        self.serves_others = False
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
    was_cancelled = False


@dataclasses.dataclass(frozen=True)
class Scope:
    """What some code runs as a part of."""

    watch: Watch
    step: Step | None = None
    # It runs on a thread that the code has started, to which any call may hand work.
    is_on_own_thread: bool = False

    @property
    def is_in_step(self) -> bool:
        if self.step is None:
            return False
        # A cancel does not stop a sync function, and what that goes on to do is still the step's.
        if self.step.was_cancelled:
            return not self.is_on_own_thread
        return not self.step.has_ended

    @property
    def may_serve_others(self) -> bool:
        return self.is_on_own_thread or (
            self.watch.serves_others and not self.is_in_step
        )


_SCOPE: ContextVar[Scope | None] = ContextVar("scope", default=None)
_OPEN: set[Watch] = set()


def current_scope() -> Scope | None:
    return _SCOPE.get() or getattr(threading.current_thread(), _INHERITED, None)


def _unwatched() -> Scope:
    return Scope(Watch(Report.NEVER, lambda _: True))


def look_away() -> None:
    """From here on, the effects of this task or thread are nobody's."""
    _SCOPE.set(_unwatched())


@contextlib.contextmanager
def looking_away() -> Iterator[None]:
    """The effects of the block are nobody's, but a task that it leaves running may work for any call."""
    scope = _unwatched()
    _SCOPE.set(scope)
    try:
        yield
    finally:
        scope.watch.has_returned = True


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
    step = Step()
    token = _SCOPE.set(Scope((current_scope() or _unwatched()).watch, step))
    try:
        yield
    except asyncio.CancelledError:
        step.was_cancelled = True
        raise
    finally:
        step.has_ended = True
        _SCOPE.reset(token)


def suspects() -> list[tuple[Watch, bool]]:
    """The calls that want to hear of an effect of the running code, and whether each has started that code.

    In doubt that is all of them, since a needless question is better than a repeated effect.
    """
    scope = current_scope()
    if scope is None or (not scope.is_in_step and _has_outlived_its_call(scope)):
        return _open_besides(None)
    is_wanted = scope.watch.wants_effects and not scope.is_in_step
    own = [(scope.watch, True)] if is_wanted else []
    return own + _open_besides(scope.watch) if scope.may_serve_others else own


def _open_besides(own: Watch | None) -> list[tuple[Watch, bool]]:
    return [
        (watch, False)
        for watch in _OPEN.copy()
        if watch is not own and watch.wants_effects
    ]


def _has_outlived_its_call(scope: Scope) -> bool:
    if scope.watch.was_cancelled:
        return scope.is_on_own_thread or scope.step is not None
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


def follow_through_queues() -> None:
    """Tasks are too common to doubt them all, so only those of a call that takes others' work are doubted."""
    put, get = asyncio.Queue.put_nowait, asyncio.Queue.get_nowait

    @functools.wraps(put)
    def put_as_caller(queue: Any, item: Any) -> None:
        scope = current_scope()
        caller = scope.watch if scope else None
        is_alone = getattr(queue, _FILLER, caller) is caller
        setattr(queue, _FILLER, caller if is_alone else None)
        put(queue, item)

    @functools.wraps(get)
    def get_as_caller(queue: Any) -> Any:
        item, scope = get(queue), current_scope()
        if scope and getattr(queue, _FILLER, None) is not scope.watch:
            scope.watch.serves_others = True
        return item

    # `put` and `get` end in these.
    asyncio.Queue.put_nowait = put_as_caller  # type: ignore[method-assign, assignment]
    asyncio.Queue.get_nowait = get_as_caller  # type: ignore[method-assign, assignment]


def follow_into_threads() -> None:
    """Python gives a new thread, and a job of a pool, an empty context."""
    start = threading.Thread.start
    submit: Any = concurrent.futures.ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_in_scope(thread: threading.Thread) -> None:
        if scope := current_scope():
            setattr(
                thread, _INHERITED, dataclasses.replace(scope, is_on_own_thread=True)
            )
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
