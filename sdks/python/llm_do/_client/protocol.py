"""What the library sends.

Written by sdks/generate.py from `llm-do schema`. Do not edit.
"""

# fmt: off
from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

if TYPE_CHECKING:
    from typing_extensions import Required


class Initialize(TypedDict, total=False):
    """Agrees on the protocol. It is the first request, and the next need not wait for its answer."""

    # The version that the client speaks.
    protocol: Required[int]
    # The client's name, which is recorded with its answers to approvals.
    client: str | None


class FunctionDefinition(TypedDict, total=False):
    """A function of the client's, as a tool."""

    name: Required[str]
    description: str
    # The JSON Schema of its arguments, which are an object.
    parameters: Required[dict[str, Any]]
    # It has no side effects.
    read_only: bool
    # It does no harm if it runs again from its start, after it has made calls.
    repeatable: bool
    needs_approval: bool
    # Any text that changes when its code does. A batch's rows are out of date after a change.
    version: str
    # The file that has its code, which sandboxed commands may then not change.
    file: str | None

Rule: TypeAlias = str


class Settings(TypedDict, total=False):
    """Rules and limits. Each is the command's flag of that name."""

    # Run every call without asking.
    approve_all: bool | None
    # Refuse every call that needs approval.
    reject_all: bool | None
    # Run matching calls without asking.
    allow: list[Rule]
    # Refuse matching calls, even if something else allows them.
    deny: list[Rule]
    # The values of the agents' variables.
    variables: dict[str, str]
    # The most model turns in one agent call.
    max_turns: int | None
    # The most retries of a model request that fails.
    max_retries: int | None
    # How deep agents may be nested, counting the entry agent as 1.
    max_depth: int | None
    # How often an agent may repeat a call and get the same result; 0 is no limit.
    max_repeats: int | None
    # The most tokens that the task may use.
    max_tokens: int | None
    # The most that the task may cost, in US dollars.
    max_cost: float | None
    # The time limit for the run, in seconds.
    timeout: float | None
    # The most model requests at once in the run.
    max_concurrency: int | None
    # The most called agents that may be running at once.
    max_agents: int | None
    # Do not ask before something that may repeat a side effect.
    repeat_effects: bool | None
    # Go on from a run that had another folder or project, or functions that are missing now.
    accept_changes: bool | None


class OpenProject(TypedDict, total=False):
    """Loads a project. Requests that name it need not wait for the answer. If it does not load, each of
    them tries again."""

    # A number of the client's choice, by which later requests name it.
    project: Required[int]
    # A project's folder, its project.json, or one agent's file.
    path: str | None
    # In place of a path: agents, each with `instructions` and the keys of an agent file. The first is the
    # entry agent.
    agents: list[dict[str, Any]]
    # The client's functions. Agents list them under `tools`, and the entry agent gets the others.
    functions: list[FunctionDefinition]
    # Whose runs these are, such as a tenant's id. A project lists, answers and goes on with only the runs
    # that had the same.
    scope: str | None
    # The entry agent.
    agent: str | None
    # The model for every agent.
    model: str | None
    # The fallback models for every agent.
    fallback_models: list[str]
    # Dotenv files, which set the variables that the environment lacks.
    env_files: list[str]
    # For each of its runs.
    settings: Settings


class CloseProject(TypedDict, total=False):
    """Stops a project's runs so that they are due to be resumed, and ends its MCP servers and its Python."""

    project: Required[int]

RunId: TypeAlias = str


class NewRun(TypedDict, total=False):
    """What every new run has."""

    project: Required[int]
    # Its id: 32 random digits in lower-case hexadecimal, which the client chooses.
    run_id: Required[RunId]
    # Whether its events are sent.
    events: bool
    # Whether the client is sent `approval.ask`. If not, the run stops to wait for an answer.
    asks: bool
    # The JSON Schema of the answer, in place of any that the agent has.
    output_schema: Any
    # They apply over the project's.
    settings: Settings


class StartRun(TypedDict, total=False):
    """Starts a task, and answers when its run has ended."""

    run: Required[NewRun]
    # The prompt, or the object that the agent's `input_schema` describes. Default: the project's
    # `entry.args`.
    input: Any
    # The paths of files for the model, absolute or from the project's folder.
    attachments: list[str]
    # A run whose conversation it continues.
    after: str | None


