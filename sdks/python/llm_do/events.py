"""One class for each kind of event.

Written by sdks/generate.py from `llm-do schema`. Do not edit.
"""

# fmt: off
from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from llm_do.data import ErrorInfo, RunId, StepId, TokenUsage

RunStatus: TypeAlias = Literal["running", "awaiting_ui", "completed", "error", "cancelled"]


@dataclass(kw_only=True)
class FileInfo:
    """A file that went to a model, without its content."""

    # Its path or label.
    name: str
    # Such as `image/png`.
    media_type: str

AgentStatus: TypeAlias = Literal["completed", "error", "cancelled"]

MessageId: TypeAlias = str

ToolKind: TypeAlias = Literal["function", "mcp", "file_search", "web_search"]

ApprovalId: TypeAlias = str

AnswerChannel: TypeAlias = Literal["terminal", "command", "web", "stdin", "editor", "mcp_client", "server_client", "rule", "program", "other"]


@dataclass(kw_only=True)
class Answerer:
    """Who answered a request for approval, and from where."""

    # The way that the answer came.
    via: AnswerChannel
    # The account of the process that took the answer. For a server's client, the user that it named.
    user: str | None = None
    # The machine of that process.
    host: str | None = None
    # The name that an editor or another client gave itself.
    client: str | None = None


@dataclass(kw_only=True)
class FailedCommand:
    """A command that has exited with a code other than 0."""

    # The code.
    exit_code: int
    # The last line of its stdout and then that of its stderr, of those that it wrote to. A background job
    # has one line for both.
    last_lines: list[str]

StepStatus: TypeAlias = Literal["completed", "error"]

StepFailure: TypeAlias = Literal["failed", "denied", "needs_approval", "limit", "cancelled", "paused"]

RepairKind: TypeAlias = Literal["arguments", "thinking", "tool_call", "answer"]

HookPoint: TypeAlias = Literal["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SubagentStop", "PreCompact"]

HookDecision: TypeAlias = Literal["allow", "ask", "block"]

ResultSource: TypeAlias = Literal["recorded", "given"]


@dataclass(kw_only=True)
class RunStatusEvent:
    """The run's status. The first line and the last are one of these."""

    type: Literal["run_status"] = "run_status"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The status from now on.
    status: RunStatus
    # On the first line: the version of this protocol.
    protocol: int | None = None
    # In the first event of a rerun: the newest run of the task that it reruns.
    rerun_of: RunId | None = None
    # On the last line: what the whole run used.
    usage: TokenUsage | None = None
    # On the last line: how long the run took.
    duration_ms: int | None = None
    # With the status `error`: what went wrong.
    error: ErrorInfo | None = None
    # On the last line: the run has stopped only because a call waits for an answer, and goes on once it
    # has one.
    waiting: bool = False
    _nested = {"usage": TokenUsage, "error": ErrorInfo}  # noqa: RUF012


@dataclass(kw_only=True)
class RunContextEvent:
    """How much of the entry agent's window is free."""

    type: Literal["run_context"] = "run_context"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # From 0 to 100, rounded down.
    context_left_percent: int


@dataclass(kw_only=True)
class UserMessageEvent:
    """The agent's input."""

    type: Literal["user_message"] = "user_message"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    content: str
    attachments: list[FileInfo] = field(default_factory=list)
    _nested = {"attachments": FileInfo}  # noqa: RUF012


@dataclass(kw_only=True)
class AgentStartEvent:
    """An agent call begins."""

    type: Literal["agent_start"] = "agent_start"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    model: str


@dataclass(kw_only=True)
class AgentCompleteEvent:
    """It ends. `usage` counts its own requests, not those of agents that it called."""

    type: Literal["agent_complete"] = "agent_complete"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    model: str
    status: AgentStatus
    duration_ms: int
    usage: TokenUsage
    _nested = {"usage": TokenUsage}  # noqa: RUF012


@dataclass(kw_only=True)
class TextDeltaEvent:
    """More of a reply's text."""

    type: Literal["text_delta"] = "text_delta"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    message_id: MessageId
    delta: str


@dataclass(kw_only=True)
class ReasoningDeltaEvent:
    """More of a reply's reasoning."""

    type: Literal["reasoning_delta"] = "reasoning_delta"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    message_id: MessageId
    delta: str


@dataclass(kw_only=True)
class TextEvent:
    """A reply's whole text."""

    type: Literal["text"] = "text"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    message_id: MessageId
    content: str


