// Written by sdks/generate.py from `llm-do schema`. Do not edit.

export const PROTOCOL = 1;
export const MAX_MESSAGE_BYTES = 67108864;

/** Agrees on the protocol. It is the first request, and the next need not wait for its answer. */
export interface Initialize {
  /** The version that the client speaks. */
  protocol: number;
  /** The client's name, which is recorded with its answers to approvals. */
  client?: string | null;
}

/** A function of the client's, as a tool. */
export interface FunctionDefinition {
  name: string;
  description?: string;
  /** The JSON Schema of its arguments, which are an object. */
  parameters: Record<string, unknown>;
  /** It has no side effects. */
  read_only?: boolean;
  /** It does no harm if it runs again from its start, after it has made calls. */
  repeatable?: boolean;
  needs_approval?: boolean;
  /** Any text that changes when its code does. A batch's rows are out of date after a change. */
  version?: string;
  /** The file that has its code, which sandboxed commands may then not change. */
  file?: string | null;
}

/** An approval rule: `tool`, `tool(pattern)` or `tool(=exact text)`. The tool's name may hold `*`. */
export type Rule = string;

/** Rules and limits. Each is the command's flag of that name. */
export interface Settings {
  /** Run every call without asking. */
  approve_all?: boolean | null;
  /** Refuse every call that needs approval. */
  reject_all?: boolean | null;
  /** Run matching calls without asking. */
  allow?: Array<Rule>;
  /** Refuse matching calls, even if something else allows them. */
  deny?: Array<Rule>;
  /** The values of the agents' variables. */
  variables?: Record<string, string>;
  /** The most model turns in one agent call. */
  max_turns?: number | null;
  /** The most retries of a model request that fails. */
  max_retries?: number | null;
  /** How deep agents may be nested, counting the entry agent as 1. */
  max_depth?: number | null;
  /** How often an agent may repeat a call and get the same result; 0 is no limit. */
  max_repeats?: number | null;
  /** The most tokens that the task may use. */
  max_tokens?: number | null;
  /** The most that the task may cost, in US dollars. */
  max_cost?: number | null;
  /** The time limit for the run, in seconds. */
  timeout?: number | null;
  /** The most model requests at once in the run. */
  max_concurrency?: number | null;
  /** The most called agents that may be running at once. */
  max_agents?: number | null;
  /** Do not ask before something that may repeat a side effect. */
  repeat_effects?: boolean | null;
  /** Go on from a run that had another folder or project, or functions that are missing now. */
  accept_changes?: boolean | null;
}

/** Loads a project. Requests that name it need not wait for the answer. If it does not load, each of them tries again. */
export interface OpenProject {
  /** A number of the client's choice, by which later requests name it. */
  project: number;
  /** A project's folder, its project.json, or one agent's file. */
  path?: string | null;
  /** In place of a path: agents, each with `instructions` and the keys of an agent file. The first is the entry agent. */
  agents?: Array<Record<string, unknown>>;
  /** The client's functions. Agents list them under `tools`, and the entry agent gets the others. */
  functions?: Array<FunctionDefinition>;
  /** Whose runs these are, such as a tenant's id. A project lists, answers and goes on with only the runs that had the same. */
  scope?: string | null;
  /** The entry agent. */
  agent?: string | null;
  /** The model for every agent. */
  model?: string | null;
  /** The fallback models for every agent. */
  fallback_models?: Array<string>;
  /** Dotenv files, which set the variables that the environment lacks. */
  env_files?: Array<string>;
  /** For each of its runs. */
  settings?: Settings;
}

/** Stops a project's runs so that they are due to be resumed, and ends its MCP servers and its Python. */
export interface CloseProject {
  project: number;
}

/** Identifies a run. It is globally unique. */
export type RunId = string;

/** What every new run has. */
export interface NewRun {
  project: number;
  /** Its id: 32 random digits in lower-case hexadecimal, which the client chooses. */
  run_id: RunId;
  /** Whether its events are sent. */
  events?: boolean;
  /** Whether the client is sent `approval.ask`. If not, the run stops to wait for an answer. */
  asks?: boolean;
  /** The JSON Schema of the answer, in place of any that the agent has. */
  output_schema?: unknown;
  /** They apply over the project's. */
  settings?: Settings;
}

