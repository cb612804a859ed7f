/** What the library throws. A run that its `signal` has stopped throws the signal's reason. */

import type { RunEnded, TokenUsage, WaitingCall } from "./protocol.js";

/** The base of all of them. */
export class LlmDoError extends Error {
  override name = this.constructor.name;
}

/** An argument is wrong, or a file that it names. */
export class UsageError extends LlmDoError {}

/** The project does not load. */
export class ProjectError extends LlmDoError {}

/** No run of that id is stored. */
export class NoSuchRun extends LlmDoError {}

/** The task's state forbids it: the task is running, cancelled or answered already, say. */
export class Conflict extends LlmDoError {}

/** The run was another project's, or had functions that are missing here. */
export class Mismatch extends LlmDoError {}

/** The stored runs cannot be read or written. */
export class StorageError extends LlmDoError {}

/** The `llm-do` process cannot be started, or has ended. The next call starts another. */
export class ProcessError extends LlmDoError {}

/** A run has ended without an answer. */
export class RunError extends LlmDoError {
  readonly run_id: string;
  /** That of its last event. */
  readonly code: string;
  readonly usage: TokenUsage;
  readonly warnings: string[];

  constructor(message: string, ended: RunEnded, options?: ErrorOptions & { code?: string }) {
    super(message, options);
    this.run_id = ended.run_id;
    this.code = options?.code ?? ended.error?.code ?? ended.status;
    this.usage = ended.usage;
    this.warnings = ended.warnings;
  }
}

/** The input is not what the agent takes. */
export class InvalidInput extends RunError {}

/** The model could not be reached, has failed, or has declined. */
export class ModelError extends RunError {}

/** The answer does not suit the output schema. */
export class InvalidOutput extends RunError {}

/** The run has reached a limit, such as `maxCost`. */
export class LimitReached extends RunError {}

/** The run was stopped from outside. */
export class Cancelled extends RunError {}

/** The run has stopped, since calls need an approval. Answer them, and then resume it. */
export class Waiting extends RunError {
  readonly calls: WaitingCall[];

  constructor(message: string, ended: RunEnded, options?: ErrorOptions) {
    super(message, ended, options);
    this.calls = ended.waiting_for;
  }
}

/** A call that a tool has made through its context has failed. */
export class ToolError extends LlmDoError {}

/** A person, a rule or a hook has refused that call. */
export class Denied extends ToolError {}

/** That call was cut off, and may or may not have taken effect. */
export class UnknownOutcome extends ToolError {}

/** A step is done and will not run again, but its result is not JSON. */
export class UnrecordedResult extends LlmDoError {}
