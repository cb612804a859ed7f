/** Answers what the process asks during a run. */

import { setImmediate } from "node:timers/promises";
import type { Connection, Message } from "./connection.js";
import { toJson } from "./json.js";
import type { Approval, AskApproval, CallFunction, FaultKind, Answer as WireAnswer } from "./protocol.js";
import { Invalid, parse } from "./schema.js";
import { CallContext, type Tool } from "./tool.js";
import type { Unfinished } from "./unfinished.js";

/** With "later" the run stops, and waits for an answer from any process. `values` answer a question. */
export type Answer = boolean | "later" | { deny: string } | { values: Record<string, unknown> };

/** `signal` is aborted once the answer is no longer wanted. */
export type Approver = (approval: Approval, signal: AbortSignal) => Answer | Promise<Answer>;

const MAX_ERROR_CHARS = 100_000;

export class Job {
  approverError: unknown;
  readonly #connection: Connection;
  readonly #tools: ReadonlyMap<string, Tool>;
  readonly #unfinished: Unfinished;
  readonly #approver: Approver | undefined;

  constructor(
    connection: Connection,
    tools: ReadonlyMap<string, Tool>,
    unfinished: Unfinished,
    approver: Approver | undefined,
  ) {
    this.#unfinished = unfinished;
    this.#connection = connection;
    this.#tools = tools;
    this.#approver = approver;
  }

  async serve({ id, method, params }: Message): Promise<void> {
    if (typeof id !== "number") return;
    const { serving } = this.#connection;
    const controller = new AbortController();
    serving.set(id, controller);
    const answer =
      method === "function.call"
        ? await this.#call(params as unknown as CallFunction, controller.signal)
        : { result: await this.#ask(params as unknown as AskApproval, controller.signal) };
    if (!serving.delete(id)) return;
    try {
      this.#connection.send({ id, ...answer });
    } catch (error) {
      this.#connection.send({ id, ...unsendable(error) });
    }
  }

  async #call(call: CallFunction, signal: AbortSignal): Promise<object> {
    let value: unknown;
    try {
      const tool = this.#tools.get(call.name) as Tool;
      const args = tool.parameters ? await parse(tool.parameters, call.args) : call.args;
      signal.throwIfAborted();
      const work = tool.execute(args, new CallContext(this.#connection, call, signal));
      value = await (tool.readOnly ? work : this.#unfinished.during(work));
    } catch (error) {
      return failure(error instanceof Invalid ? `invalid arguments: ${error.message}` : describe(error), "failed");
    }
    try {
      return { result: { value: toJson(value) } };
    } catch (error) {
      return unsendable(error);
    }
  }

  async #ask({ approval }: AskApproval, signal: AbortSignal): Promise<WireAnswer> {
    try {
      // The events that lead up to the question may have come with it, and their reader goes first.
      await setImmediate();
      return toWire(await this.#approver?.(approval, signal), approval);
    } catch (error) {
      this.approverError = error;
      return { decision: "later" };
    }
  }
}

/** Anything can be thrown, also what has no text. */
function describe(error: unknown): string {
  try {
    return error instanceof Error || typeof error === "string" ? String(error) : `${JSON.stringify(error)}`;
  } catch {
    return "the function has thrown an error";
  }
}

function failure(message: string, kind: FaultKind): object {
  return { error: { code: -32000, message: message.slice(0, MAX_ERROR_CHARS), data: { kind } } };
}

function unsendable(error: unknown): object {
  return failure(`the function has returned, but its result cannot be sent: ${describe(error)}`, "unknown_outcome");
}

/** Only `true` is a yes, since a text such as "no" is truthy. */
function toWire(answer: Answer | undefined, approval: Approval): WireAnswer {
  if (typeof answer === "boolean") return { decision: answer ? "approve" : "deny" };
  if (answer === "later") return { decision: "later" };
  if (typeof answer === "object" && answer !== null) {
    if ("deny" in answer) return { decision: "deny", reason: String(answer.deny) };
    if ("values" in answer && approval.question) return { decision: "approve", values: answer.values };
  }
  throw new TypeError(`an approver returns true, false, { deny: reason } or "later", not ${describe(answer)}`);
}