class ResumeRun(TypedDict, total=False):
    """Goes on with a task that has stopped, and answers when the new run has ended."""

    run: Required[NewRun]
    # Any run of the task.
    of: Required[str]


class RerunRun(TypedDict, total=False):
    """Answers a task's input again with the project's files as they are now, and reuses what has not
    changed."""

    run: Required[NewRun]
    # Any run of the task.
    of: Required[str]
    # Reuse no reply.
    fresh: bool
    # Ask the models anew from this step on.
    from_step: str | None
    # First put the files back as the earlier task found them.
    restore_files: bool

StoredStatus: TypeAlias = Literal["running", "interrupted", "completed", "error", "cancelled", "paused"]


class ListRuns(TypedDict, total=False):
    """Lists stored runs, newest first."""

    # Only those of this project's folder, entry agent and scope.
    project: int | None
    # Only those that the project's program is to resume: a crash or a shutdown has cut them off, or they
    # have been answered. It goes with no other filter.
    due: bool
    # Only those that wait for an approval.
    waiting: bool
    # Only those with this status.
    status: StoredStatus | None
    # Only those whose input has this text.
    search: str | None
    # Only the newest this many.
    limit: int | None

StepId: TypeAlias = str

Answer: TypeAlias = dict[str, Any]


class AnswerRun(TypedDict, total=False):
    """Answers a call that waits. A live run goes on at once. For one that has stopped, the answer is
    stored until the run is resumed."""

    # If this is given, the run must be one of that project's.
    project: int | None
    run: Required[str]
    # The call's `id`. It may be left out if only one waits.
    call: StepId | None
    answer: Required[Answer]
    # Who has answered, for the record. Default: the account of the process.
    user: str | None


class SteerRun(TypedDict, total=False):
    """Sends a live run's entry agent a message. The result is false if the run can no longer take it."""

    # If this is given, the run must be one of that project's.
    project: int | None
    run: Required[str]
    text: Required[str]


class CancelTask(TypedDict, total=False):
    """Cancels a run's task for good, in whichever state it is."""

    # If this is given, the run must be one of that project's.
    project: int | None
    run: Required[str]


class BatchOptions(TypedDict, total=False):
    """All but the last two are the flags of `llm-do batch`."""

    # How many rows run at once. Default: 8.
    jobs: int | None
    # Makes a row's prompt from its columns, as in `Greet {{name}}`.
    template: str | None
    # The column that identifies rows.
    key: str | None
    # Run the rows that have failed, and no others.
    retry_failed: bool
    # Keep the answers that are out of date.
    keep_done: bool
    # Leave out the rows that give no valid input.
    skip_bad_rows: bool
    # Attach the files that the column `attachments` names. Without this, such a row fails.
    read_attachments: bool
    # Any text for the state of what the functions read, such as a database. The rows are out of date once
    # it has changed.
    version: str | None


class RunBatch(TypedDict, total=False):
    """Does what `llm-do batch` does, with the project's files as they are now."""

    project: Required[int]
    # The path of the data.
    data: Required[str]
    # The path of the results, which identifies the batch.
    out: Required[str]
    # Whether the client is sent `approval.ask`. If not, a row stops to wait for an answer.
    asks: bool
    # The JSON Schema of each answer, in place of any that the agent has.
    output_schema: Any
    # Texts by any names, such as digests of what the functions read. The rows are out of date once one of
    # them has changed. A name with ``function `NAME` `` in it is about that function.
    depends_on: dict[str, str]
    options: BatchOptions
    # `max_cost` and `max_tokens` are for all rows together.
    settings: Settings


class EvalOptions(TypedDict, total=False):
    """Each is the flag of `llm-do eval` of that name."""

    # How many trials run at once. Default: 8.
    jobs: int | None
    # The models to test. Default: the agents' own.
    models: list[str]
    # The model for every judge.
    judge_model: str | None
    # Only the cases whose name has this in it.
    filter: str | None
    # The trials of each case with each model. Default: 1.
    repeat: int | None
    # The share of its trials that each model must pass, from 0 to 1.
    threshold: float | None
    # The eval to compare with: its id, `last`, or a report's file.
    baseline: str | None
    # Fail if it is worse than the baseline.
    fail_if_worse: bool
    # The eval whose replies are taken where nothing has changed.
    reuse: str | None
    # Go on with the same eval after an interruption, or for its trials that had errors.
    resume: bool


