"""What llm-do tells the library, apart from events.

Written by sdks/generate.py from `llm-do schema`. Do not edit.
"""

# fmt: off
from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

PROTOCOL = 1
MAX_MESSAGE_BYTES = 67108864


@dataclass(kw_only=True)
class Initialized:
    """The process is ready."""

    # The version of the protocol.
    protocol: int
    # The version of llm-do.
    version: str


@dataclass(kw_only=True)
class ProjectOpened:
    """The project has loaded."""

    # The names of its agents, with the entry agent first.
    agents: list[str]

RunId: TypeAlias = str

Ending: TypeAlias = Literal["completed", "waiting", "error", "cancelled"]


@dataclass(kw_only=True)
class TokenUsage:
    """Tokens and their price."""

    # Tokens read, cached ones included.
    input_tokens: int
    # The part of them that came from a cache.
    cached_tokens: int
    # Tokens written.
    output_tokens: int
    # The price in US dollars; null if unknown.
    cost_usd: float | None

ErrorCode: TypeAlias = Literal["invalid_project", "invalid_input", "model_error", "context_overflow", "refusal", "invalid_output", "limit", "needs_approval", "toolset_error", "code_error", "output_error", "internal"]


@dataclass(kw_only=True)
class ErrorInfo:
    """Why a run failed."""

    # For a program to tell failures apart.
    code: ErrorCode
    # For a person: the cause, and the fix where there is one.
    message: str
    # With the code `needs_approval`: why a hook wants a person to be asked, if one does.
    hook_reason: str | None = None
    # With the code `needs_approval`: why a rerun wants a person to be asked, if it does.
    rerun_reason: str | None = None

StepId: TypeAlias = str


@dataclass(kw_only=True)
class WaitingCall:
    """A call that waits for an approval."""

    # Its step, by which it is answered.
    id: StepId
    tool: str
    args: Any
    agent: str
    # Why a hook asks, if one does.
    hook_reason: str | None = None
    # Why a rerun or a resume asks, if it does.
    rerun_reason: str | None = None


@dataclass(kw_only=True)
class RunEnded:
    """How a run has ended."""

    # The task's newest run. A resume that could get no further starts none, and names the last.
    run_id: RunId
    status: Ending
    # The answer, if it has completed.
    text: str | None
    # Whether that is JSON of an output schema.
    is_json: bool
    # What all the task's runs have used.
    usage: TokenUsage
    # What went wrong, if it has failed.
    error: ErrorInfo | None
    # The calls that wait for an approval.
    waiting_for: list[WaitingCall]
    warnings: list[str]
    _nested = {"usage": TokenUsage, "error": ErrorInfo, "waiting_for": WaitingCall}  # noqa: RUF012

StoredStatus: TypeAlias = Literal["running", "interrupted", "completed", "error", "cancelled", "paused"]


@dataclass(kw_only=True)
class StoredRun:
    """A stored run, as `llm-do runs list --json` has it."""

    run_id: RunId
    status: StoredStatus
    # In Unix milliseconds.
    started_at: int
    agent: str
    # The start of its input.
    prompt: str
    duration_ms: int
    # Null while it is running, as are the next two.
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    resumed_from: RunId | None
    rerun_of: RunId | None
    folder: str
    project: str
    # This and the next two include the runs that it resumes.
    task_input_tokens: int
    task_output_tokens: int
    task_cost_usd: float | None
    # Whether its changes to files have been undone.
    undone: bool
    waiting_for: list[WaitingCall]
    _nested = {"waiting_for": WaitingCall}  # noqa: RUF012


@dataclass(kw_only=True)
class RunList:
    """Stored runs."""

    runs: list[StoredRun]
    _nested = {"runs": StoredRun}  # noqa: RUF012

StopCause: TypeAlias = Literal["cancelled", "budget", "fault"]


@dataclass(kw_only=True)
class Stopped:
    """Why a batch or an eval has stopped early."""

    cause: StopCause
    message: str


@dataclass(kw_only=True)
class BatchEnded:
    """A batch has ended, and its output has the rows' results."""

    # False if it was cancelled before it had touched its output.
    has_begun: bool
    # What the rows have used.
    usage: TokenUsage
    # Set if it has stopped before every row had run.
    stopped: Stopped | None
    _nested = {"usage": TokenUsage, "stopped": Stopped}  # noqa: RUF012


@dataclass(kw_only=True)
class EvalFailure:
    """A trial that has failed, or had an error."""

    # The name of its case.
    case: str
    model: str
    run_id: RunId | None
    output: str | None
    # Its error, or the first check that it has failed.
    reason: str


@dataclass(kw_only=True)
class EvalEnded:
    """An eval has ended. It has either `stopped`, or a `report`."""

    stopped: Stopped | None
    # Why it has not passed. Null if it has.
    shortfall: str | None
    failures: list[EvalFailure]
    # What `llm-do eval --json` prints.
    report: Any
    _nested = {"stopped": Stopped, "failures": EvalFailure}  # noqa: RUF012


@dataclass(kw_only=True)
class Cancel:
    """Stops the work of a request. Either side may send it, for a request of its own."""

    # The request's id.
    id: int
    # The client is shutting down, and nobody has asked for the stop. So the run is due to be resumed.
    due: bool = False


@dataclass(kw_only=True)
class CallFunction:
    """Calls a function of the client's. An error's `message` goes to the model. An error of the kind
    `unknown_outcome` says that the function may have had its effect."""

    # The request for the run, the batch or the eval that makes the call.
    request: int
    run_id: RunId
    # The number by which the function names this call while it runs.
    call: int
    name: str
    # They suit its `parameters`.
    args: Any


@dataclass(kw_only=True)
class Form:
    """A running tool's question to the user."""

    # The question.
    message: str
    # The JSON Schema of the answer: an object whose fields are texts, numbers, booleans or choices.
    schema: Any


@dataclass(kw_only=True)
class Approval:
    """A call that needs an approval, or a running tool's question."""

    run_id: RunId
    # Its step.
    id: StepId
    tool: str
    args: Any
    # What the call would do, in words.
    description: str
    # The agents from the entry agent down to the one that makes the call.
    agent_path: list[str]
    # For a write: the file's text now, if it exists.
    old_text: str | None
    # For a write: the text that the file would have.
    new_text: str | None
    # Why a hook asks, if one does.
    hook_reason: str | None
    # Why a rerun or a resume asks, if it does.
    rerun_reason: str | None
    # Set if it is a question, whose answer may have `values`.
    question: Form | None
    _nested = {"question": Form}  # noqa: RUF012


@dataclass(kw_only=True)
class AskApproval:
    """Asks whether a call may run. An error counts as the answer `later`."""

    # The request for the run, the batch or the eval that asks.
    request: int
    approval: Approval
    _nested = {"approval": Approval}  # noqa: RUF012


@dataclass(kw_only=True)
class Progress:
    """How far a batch or an eval is. It is sent at the start, and after each row or trial."""

    request: int
    total: int
    ended: int
    # How many of those have failed, or had an error.
    failed: int
    # How many of them wait for an approval.
    waiting: int
    usage: TokenUsage
    _nested = {"usage": TokenUsage}  # noqa: RUF012


@dataclass(kw_only=True)
class Warning:
    """Something that the user should know, and that no event of a run has."""

    message: str

FaultKind: TypeAlias = Literal["usage", "invalid_project", "no_such_run", "conflict", "mismatch", "storage", "cancelled", "failed", "denied", "unknown_outcome", "internal"]


@dataclass(kw_only=True)
class FaultData:
    """The `data` of an error."""

    kind: FaultKind