/** Starts a task, and answers when its run has ended. */
export interface StartRun {
  run: NewRun;
  /** The prompt, or the object that the agent's `input_schema` describes. Default: the project's `entry.args`. */
  input?: unknown;
  /** The paths of files for the model, absolute or from the project's folder. */
  attachments?: Array<string>;
  /** A run whose conversation it continues. */
  after?: string | null;
}

/** Goes on with a task that has stopped, and answers when the new run has ended. */
export interface ResumeRun {
  run: NewRun;
  /** Any run of the task. */
  of: string;
}

/** Answers a task's input again with the project's files as they are now, and reuses what has not changed. */
export interface RerunRun {
  run: NewRun;
  /** Any run of the task. */
  of: string;
  /** Reuse no reply. */
  fresh?: boolean;
  /** Ask the models anew from this step on. */
  from_step?: string | null;
  /** First put the files back as the earlier task found them. */
  restore_files?: boolean;
}

/** The status of a stored run. */
export type StoredStatus = "running" | "interrupted" | "completed" | "error" | "cancelled" | "paused";

/** Lists stored runs, newest first. */
export interface ListRuns {
  /** Only those of this project's folder, entry agent and scope. */
  project?: number | null;
  /** Only those that the project's program is to resume: a crash or a shutdown has cut them off, or they have been answered. It goes with no other filter. */
  due?: boolean;
  /** Only those that wait for an approval. */
  waiting?: boolean;
  /** Only those with this status. */
  status?: StoredStatus | null;
  /** Only those whose input has this text. */
  search?: string | null;
  /** Only the newest this many. */
  limit?: number | null;
}

export type StepId = string;

/** The answer to an approval. */
export type Answer = { decision: "approve"; values?: Record<string, unknown> | null; } | { decision: "deny"; reason?: string | null; } | { decision: "later"; };

/** Answers a call that waits. A live run goes on at once. For one that has stopped, the answer is stored until the run is resumed. */
export interface AnswerRun {
  /** If this is given, the run must be one of that project's. */
  project?: number | null;
  run: string;
  /** The call's `id`. It may be left out if only one waits. */
  call?: StepId | null;
  answer: Answer;
  /** Who has answered, for the record. Default: the account of the process. */
  user?: string | null;
}

/** Sends a live run's entry agent a message. The result is false if the run can no longer take it. */
export interface SteerRun {
  /** If this is given, the run must be one of that project's. */
  project?: number | null;
  run: string;
  text: string;
}

/** Cancels a run's task for good, in whichever state it is. */
export interface CancelTask {
  /** If this is given, the run must be one of that project's. */
  project?: number | null;
  run: string;
}

/** All but the last two are the flags of `llm-do batch`. */
export interface BatchOptions {
  /** How many rows run at once. Default: 8. */
  jobs?: number | null;
  /** Makes a row's prompt from its columns, as in `Greet {{name}}`. */
  template?: string | null;
  /** The column that identifies rows. */
  key?: string | null;
  /** Run the rows that have failed, and no others. */
  retry_failed?: boolean;
  /** Keep the answers that are out of date. */
  keep_done?: boolean;
  /** Leave out the rows that give no valid input. */
  skip_bad_rows?: boolean;
  /** Attach the files that the column `attachments` names. Without this, such a row fails. */
  read_attachments?: boolean;
  /** Any text for the state of what the functions read, such as a database. The rows are out of date once it has changed. */
  version?: string | null;
}

/** Does what `llm-do batch` does, with the project's files as they are now. */
export interface RunBatch {
  project: number;
  /** The path of the data. */
  data: string;
  /** The path of the results, which identifies the batch. */
  out: string;
  /** Whether the client is sent `approval.ask`. If not, a row stops to wait for an answer. */
  asks?: boolean;
  /** The JSON Schema of each answer, in place of any that the agent has. */
  output_schema?: unknown;
  /** Texts by any names, such as digests of what the functions read. The rows are out of date once one of them has changed. A name with ``function `NAME` `` in it is about that function. */
  depends_on?: Record<string, string>;
  options?: BatchOptions;
  /** `max_cost` and `max_tokens` are for all rows together. */
  settings?: Settings;
}