@dataclass(kw_only=True)
class StepStartEvent:
    """A tool call begins. `step_number` counts from 1 across the run. A call that code makes has
    `within_step_id`, the step of that code. A workflow may give a call a `phase`, which groups it with
    others of that step, and a `label` as its name. `is_entry` says that the agent is code, such as a
    workflow, and that this step is its whole call."""

    type: Literal["step_start"] = "step_start"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    step_id: StepId
    title: str
    step_number: int
    within_step_id: StepId | None = None
    phase: str | None = None
    label: str | None = None
    is_entry: bool = False


@dataclass(kw_only=True)
class ToolCallEvent:
    """The step's tool and arguments."""

    type: Literal["tool_call"] = "tool_call"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    step_id: StepId
    tool: str
    kind: ToolKind
    args: Any
    tool_call_id: str


@dataclass(kw_only=True)
class ApprovalRequestEvent:
    """The step waits for an approval. A write has `new_text`, and `old_text` if the file exists. `rule` is
    what a yes for the whole run would allow. `hook_reason` is why a hook asks, and `rerun_reason` is
    why a rerun does."""

    type: Literal["approval_request"] = "approval_request"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    step_id: StepId
    approval_id: ApprovalId
    tool: str
    args: Any
    description: str
    agent_path: list[str]
    rule: str | None = None
    old_text: str | None = None
    new_text: str | None = None
    hook_reason: str | None = None
    rerun_reason: str | None = None


@dataclass(kw_only=True)
class ApprovalResultEvent:
    """The wait for an approval has ended, with an answer or because the run has stopped. An answer has
    `answered_by`."""

    type: Literal["approval_result"] = "approval_result"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    step_id: StepId
    approval_id: ApprovalId
    tool: str
    approved: bool
    answered_by: Answerer | None = None
    _nested = {"answered_by": Answerer}  # noqa: RUF012


@dataclass(kw_only=True)
class ToolProgressEvent:
    """A running tool's output or progress."""

    type: Literal["tool_progress"] = "tool_progress"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    step_id: StepId
    tool: str
    message: str
    progress: float | None = None
    total: float | None = None


@dataclass(kw_only=True)
class ToolResultEvent:
    """The step's result: a string, or any other JSON. A command that exits with a code other than 0 is no
    error, and has `failed_command`."""

    type: Literal["tool_result"] = "tool_result"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    step_id: StepId
    tool: str
    result: Any
    tool_call_id: str
    is_error: bool
    attachments: list[FileInfo] = field(default_factory=list)
    failed_command: FailedCommand | None = None
    _nested = {"attachments": FileInfo, "failed_command": FailedCommand}  # noqa: RUF012


@dataclass(kw_only=True)
class StepCompleteEvent:
    """The step ends. `duration_ms` leaves out the wait for approval."""

    type: Literal["step_complete"] = "step_complete"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    step_id: StepId
    tool: str
    status: StepStatus
    duration_ms: int
    reason: StepFailure | None = None
    failed_command: FailedCommand | None = None
    _nested = {"failed_command": FailedCommand}  # noqa: RUF012


@dataclass(kw_only=True)
class UsageEvent:
    """What one model request used."""

    type: Literal["usage"] = "usage"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    model: str
    # Tokens read, cached ones included.
    input_tokens: int
    # The part of them that came from a cache.
    cached_tokens: int
    # Tokens written.
    output_tokens: int
    # The price in US dollars; null if unknown.
    cost_usd: float | None
    duration_ms: int


@dataclass(kw_only=True)
class RetryEvent:
    """A request failed and will be made again. Discard the deltas of `message_id`."""

    type: Literal["retry"] = "retry"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    attempt: int
    delay_ms: int
    reason: str
    message_id: MessageId


@dataclass(kw_only=True)
class CompactionStartEvent:
    """Older history is being summarised."""

    type: Literal["compaction_start"] = "compaction_start"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None


@dataclass(kw_only=True)
class CompactionCompleteEvent:
    """The compaction has ended. `compacted` is false if it failed."""

    type: Literal["compaction_complete"] = "compaction_complete"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    compacted: bool


@dataclass(kw_only=True)
class ModelLoadingEvent:
    """A local model's download."""

    type: Literal["model_loading"] = "model_loading"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    model: str
    done_bytes: int
    total_bytes: int