class RunEval(TypedDict, total=False):
    """Does what `llm-do eval` does, with the project's files as they are now."""

    project: Required[int]
    # Eval files, or folders of them. Default: the project's own.
    files: list[str]
    # In place of files: cases, as an eval file has them.
    cases: list[Any] | None
    # As for a batch. Once one of them has changed, the eval is resumed only with `accept_changes`.
    depends_on: dict[str, str]
    # Whether the client is sent `approval.ask`. If not, a trial that needs an approval is an error.
    asks: bool
    options: EvalOptions
    # `max_cost` and `max_tokens` are for all cases together.
    settings: Settings

CodeRequest: TypeAlias = dict[str, Any]


class FunctionAsks(TypedDict, total=False):
    """A running function calls an agent or a tool, asks a person, or has a step recorded."""

    # The `call` of its `function.call`.
    call: Required[int]
    ask: Required[CodeRequest]


class FunctionWithdraws(TypedDict, total=False):
    """Gives up what a running function has asked for."""

    call: Required[int]
    # The id of the `function.ask`.
    id: Required[int]


class FunctionProgress(TypedDict, total=False):
    """Reports how a running function is getting on."""

    call: Required[int]
    message: Required[str]
    # How much is done.
    progress: float | None
    total: float | None


class Cancel(TypedDict, total=False):
    """Stops the work of a request. Either side may send it, for a request of its own."""

    # The request's id.
    id: Required[int]
    # The client is shutting down, and nobody has asked for the stop. So the run is due to be resumed.
    due: bool


class FunctionReturned(TypedDict, total=False):
    """What a function has returned."""

    value: Any

SchemaSource: TypeAlias = str | dict[str, Any]

ServerToolType: TypeAlias = Literal["web_search", "web_fetch", "code_execution", "image_generation"]


class ServerTool(TypedDict, total=False):
    """A tool that the provider runs itself."""

    # Which tool it is.
    tool_type: Required[ServerToolType]
    # The most calls in one reply.
    max_uses: int | None
    # The only domains that it may reach.
    allowed_domains: list[str]
    # Domains that it may not reach.
    blocked_domains: list[str]


class BeforeCall(TypedDict, total=False):
    # The tool's name. It need not be one that the model is offered.
    tool: Required[str]
    # Its arguments. One whose whole value is `$input`, or `$field`, takes that field of the input.
    args: dict[str, Any]

ReasoningEffort: TypeAlias = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class AgentKeys(TypedDict, total=False):
    """The keys of an agent file, apart from `tools`."""

    # Default: the file's name without its ending.
    name: str | None
    # What the agent does.
    description: str | None
    # Whether it is kept from the clients of a server and from editors. Other agents can call it.
    private: bool
    # A model's id, `provider:name`, or a list of a model and its fallbacks. `--model` overrides it.
    model: str | list[str] | None
    # In place of `model`: globs, one of which the model's id must match, ignoring case.
    compatible_models: list[str] | None
    # Tools that the agent does not get, whatever else gives them.
    disallowedTools: list[str] | str
    # Whether the model looks tools up when it needs them, rather than being sent them all.
    tool_search: bool
    # Whether the AGENTS.md files of the working folder's repository join the instructions.
    agents_md: bool
    # The variables that `{{name}}` can refer to in the instructions, with their defaults. One whose
    # default is null must be set with `--var`.
    variables: dict[str, Any]
    # Built-in toolsets, other agents and MCP servers, by name.
    toolsets: list[str]
    # The JSON Schema of the agent's input, or the path of a file that holds it.
    input_schema: SchemaSource | None
    # In place of `input_schema`: a Python class, as `file.py:Class` or `module.Class`.
    input_model_ref: str | None
    # The JSON Schema of the agent's answer, or the path of a file that holds it.
    output_schema: SchemaSource | None
    # Tools that the provider runs itself.
    server_side_tools: list[ServerTool]
    # Tool calls that run ahead of the first model turn. Their results go in front of the input.
    before: list[BeforeCall]
    # The model's context window, in tokens.
    context_window: int | None
    # The sampling temperature; 0 always takes the likeliest token.
    temperature: float | None
    # The most tokens in one reply.
    max_output_tokens: int | None
    # How long a reasoning model thinks.
    reasoning_effort: ReasoningEffort | None
