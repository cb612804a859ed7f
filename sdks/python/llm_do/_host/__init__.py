"""The process in which a project's Python runs, for one run."""

import asyncio
import json
import os
import signal
import sys
import threading
from typing import Any, BinaryIO

from llm_do._calls import watch
from llm_do._host import probes
from llm_do._host.calls import Calls
from llm_do._host.channel import Channel, Output
from llm_do._host.project import Project

# After its run has ended, how long the project's own clean-up may take.
GRACE_S = 1.0


def _end_group(how: int) -> None:
    if hasattr(os, "killpg") and os.getpgrp() == os.getpid():
        os.killpg(0, how)


def _die() -> None:
    _end_group(getattr(signal, "SIGKILL", 9))
    os._exit(1)


def _keep_from_forks(*channel: BinaryIO) -> None:
    """A fork that held the channel could garble it, and would hide the host's death."""
    descriptors = [end.fileno() for end in channel]

    def let_go() -> None:
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in descriptors:
            os.dup2(nothing, descriptor, inheritable=False)
        os.close(nothing)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=let_go)


def serve(incoming: BinaryIO, outgoing: BinaryIO) -> None:
    """Answers requests until the channel closes, as it also does when llm-do is killed."""
    plan, loop = json.loads(incoming.readline()), asyncio.new_event_loop()
    _keep_from_forks(incoming, outgoing)
    channel = Channel(outgoing, loop)
    sys.stdout = sys.stderr = Output(channel)
    calls = Calls(channel, plan["typed_agents"])
    closed: asyncio.Future[Any] = loop.create_future()

    def listen() -> None:
        # This thread would wait for itself, if a finalizer that runs on it had an effect.
        watch.look_away()
        channel.listen(incoming, calls.answer)
        watchdog = threading.Timer(GRACE_S, _die)
        watchdog.daemon = True
        watchdog.start()
        loop.call_soon_threadsafe(closed.set_result, None)

    threading.Thread(target=listen, daemon=True).start()
    probes.install()
    # Ahead of the loop, since a file may run one of its own as it is imported.
    with probes.importing():
        calls.project = Project(plan)
    asyncio.set_event_loop(loop)
    loop.run_until_complete(closed)
    loop.run_until_complete(channel.cancel_all())
    loop.run_until_complete(calls.close_all())
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _end_group(signal.SIGTERM)
