/** The stored runs of every process. */

import { resolve } from "node:path";
import { type Connection, connect } from "./connection.js";
import type { Answer, ListRuns, StoredRun, WaitingCall } from "./protocol.js";

export type RunFilter = Omit<ListRuns, "project" | "due">;

export interface Place {
  /** The working folder. Default: the current one. */
  folder?: string;
  /** Variables to add to the program's own. */
  env?: Record<string, string>;
}

/** The runs of all projects and scopes. A `Client` has the same calls for its own. */
export class StoredRuns {
  /** @internal */
  protected readonly folder: string;
  readonly #env: Record<string, string> | undefined;

  constructor({ folder = ".", env }: Place = {}) {
    this.folder = resolve(folder);
    this.#env = env;
  }

  /** The stored runs, newest first. */
  async runs(filter: RunFilter = {}): Promise<StoredRun[]> {
    const { connection, project } = this.reach();
    return (await connection.request("runs.list", { ...filter, project }).result).runs;
  }

  /** Says yes to a call that waits. A run that has stopped goes on when it is resumed. */
  async approve(
    runId: string,
    call?: string | WaitingCall,
    { values, user }: { values?: Record<string, unknown>; user?: string } = {},
  ): Promise<void> {
    await this.#answer(runId, call, { decision: "approve", values }, user);
  }

  /** Says no to a call that waits. The model is told the reason. */
  async deny(
    runId: string,
    call?: string | WaitingCall,
    { reason, user }: { reason?: string; user?: string } = {},
  ): Promise<void> {
    await this.#answer(runId, call, { decision: "deny", reason }, user);
  }

  /** Sends a message to a live run of any process. False if it can no longer take it. */
  async steer(runId: string, text: string): Promise<boolean> {
    const { connection, project } = this.reach();
    return connection.request("runs.steer", { project, run: runId, text }).result;
  }

  /** Cancels a run's task for good, whether it is running, waiting or stopped. */
  async cancelTask(runId: string): Promise<void> {
    const { connection, project } = this.reach();
    await connection.request("runs.cancel", { project, run: runId }).result;
  }

  /** @internal The process, and the project there whose runs are meant. */
  protected reach(): { connection: Connection; project?: number } {
    return { connection: connect(this.folder, this.#env) };
  }

  async #answer(
    run: string,
    named: string | WaitingCall | undefined,
    answer: Answer,
    user: string | undefined,
  ): Promise<void> {
    const { connection, project } = this.reach();
    // Any other object stays as it is, for the process to refuse.
    const call = (named as WaitingCall | undefined)?.id ?? (named as string | undefined);
    await connection.request("runs.answer", { project, run, call, answer, user }).result;
  }
}