/** Each is the flag of `llm-do eval` of that name. */
export interface EvalOptions {
  /** How many trials run at once. Default: 8. */
  jobs?: number | null;
  /** The models to test. Default: the agents' own. */
  models?: Array<string>;
  /** The model for every judge. */
  judge_model?: string | null;
  /** Only the cases whose name has this in it. */
  filter?: string | null;
  /** The trials of each case with each model. Default: 1. */
  repeat?: number | null;
  /** The share of its trials that each model must pass, from 0 to 1. */
  threshold?: number | null;
  /** The eval to compare with: its id, `last`, or a report's file. */
  baseline?: string | null;
  /** Fail if it is worse than the baseline. */
  fail_if_worse?: boolean;
  /** The eval whose replies are taken where nothing has changed. */
  reuse?: string | null;
  /** Go on with the same eval after an interruption, or for its trials that had errors. */
  resume?: boolean;
}

/** Does what `llm-do eval` does, with the project's files as they are now. */
export interface RunEval {
  project: number;
  /** Eval files, or folders of them. Default: the project's own. */
  files?: Array<string>;
  /** In place of files: cases, as an eval file has them. */
  cases?: Array<unknown> | null;
  /** As for a batch. Once one of them has changed, the eval is resumed only with `accept_changes`. */
  depends_on?: Record<string, string>;
  /** Whether the client is sent `approval.ask`. If not, a trial that needs an approval is an error. */
  asks?: boolean;
  options?: EvalOptions;
  /** `max_cost` and `max_tokens` are for all cases together. */
  settings?: Settings;
}

/** What a function asks of its run. */
export type CodeRequest = { agent: { name: string; input: unknown; }; } | { tool: { name: string; args: unknown; }; } | { approval: { reason: string; }; } | { step: { name: string; }; } | { step_end: { ticket: number; value?: unknown; error?: string | null; }; };

/** A running function calls an agent or a tool, asks a person, or has a step recorded. */
export interface FunctionAsks {
  /** The `call` of its `function.call`. */
  call: number;
  ask: CodeRequest;
}

/** Gives up what a running function has asked for. */
export interface FunctionWithdraws {
  call: number;
  /** The id of the `function.ask`. */
  id: number;
}

/** Reports how a running function is getting on. */
export interface FunctionProgress {
  call: number;
  message: string;
  /** How much is done. */
  progress?: number | null;
  total?: number | null;
}

/** Stops the work of a request. Either side may send it, for a request of its own. */
export interface Cancel {
  /** The request's id. */
  id: number;
  /** The client is shutting down, and nobody has asked for the stop. So the run is due to be resumed. */
  due?: boolean;
}

/** What a function has returned. */
export interface FunctionReturned {
  value?: unknown;
}

export type SchemaSource = string | Record<string, unknown>;

/** What a [`ServerTool`] does. */
export type ServerToolType = "web_search" | "web_fetch" | "code_execution" | "image_generation";

/** A tool that the provider runs itself. */
export interface ServerTool {
  /** Which tool it is. */
  tool_type: ServerToolType;
  /** The most calls in one reply. */
  max_uses?: number | null;
  /** The only domains that it may reach. */
  allowed_domains?: Array<string>;
  /** Domains that it may not reach. */
  blocked_domains?: Array<string>;
}

export interface BeforeCall {
  /** The tool's name. It need not be one that the model is offered. */
  tool: string;
  /** Its arguments. One whose whole value is `$input`, or `$field`, takes that field of the input. */
  args?: Record<string, unknown>;
}

/** How long a reasoning model thinks before it answers. */
export type ReasoningEffort = "none" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";

/** The keys of an agent file, apart from `tools`. */
export interface AgentKeys {
  /** Default: the file's name without its ending. */
  name?: string | null;
  /** What the agent does. */
  description?: string | null;
  /** Whether it is kept from the clients of a server and from editors. Other agents can call it. */
  private?: boolean;
  /** A model's id, `provider:name`, or a list of a model and its fallbacks. `--model` overrides it. */
  model?: string | Array<string> | null;
  /** In place of `model`: globs, one of which the model's id must match, ignoring case. */
  compatible_models?: Array<string> | null;
  /** Tools that the agent does not get, whatever else gives them. */
  disallowedTools?: Array<string> | string;
  /** Whether the model looks tools up when it needs them, rather than being sent them all. */
  tool_search?: boolean;
  /** Whether the AGENTS.md files of the working folder's repository join the instructions. */
  agents_md?: boolean;
  /** The variables that `{{name}}` can refer to in the instructions, with their defaults. One whose default is null must be set with `--var`. */
  variables?: Record<string, unknown>;
  /** Built-in toolsets, other agents and MCP servers, by name. */
  toolsets?: Array<string>;
  /** The JSON Schema of the agent's input, or the path of a file that holds it. */
  input_schema?: SchemaSource | null;
  /** In place of `input_schema`: a Python class, as `file.py:Class` or `module.Class`. */
  input_model_ref?: string | null;
  /** The JSON Schema of the agent's answer, or the path of a file that holds it. */
  output_schema?: SchemaSource | null;
  /** Tools that the provider runs itself. */
  server_side_tools?: Array<ServerTool>;
  /** Tool calls that run ahead of the first model turn. Their results go in front of the input. */
  before?: Array<BeforeCall>;
  /** The model's context window, in tokens. */
  context_window?: number | null;
  /** The sampling temperature; 0 always takes the likeliest token. */
  temperature?: number | null;
  /** The most tokens in one reply. */
  max_output_tokens?: number | null;
  /** How long a reasoning model thinks. */
  reasoning_effort?: ReasoningEffort | null;
}