@dataclass(kw_only=True)
class ModelRequestEvent:
    """The wait for a reply begins."""

    type: Literal["model_request"] = "model_request"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    model: str
    message_id: MessageId


@dataclass(kw_only=True)
class RefusalEvent:
    """The model declined, and the agent call fails."""

    type: Literal["refusal"] = "refusal"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    content: str


@dataclass(kw_only=True)
class WarningEvent:
    """Something is wrong, but the run goes on."""

    type: Literal["warning"] = "warning"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    message: str


@dataclass(kw_only=True)
class FinalEvent:
    """The run's answer. Once, and only in a run that completed."""

    type: Literal["final"] = "final"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    content: str


@dataclass(kw_only=True)
class ApprovalDeferredEvent:
    """Sent instead of `approval_result` when the answer is deferred and the step pauses."""

    type: Literal["approval_deferred"] = "approval_deferred"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    step_id: StepId
    approval_id: ApprovalId
    tool: str


@dataclass(kw_only=True)
class TaskResumedEvent:
    """The run resumes the task of earlier runs, which have used `earlier_usage` on it."""

    type: Literal["task_resumed"] = "task_resumed"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    earlier_usage: TokenUsage
    _nested = {"earlier_usage": TokenUsage}  # noqa: RUF012


@dataclass(kw_only=True)
class RateLimitEvent:
    """The request for `message_id` waits about `delay_ms`, to keep within a rate limit."""

    type: Literal["rate_limit"] = "rate_limit"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    model: str
    message_id: MessageId
    delay_ms: int


@dataclass(kw_only=True)
class ModelFallbackEvent:
    """The model `from` is unavailable, and the agent goes on with `to`."""

    type: Literal["model_fallback"] = "model_fallback"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    from_: str
    to: str
    reason: str


@dataclass(kw_only=True)
class RepairEvent:
    """A mistake in the last reply was repaired. `detail` says how."""

    type: Literal["repair"] = "repair"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    kind: RepairKind
    detail: str


@dataclass(kw_only=True)
class SteerEvent:
    """The user has sent a message during the run. It waits for the entry agent's next request."""

    type: Literal["steer"] = "steer"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    content: str
    attachments: list[FileInfo] = field(default_factory=list)
    _nested = {"attachments": FileInfo}  # noqa: RUF012


@dataclass(kw_only=True)
class SteerDeliveredEvent:
    """The model is sent all the `steer` messages that were waiting."""

    type: Literal["steer_delivered"] = "steer_delivered"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None


@dataclass(kw_only=True)
class BackgroundEvent:
    """A command that outlives its step has started, written something or ended."""

    type: Literal["background"] = "background"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    # Counts from 1 across a run, or across a chat.
    job: int
    # The command line.
    command: str
    # When it started, in Unix milliseconds.
    started_at_ms: int
    # The newest line of its output.
    last_line: str
    # Null while it is running.
    exit_code: int | None


@dataclass(kw_only=True)
class InstructionsEvent:
    """The agent has been given these instruction files, such as AGENTS.md."""

    type: Literal["instructions"] = "instructions"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    files: list[str]


@dataclass(kw_only=True)
class HookStartEvent:
    """A hook begins."""

    type: Literal["hook_start"] = "hook_start"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    # When it runs.
    point: HookPoint
    # The hook's name. For a command hook, that is its command line.
    hook: str
    # The step whose call it is about.
    step_id: StepId | None = None


@dataclass(kw_only=True)
class HookCompleteEvent:
    """A hook has ended. A hook that the run's end cuts off has no such event."""

    type: Literal["hook_complete"] = "hook_complete"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    # When it runs.
    point: HookPoint
    # The hook's name. For a command hook, that is its command line.
    hook: str
    # The step whose call it is about.
    step_id: StepId | None = None
    # The hook's decision.
    decision: HookDecision | None = None
    # The reason for the decision.
    reason: str | None = None
    # New arguments for the call.
    args: Any | None = None
    # After a call: what replaces its result.
    output: Any | None = None
    # `output` is no result, and only says that there is none. Code gets it as an error.
    withholds: bool = False
    # The run ends, with `reason` as its error.
    stops_run: bool = False
    # Text for the model, which it gets with the prompt or the result.
    context: str | None = None
    # Text for the user.
    notice: str | None = None
    duration_ms: int


@dataclass(kw_only=True)
class QuestionEvent:
    """The `approval_request` that follows is a running tool's question, and its answer may have values."""

    type: Literal["question"] = "question"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    step_id: StepId
    approval_id: ApprovalId
    # The question.
    message: str
    # The JSON Schema of the answer: an object whose fields are texts, numbers, booleans or choices.
    schema: Any


