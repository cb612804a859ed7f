"""What the library raises."""

from collections.abc import Sequence
from typing import Any

from llm_do.data import TokenUsage, WaitingCall


class Error(Exception):
    """The base of all of them."""


class UsageError(Error, ValueError):
    """An argument is wrong, or a file that it names."""


class ProjectError(Error):
    """The project does not load."""


class NoSuchRun(Error, LookupError):
    """No run of that id is stored."""


class Conflict(Error):
    """The task's state forbids it: the task is running, cancelled or answered already, say."""


class Mismatch(Error):
    """The run was another project's, or had functions that are missing here."""


class StorageError(Error):
    """The stored runs cannot be read or written."""


class ProcessError(Error):
    """The `llm-do` process cannot be started, or has ended. The next call starts another."""

    # The run that it has cut off, if any. That may have been stored, and can then be resumed.
    run_id: str | None = None


class RunError(Error):
    """A run has ended without an answer. `code` is that of its last event."""

    run_id: str
    code: str
    usage: TokenUsage
    warnings: list[str]


class InvalidInput(RunError):
    """The input is not what the agent takes."""


class ModelError(RunError):
    """The model could not be reached, has failed, or has declined."""


class InvalidOutput(RunError):
    """The answer does not suit the output type."""


class LimitReached(RunError):
    """The run has reached a limit, such as `max_cost`."""


class Cancelled(RunError):
    """The run was stopped from outside."""


class Waiting(RunError):
    """The run has stopped, since calls need an approval. Answer them, and then resume it."""

    calls: Sequence[WaitingCall]


class Stopped(Error):
    """A batch or an eval has stopped early. `cause` is `cancelled`, `budget` or `fault`."""

    cause: str
    # For a batch: what it would have returned, with no status for the rows that have not run.
    results: Any = None
