"""Notices that code is about to have an effect, and tells `watch`.

Python's audit hook sees most. It has no event for using what is open already, so sockets, SQLite's
connections and the files that were opened at import get probes of their own. So do `dbm` and spawned
processes, which C code opens and starts without an event.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import io
import itertools
import os
import re
import socket
import sys
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from llm_do._calls import watch

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_DEVICES = (os.devnull, "/dev/stdout", "/dev/stderr", "/dev/tty")
_FILE_LAYERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO)
# Nothing counts that happens under these packages, or under these functions.
_HARMLESS_PACKAGES = {"logging", "loguru", "platform", "structlog", "tempfile"}
_HARMLESS_FUNCTIONS = {
    # How asyncio wakes its loop.
    "_write_to_self",
    "socketpair",
    "_fallback_socketpair",
    # `shutil.rmtree` has had its own event, with the whole path.
    "_rmtree_safe_fd",
    "_rmtree_safe_fd_step",
    # Each statement is looked at instead.
    "_connect_with_probe",
}
_SQL_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
# Each match is a comment, or has in its group a word, a quoted text or a sign.
_SQL_TOKEN = re.compile(
    _SQL_COMMENT + r"""|(\w+|(?:'[^']*')+|"[^"]*"|`[^`]*`|\[[^\]]*\]|[^\s;])""",
    re.DOTALL,
)
_SQL_QUERY = re.compile(r"\s*select\b", re.IGNORECASE)
_SQL_WRITES = {"insert", "update", "delete", "replace", "create", "drop", "alter"}
_SQL_HARMLESS_CREATE = re.compile(
    r"create (temp|temporary|(unique )?\w+ if not exists) "
)
# The modules of `dbm` that are written in C, by the modules that copy their `open`.
_DBM_IN_C = {"dbm.ndbm": "_dbm", "dbm.gnu": "_gdbm"}

_HOST_PROCESS = os.getpid()
# The files and folders that `tempfile` has made, and that are still there.
_temporary: set[str] = set()
# While the project is imported: the files that it opens for writing, as it names them.
_opened_at_import: set[str | bytes] | None = None


class NotRecorded(RuntimeError):
    """Stops an effect that a resume would not know of."""


def _is_harmless(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in _HARMLESS_PACKAGES or frame.f_code.co_name in _HARMLESS_FUNCTIONS


def _is_import(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith("<frozen importlib")


def _notice(describe: Callable[..., str | None], *args: Any) -> None:
    """Blocks until the effect is on record. `describe(*args)` gives `None` if it is none."""
    suspects = watch.suspects()
    # A fork has no channel, and that it was started is on record.
    if not suspects or os.getpid() != _HOST_PROCESS:
        return
    if (action := describe(*args)) is None:
        return
    # Last, since it is the slowest.
    if any(_is_harmless(frame) or _is_import(frame) for frame in watch.stack()):
        return
    for suspect, is_certain in suspects:
        place = watch.place_of_effect(suspect if is_certain else None)
        what = f"{'it' if is_certain else 'a background thread or task'} {action}"
        if (
            not suspect.note_effect(f"{what} ({place})" if place else what)
            and is_certain
        ):
            raise NotRecorded("the run was stopped, so this cannot be put on record")


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))


def _lasting(path: Any) -> str | None:
    """The name of a file that counts. A descriptor has had its event when it was opened."""
    if isinstance(path, int) or os.fsdecode(path) in _DEVICES:
        return None
    folder = _absolute(path)
    while folder not in _temporary:
        if (parent := os.path.dirname(folder)) == folder:
            return f"`{os.fsdecode(path)}`"
        folder = parent
    return None


def _writes(path: Any, *_: Any) -> str | None:
    name = _lasting(path)
    return name and f"wrote to {name}"


def _removes(path: Any, folder: int | None = None) -> str | None:
    is_there = folder not in (None, -1) or os.path.lexists(path)
    name = _lasting(path) if is_there else None
    return name and f"removed {name}"


def _renames(source: Any, target: Any, *_: Any) -> str | None:
    if _lasting(source) or _lasting(target):
        return f"renamed `{os.fsdecode(source)}` to `{os.fsdecode(target)}`"
    return None


