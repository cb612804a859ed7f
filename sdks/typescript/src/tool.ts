/** The program's functions, and their link to the run that calls them. */

import { AsyncLocalStorage } from "node:async_hooks";
import { type Connection, RequestCancelled } from "./connection.js";
import { ProcessError, UnrecordedResult, UsageError } from "./errors.js";
import { toJson } from "./json.js";
import type { CallFunction, CodeRequest, FunctionDefinition } from "./protocol.js";
import { type Schema, toJsonSchema } from "./schema.js";

export interface Tool<Args = unknown> {
  name: string;
  /** What the model is told that it does. */
  description?: string;
  /** The schema of its arguments, which are an object. By default it has none. */
  parameters?: Schema<Args>;
  /** It has no side effects, so a resume may call it again. */
  readOnly?: boolean;
  /** It does no harm if it runs again from its start, after it has made calls through its context. */
  repeatable?: boolean;
  /** Its calls wait for a person's yes, unless a rule allows them. */
  needsApproval?: boolean;
  /** Its result goes to the model as JSON, and so does the message of an error that it throws. */
  execute(args: Args, context: CallContext): unknown;
}

/** Gives `execute` the type of `parameters`. */
export function tool<Args>(definition: Tool<Args>): Tool<Args> {
  return definition;
}

const KEYS = ["name", "description", "parameters", "readOnly", "repeatable", "needsApproval", "execute"];
const NO_PARAMETERS = { type: "object", properties: {}, additionalProperties: false };

export function describeTool(tool: Tool): FunctionDefinition {
  if (typeof tool?.execute !== "function" || typeof tool.name !== "string") {
    throw new UsageError("a tool is an object with a `name` and an `execute`; make one with `tool({...})`");
  }
  // A misspelt `needsApproval` must not let the tool run unasked.
  const unknown = Object.keys(tool).find((key) => !KEYS.includes(key));
  if (unknown)
    throw new UsageError(`the tool \`${tool.name}\` has \`${unknown}\`, which is none of ${KEYS.join(", ")}`);
  // JSON would drop a function, which other libraries take here.
  for (const mark of ["readOnly", "repeatable", "needsApproval"] as const) {
    if (tool[mark] !== undefined && typeof tool[mark] !== "boolean") {
      throw new UsageError(`\`${mark}\` of the tool \`${tool.name}\` must be true or false`);
    }
  }
  return {
    name: tool.name,
    description: tool.description,
    parameters: tool.parameters ? toJsonSchema(tool.parameters, `the tool \`${tool.name}\``) : NO_PARAMETERS,
    read_only: tool.readOnly,
    repeatable: tool.repeatable,
    needs_approval: tool.needsApproval,
    version: String(tool.execute),
  };
}

/** The context whose step's function is running. */
const inStep = new AsyncLocalStorage<CallContext>();
/** The only key of a step's record, if that holds just the reason why it lacks the result. */
const UNRECORDED = "$unrecorded";

/** Each call through it is a step of the run. On a resume, one that had finished returns its recorded result. */
export class CallContext {
  /** It is aborted when the run is cancelled, or stops to wait for an approval. */
  readonly signal: AbortSignal;
  readonly runId: string;
  readonly #connection: Connection;
  readonly #call: number;

  /** @internal */
  constructor(connection: Connection, call: CallFunction, signal: AbortSignal) {
    this.signal = signal;
    this.runId = call.run_id;
    this.#connection = connection;
    this.#call = call.call;
  }

  /** Reports how the tool is getting on. */
  progress(message: string, done?: number, total?: number): void {
    const params = { call: this.#call, message: String(message), progress: done, total };
    this.#connection.send({ method: "function.progress", params });
  }

  /** The agent's answer to a text, or to the object that its `input_schema` describes. */
  async callAgent(name: string, input: string | object): Promise<string> {
    return (await this.#ask({ agent: { name, input: toJson(input) } })) as string;
  }

  /** The result of one of the project's tools, which is called under the usual rules. */
  async callTool(name: string, args: object = {}): Promise<unknown> {
    return this.#ask({ tool: { name, args: toJson(args) } });
  }

  /** Asks a person. A no throws `Denied`. */
  async approve(reason: string): Promise<void> {
    await this.#ask({ approval: { reason } });
  }

  /** Does `work` once in a task, and returns its result as JSON has recorded it. */
  async step(name: string, work: () => unknown): Promise<unknown> {
    let step = (await this.#ask({ step: { name } })) as { ticket?: number; value?: unknown };
    if (step.ticket !== undefined) {
      const end: { ticket: number; value?: unknown; error?: string } = { ticket: step.ticket };
      try {
        end.value = toRecord(await inStep.run(this, work));
      } catch (error) {
        end.error = String(error);
      }
      // The value and the error are taken from the record, so that they are the same on a resume.
      step = (await this.#ask({ step_end: end })) as typeof step;
    }
    const reason = (step.value as Record<string, unknown> | null)?.[UNRECORDED];
    if (reason) throw new UnrecordedResult(`the step \`${name}\` is done and will not run again, but ${reason}`);
    return step.value;
  }

  async #ask(ask: CodeRequest): Promise<unknown> {
    this.signal.throwIfAborted();
    if (inStep.getStore() === this) {
      throw new UsageError(
        "a step's function cannot make a call through its context; make it before or after the step",
      );
    }
    try {
      return await this.#connection.request("function.ask", { call: this.#call, ask }).result;
    } catch (error) {
      // The end of its run is no failure for the function to recover from.
      if (error instanceof RequestCancelled || error instanceof ProcessError) this.signal.throwIfAborted();
      throw error;
    }
  }
}

/** It cannot fail, since the step has had its effect and must count as done. */
function toRecord(result: unknown): unknown {
  try {
    return toJson(result);
  } catch (error) {
    return { [UNRECORDED]: `its result cannot be recorded: ${error}` };
  }
}
