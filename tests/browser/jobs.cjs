// Batches and evals.
const assert = require("node:assert/strict");
const { HOSTILE, HOSTILE_SHOWN, agent, eventually, follow, inspect, press, sees, suite } = require("./harness.cjs");

const test = suite();
const column = (page, number) => page.locator(`tbody td:nth-child(${number})`).allTextContents();
const shows = (page, number, expected) =>
  eventually(
    `${expected}`,
    async () => (await column(page, number)).slice(0, expected.length).join() === expected.join(),
  );

const rows = ["fail", HOSTILE, "write", ...Array.from({ length: 120 }, (_, number) => `ticket ${number}`)];
const BATCH = {
  "main.agent": agent("tools: [write_file]"),
  "rows.json": rows.map((input) => ({ input })),
  "script.json": {
    replies: [
      { input: "fail", error: `broken ${HOSTILE}` },
      { input: "write", turn: 1, calls: [{ tool: "write_file", args: { path: "a", content: "b" } }] },
      { text: ["Sorted ", "$input"], usage: { input_tokens: 10, output_tokens: 2, cost_usd: 0.001 } },
    ],
  },
};

test("a batch shows its progress, and a table that sorts, filters and leads to runs", BATCH, async (world, browser) => {
  const page = await world.ui(browser);
  await follow(page, "Batches");
  await sees(page, "No batches yet");
  const batch = world.start("batch", "main.agent", "rows.json", "-o", "out.jsonl", "--wait-for-approval");
  await sees(page, "122 of 123 done");
  await inspect(page, "batches");
  await follow(page, "out.jsonl");
  await shows(page, 2, ["error", "completed", "running"]);
  await follow(page, /^write$|^Row 3$/);
  await press(page, "Approve");
  await batch.exits(1);
  await page.goBack();
  await sees(page, "123 of 123 done");
  await follow(page, "Next");
  await shows(page, 1, ["101"]);
  await follow(page, "Input");
  await shows(page, 3, [HOSTILE_SHOWN, "fail", "ticket 0"]);
  await follow(page, "Input");
  await shows(page, 3, ["write", "ticket 99"]);
  await page.getByLabel("Search rows").fill("<IMG  SORTED");
  await shows(page, 4, [`Sorted ${HOSTILE_SHOWN}`]);
  await inspect(page, "batch");
  await page.getByLabel("Search rows").fill("");
  await page.getByLabel("Status").selectOption("error");
  await shows(page, 1, ["1"]);
});

const names = ["apples", "bananas", `refund ${HOSTILE}`, "cherries", "dates"];
const script = (wrong) => ({ replies: [{ input: wrong, text: `No ${HOSTILE}` }, { text: "Yes" }] });
const EVAL = {
  "main.agent": agent(),
  "evals/cases.yaml": { cases: names.map((name) => ({ name, input: name, expect: [{ contains: "Yes" }] })) },
  "script.json": script("bananas"),
};

test("two evals are compared, and the case that broke comes first", EVAL, async (world, browser) => {
  await world.start("eval", "main.agent").exits(5);
  world.write({ "script.json": script("refund") });
  await world.start("eval", "main.agent").exits(5);
  const page = await world.ui(browser);
  await follow(page, "Evals");
  await sees(page, "80% passed");
  await inspect(page, "evals");
  await follow(page, /^work /);
  await shows(page, 2, ["passed", "passed", "failed"]);
  await inspect(page, "eval");
  await press(page, "Compare");
  await shows(page, 1, ["broke", "mended", "same"]);
  assert.deepEqual((await column(page, 2)).slice(0, 2), [`refund ${HOSTILE_SHOWN}`, "bananas"]);
  await sees(page, "Of 5 cases, 1 broke and 1 mended. That could be chance (p = 1).");
  assert.equal(await page.getByRole("figure").getByText("4/5 · 38% to 96%").count(), 2);
  await inspect(page, "compare");
  await follow(page, "Open the run after");
  await sees(page.locator(".answer"), "No <img");
  await page.goBack();
  await follow(page, "Swap");
  await shows(page, 2, ["bananas"]);
});

test("an eval says what it has reused, also in a comparison", EVAL, async (world, browser) => {
  await world.start("eval", "main.agent").exits(5);
  await world.start("eval", "main.agent", "--reuse", "last").exits(5);
  const page = await world.ui(browser);
  await follow(page, "Evals");
  await follow(page, /^work /);
  await sees(page, "5 trials wholly, 0 in part, 0 not at all.");
  await press(page, "Compare");
  await sees(page, "Both evals have the very same replies, so this is no new evidence.");
});

test("an eval that is under way or was killed shows how far it is", EVAL, async (world, browser) => {
  world.write({ "script.json": { replies: [{ input: "dates", delay_ms: 100_000, text: "Yes" }, { text: "Yes" }] } });
  const running = world.start("eval", "main.agent");
  const page = await world.ui(browser);
  await follow(page, "Evals");
  await follow(page, /^work /);
  await sees(page, "4 of 5 done");
  await sees(page.getByRole("row", { name: "dates" }), "running");
  running.child.kill("SIGKILL");
  await sees(page.getByRole("row", { name: "dates" }), "interrupted");
});
