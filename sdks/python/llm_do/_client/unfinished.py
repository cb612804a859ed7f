"""The sync functions with side effects that are at work.

Nothing can stop them, but the program's exit would cut them off in the middle. So closing their
client waits for them, and so does the exit.
"""

import concurrent.futures
import functools
import os
from collections.abc import Mapping

from llm_do._calls.functions import ON_THREAD, Function, invoke
from llm_do._calls.watch import current_scope
from llm_do._client.connection import LOG

_PATIENCE_S = 10.0
_Work = concurrent.futures.Future[object]

_running: dict[_Work, Function] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)


def watch(function: Function | None) -> None:
    """From here on, what this task gives to a thread is that function's work."""
    ON_THREAD.set(functools.partial(_note, function) if function else None)


def _note(function: Function, work: _Work) -> None:
    scope = current_scope()
    # A read-only function may have effects in its steps.
    if function.definition["marks"]["read_only"] and not (scope and scope.is_in_step):
        return
    _running[work] = function
    work.add_done_callback(lambda work: _running.pop(work, None))


async def wait_for(functions: Mapping[str, Function]) -> None:
    running = _running.copy().items()
    if own := {work: it for work, it in running if it in functions.values()}:
        await invoke(_wait, own)


def wait_for_all() -> None:
    _wait(_running.copy())


def _wait(running: dict[_Work, Function]) -> None:
    # Each is waited for only once, so that a second Ctrl-C ends the program.
    for work in running:
        _running.pop(work, None)
    for work in concurrent.futures.wait(running, _PATIENCE_S).not_done:
        name = running[work].definition["name"]
        LOG.warning("`%s` is still at work, and an exit will cut it off", name)
