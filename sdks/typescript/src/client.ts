/** A project with the program's own functions. */

import { resolve } from "node:path";
import type { Connection } from "./connection.js";
import { ProcessError, ProjectError, UsageError } from "./errors.js";
import { type Approver, Job } from "./job.js";
import { toJson } from "./json.js";
import type { AgentKeys, OpenProject, StoredRun, Settings as WireSettings } from "./protocol.js";
import { type Order, type Result, Run, type RunMethod } from "./run.js";
import { type Schema, toJsonSchema } from "./schema.js";
import { type Place, StoredRuns } from "./stored.js";
import { describeTool, type Tool } from "./tool.js";
import { Unfinished } from "./unfinished.js";

/** An agent that is defined in code, with the keys of an agent file. */
export interface Agent extends AgentKeys {
  instructions?: string;
  /** Names of tools, or the program's own. */
  tools?: Array<string | Tool>;
}

/** A path, an agent, or agents of which the first is the entry agent. */
export type Project = string | Agent | Agent[];

type Camel<Name> = Name extends `${infer Head}_${infer Rest}` ? `${Head}${Capitalize<Camel<Rest>>}` : Name;

/** Rules and limits. Each is the command's flag of that name. */
export type Settings = { [Name in keyof WireSettings as Camel<Name>]: WireSettings[Name] };

export interface ClientOptions extends Settings, Place {
  tools?: Tool[];
  /** Without one, a run that needs an approval stops and waits. */
  approver?: Approver;
  /** The user or tenant that `tools` act for. The client lists, answers and resumes only the runs that had the same. */
  scope?: string | number | bigint;
  /** The entry agent. */
  agent?: string;
  /** The model for every agent. */
  model?: string;
  fallbackModels?: string[];
  envFiles?: string[];
}

export interface RunOptions<Output> extends Settings {
  /** The schema of the answer, in place of any that the agent has. */
  output?: Schema<Output>;
  /** Stops the run. Its task can be resumed. */
  signal?: AbortSignal;
  approver?: Approver;
}

export interface StartOptions<Output> extends RunOptions<Output> {
  /** The paths of files for the model. */
  attachments?: string[];
  /** A run whose conversation this continues. */
  after?: string;
}

export interface RerunOptions<Output> extends RunOptions<Output> {
  fresh?: boolean;
  fromStep?: string;
  restoreFiles?: boolean;
}

/** The project in one process. */
interface Opened {
  connection: Connection;
  number: number;
  loaded: Promise<unknown>;
}

async function closeProject({ connection, number }: Omit<Opened, "loaded">): Promise<void> {
  try {
    await connection.request("project.close", { project: number }).result;
  } catch (error) {
    if (!(error instanceof ProcessError)) throw error;
  } finally {
    connection.projects.delete(number);
  }
}

/** Closes the project of a client that was dropped without being closed. */
const dropped = new FinalizationRegistry<Omit<Opened, "loaded">>((it) => void closeProject(it).catch(() => {}));

/** An option that is misspelt stays in, for the process to refuse. */
function toSettings(given: Settings): WireSettings {
  const snake = (name: string) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(Object.entries(given).map(([name, value]) => [snake(name), plain(name, value)]));
}

/** JSON would drop a function and make null of NaN, and a guard would be gone with that. */
function plain<Value>(name: string, value: Value): Value {
  if (Number.isNaN(value) || typeof value === "function") throw new UsageError(`\`${name}\` cannot be ${value}`);
  if (value instanceof AbortSignal) throw new UsageError(`\`${name}\` takes no signal; give it to a run as \`signal\``);
  return value;
}

/** An id that is missing must not put every tenant in one scope. */
function toScope(id: unknown): string {
  if (typeof id === "string" || typeof id === "bigint" || Number.isSafeInteger(id)) return String(id);
  throw new UsageError(`\`scope\` is an id, such as a text, not ${String(id)}; leave the option out to have none`);
}

function checked(approver: Approver | undefined): Approver | undefined {
  if (approver === undefined || typeof approver === "function") return approver;
  throw new UsageError(`\`approver\` is a function, not ${approver}; \`approveAll\` and \`rejectAll\` need none`);
}

/**
 * Runs a project's agents, which can call `tools` in this process. It loads the project when it is first used, and
 * keeps it until it is closed. Its settings hold for each of its runs.
 */
export class Client extends StoredRuns implements AsyncDisposable {
  readonly #tools = new Map<string, Tool>();
  readonly #unfinished = new Unfinished();
  readonly #definition: Omit<OpenProject, "project">;
  readonly #approver: Approver | undefined;
  #opened: Opened | undefined;