/** The process is ready. */
export interface Initialized {
  /** The version of the protocol. */
  protocol: number;
  /** The version of llm-do. */
  version: string;
}

/** The project has loaded. */
export interface ProjectOpened {
  /** The names of its agents, with the entry agent first. */
  agents: Array<string>;
}

/** How a run has ended. */
export type Ending = "completed" | "waiting" | "error" | "cancelled";

/** Tokens and their price. */
export interface TokenUsage {
  /** Tokens read, cached ones included. */
  input_tokens: number;
  /** The part of them that came from a cache. */
  cached_tokens: number;
  /** Tokens written. */
  output_tokens: number;
  /** The price in US dollars; null if unknown. */
  cost_usd: number | null;
}

/** The kind of a run's failure. */
export type ErrorCode = "invalid_project" | "invalid_input" | "model_error" | "context_overflow" | "refusal" | "invalid_output" | "limit" | "needs_approval" | "toolset_error" | "code_error" | "output_error" | "internal";

/** Why a run failed. */
export interface ErrorInfo {
  /** For a program to tell failures apart. */
  code: ErrorCode;
  /** For a person: the cause, and the fix where there is one. */
  message: string;
  /** With the code `needs_approval`: why a hook wants a person to be asked, if one does. */
  hook_reason?: string | null;
  /** With the code `needs_approval`: why a rerun wants a person to be asked, if it does. */
  rerun_reason?: string | null;
}

/** A call that waits for an approval. */
export interface WaitingCall {
  /** Its step, by which it is answered. */
  id: StepId;
  tool: string;
  args: unknown;
  agent: string;
  /** Why a hook asks, if one does. */
  hook_reason?: string | null;
  /** Why a rerun or a resume asks, if it does. */
  rerun_reason?: string | null;
}

/** How a run has ended. */
export interface RunEnded {
  /** The task's newest run. A resume that could get no further starts none, and names the last. */
  run_id: RunId;
  status: Ending;
  /** The answer, if it has completed. */
  text: string | null;
  /** Whether that is JSON of an output schema. */
  is_json: boolean;
  /** What all the task's runs have used. */
  usage: TokenUsage;
  /** What went wrong, if it has failed. */
  error: ErrorInfo | null;
  /** The calls that wait for an approval. */
  waiting_for: Array<WaitingCall>;
  warnings: Array<string>;
}

/** A stored run, as `llm-do runs list --json` has it. */
export interface StoredRun {
  run_id: RunId;
  status: StoredStatus;
  /** In Unix milliseconds. */
  started_at: number;
  agent: string;
  /** The start of its input. */
  prompt: string;
  duration_ms: number;
  /** Null while it is running, as are the next two. */
  input_tokens: number | null;
  output_tokens: number | null;
  cost_usd: number | null;
  resumed_from: RunId | null;
  rerun_of: RunId | null;
  folder: string;
  project: string;
  /** This and the next two include the runs that it resumes. */
  task_input_tokens: number;
  task_output_tokens: number;
  task_cost_usd: number | null;
  /** Whether its changes to files have been undone. */
  undone: boolean;
  waiting_for: Array<WaitingCall>;
}

/** Stored runs. */
export interface RunList {
  runs: Array<StoredRun>;
}

/** It was cancelled, its budget is used up, or a fault would make all the rest fail. */
export type StopCause = "cancelled" | "budget" | "fault";

/** Why a batch or an eval has stopped early. */
export interface Stopped {
  cause: StopCause;
  message: string;
}