def _links(_: Any, target: Any, *__: Any) -> str | None:
    return _writes(target)


def _address(address: Any) -> str:
    return (
        ":".join(map(str, address[:2])) if isinstance(address, tuple) else str(address)
    )


def _connects(_: socket.socket, address: Any) -> str:
    return f"connected to {_address(address)}"


def _sends(connection: socket.socket, address: Any = None) -> str:
    with contextlib.suppress(OSError):
        address = address or connection.getpeername()
    return f"sent to {_address(address or 'a socket')}"


def _starts(program: Any, *_: Any) -> str:
    # On Windows, a program that the command line names is not given here.
    return f"started `{os.fsdecode(program)}`" if program else _starts_a_process()


def _starts_a_process(*_: Any) -> str:
    return "started a process"


def _database(name: Any) -> str | None:
    """The name of a database that counts."""
    path, _, options = os.fsdecode(name).removeprefix("file:").partition("?")
    if path in ("", ":memory:") or re.search(r"\bmode=(ro|memory)\b", options):
        return None
    return _lasting(path)


def _opens_database(name: Any) -> str | None:
    database = _database(name)
    return database and f"opened the database {database}"


def _opens_dbm(path: Any, flags: str = "r", *_: Any) -> str | None:
    return None if str(flags).startswith("r") else _writes(path)


def _tokens(statement: str) -> Iterator[str]:
    return (found[1] for found in _SQL_TOKEN.finditer(statement) if found[1])


def _is_change(statement: str) -> bool:
    words = map(str.lower, _tokens(statement))
    match next(words, ""):
        case "with":
            # `replace` is also a function. As a statement it has `into`, as `insert` has.
            return not {"into", "update", "delete"}.isdisjoint(words)
        case "create":
            start = " ".join(["create", *itertools.islice(words, 6)])
            return not _SQL_HARMLESS_CREATE.match(start)
        case verb:
            return verb in _SQL_WRITES


def _attached(statement: str) -> str | None:
    """The name of a database that counts, if the statement attaches one."""
    tokens = _tokens(statement)
    if next(tokens, "").lower() != "attach":
        return None
    match [token for token in tokens if token.lower() != "database"]:
        case [text, _, _] if text.startswith("'"):
            return _database(text[1:-1].replace("''", "'"))
        case _:
            return "that it had attached"


def _executes(database: str, statement: str) -> str | None:
    return f"changed the database {database}" if _is_change(statement) else None


def _on_open(path: Any, _: str | None, flags: int) -> None:
    if not flags & _WRITING or isinstance(path, int):
        return
    if _opened_at_import is None:
        _notice(_writes, path)
    elif (
        ".pyc" not in os.fsdecode(path)
        and _lasting(path)
        and not any(map(_is_harmless, watch.stack()))
    ):
        _opened_at_import.add(os.fspath(path))


def _on_remove(path: Any, folder: int | None) -> None:
    _notice(_removes, path, folder)
    if _temporary:
        _temporary.discard(_absolute(path))


def _on_temporary(path: Any) -> None:
    _temporary.add(_absolute(path))


def _on_import(name: str, *_: Any) -> None:
    # That module is about to copy `connect`. To import SQLite ahead would slow every start.
    if name == "sqlite3.dbapi2":
        _probe_sqlite(importlib.import_module("_sqlite3"))
    elif in_c := _DBM_IN_C.pop(name, None):
        with contextlib.suppress(ImportError):
            _probe_function(importlib.import_module(in_c), "open", _opens_dbm)


def _effect(describe: Callable[..., str | None]) -> Callable[..., None]:
    return functools.partial(_notice, describe)


