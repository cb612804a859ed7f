// The same work with each TypeScript library: `libraries.mjs LIBRARY WORK`. The benchmark's part `libraries` runs it.

import assert from "node:assert";
import { readdirSync, readFileSync } from "node:fs";

const INSTRUCTIONS = "You read pages.";
const PAGE = `${"word ".repeat(400)}@`;
const END = "THE-END";
const TURNS = 1000;
const ROUNDS = 15;
const RUNS_AT_ONCE = 1000;

const [library, work] = process.argv.slice(2);
const hasTool = work === "reads" || work === "effects";
const z = hasTool ? (await import("zod")).z : undefined;
const page = { description: "Reads a page.", execute: () => PAGE };
const parameters = z?.object({ number: z.int() });

const libraries = {
  async llm_do() {
    const { Client } = await import("llm-do");
    const tools = hasTool ? [{ ...page, name: "read_page", parameters, readOnly: work === "reads" }] : [];
    const client = new Client({ instructions: INSTRUCTIONS, model: "openai-chat:mock" }, { tools, maxTurns: TURNS });
    return async () => (await client.run("Go")).output;
  },
  async ai_sdk() {
    const [{ generateText, stepCountIs }, { openai }] = await Promise.all([import("ai"), import("@ai-sdk/openai")]);
    const tools = hasTool ? { read_page: { ...page, inputSchema: parameters } } : undefined;
    const options = { model: openai.chat("mock"), instructions: INSTRUCTIONS, tools, stopWhen: stepCountIs(TURNS) };
    return async () => (await generateText({ ...options, prompt: "Go" })).text;
  },
};

/** Adds up what `read` finds in a file of this process and of each of its children. */
function overProcesses(file, read) {
  const childrenOf = (thread) => readFileSync(`/proc/self/task/${thread}/children`, "utf8").split(" ").filter(Boolean);
  const all = [process.pid, ...readdirSync("/proc/self/task").flatMap(childrenOf)];
  return all.reduce((sum, id) => sum + read(readFileSync(`/proc/${id}/${file}`, "utf8")), 0);
}

const peakMib = () => overProcesses("status", (text) => Number(text.match(/VmHWM:\s*(\d+)/)[1]) / 1024);
const cpuMs = () =>
  overProcesses("stat", (text) => {
    const fields = text.split(") ").at(-1).split(" ");
    return 10 * (Number(fields[11]) + Number(fields[12]));
  });

const run = await libraries[library]();
assert.equal(await run(), END);
let figures = [];
if (work === "many") {
  const before = cpuMs();
  assert.deepEqual(new Set(await Promise.all(Array.from({ length: RUNS_AT_ONCE }, run))), new Set([END]));
  figures = [cpuMs() - before, peakMib()];
} else if (hasTool) {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    const started = performance.now();
    assert.equal(await run(), END);
    times.push(performance.now() - started);
  }
  figures = [times.sort((a, b) => a - b)[ROUNDS >> 1], peakMib()];
}
console.log([END, ...figures].join(" "));