/** A batch has ended, and its output has the rows' results. */
export interface BatchEnded {
  /** False if it was cancelled before it had touched its output. */
  has_begun: boolean;
  /** What the rows have used. */
  usage: TokenUsage;
  /** Set if it has stopped before every row had run. */
  stopped: Stopped | null;
}

/** A trial that has failed, or had an error. */
export interface EvalFailure {
  /** The name of its case. */
  case: string;
  model: string;
  run_id: RunId | null;
  output: string | null;
  /** Its error, or the first check that it has failed. */
  reason: string;
}

/** An eval has ended. It has either `stopped`, or a `report`. */
export interface EvalEnded {
  stopped: Stopped | null;
  /** Why it has not passed. Null if it has. */
  shortfall: string | null;
  failures: Array<EvalFailure>;
  /** What `llm-do eval --json` prints. */
  report: unknown;
}

/** Calls a function of the client's. An error's `message` goes to the model. An error of the kind `unknown_outcome` says that the function may have had its effect. */
export interface CallFunction {
  /** The request for the run, the batch or the eval that makes the call. */
  request: number;
  run_id: RunId;
  /** The number by which the function names this call while it runs. */
  call: number;
  name: string;
  /** They suit its `parameters`. */
  args: unknown;
}

/** A running tool's question to the user. */
export interface Form {
  /** The question. */
  message: string;
  /** The JSON Schema of the answer: an object whose fields are texts, numbers, booleans or choices. */
  schema: unknown;
}

/** A call that needs an approval, or a running tool's question. */
export interface Approval {
  run_id: RunId;
  /** Its step. */
  id: StepId;
  tool: string;
  args: unknown;
  /** What the call would do, in words. */
  description: string;
  /** The agents from the entry agent down to the one that makes the call. */
  agent_path: Array<string>;
  /** For a write: the file's text now, if it exists. */
  old_text: string | null;
  /** For a write: the text that the file would have. */
  new_text: string | null;
  /** Why a hook asks, if one does. */
  hook_reason: string | null;
  /** Why a rerun or a resume asks, if it does. */
  rerun_reason: string | null;
  /** Set if it is a question, whose answer may have `values`. */
  question: Form | null;
}

/** Asks whether a call may run. An error counts as the answer `later`. */
export interface AskApproval {
  /** The request for the run, the batch or the eval that asks. */
  request: number;
  approval: Approval;
}

/** How far a batch or an eval is. It is sent at the start, and after each row or trial. */
export interface Progress {
  request: number;
  total: number;
  ended: number;
  /** How many of those have failed, or had an error. */
  failed: number;
  /** How many of them wait for an approval. */
  waiting: number;
  usage: TokenUsage;
}

/** Something that the user should know, and that no event of a run has. */
export interface Warning {
  message: string;
}

/** Why a request has failed. */
export type FaultKind = "usage" | "invalid_project" | "no_such_run" | "conflict" | "mismatch" | "storage" | "cancelled" | "failed" | "denied" | "unknown_outcome" | "internal";

/** The `data` of an error. */
export interface FaultData {
  kind: FaultKind;
}

/** The status of a run. */
export type RunStatus = "running" | "awaiting_ui" | "completed" | "error" | "cancelled";

/** A file that went to a model, without its content. */
export interface FileInfo {
  /** Its path or label. */
  name: string;
  /** Such as `image/png`. */
  media_type: string;
}

/** How an agent call ended. */
export type AgentStatus = "completed" | "error" | "cancelled";

export type MessageId = string;

/** What executes a tool. An MCP tool that is named `web_search` is still `mcp`. */
export type ToolKind = "function" | "mcp" | "file_search" | "web_search";

export type ApprovalId = string;

/** A way to answer a request for approval. */
export type AnswerChannel = "terminal" | "command" | "web" | "stdin" | "editor" | "mcp_client" | "server_client" | "rule" | "program" | "other";

/** Who answered a request for approval, and from where. */
export interface Answerer {
  /** The way that the answer came. */
  via: AnswerChannel;
  /** The account of the process that took the answer. For a server's client, the user that it named. */
  user?: string | null;
  /** The machine of that process. */
  host?: string | null;
  /** The name that an editor or another client gave itself. */
  client?: string | null;
}

