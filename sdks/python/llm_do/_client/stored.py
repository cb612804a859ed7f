"""The stored runs of every process."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from llm_do._calls.values import to_json
from llm_do._client import processes
from llm_do._client.connection import Connection
from llm_do._client.request import Request
from llm_do._decode import decode
from llm_do.data import RunList, StoredRun, WaitingCall

if TYPE_CHECKING:
    from llm_do._client.options import Path
    from llm_do._client.protocol import Answer, AnswerRun, ListRuns


class Stored:
    def __init__(
        self, folder: Path | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        self._folder, self._env = os.path.abspath(folder or "."), dict(env or {})

    def _connected(self) -> AbstractContextManager[Connection]:
        return processes.connected(self._folder, self._env)

    def _request(self, method: str, params: Mapping[str, object]) -> Request:
        with self._connected() as connection:
            return Request(connection, method, params)

    async def _list(self, wanted: ListRuns) -> list[StoredRun]:
        return decode(RunList, await self._request("runs.list", wanted).result()).runs

    async def approve(
        self,
        run_id: str,
        call: str | WaitingCall | None = None,
        *,
        values: Mapping[str, Any] | None = None,
        user: str | None = None,
    ) -> None:
        """Says yes to a call that waits. A run that has stopped goes on when it is resumed."""
        answer: Answer = {"decision": "approve", "values": to_json(values)}
        await self._answer(run_id, call, answer, user)

    async def deny(
        self,
        run_id: str,
        call: str | WaitingCall | None = None,
        *,
        reason: str | None = None,
        user: str | None = None,
    ) -> None:
        """Says no to a call that waits. The model is told the reason."""
        await self._answer(run_id, call, {"decision": "deny", "reason": reason}, user)

    async def _answer(
        self,
        run_id: str,
        call: str | WaitingCall | None,
        answer: Answer,
        user: str | None,
    ) -> None:
        params: AnswerRun = {
            "run": run_id,
            "call": call.id if isinstance(call, WaitingCall) else call,
            "answer": answer,
            "user": user,
        }
        await self._request("runs.answer", params).result()

    async def steer(self, run_id: str, text: str) -> bool:
        """Sends a message to a live run of any process. False if it can no longer take it."""
        params = {"run": run_id, "text": text}
        return bool(await self._request("runs.steer", params).result())

    async def cancel_task(self, run_id: str) -> None:
        """Cancels a run's task for good, whether it is running, waiting or stopped."""
        await self._request("runs.cancel", {"run": run_id}).result()
