"""The `llm-do rpc` process, and the thread that reads from it."""

import asyncio
import contextlib
import itertools
import json
import logging
import subprocess
import threading
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from llm_do._client import binary
from llm_do.data import MAX_MESSAGE_BYTES, PROTOCOL
from llm_do.errors import ProcessError, UsageError

Message = dict[str, Any]

LOG = logging.getLogger("llm_do")
# A little more than the process takes to stop its runs, at worst.
_EXIT_TIME_S = 4.0
_INITIALIZE = 0
_to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Receiver(Protocol):
    """Gets the messages about one request, on its own loop."""

    loop: asyncio.AbstractEventLoop

    def take(self, message: Message) -> None: ...


class Connection:
    def __init__(self, folder: str, variables: Mapping[str, str]) -> None:
        path = binary.find(variables)
        try:
            # In a session of its own, Ctrl-C reaches only this program, which decides what to stop.
            self._process = subprocess.Popen(
                [path, "rpc"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                cwd=folder,
                env=variables,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            raise ProcessError(f"cannot start {path}: {error}") from None
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self.numbers = itertools.count(_INITIALIZE + 1)
        self.projects: set[int] = set()
        self._writing, self._lock = threading.Lock(), threading.Lock()
        # Why no request can be made any more.
        self._end: str | None = None
        self._requests: dict[int, Receiver] = {}
        self.runs: dict[str, Receiver] = {}
        # By the id of the process's own request.
        self.serving: dict[int, Receiver] = {}
        params = {"protocol": PROTOCOL, "client": "python"}
        self.send(id=_INITIALIZE, method="initialize", params=params)
        threading.Thread(target=self._listen, name="llm-do", daemon=True).start()

    @property
    def is_alive(self) -> bool:
        return self._end is None and self._process.poll() is None

    @property
    def is_idle(self) -> bool:
        return not self.projects and not self._requests

    def send(self, **message: object) -> None:
        try:
            line = _to_json({"jsonrpc": "2.0", **message}).encode() + b"\n"
        except TypeError as error:
            raise UsageError(f"an argument has the wrong type: {error}") from None
        if len(line) > MAX_MESSAGE_BYTES:
            raise UsageError(
                f"a message may have {MAX_MESSAGE_BYTES >> 20} MiB at most"
            )
        # If the process has gone, the reader is finding that out.
        with self._writing, contextlib.suppress(OSError):
            rest = memoryview(line)
            while rest and not self._input.closed:
                rest = rest[self._input.write(rest) :]

    def request(self, method: str, params: object, receiver: Receiver) -> int:
        number = next(self.numbers)
        with self._lock:
            if self._end is not None:
                raise ProcessError(self._end)
            self._requests[number] = receiver
        try:
            self.send(id=number, method=method, params=params)
        except BaseException:
            self._requests.pop(number, None)
            raise
        return number

    def tell(self, method: str, params: object) -> None:
        """Makes a request, and ignores its answer."""
        self.send(id=next(self.numbers), method=method, params=params)

    def close(self) -> None:
        """Has the process stop its runs and end."""
        self._end = self._end or "the llm-do process has been closed"
        with self._writing:
            self._input.close()

    def wait(self) -> int:
        try:
            return self._process.wait(_EXIT_TIME_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()

    def leave_to_parent(self) -> None:
        """In a fork, which would garble the messages and keep the process alive."""
        self._writing, self._lock = threading.Lock(), threading.Lock()
        self._end = "this is a fork, and the llm-do process is its parent's"
        self._input.close()
        self._output.close()

    def _batches(self) -> Iterator[list[bytes]]:
        begun: list[bytes] = []
        while chunk := self._output.read(1 << 16):
            *lines, rest = chunk.split(b"\n")
            if lines:
                lines[0] = b"".join([*begun, lines[0]])
                begun.clear()
                yield lines
            begun.append(rest)

    def _listen(self) -> None:
        try:
            for lines in self._batches():
                # A function of its own, so that nothing of a batch is held until the next.
                self._dispatch(lines)
        except Exception as error:  # noqa: BLE001
            self._end = f"the llm-do process does not follow the protocol: {error}"
        cause = self._end
        with self._lock:
            self._end = cause or "the llm-do process has ended"
        self._output.close()
        self.close()
        status = self.wait()
        how = f"signal {-status}" if status < 0 else f"exit code {status}"
        self._end = cause or f"the llm-do process has ended, with {how}"
        ended = {"message": self._end, "data": {"kind": "ended"}}
        with self._lock:
            requests, self._requests = self._requests, {}
        self._deliver([(it, {"id": id, "error": ended}) for id, it in requests.items()])

    def _dispatch(self, lines: list[bytes]) -> None:
        routed = []
        try:
            for message in map(json.loads, lines):
                if receiver := self._receiver_of(message):
                    routed.append((receiver, message))
        finally:
            self._deliver(routed)

    def _receiver_of(self, message: Message) -> Receiver | None:
        method, params = message.get("method"), message.get("params", {})
        if method is None:
            if "error" in message and message["id"] in (None, _INITIALIZE):
                raise ProcessError(message["error"]["message"])
            return self._requests.pop(message["id"], None)
        if "seq" in params:
            return self.runs.get(params["run_id"])
        if method == "cancel":
            return self.serving.pop(params["id"], None)
        if method == "warning":
            LOG.warning("%s", params["message"])
        receiver = self._requests.get(params.get("request"))
        if "id" in message and receiver is not None:
            self.serving[message["id"]] = receiver
        return receiver

    def _deliver(self, routed: list[tuple[Receiver, Message]]) -> None:
        """Each loop is woken once, and this thread waits for none of them."""
        by_loop: dict[asyncio.AbstractEventLoop, list[tuple[Receiver, Message]]] = {}
        for pair in routed:
            by_loop.setdefault(pair[0].loop, []).append(pair)
        for loop, pairs in by_loop.items():
            try:
                loop.call_soon_threadsafe(_hand_over, pairs)
            except RuntimeError:
                self._abandon(loop)

    def _abandon(self, closed: asyncio.AbstractEventLoop) -> None:
        """Stops the work whose functions nobody can call any more."""
        for number, receiver in self._requests.copy().items():
            if receiver.loop is closed:
                self._requests.pop(number, None)
                self.send(method="cancel", params={"id": number, "due": True})
        for run_id, receiver in self.runs.copy().items():
            if receiver.loop is closed:
                self.runs.pop(run_id, None)


def _hand_over(pairs: list[tuple[Receiver, Message]]) -> None:
    for receiver, message in pairs:
        receiver.take(message)