/** A command that has exited with a code other than 0. */
export interface FailedCommand {
  /** The code. */
  exit_code: number;
  /** The last line of its stdout and then that of its stderr, of those that it wrote to. A background job has one line for both. */
  last_lines: Array<string>;
}

/** How a step ended. */
export type StepStatus = "completed" | "error";

/** Why a step did not complete. */
export type StepFailure = "failed" | "denied" | "needs_approval" | "limit" | "cancelled" | "paused";

/** A kind of mistake in a model's reply that the runtime repairs. */
export type RepairKind = "arguments" | "thinking" | "tool_call" | "answer";

/** When a hook runs. The names are those of a `hooks` block. */
export type HookPoint = "SessionStart" | "UserPromptSubmit" | "PreToolUse" | "PostToolUse" | "Stop" | "SubagentStop" | "PreCompact";

/** What a hook has decided. */
export type HookDecision = "allow" | "ask" | "block";

/** Where the result of a call that was not executed is from. */
export type ResultSource = "recorded" | "given";

/** The run's status. The first line and the last are one of these. */
export interface RunStatusEvent {
  type: "run_status";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The status from now on. */
  status: RunStatus;
  /** On the first line: the version of this protocol. */
  protocol?: number | null;
  /** In the first event of a rerun: the newest run of the task that it reruns. */
  rerun_of?: RunId | null;
  /** On the last line: what the whole run used. */
  usage?: TokenUsage | null;
  /** On the last line: how long the run took. */
  duration_ms?: number | null;
  /** With the status `error`: what went wrong. */
  error?: ErrorInfo | null;
  /** On the last line: the run has stopped only because a call waits for an answer, and goes on once it has one. */
  waiting?: boolean;
}

/** How much of the entry agent's window is free. */
export interface RunContextEvent {
  type: "run_context";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** From 0 to 100, rounded down. */
  context_left_percent: number;
}

/** The agent's input. */
export interface UserMessageEvent {
  type: "user_message";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  content: string;
  attachments?: Array<FileInfo>;
}

/** An agent call begins. */
export interface AgentStartEvent {
  type: "agent_start";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  model: string;
}

/** It ends. `usage` counts its own requests, not those of agents that it called. */
export interface AgentCompleteEvent {
  type: "agent_complete";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  model: string;
  status: AgentStatus;
  duration_ms: number;
  usage: TokenUsage;
}

/** More of a reply's text. */
export interface TextDeltaEvent {
  type: "text_delta";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  message_id: MessageId;
  delta: string;
}

/** More of a reply's reasoning. */
export interface ReasoningDeltaEvent {
  type: "reasoning_delta";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  message_id: MessageId;
  delta: string;
}

/** A reply's whole text. */
export interface TextEvent {
  type: "text";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  message_id: MessageId;
  content: string;
}

/** A tool call begins. `step_number` counts from 1 across the run. A call that code makes has `within_step_id`, the step of that code. A workflow may give a call a `phase`, which groups it with others of that step, and a `label` as its name. `is_entry` says that the agent is code, such as a workflow, and that this step is its whole call. */
export interface StepStartEvent {
  type: "step_start";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  step_id: StepId;
  title: string;
  step_number: number;
  within_step_id?: StepId | null;
  phase?: string | null;
  label?: string | null;
  is_entry?: boolean;
}

/** The step's tool and arguments. */
export interface ToolCallEvent {
  type: "tool_call";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  step_id: StepId;
  tool: string;
  kind: ToolKind;
  args: unknown;
  tool_call_id: string;
}

/** The step waits for an approval. A write has `new_text`, and `old_text` if the file exists. `rule` is what a yes for the whole run would allow. `hook_reason` is why a hook asks, and `rerun_reason` is why a rerun does. */
export interface ApprovalRequestEvent {
  type: "approval_request";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  step_id: StepId;
  approval_id: ApprovalId;
  tool: string;
  args: unknown;
  description: string;
  agent_path: Array<string>;
  rule?: string | null;
  old_text?: string | null;
  new_text?: string | null;
  hook_reason?: string | null;
  rerun_reason?: string | null;
}

/** The wait for an approval has ended, with an answer or because the run has stopped. An answer has `answered_by`. */
export interface ApprovalResultEvent {
  type: "approval_result";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  step_id: StepId;
  approval_id: ApprovalId;
  tool: string;
  approved: boolean;
  answered_by?: Answerer | null;
}

