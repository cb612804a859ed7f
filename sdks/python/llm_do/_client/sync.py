"""The calls that wait for their result. Each loads the project as it is now."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from llm_do._client.client import Client
from llm_do._client.run import UNTYPED, Output, Result, Run
from llm_do._client.stored import Stored
from llm_do._client.waiting import on_caller, wait
from llm_do.data import StoredRun, WaitingCall

if TYPE_CHECKING:
    from pandas import DataFrame
    from typing_extensions import TypeForm, Unpack

    from llm_do._client.batch import Row
    from llm_do._client.client import Shown
    from llm_do._client.evals import Report
    from llm_do._client.options import (
        ClientBatchOptions,
        ClientEvalOptions,
        ClientOptions,
        Path,
        Project,
    )
    from llm_do._client.protocol import StoredStatus
    from llm_do.events import Event

    OnEvent = Callable[[Event], object] | None

_T = TypeVar("_T")
_OF_CLIENT = {
    "tools",
    "approver",
    "scope",
    "agent",
    "model",
    "fallback_models",
    "env_files",
    "folder",
    "env",
}


def _client_for(
    project: Project, options: Mapping[str, Any]
) -> tuple[Client, dict[str, Any]]:
    """The settings are for the call itself, so they replace those of a task that is resumed, and a
    budget is for all of a batch's rows together."""
    own = {name: it for name, it in options.items() if name in _OF_CLIENT}
    rest = {name: it for name, it in options.items() if name not in own}
    return Client(project, **own), rest


def _with(client: Client, work: Callable[[], Awaitable[_T]]) -> _T:
    async def perform() -> _T:
        async with client:
            return await work()

    return wait(perform)


async def _follow(run: Run[Output], on_event: OnEvent) -> Result[Output]:
    if on_event is not None:
        show = on_caller(on_event)
        async for event in run:
            show(event)
    return await run


def run(
    project: Project,
    input: object = None,
    *,
    output_type: TypeForm[Output] = UNTYPED,
    attachments: Sequence[Path] = (),
    after: str | None = None,
    on_event: OnEvent = None,
    **options: Unpack[ClientOptions],
) -> Result[Output]:
    """Runs a task. With `after`, it is the next turn of that run's conversation."""
    client, rest = _client_for(project, options)
    more: dict[str, Any] = rest | {
        "output_type": output_type,
        "attachments": attachments,
        "after": after,
    }
    if on_event is None:
        return _with(client, lambda: client.run(input, **more))
    return _with(client, lambda: _follow(client.start(input, **more), on_event))


def resume(
    project: Project,
    run_id: str,
    *,
    output_type: TypeForm[Output] = UNTYPED,
    on_event: OnEvent = None,
    **options: Unpack[ClientOptions],
) -> Result[Output]:
    """Goes on with the task of any of its runs. No finished request or call is made again."""
    client, rest = _client_for(project, options)
    return _with(
        client,
        lambda: _follow(
            client.resume(run_id, output_type=output_type, **rest), on_event
        ),
    )


def rerun(
    project: Project,
    run_id: str,
    *,
    fresh: bool = False,
    from_step: str | None = None,
    restore_files: bool = False,
    output_type: TypeForm[Output] = UNTYPED,
    on_event: OnEvent = None,
    **options: Unpack[ClientOptions],
) -> Result[Output]:
    """Answers a task's input again, and reuses what has not changed."""
    client, rest = _client_for(project, options)

    def start() -> Run[Output]:
        return client.rerun(
            run_id,
            fresh=fresh,
            from_step=from_step,
            restore_files=restore_files,
            output_type=output_type,
            **rest,
        )

    return _with(client, lambda: _follow(start(), on_event))


@overload
def batch(
    project: Project,
    rows: Sequence[Row],
    *,
    out: Path | None = None,
    output_type: object = None,
    progress: Shown = None,
    **options: Unpack[ClientBatchOptions],
) -> list[dict[str, Any]]: ...


@overload
def batch(
    project: Project,
    rows: DataFrame,
    *,
    out: Path | None = None,
    output_type: object = None,
    progress: Shown = None,
    **options: Unpack[ClientBatchOptions],
) -> DataFrame: ...


def batch(
    project: Project,
    rows: Iterable[Row] | DataFrame,
    *,
    out: Path | None = None,
    output_type: object = None,
    progress: Shown = None,
    **options: Unpack[ClientBatchOptions],
) -> Any:
    """Runs the entry agent for each row, and gives the rows back with their results.

    With `out`, the same call resumes the batch or brings it up to date.
    """
    client, rest = _client_for(project, options)
    rest |= {"rows": rows, "out": out, "output_type": output_type, "progress": progress}
    return _with(client, lambda: client.batch(**rest))


def eval(
    project: Project,
    *files: Path,
    cases: Sequence[Mapping[str, Any]] | None = None,
    progress: Shown = None,
    **options: Unpack[ClientEvalOptions],
) -> Report:
    """Tests the agent on `cases`, or on eval files. By default they are the project's own."""
    client, rest = _client_for(project, options)
    return _with(
        client, lambda: client.eval(*files, cases=cases, progress=progress, **rest)
    )


def runs(
    *,
    waiting: bool = False,
    status: StoredStatus | None = None,
    search: str | None = None,
    limit: int | None = None,
) -> list[StoredRun]:
    """The stored runs of all projects, newest first."""
    return wait(
        lambda: Stored()._list(
            {"waiting": waiting, "status": status, "search": search, "limit": limit}
        )
    )


def approve(
    run_id: str,
    call: str | WaitingCall | None = None,
    *,
    values: Mapping[str, Any] | None = None,
    user: str | None = None,
) -> None:
    """Says yes to a call that waits. A run that has stopped goes on when it is resumed."""
    wait(lambda: Stored().approve(run_id, call, values=values, user=user))


def deny(
    run_id: str,
    call: str | WaitingCall | None = None,
    *,
    reason: str | None = None,
    user: str | None = None,
) -> None:
    """Says no to a call that waits. The model is told the reason."""
    wait(lambda: Stored().deny(run_id, call, reason=reason, user=user))


def steer(run_id: str, text: str) -> bool:
    """Sends a message to a live run of any process. False if it can no longer take it."""
    return wait(lambda: Stored().steer(run_id, text))


def cancel_task(run_id: str) -> None:
    """Cancels a run's task for good, whether it is running, waiting or stopped."""
    wait(lambda: Stored().cancel_task(run_id))
