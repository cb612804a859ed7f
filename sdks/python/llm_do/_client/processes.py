"""Shares one process among all clients that have the same folder and environment."""

import atexit
import collections
import contextlib
import os
import threading
from collections.abc import Iterator, Mapping

from llm_do._client import unfinished
from llm_do._client.connection import Connection

_lock = threading.RLock()
_connections: dict[tuple[str, frozenset[tuple[str, str]]], Connection] = {}
# The projects of clients that were dropped without being closed. A finalizer may run in the middle
# of a write, so it only notes them here.
dropped: collections.deque[tuple[Connection, int]] = collections.deque()


@contextlib.contextmanager
def connected(folder: str, more: Mapping[str, str]) -> Iterator[Connection]:
    """The process for this folder and for the environment as it is now. It may end after the block,
    unless that has opened a project or made a request."""
    variables = {**os.environ, **more}
    place = (folder, frozenset(variables.items()))
    with _lock:
        while dropped:
            connection, project = dropped.popleft()
            connection.projects.discard(project)
            connection.tell("project.close", {"project": project})
        if place not in _connections or not _connections[place].is_alive:
            for other, connection in list(_connections.items()):
                if connection.is_idle or not connection.is_alive:
                    _connections.pop(other).close()
            _connections[place] = Connection(folder, variables)
        yield _connections[place]


@atexit.register
def _end_all() -> None:
    connections = list(_connections.values())
    for connection in connections:
        connection.close()
    for connection in connections:
        connection.wait()
    unfinished.wait_for_all()


def _forget_all() -> None:
    global _lock
    _lock = threading.RLock()
    while _connections:
        _connections.popitem()[1].leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all)