/** A running tool's output or progress. */
export interface ToolProgressEvent {
  type: "tool_progress";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  step_id: StepId;
  tool: string;
  message: string;
  progress?: number | null;
  total?: number | null;
}

/** The step's result: a string, or any other JSON. A command that exits with a code other than 0 is no error, and has `failed_command`. */
export interface ToolResultEvent {
  type: "tool_result";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  step_id: StepId;
  tool: string;
  result: unknown;
  tool_call_id: string;
  is_error: boolean;
  attachments?: Array<FileInfo>;
  failed_command?: FailedCommand | null;
}

/** The step ends. `duration_ms` leaves out the wait for approval. */
export interface StepCompleteEvent {
  type: "step_complete";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  step_id: StepId;
  tool: string;
  status: StepStatus;
  duration_ms: number;
  reason?: StepFailure | null;
  failed_command?: FailedCommand | null;
}

/** What one model request used. */
export interface UsageEvent {
  type: "usage";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  model: string;
  /** Tokens read, cached ones included. */
  input_tokens: number;
  /** The part of them that came from a cache. */
  cached_tokens: number;
  /** Tokens written. */
  output_tokens: number;
  /** The price in US dollars; null if unknown. */
  cost_usd: number | null;
  duration_ms: number;
}

/** A request failed and will be made again. Discard the deltas of `message_id`. */
export interface RetryEvent {
  type: "retry";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  attempt: number;
  delay_ms: number;
  reason: string;
  message_id: MessageId;
}

/** Older history is being summarised. */
export interface CompactionStartEvent {
  type: "compaction_start";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
}

/** The compaction has ended. `compacted` is false if it failed. */
export interface CompactionCompleteEvent {
  type: "compaction_complete";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  compacted: boolean;
}

/** A local model's download. */
export interface ModelLoadingEvent {
  type: "model_loading";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  model: string;
  done_bytes: number;
  total_bytes: number;
}

/** The wait for a reply begins. */
export interface ModelRequestEvent {
  type: "model_request";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  model: string;
  message_id: MessageId;
}

/** The model declined, and the agent call fails. */
export interface RefusalEvent {
  type: "refusal";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  content: string;
}

/** Something is wrong, but the run goes on. */
export interface WarningEvent {
  type: "warning";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  message: string;
}

/** The run's answer. Once, and only in a run that completed. */
export interface FinalEvent {
  type: "final";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  content: string;
}

/** Sent instead of `approval_result` when the answer is deferred and the step pauses. */
export interface ApprovalDeferredEvent {
  type: "approval_deferred";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  step_id: StepId;
  approval_id: ApprovalId;
  tool: string;
}

/** The run resumes the task of earlier runs, which have used `earlier_usage` on it. */
export interface TaskResumedEvent {
  type: "task_resumed";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  earlier_usage: TokenUsage;
}

/** The request for `message_id` waits about `delay_ms`, to keep within a rate limit. */
export interface RateLimitEvent {
  type: "rate_limit";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  model: string;
  message_id: MessageId;
  delay_ms: number;
}

/** The model `from` is unavailable, and the agent goes on with `to`. */
export interface ModelFallbackEvent {
  type: "model_fallback";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  from: string;
  to: string;
  reason: string;
}

/** A mistake in the last reply was repaired. `detail` says how. */
export interface RepairEvent {
  type: "repair";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  kind: RepairKind;
  detail: string;
}

/** The user has sent a message during the run. It waits for the entry agent's next request. */
export interface SteerEvent {
  type: "steer";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  content: string;
  attachments?: Array<FileInfo>;
}

/** The model is sent all the `steer` messages that were waiting. */
export interface SteerDeliveredEvent {
  type: "steer_delivered";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
}

/** A command that outlives its step has started, written something or ended. */
export interface BackgroundEvent {
  type: "background";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  /** Counts from 1 across a run, or across a chat. */
  job: number;
  /** The command line. */
  command: string;
  /** When it started, in Unix milliseconds. */
  started_at_ms: number;
  /** The newest line of its output. */
  last_line: string;
  /** Null while it is running. */
  exit_code: number | null;
}

/** The agent has been given these instruction files, such as AGENTS.md. */
export interface InstructionsEvent {
  type: "instructions";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  files: Array<string>;
}

/** A hook begins. */
export interface HookStartEvent {
  type: "hook_start";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  /** When it runs. */
  point: HookPoint;
  /** The hook's name. For a command hook, that is its command line. */
  hook: string;
  /** The step whose call it is about. */
  step_id?: StepId | null;
}