@dataclass(kw_only=True)
class ReplyReusedEvent:
    """In a rerun: the reply that the next `usage` is for is an earlier task's, and cost nothing. When a
    model wrote it, it used `saved` and took `saved_ms`."""

    type: Literal["reply_reused"] = "reply_reused"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    saved: TokenUsage
    saved_ms: int
    _nested = {"saved": TokenUsage}  # noqa: RUF012


@dataclass(kw_only=True)
class CallReusedEvent:
    """In a rerun: the step's tool is not executed, and its result is `recorded` or `given`."""

    type: Literal["call_reused"] = "call_reused"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    step_id: StepId
    tool: str
    source: ResultSource


@dataclass(kw_only=True)
class NotReusedEvent:
    """In a rerun: why the agent's next request is made anew or, with `step_id`, that call."""

    type: Literal["not_reused"] = "not_reused"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    step_id: StepId | None = None
    reason: str


@dataclass(kw_only=True)
class RequestFailedEvent:
    """The request for `message_id` has got no reply, although a `usage` before this may have billed it.
    There is no `error` if the run was stopped."""

    type: Literal["request_failed"] = "request_failed"
    run_id: RunId
    # 0, 1, 2, … with no gap.
    seq: int
    # Unix milliseconds.
    timestamp: int
    # The agent's name.
    agent: str
    # 0 for the entry agent.
    depth: int
    # The step that called this agent; null for the entry agent.
    parent_step_id: StepId | None
    message_id: MessageId
    error: str | None = None

Event: TypeAlias = RunStatusEvent | RunContextEvent | UserMessageEvent | AgentStartEvent | AgentCompleteEvent | TextDeltaEvent | ReasoningDeltaEvent | TextEvent | StepStartEvent | ToolCallEvent | ApprovalRequestEvent | ApprovalResultEvent | ToolProgressEvent | ToolResultEvent | StepCompleteEvent | UsageEvent | RetryEvent | CompactionStartEvent | CompactionCompleteEvent | ModelLoadingEvent | ModelRequestEvent | RefusalEvent | WarningEvent | FinalEvent | ApprovalDeferredEvent | TaskResumedEvent | RateLimitEvent | ModelFallbackEvent | RepairEvent | SteerEvent | SteerDeliveredEvent | BackgroundEvent | InstructionsEvent | HookStartEvent | HookCompleteEvent | QuestionEvent | ReplyReusedEvent | CallReusedEvent | NotReusedEvent | RequestFailedEvent

BY_TYPE: dict[str, type[Event]] = {
    "run_status": RunStatusEvent,
    "run_context": RunContextEvent,
    "user_message": UserMessageEvent,
    "agent_start": AgentStartEvent,
    "agent_complete": AgentCompleteEvent,
    "text_delta": TextDeltaEvent,
    "reasoning_delta": ReasoningDeltaEvent,
    "text": TextEvent,
    "step_start": StepStartEvent,
    "tool_call": ToolCallEvent,
    "approval_request": ApprovalRequestEvent,
    "approval_result": ApprovalResultEvent,
    "tool_progress": ToolProgressEvent,
    "tool_result": ToolResultEvent,
    "step_complete": StepCompleteEvent,
    "usage": UsageEvent,
    "retry": RetryEvent,
    "compaction_start": CompactionStartEvent,
    "compaction_complete": CompactionCompleteEvent,
    "model_loading": ModelLoadingEvent,
    "model_request": ModelRequestEvent,
    "refusal": RefusalEvent,
    "warning": WarningEvent,
    "final": FinalEvent,
    "approval_deferred": ApprovalDeferredEvent,
    "task_resumed": TaskResumedEvent,
    "rate_limit": RateLimitEvent,
    "model_fallback": ModelFallbackEvent,
    "repair": RepairEvent,
    "steer": SteerEvent,
    "steer_delivered": SteerDeliveredEvent,
    "background": BackgroundEvent,
    "instructions": InstructionsEvent,
    "hook_start": HookStartEvent,
    "hook_complete": HookCompleteEvent,
    "question": QuestionEvent,
    "reply_reused": ReplyReusedEvent,
    "call_reused": CallReusedEvent,
    "not_reused": NotReusedEvent,
    "request_failed": RequestFailedEvent,
}
