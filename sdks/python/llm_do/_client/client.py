"""A project with the program's own functions."""

from __future__ import annotations

import contextlib
import datetime
import math
import os
import uuid
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from llm_do._calls.hints import schema_of
from llm_do._calls.values import to_json
from llm_do._client import processes, unfinished
from llm_do._client.connection import Connection
from llm_do._client.job import Callbacks, Job
from llm_do._client.project import Definition, listed
from llm_do._client.request import Request
from llm_do._client.run import UNTYPED, Output, Result, Run, RunJob
from llm_do._client.stored import Stored
from llm_do.data import Progress, StoredRun
from llm_do.errors import ProcessError, UsageError

if TYPE_CHECKING:
    from pandas import DataFrame
    from typing_extensions import Self, TypeForm, Unpack

    from llm_do._client.answers import Approver
    from llm_do._client.batch import Row
    from llm_do._client.evals import Report
    from llm_do._client.options import (
        BatchSettings,
        EvalSettings,
        Path,
        Project,
        Tools,
    )
    from llm_do._client.protocol import NewRun, Settings, StoredStatus

    Shown = bool | Callable[[Progress], object] | None


class Client(Stored):
    """Runs a project's agents, which can call `tools` in this process.

    It loads the project when it is entered or first used, and keeps it until it is closed. Its
    settings hold for each of its runs. If `tools` act for one user or tenant, give that one's id as
    the `scope`: the client then lists, answers and resumes only the runs that had the same.
    """

    def __init__(
        self,
        project: Project,
        *,
        tools: Tools = (),
        approver: Approver | None = None,
        scope: str | int | uuid.UUID | None = None,
        agent: str | None = None,
        model: str | None = None,
        fallback_models: Sequence[str] = (),
        env_files: Sequence[Path] = (),
        folder: Path | None = None,
        env: Mapping[str, str] | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(folder, env)
        definition = Definition(project, tools)
        if not isinstance(scope, str | int | uuid.UUID | None):
            raise UsageError(f"`scope` is an id, such as a text, not {scope!r}")
        self._definition, self._approver = definition, _checked(approver)
        self._params = definition.params | {
            "scope": None if scope is None else str(scope),
            "agent": agent,
            "model": model,
            "fallback_models": listed("fallback_models", fallback_models),
            "env_files": [*map(os.fspath, listed("env_files", env_files))],
            "settings": _settings(settings),
        }
        self._opened: _Opened | None = None

    async def __aenter__(self) -> Self:
        try:
            opened = self._open()
            await opened.request.result()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Stops its runs, which are then `due`, and ends the project's MCP servers and Python.

        It waits a while for sync functions with side effects, since nothing can stop those.
        """
        opened, self._opened = self._opened, None
        if opened is not None:
            await opened.close()
        await unfinished.wait_for(self._definition.functions)

    def _open(self) -> _Opened:
        if self._opened is None or not self._opened.connection.is_alive:
            with self._connected() as connection:
                self._opened = _Opened(connection, self._params)
        return self._opened

    def _request(self, method: str, params: Mapping[str, object]) -> Request:
        opened = self._open()
        return Request(opened.connection, method, {**params, "project": opened.number})

    def _begin(
        self,
        method: str,
        params: dict[str, Any],
        output_type: TypeForm[Output],
        approver: Approver | None,
        settings: Settings,
        events: bool = True,
    ) -> Run[Output]:
        opened, approver = self._open(), _checked(approver) or self._approver
        run: NewRun = {
            "project": opened.number,
            "run_id": os.urandom(16).hex(),
            "events": events,
            "asks": approver is not None,
            "output_schema": _output_schema(output_type),
            "settings": _settings(settings),
        }
        callbacks = Callbacks(opened, self._definition.functions, approver)
        job = RunJob(opened.connection, method, {"run": run, **params}, callbacks)
        return Run(job, output_type)

    def _start_params(
        self, input: object, attachments: Sequence[Path], after: str | None
    ) -> dict[str, Any]:
        try:
            value = to_json(input)
        except TypeError as error:
            raise UsageError(f"the input must be text or JSON, and {error}") from None
        paths = [
            os.path.join(self._folder, getattr(path, "path", path))
            for path in listed("attachments", attachments)
        ]
        return {"input": value, "attachments": paths, "after": after}

    def start(
        self,
        input: object = None,
        *,
        output_type: TypeForm[Output] = UNTYPED,
        attachments: Sequence[Path] = (),
        after: str | None = None,
        approver: Approver | None = None,
        **settings: Unpack[Settings],
    ) -> Run[Output]:
        """Starts a task. With `after`, it is the next turn of that run's conversation."""
        params = self._start_params(input, attachments, after)
        return self._begin("run.start", params, output_type, approver, settings)

    async def run(
        self,
        input: object = None,
        *,
        output_type: TypeForm[Output] = UNTYPED,
        attachments: Sequence[Path] = (),
        after: str | None = None,
        approver: Approver | None = None,
        **settings: Unpack[Settings],
    ) -> Result[Output]:
        """Like `start`, for a caller that wants only the result. No events are sent."""
        params = self._start_params(input, attachments, after)
        return await self._begin(
            "run.start", params, output_type, approver, settings, events=False
        )

    def resume(
        self,
        run_id: str,
        *,
        output_type: TypeForm[Output] = UNTYPED,
        approver: Approver | None = None,
        **settings: Unpack[Settings],
    ) -> Run[Output]:
        """Goes on with the task of any of its runs. No finished request or call is made again."""
        params = {"of": run_id}
        return self._begin("run.resume", params, output_type, approver, settings)

    def rerun(
        self,
        run_id: str,
        *,
        fresh: bool = False,
        from_step: str | None = None,
        restore_files: bool = False,
        output_type: TypeForm[Output] = UNTYPED,
        approver: Approver | None = None,
        **settings: Unpack[Settings],
    ) -> Run[Output]:
        """Answers a task's input again with the project's files as they are now, and reuses what
        has not changed."""
        params = {
            "of": run_id,
            "fresh": fresh,
            "from_step": from_step,
            "restore_files": restore_files,
        }
        return self._begin("run.rerun", params, output_type, approver, settings)

    async def runs(
        self,
        *,
        waiting: bool = False,
        status: StoredStatus | None = None,
        search: str | None = None,
        limit: int | None = None,
    ) -> list[StoredRun]:
        """The project's stored runs, newest first."""
        return await self._list(
            {
                "waiting": waiting,
                "status": status,
                "search": search,
                "limit": limit,
            }
        )

    async def due(self) -> list[StoredRun]:
        """The runs to resume: a crash or a shutdown has cut them off, or they have been answered."""
        return await self._list({"due": True})

    def _job(self, method: str, params: dict[str, Any], on_progress: Any) -> Job:
        opened = self._open()
        callbacks = Callbacks(
            opened, self._definition.functions, self._approver, on_progress
        )
        shared = {
            "project": opened.number,
            "asks": self._approver is not None,
            "depends_on": self._definition.dependencies(),
        }
        return Job(opened.connection, method, shared | params, callbacks)

    @overload
    async def batch(
        self,
        rows: Sequence[Row],
        *,
        out: Path | None = None,
        output_type: object = None,
        progress: Shown = None,
        **options: Unpack[BatchSettings],
    ) -> list[dict[str, Any]]: ...

    @overload
    async def batch(
        self,
        rows: DataFrame,
        *,
        out: Path | None = None,
        output_type: object = None,
        progress: Shown = None,
        **options: Unpack[BatchSettings],
    ) -> DataFrame: ...

    async def batch(
        self,
        rows: Iterable[Row] | DataFrame,
        *,
        out: Path | None = None,
        output_type: object = None,
        progress: Shown = None,
        **options: Unpack[BatchSettings],
    ) -> Any:
        """Runs the entry agent for each row, and gives the rows back with their results.

        With `out`, the same call resumes the batch or brings it up to date.
        """
        from llm_do._client import batch, protocol
        from llm_do._client.progress import showing

        params = _split(options, protocol.BatchOptions)
        params["output_schema"] = _output_schema(output_type)
        path = None if out is None else os.path.join(self._folder, out)
        with showing(progress, "rows") as show:
            return await batch.run(
                rows,
                path,
                None if output_type is str else output_type,
                lambda files: self._job("batch.run", params | files, show),
            )

    async def eval(
        self,
        *files: Path,
        cases: Sequence[Mapping[str, Any]] | None = None,
        progress: Shown = None,
        **options: Unpack[EvalSettings],
    ) -> Report:
        """Tests the agent on `cases`, or on eval files. By default they are the project's own."""
        from llm_do._client import evals, protocol
        from llm_do._client.progress import showing

        params = _split(options, protocol.EvalOptions)
        params |= _as_json({"files": [os.fspath(it) for it in files], "cases": cases})
        with showing(progress, "trials") as show:
            return evals.report_of(await self._job("eval.run", params, show).result())


class _Opened:
    """The project in one process. It is closed there once no client and no run refers to it."""

    def __init__(self, connection: Connection, definition: dict[str, Any]) -> None:
        self.connection, self.number = connection, next(connection.numbers)
        params = {"project": self.number, **definition}
        self.request = Request(connection, "project.open", params)
        connection.projects.add(self.number)
        self._when_dropped = weakref.finalize(
            self, processes.dropped.append, (connection, self.number)
        )

    async def close(self) -> None:
        self._when_dropped.detach()
        try:
            with contextlib.suppress(ProcessError):
                params = {"project": self.number}
                await Request(self.connection, "project.close", params).result()
        finally:
            self.connection.projects.discard(self.number)


def _checked(approver: Approver | None) -> Approver | None:
    if approver is not None and not callable(approver):
        raise UsageError(
            f"`approver` is a function, not {approver!r}; `approve_all` and `reject_all` need none"
        )
    return approver


def _as_json(options: Mapping[str, Any]) -> dict[str, Any]:
    sent = {}
    for name, value in options.items():
        if isinstance(value, datetime.timedelta):
            value = value.total_seconds()
        # As JSON it would be null, which is no limit at all.
        if isinstance(value, float) and math.isnan(value):
            raise UsageError(f"`{name}` is not a number")
        try:
            sent[name] = to_json(value)
        except TypeError as error:
            raise UsageError(f"`{name}` takes plain values, and {error}") from None
    return {name: it for name, it in sent.items() if options[name] is not None}


def _settings(given: Mapping[str, Any]) -> Any:
    if not given:
        return {}
    from llm_do._client.protocol import Settings

    if unknown := given.keys() - Settings.__annotations__.keys():
        raise UsageError(f"there is no option `{min(unknown)}`")
    return _as_json(given)


def _split(given: Mapping[str, Any], options: type) -> dict[str, Any]:
    """Tells the options of a batch or an eval from the settings."""
    own = {name: it for name, it in given.items() if name in options.__annotations__}
    rest = {name: it for name, it in given.items() if name not in own}
    return {"options": _as_json(own), "settings": _settings(rest)}


def _output_schema(hint: object) -> Any:
    try:
        return None if hint in (None, str) else schema_of(hint)
    except Exception as error:
        raise UsageError(f"`output_type` gives no schema: {error}") from error