/** A hook has ended. A hook that the run's end cuts off has no such event. */
export interface HookCompleteEvent {
  type: "hook_complete";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  /** When it runs. */
  point: HookPoint;
  /** The hook's name. For a command hook, that is its command line. */
  hook: string;
  /** The step whose call it is about. */
  step_id?: StepId | null;
  /** The hook's decision. */
  decision?: HookDecision | null;
  /** The reason for the decision. */
  reason?: string | null;
  /** New arguments for the call. */
  args?: unknown;
  /** After a call: what replaces its result. */
  output?: unknown;
  /** `output` is no result, and only says that there is none. Code gets it as an error. */
  withholds?: boolean;
  /** The run ends, with `reason` as its error. */
  stops_run?: boolean;
  /** Text for the model, which it gets with the prompt or the result. */
  context?: string | null;
  /** Text for the user. */
  notice?: string | null;
  duration_ms: number;
}

/** The `approval_request` that follows is a running tool's question, and its answer may have values. */
export interface QuestionEvent {
  type: "question";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  step_id: StepId;
  approval_id: ApprovalId;
  /** The question. */
  message: string;
  /** The JSON Schema of the answer: an object whose fields are texts, numbers, booleans or choices. */
  schema: unknown;
}

/** In a rerun: the reply that the next `usage` is for is an earlier task's, and cost nothing. When a model wrote it, it used `saved` and took `saved_ms`. */
export interface ReplyReusedEvent {
  type: "reply_reused";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  saved: TokenUsage;
  saved_ms: number;
}

/** In a rerun: the step's tool is not executed, and its result is `recorded` or `given`. */
export interface CallReusedEvent {
  type: "call_reused";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  step_id: StepId;
  tool: string;
  source: ResultSource;
}

/** In a rerun: why the agent's next request is made anew or, with `step_id`, that call. */
export interface NotReusedEvent {
  type: "not_reused";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  step_id?: StepId | null;
  reason: string;
}

/** The request for `message_id` has got no reply, although a `usage` before this may have billed it. There is no `error` if the run was stopped. */
export interface RequestFailedEvent {
  type: "request_failed";
  run_id: RunId;
  /** 0, 1, 2, … with no gap. */
  seq: number;
  /** Unix milliseconds. */
  timestamp: number;
  /** The agent's name. */
  agent: string;
  /** 0 for the entry agent. */
  depth: number;
  /** The step that called this agent; null for the entry agent. */
  parent_step_id: StepId | null;
  message_id: MessageId;
  error?: string | null;
}

export type RunEvent = RunStatusEvent | RunContextEvent | UserMessageEvent | AgentStartEvent | AgentCompleteEvent | TextDeltaEvent | ReasoningDeltaEvent | TextEvent | StepStartEvent | ToolCallEvent | ApprovalRequestEvent | ApprovalResultEvent | ToolProgressEvent | ToolResultEvent | StepCompleteEvent | UsageEvent | RetryEvent | CompactionStartEvent | CompactionCompleteEvent | ModelLoadingEvent | ModelRequestEvent | RefusalEvent | WarningEvent | FinalEvent | ApprovalDeferredEvent | TaskResumedEvent | RateLimitEvent | ModelFallbackEvent | RepairEvent | SteerEvent | SteerDeliveredEvent | BackgroundEvent | InstructionsEvent | HookStartEvent | HookCompleteEvent | QuestionEvent | ReplyReusedEvent | CallReusedEvent | NotReusedEvent | RequestFailedEvent;

/** The client's requests. */
export interface Requests {
  "initialize": { params: Initialize; result: Initialized };
  "project.open": { params: OpenProject; result: ProjectOpened };
  "project.close": { params: CloseProject; result: null };
  "run.start": { params: StartRun; result: RunEnded };
  "run.resume": { params: ResumeRun; result: RunEnded };
  "run.rerun": { params: RerunRun; result: RunEnded };
  "runs.list": { params: ListRuns; result: RunList };
  "runs.answer": { params: AnswerRun; result: null };
  "runs.steer": { params: SteerRun; result: boolean };
  "runs.cancel": { params: CancelTask; result: null };
  "batch.run": { params: RunBatch; result: BatchEnded };
  "eval.run": { params: RunEval; result: EvalEnded };
  "function.ask": { params: FunctionAsks; result: unknown };
}
