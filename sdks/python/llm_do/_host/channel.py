"""JSON-RPC 2.0, one message a line, in both directions."""

import asyncio
import contextlib
import io
import itertools
import json
import os
import queue
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from typing import Any, BinaryIO

from llm_do._calls.context import REQUEST, describe
from llm_do.runtime import Denied, ToolError, UnknownOutcome

Handler = Callable[[str, dict[str, Any]], Awaitable[object]]

OUTPUT_CHARS = 16_000
# By the code of an error from llm-do.
_ERRORS = {1: ToolError, 2: Denied, 3: UnknownOutcome}


def own_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The frames of `error` that are not this package's or the importer's."""
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not frame.filename.startswith("<")]


class Channel:
    def __init__(self, outgoing: BinaryIO, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._outgoing = outgoing
        self._lock = threading.RLock()
        self._ids = itertools.count(1)
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._stopped: set[int] = set()
        # For the threads that wait to hear whether an effect is on record.
        self._receipts: dict[int, queue.SimpleQueue[bool]] = {}
        self._is_closed = False

    def send(self, **message: object) -> None:
        text = json.dumps(
            {"jsonrpc": "2.0", **message}, ensure_ascii=False, allow_nan=False
        )
        # If llm-do has gone, the reader is finding that out.
        with self._lock, contextlib.suppress(OSError):
            self._outgoing.write(text.encode(errors="replace") + b"\n")
            self._outgoing.flush()

    async def ask(self, request: int | None, call: dict[str, object]) -> Any:
        number = next(self._ids)
        answer = self._asked[number] = self.loop.create_future()
        try:
            self._send_call(number, request, call)
            return await answer
        except asyncio.CancelledError:
            self.cancel(request, number)
            raise
        finally:
            del self._asked[number]

    def tell(self, request: int | None, call: dict[str, object]) -> None:
        self._send_call(next(self._ids), request, call)

    def _send_call(self, number: int, request: int | None, call: object) -> None:
        self.send(id=number, method="call", params={"request": request, "call": call})

    def progress(self, request: int | None, report: dict[str, object]) -> None:
        self.send(method="progress", params={"request": request, **report})

    def is_serving(self, request: int | None) -> bool:
        return request in self._serving and not self._is_closed

    def cancel(self, request: int | None, number: int) -> None:
        self.send(method="cancel", params={"request": request, "id": number})

    def store_effect(self, request: int | None, what: str) -> bool:
        """Returns whether the effect is on record. It blocks, and works on the loop's own thread too."""
        # Nothing more goes on record once a call is stopped, but its code may never run again, and
        # has to clean up. Code that only waits for an answer cleans up when it has been resumed.
        is_unwinding = isinstance(sys.exc_info()[1], asyncio.CancelledError)
        if is_unwinding and request in self._stopped:
            return True
        number = next(self._ids)
        receipt = self._receipts[number] = queue.SimpleQueue()
        try:
            self.send(
                id=number, method="effect", params={"request": request, "what": what}
            )
            return not self._is_closed and receipt.get()
        finally:
            del self._receipts[number]

    def listen(self, incoming: BinaryIO, handler: Handler) -> None:
        for line in incoming:
            message = json.loads(line)
            if "result" in message and (receipt := self._receipts.get(message["id"])):
                receipt.put(message["result"])
            else:
                self.loop.call_soon_threadsafe(self._take, message, handler)
        self._is_closed = True
        for receipt in self._receipts.copy().values():
            receipt.put(False)

    async def cancel_all(self) -> None:
        tasks = list(self._serving.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _take(self, message: dict[str, Any], handler: Handler) -> None:
        if message.get("method") == "cancel":
            if task := self._serving.pop(message["params"]["id"], None):
                if not message["params"]["is_paused"]:
                    self._stopped.add(message["params"]["id"])
                task.cancel()
        elif "method" in message:
            self._serving[message["id"]] = self.loop.create_task(
                self._serve(message, handler)
            )
        elif (answer := self._asked.get(message["id"])) and not answer.done():
            if error := message.get("error"):
                answer.set_exception(_ERRORS[error["code"]](error["message"]))
            else:
                answer.set_result(message["result"])

    async def _serve(self, request: dict[str, Any], handler: Handler) -> None:
        number = request["id"]
        REQUEST.set(number)
        try:
            result = await handler(request["method"], request["params"])
            Output.flush_line(self)
            self.send(id=number, result=result)
        # Also `sys.exit`, which must end only this call.
        except BaseException as error:  # noqa: BLE001
            Output.flush_line(self)
            lines = "".join(traceback.format_list(own_frames(error))).splitlines()
            self.send(
                id=number, error={"code": 1, "message": describe(error), "data": lines}
            )
        finally:
            self._serving.pop(number, None)


class Output(io.TextIOWrapper):
    """`sys.stdout` and `sys.stderr`. Each line goes to the step whose code printed it."""

    _started: dict[int | None, str] = {}  # noqa: RUF012

    def __init__(self, channel: Channel) -> None:
        raw = io.FileIO(2, "w", closefd=False)
        super().__init__(raw, encoding="utf-8", errors="replace", write_through=True)
        self._channel, self._owner = channel, os.getpid()

    def write(self, text: str) -> int:
        if os.getpid() != self._owner:
            return super().write(text)
        self._started[REQUEST.get()] = so_far = (
            self._started.get(REQUEST.get(), "") + text
        )
        if text.endswith(("\n", "\r")) or len(so_far) > OUTPUT_CHARS:
            self.flush()
        return len(text)

    def flush(self) -> None:
        if os.getpid() == self._owner:
            self.flush_line(self._channel)

    @classmethod
    def flush_line(cls, channel: Channel) -> None:
        if text := cls._started.pop(REQUEST.get(), ""):
            channel.send(
                method="output",
                params={"request": REQUEST.get(), "text": text[-OUTPUT_CHARS:]},
            )
