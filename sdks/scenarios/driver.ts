/** A program that uses the TypeScript library as the scenarios tell it to. `driver.py` is its twin, and says more. */

import { AsyncLocalStorage } from "node:async_hooks";
import { appendFileSync, existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { type Answer, type Approver, Client, type Project, type Run, type Tool, tool } from "llm-do";
import { z } from "zod";

const current = new AsyncLocalStorage<number>();
const note = (effect: string) => appendFileSync("effects", `${effect}\n`);
const report = (fields: object) => console.log(JSON.stringify({ id: current.getStore(), ...fields }));

async function until(name: string, signal?: AbortSignal): Promise<void> {
  while (!existsSync(name)) await sleep(10, undefined, { signal });
}

function mail(to: string): string {
  note(`mail ${to}`);
  return "sent";
}

const tools: Tool[] = [
  tool({
    name: "find_order",
    description: "Looks an order up.",
    parameters: z.object({ number: z.int() }),
    readOnly: true,
    execute: ({ number }) => ({ number, order: current.getStore(), pid: process.pid }),
  }),
  tool({ name: "mail", parameters: z.object({ to: z.string() }), execute: ({ to }) => mail(to) }),
  tool({
    name: "refund",
    parameters: z.object({ number: z.int() }),
    needsApproval: true,
    execute({ number }) {
      note(`refund ${number}`);
      return "refunded";
    },
  }),
  tool({
    name: "hold",
    async execute(_, context) {
      note("hold");
      context.progress("holding", 1, 2);
      context.signal.addEventListener("abort", () => note("hold cancelled"));
      await until("go", context.signal);
      return "released";
    },
  }),
  tool({
    name: "delegate",
    parameters: z.object({ task: z.string() }),
    repeatable: true,
    async execute({ task }, context) {
      const receipt = await context.step("receipt", () => mail("office"));
      return `${receipt}, ${await context.callAgent("clerk", task)}`;
    },
  }),
  tool({
    name: "careless",
    parameters: z.object({ task: z.string() }),
    execute({ task }, context) {
      note("careless");
      return context.callAgent("clerk", task);
    },
  }),
  tool({
    name: "cautious",
    repeatable: true,
    async execute(_, context) {
      await context.approve("Go on?");
      return context.callTool("mail", { to: "boss" });
    },
  }),
  tool({
    name: "fail",
    execute() {
      throw new RangeError("no such order");
    },
  }),
  tool({
    name: "unsendable",
    parameters: z.object({ kind: z.string() }),
    execute({ kind }) {
      if (kind === "deep") return JSON.parse("[".repeat(200) + "]".repeat(200));
      return kind === "huge" ? "x".repeat(65 << 20) : new Response();
    },
  }),
];

const Verdict = z.object({ team: z.enum(["billing", "bugs"]), urgent: z.boolean().default(false) });

function approverFor(answer: Answer | "never" | "throw" | undefined): Approver | undefined {
  if (answer === undefined) return undefined;
  return async (asked) => {
    report({ asked });
    if (answer === "throw") throw new Error("the pager is down");
    return answer === "never" ? new Promise<never>(() => {}) : answer;
  };
}

function camel(options: object): object {
  const name = (key: string) => key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
  return Object.fromEntries(Object.entries(options).map(([key, value]) => [name(key), value]));
}

interface RunOrder {
  how: "start" | "resume" | "rerun";
  subject: string;
  approver?: Answer | "never" | "throw";
  typed?: boolean;
  read_after?: string;
}

let client: Client;
const runs = new Map<number | undefined, { run: Run; controller: AbortController }>();

const orders: Record<string, (order: never) => unknown> = {
  async open({ project, tools: names, ...settings }: { project: Project; tools: string[] }) {
    const chosen = tools.filter(({ name }) => names.includes(name));
    client = await new Client(project, { tools: chosen, ...camel(settings) }).open();
  },
  close: () => client.close(),
  async run({ how, subject, approver, typed, read_after = ".", ...more }: RunOrder) {
    const controller = new AbortController();
    const output = typed ? Verdict : undefined;
    const run = client[how](subject, {
      ...camel(more),
      approver: approverFor(approver),
      output,
      signal: controller.signal,
    });
    runs.set(current.getStore(), { run, controller });
    report({ started: run.id });
    await until(read_after);
    for await (const event of run) report({ event });
    return run.result;
  },
  abort: ({ order }: { order: number }) => runs.get(order)?.controller.abort(),
  steer: ({ order, text }: { order: number; text: string }) => runs.get(order)?.run.steer(text),
  approve: ({ run, call, user }: { run: string; call?: string; user?: string }) => client.approve(run, call, { user }),
  deny: ({ run, reason }: { run: string; reason: string }) => client.deny(run, undefined, { reason }),
  cancel_task: ({ run }: { run: string }) => client.cancelTask(run),
  list: (wanted: object) => client.runs(wanted),
  due: async () => (await client.due()).map((run) => run.run_id),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, do: name, ...order } = JSON.parse(line);
  void current.run(id, async () => {
    try {
      report({ done: (await orders[name]?.(order as never)) ?? null });
    } catch (thrown) {
      const { name, message, run_id, calls, cause } = thrown as Error & { run_id?: string; calls?: unknown };
      report({ error: name === "AbortError" ? "Aborted" : name, message, run_id, calls, cause: String(cause) });
    }
  });
}
