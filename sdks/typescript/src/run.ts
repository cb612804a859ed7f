/** A run that has been started, and its result. */

import { AsyncLocalStorage } from "node:async_hooks";
import { type Connection, type Message, RequestCancelled, warnOnce } from "./connection.js";
import * as errors from "./errors.js";
import type { Job } from "./job.js";
import { fromJson } from "./json.js";
import type { Requests, RunEnded, RunEvent, TokenUsage } from "./protocol.js";
import { parse, type Schema } from "./schema.js";

/** A task's answer. */
export interface Result<Output = unknown> {
  /** Of the output schema if there is one, parsed if the agent has its own, and otherwise text. */
  output: Output;
  text: string;
  run_id: string;
  /** What all the task's runs have used. */
  usage: TokenUsage;
  warnings: string[];
}

export type RunMethod = "run.start" | "run.resume" | "run.rerun";

export interface Order<Output> {
  method: RunMethod;
  params: Requests[RunMethod]["params"];
  job: Job;
  output: Schema<Output> | undefined;
  signal: AbortSignal | undefined;
  /** It must not be collected while the run goes on. */
  owner: object;
}

const ERRORS: Record<string, typeof errors.RunError> = {
  invalid_input: errors.InvalidInput,
  model_error: errors.ModelError,
  context_overflow: errors.ModelError,
  refusal: errors.ModelError,
  invalid_output: errors.InvalidOutput,
  limit: errors.LimitReached,
};

/** Iterate over it for its events, and await `result`. It goes on without either. A new loop over them takes over from an earlier one. */
export class Run<Output = unknown> implements AsyncIterable<RunEvent> {
  readonly id: string;
  readonly result: Promise<Result<Output>>;
  readonly #connection: Connection;
  readonly #request: number;
  readonly #ended: Promise<RunEnded>;
  /** Events are kept until they are read, so that nothing waits for their reader. */
  #unread: Message[] = [];
  /** The oldest of them, in reverse. */
  #next: Message[] = [];
  #news: PromiseWithResolvers<void> | undefined;
  #hasEnded = false;
  #readers = 0;

  /** @internal */
  constructor(connection: Connection, order: Order<Output>) {
    const { method, params, job, signal } = order;
    this.id = params.run.run_id;
    this.#connection = connection;
    // Callbacks see the `AsyncLocalStorage` of whoever has started the run.
    const serve = AsyncLocalStorage.bind((message: Message) => void job.serve(message));
    const pending = signal?.aborted
      ? { id: 0, result: Promise.reject(signal.reason) }
      : connection.request(method, params, serve);
    this.#request = pending.id;
    connection.runs.set(this.id, (message) => {
      this.#unread.push(message);
      this.#wake();
    });
    const cancel = () => this.cancel();
    signal?.addEventListener("abort", cancel);
    this.#ended = pending.result
      .catch((error) => (error instanceof RequestCancelled ? neverBegun(this.id) : Promise.reject(error)))
      .finally(() => {
        signal?.removeEventListener("abort", cancel);
        connection.runs.delete(this.id);
        this.#hasEnded = true;
        this.#wake();
      });
    this.result = this.#ended.then((ended) => resultOf(ended, order));
    // A program that reads only the events must not crash of an unhandled rejection.
    this.result.catch(() => {});
  }

  /** Stops the run. Its task can be resumed. */
  cancel(): void {
    if (!this.#hasEnded) this.#connection.send({ method: "cancel", params: { id: this.#request } });
  }

  /** Sends the entry agent a message. False if the run can no longer take it. */
  async steer(text: string): Promise<boolean> {
    return !this.#hasEnded && this.#connection.request("runs.steer", { run: this.id, text }).result;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<RunEvent, void> {
    const reader = ++this.#readers;
    while (reader === this.#readers) {
      if (this.#next.length === 0) [this.#next, this.#unread] = [this.#unread.reverse(), []];
      const message = this.#next.pop();
      if (message) {
        yield eventOf(message);
      } else if (this.#hasEnded) {
        // A run that has not begun, or was cut off, has no last event to say so.
        await this.#ended;
        return;
      } else {
        this.#news ??= Promise.withResolvers();
        await this.#news.promise;
      }
    }
    throw new errors.UsageError(
      "another loop has taken over this run's events; read them in one, and pass them on from there",
    );
  }

  #wake(): void {
    this.#news?.resolve();
    this.#news = undefined;
  }
}

function eventOf({ method, params }: Message): RunEvent {
  const { event, ...shared } = params ?? {};
  return { type: method?.replace(".", "_"), ...shared, ...(event as object) } as RunEvent;
}

function neverBegun(run_id: string): RunEnded {
  const usage = { input_tokens: 0, cached_tokens: 0, output_tokens: 0, cost_usd: 0 };
  return { run_id, status: "cancelled", text: null, is_json: false, usage, error: null, waiting_for: [], warnings: [] };
}

async function resultOf<Output>(ended: RunEnded, order: Order<Output>): Promise<Result<Output>> {
  const { text, run_id, usage, warnings } = ended;
  for (const warning of warnings) warnOnce(warning);
  if (text === null) throw failure(ended, order);
  try {
    const value = ended.is_json ? fromJson(text) : text;
    return {
      output: order.output ? await parse(order.output, value) : (value as Output),
      text,
      run_id,
      usage,
      warnings,
    };
  } catch (cause) {
    const message = `the answer does not suit the output schema: ${(cause as Error).message}`;
    throw new errors.InvalidOutput(message, ended, { cause, code: "invalid_output" });
  }
}

function failure<Output>(ended: RunEnded, { job, signal }: Order<Output>): unknown {
  if (ended.status === "waiting") {
    const calls = ended.waiting_for.map(({ tool, rerun_reason, hook_reason }) => {
      const why = rerun_reason ?? hook_reason;
      return why ? `\`${tool}\` (${why})` : `\`${tool}\``;
    });
    const message = `the run ${ended.run_id} waits for an approval of ${calls.join(", ")}; answer it and resume it, or give it an \`approver\``;
    return new errors.Waiting(message, ended, job.approverError ? { cause: job.approverError } : undefined);
  }
  if (ended.error) return new (ERRORS[ended.error.code] ?? errors.RunError)(ended.error.message, ended);
  return signal?.aborted ? signal.reason : new errors.Cancelled(`the run ${ended.run_id} was cancelled`, ended);
}