_EVENTS: dict[str, Callable[..., None]] = {
    "import": _on_import,
    "tempfile.mkstemp": _on_temporary,
    "tempfile.mkdtemp": _on_temporary,
    "open": _on_open,
    "os.truncate": _effect(_writes),
    "os.link": _effect(_links),
    "os.symlink": _effect(_links),
    "os.rename": _effect(_renames),
    "os.remove": _on_remove,
    "os.rmdir": _on_remove,
    "shutil.rmtree": _effect(_removes),
    "sqlite3.connect": _effect(_opens_database),
    "socket.connect": _effect(_connects),
    "socket.sendto": _effect(_sends),
    "socket.sendmsg": _effect(_sends),
    "subprocess.Popen": _effect(_starts),
    "os.posix_spawn": _effect(_starts),
    "os.startfile": _effect(_starts),
    "os.exec": _effect(_starts_a_process),
    "os.fork": _effect(_starts_a_process),
    "os.forkpty": _effect(_starts_a_process),
    "os.spawn": _effect(_starts_a_process),
    "os.system": _effect(_starts_a_process),
    "_winapi.CreateProcess": _effect(_starts_a_process),
}


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if event in _EVENTS:
        _EVENTS[event](*args)


def _probe_function(
    module: Any, name: str, describe: Callable[..., str | None]
) -> None:
    function = getattr(module, name)

    @functools.wraps(function)
    def call_with_probe(*args: Any, **named: Any) -> Any:
        _notice(describe, *args)
        return function(*args, **named)

    setattr(module, name, call_with_probe)


def _probe_sending(kind: type, name: str) -> None:
    send = getattr(kind, name)

    @functools.wraps(send)
    def send_with_probe(connection: socket.socket, *args: Any, **named: Any) -> Any:
        _notice(_sends, connection)
        return send(connection, *args, **named)

    setattr(kind, name, send_with_probe)


def _probe_sqlite(sqlite: Any) -> None:
    connect = sqlite.connect

    class Connection(sqlite.Connection):  # type: ignore[misc]
        """Unlike SQLite's own, it can have a weak reference. A strong one would keep it open."""

    def tracer(connection: Any, database: str | None) -> Callable[[str], None]:
        def on_statement(statement: str) -> None:
            nonlocal database
            if _SQL_QUERY.match(statement):
                return
            # A statement need not name the database that it changes, so from then on each one counts.
            if (database := database or _attached(statement)) is None:
                return
            try:
                _notice(_executes, database, statement)
            # SQLite ignores an exception from here.
            except NotRecorded:
                connection.interrupt()

        return on_statement

    @functools.wraps(connect)
    def _connect_with_probe(database: Any, *args: Any, **named: Any) -> Any:
        # The fifth of `args` is the factory.
        if len(args) < 5:
            named.setdefault("factory", Connection)
        connection = connect(database, *args, **named)
        target = connection
        with contextlib.suppress(TypeError):
            target = weakref.proxy(connection)
        connection.set_trace_callback(tracer(target, _database(database)))
        return connection

    sqlite.connect = _connect_with_probe


def _probe_file(file: Any) -> None:
    write = file.write

    def write_with_probe(data: Any) -> Any:
        _notice(_writes, file.name)
        return write(data)

    def flush() -> None:
        if not file.closed:
            file.flush()

    file.write = write_with_probe
    # It is in a cycle now, and the collector may close its layers in any order.
    atexit.register(flush)


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Probes the files that the project leaves open for writing."""
    global _opened_at_import
    names = _opened_at_import = set()
    yield
    _opened_at_import = None
    # Each layer gets a probe, since a `csv.writer` has taken the top one's `write` already.
    for thing in gc.get_objects() if names else []:
        if type(thing) in _FILE_LAYERS:
            with contextlib.suppress(ValueError, AttributeError):
                if thing.name in names and thing.writable():
                    _probe_file(thing)


def install() -> None:
    watch.follow_into_threads()
    watch.follow_through_queues()
    # `multiprocessing` spawns through it. asyncio has imported it, if this system has it.
    if posix := sys.modules.get("_posixsubprocess"):
        _probe_function(posix, "fork_exec", _starts_a_process)
    for name in ("send", "sendall", "sendfile"):
        _probe_sending(socket.socket, name)
    # asyncio has imported it, if this Python has it.
    if ssl := sys.modules.get("ssl"):
        for name in ("send", "write"):
            _probe_sending(ssl.SSLSocket, name)
    sys.addaudithook(_on_event)