  constructor(project: Project, options: ClientOptions = {}) {
    const { tools = [], approver, scope, agent, model, fallbackModels, envFiles, folder, env, ...settings } = options;
    super({ folder, env });
    if (!Array.isArray(tools)) throw new UsageError("`tools` is a list, as in `tools: [findOrder]`");
    for (const tool of tools) this.#add(tool);
    const source =
      typeof project === "string" ? { path: project } : { agents: [project].flat().map(this.#agent, this) };
    this.#definition = {
      ...source,
      functions: [...this.#tools.values()].map(describeTool),
      scope: "scope" in options ? toScope(scope) : undefined,
      agent,
      model,
      fallback_models: fallbackModels,
      env_files: envFiles,
      settings: toSettings(settings),
    };
    this.#approver = checked(approver);
  }

  /** Loads the project now, so that its faults show before the first run. */
  async open(): Promise<this> {
    try {
      await this.#open().loaded;
    } catch (error) {
      await this.close();
      throw error;
    }
    return this;
  }

  /**
   * Stops its runs, which are then `due`, and ends the project's MCP servers and Python. It waits a while for
   * functions with side effects, since only they can stop themselves.
   */
  async close(): Promise<void> {
    const opened = this.#opened;
    this.#opened = undefined;
    dropped.unregister(this);
    if (opened) await closeProject(opened);
    await this.#unfinished.ended();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Starts a task. Its input is a prompt, or the object that the agent's `input_schema` describes. */
  start<Output = unknown>(input?: unknown, options: StartOptions<Output> = {}): Run<Output> {
    return this.#start(input, options, true);
  }

  /** Like `start`, for a caller that wants only the result. No events are sent. */
  async run<Output = unknown>(input?: unknown, options: StartOptions<Output> = {}): Promise<Result<Output>> {
    return this.#start(input, options, false).result;
  }

  /** Goes on with the task of any of its runs. No finished request or call is made again. */
  resume<Output = unknown>(runId: string, options: RunOptions<Output> = {}): Run<Output> {
    return this.#begin("run.resume", { of: runId }, options, true);
  }

  /** Answers a task's input again with the project's files as they are now, and reuses what has not changed. */
  rerun<Output = unknown>(runId: string, options: RerunOptions<Output> = {}): Run<Output> {
    const { fresh, fromStep, restoreFiles, ...rest } = options;
    return this.#begin("run.rerun", { of: runId, fresh, from_step: fromStep, restore_files: restoreFiles }, rest, true);
  }

  /** The runs to resume: a crash or a shutdown has cut them off, or they have been answered. */
  async due(): Promise<StoredRun[]> {
    const { connection, project } = this.reach();
    return (await connection.request("runs.list", { project, due: true }).result).runs;
  }

  /** @internal */
  protected override reach(): { connection: Connection; project: number } {
    const { connection, number } = this.#open();
    return { connection, project: number };
  }

  #add(tool: Tool): string {
    if ((this.#tools.get(tool?.name) ?? tool) !== tool) {
      throw new ProjectError(`two functions are named \`${tool.name}\`; give each its own name`);
    }
    this.#tools.set(tool?.name, tool);
    return tool?.name;
  }

  #agent(agent: Agent): Record<string, unknown> {
    if (typeof agent !== "object" || agent === null) {
      throw new UsageError("a project is a path, an agent or a list of agents");
    }
    for (const [name, value] of Object.entries(agent)) plain(name, value);
    if (!Array.isArray(agent.tools)) return { ...agent };
    return { ...agent, tools: agent.tools.map((tool) => (typeof tool === "string" ? tool : this.#add(tool))) };
  }

  #open(): Opened {
    if (this.#opened?.connection.isAlive) return this.#opened;
    const { connection } = super.reach();
    const number = connection.nextNumber();
    const loaded = connection.request("project.open", { project: number, ...this.#definition }).result;
    // Each request that uses the project gets its fault.
    loaded.catch(() => {});
    connection.projects.add(number);
    dropped.register(this, { connection, number }, this);
    this.#opened = { connection, number, loaded };
    return this.#opened;
  }

  #start<Output>(input: unknown, options: StartOptions<Output>, events: boolean): Run<Output> {
    const { attachments = [], after, ...rest } = options;
    const paths = attachments.map((path) => resolve(this.folder, path));
    return this.#begin("run.start", { input: toJson(input), attachments: paths, after }, rest, events);
  }

  #begin<Output>(method: RunMethod, own: object, options: RunOptions<Output>, events: boolean): Run<Output> {
    const { output, signal, approver = this.#approver, ...settings } = options;
    const { connection, number } = this.#open();
    const run = {
      project: number,
      run_id: crypto.randomUUID().replaceAll("-", ""),
      events,
      asks: approver !== undefined,
      output_schema: output && toJsonSchema(output, "the output"),
      settings: toSettings(settings),
    };
    const job = new Job(connection, this.#tools, this.#unfinished, checked(approver));
    const order: Order<Output> = { method, params: { run, ...own }, job, output, signal, owner: this };
    return new Run(connection, order);
  }
}

/** Loads the project, runs one task, and closes the project. */
export async function run<Output = unknown>(
  project: Project,
  input?: unknown,
  options: ClientOptions & StartOptions<Output> = {},
): Promise<Result<Output>> {
  const { output, signal, attachments, after, ...ofClient } = options;
  const client = new Client(project, ofClient);
  try {
    return await client.run(input, { output, signal, attachments, after });
  } finally {
    await client.close();
  }
}
