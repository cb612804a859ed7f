/** The `llm-do rpc` process. All clients that have the same folder and environment share one. */

import { type ChildProcessByStdio, spawn } from "node:child_process";
import type { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { findBinary } from "./binary.js";
import * as errors from "./errors.js";
import { fromJson } from "./json.js";
import { type FaultKind, MAX_MESSAGE_BYTES, PROTOCOL, type Requests } from "./protocol.js";

export interface Message {
  id?: number | null;
  method?: string;
  params?: Record<string, unknown>;
  result?: unknown;
  error?: { code: number; message: string; data?: { kind: FaultKind } };
}

/** Gets what the process sends about one request, apart from its answer. */
export type Listener = (message: Message) => void;

export interface Pending<Result> {
  id: number;
  result: Promise<Result>;
}

interface Open {
  resolve(result: never): void;
  reject(error: Error): void;
  listener: Listener | undefined;
}

/** The request was cancelled before its work began, or the function that made it was. */
export class RequestCancelled extends errors.LlmDoError {}

const ERRORS: Partial<Record<FaultKind, new (message: string) => Error>> = {
  usage: errors.UsageError,
  invalid_project: errors.ProjectError,
  no_such_run: errors.NoSuchRun,
  conflict: errors.Conflict,
  mismatch: errors.Mismatch,
  storage: errors.StorageError,
  cancelled: RequestCancelled,
  failed: errors.ToolError,
  denied: errors.Denied,
  unknown_outcome: errors.UnknownOutcome,
};

const MAX_KEPT_WARNINGS = 1000;
const warned = new Set<string>();

/** Each run of a project has that project's warnings. */
export function warnOnce(warning: string): void {
  if (warned.has(warning)) return;
  if (warned.size >= MAX_KEPT_WARNINGS) warned.clear();
  warned.add(warning);
  process.emitWarning(warning, "LlmDoWarning");
}

const connections = new Map<string, Connection>();

/** The process for this folder, and for the environment as it is now. */
export function connect(folder: string, more: Record<string, string> | undefined): Connection {
  const variables = { ...process.env, ...more };
  const place = JSON.stringify([folder, variables]);
  let connection = connections.get(place);
  if (!connection?.isAlive) {
    for (const [other, earlier] of connections) {
      if (earlier.closeIfIdle()) connections.delete(other);
    }
    connection = new Connection(folder, variables);
    connections.set(place, connection);
  }
  return connection;
}

export class Connection {
  readonly projects = new Set<number>();
  /** By the id of a run. */
  readonly runs = new Map<string, Listener>();
  /** By the id of a request of the process's own. */
  readonly serving = new Map<number, AbortController>();
  readonly #child: ChildProcessByStdio<Writable, Readable, null>;
  readonly #open = new Map<number, Open>();
  #count = 0;
  #begunLine = "";
  /** Why no request can be made any more. */
  #end: string | undefined;

  constructor(folder: string, variables: Record<string, string | undefined>) {
    const path = findBinary(variables);
    // In a session of its own, Ctrl-C reaches only this program, which decides what to stop.
    this.#child = spawn(path, ["rpc"], {
      cwd: folder,
      env: variables,
      stdio: ["pipe", "pipe", "inherit"],
      detached: true,
      windowsHide: true,
    });
    this.#child.on("error", (error) => this.#fail(`cannot start ${path} in ${folder}: ${error.message}`));
    this.#child.on("close", (code, signal) => {
      this.#fail(`the llm-do process has ended, with ${signal ? `signal ${signal}` : `exit code ${code}`}`);
    });
    // If the process has gone, one of those two says so.
    this.#child.stdin.on("error", () => {});
    (this.#child.stdin as Socket).unref?.();
    this.#child.stdout.setEncoding("utf8").on("data", (text: string) => this.#read(text));
    this.request("initialize", { protocol: PROTOCOL, client: "typescript" }).result.catch((error: Error) => {
      this.#fail(error.message);
    });
  }

  get isAlive(): boolean {
    return this.#end === undefined && this.#child.exitCode === null && this.#child.signalCode === null;
  }

  nextNumber(): number {
    return ++this.#count;
  }

  send(message: object): void {
    const line = `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`;
    if (line.length * 3 > MAX_MESSAGE_BYTES && Buffer.byteLength(line) > MAX_MESSAGE_BYTES) {
      throw new errors.UsageError(`a message may have ${MAX_MESSAGE_BYTES >> 20} MiB at most`);
    }
    if (this.#end === undefined) this.#child.stdin.write(line);
  }

  request<Method extends keyof Requests>(
    method: Method,
    params: Requests[Method]["params"],
    listener?: Listener,
  ): Pending<Requests[Method]["result"]> {
    const id = this.nextNumber();
    const result = new Promise<Requests[Method]["result"]>((resolve, reject) => {
      if (this.#end !== undefined) throw new errors.ProcessError(this.#end);
      this.send({ id, method, params });
      this.#open.set(id, { resolve, reject, listener });
      if (this.#open.size === 1) this.#holdProgram("ref");
    });
    return { id, result };
  }

  /** Whether it has ended, or does so now because nothing uses it. */
  closeIfIdle(): boolean {
    if (this.projects.size === 0 && this.#open.size === 0) this.#fail("the llm-do process has been closed");
    return !this.isAlive;
  }

  /** The program stays alive for as long as it waits for an answer, and no longer. */
  #holdProgram(how: "ref" | "unref"): void {
    this.#child[how]();
    (this.#child.stdout as Socket)[how]?.();
  }

  #read(text: string): void {
    const lines = text.split("\n");
    lines[0] = this.#begunLine + lines[0];
    this.#begunLine = lines.pop() ?? "";
    for (const line of lines) {
      let message: Message;
      try {
        message = fromJson(line) as Message;
      } catch (error) {
        this.#fail(`the llm-do process does not follow the protocol: ${error}`);
        return;
      }
      if (message.method === undefined) this.#settle(message);
      else this.#route(message);
    }
  }

  #settle({ id, result, error }: Message): void {
    if (typeof id !== "number") {
      this.#fail(`the llm-do process has refused a message: ${error?.message}`);
      return;
    }
    const open = this.#open.get(id);
    this.#open.delete(id);
    if (this.#open.size === 0) this.#holdProgram("unref");
    if (error) open?.reject(new ((error.data && ERRORS[error.data.kind]) ?? errors.LlmDoError)(error.message));
    else open?.resolve(result as never);
  }

  #route(message: Message): void {
    const params = message.params ?? {};
    if ("seq" in params) this.runs.get(params.run_id as string)?.(message);
    else if (message.method === "cancel") this.#stopServing(params.id as number);
    else if (message.method === "warning") warnOnce(String(params.message));
    else this.#open.get(params.request as number)?.listener?.(message);
  }

  #stopServing(id: number): void {
    const controller = this.serving.get(id);
    this.serving.delete(id);
    controller?.abort();
  }

  #fail(cause: string): void {
    this.#end ??= cause;
    this.#child.stdin?.end();
    for (const id of this.serving.keys()) this.#stopServing(id);
    for (const { reject } of this.#open.values()) reject(new errors.ProcessError(this.#end));
    this.#open.clear();
    this.#holdProgram("unref");
  }
}
