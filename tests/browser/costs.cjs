// What a task has cost, where it has failed, and going on from a limit.
const assert = require("node:assert/strict");
const { PIXEL, agent, eventually, follow, inspect, press, sees, suite } = require("./harness.cjs");

const test = suite();
const usage = { input_tokens: 100, output_tokens: 10, cost_usd: 0.01 };
const call = (tool) => [{ tool, args: { input: "Help" } }];
const FILES = {
  "project.json": { version: 1, entry: { agent: "main" }, agent_files: ["main.agent", "middle.agent", "leaf.agent"] },
  "main.agent": agent("toolsets: [middle]"),
  "middle.agent": agent("description: Passes on.\ntoolsets: [leaf]"),
  "leaf.agent": agent("description: Helps."),
  "p.png": PIXEL,
  "rows.json": [{ input: "Row" }],
  "script.json": {
    replies: [
      { input: "Tiny", usage: { ...usage, cost_usd: 0.00002 }, text: "Cheap" },
      { input: "Fail", error: "out of order" },
      { agent: "main", turn: 1, usage, calls: call("middle") },
      { agent: "middle", turn: 1, usage, calls: call("leaf") },
      { agent: "main", usage, text: "All done" },
      { usage, text: "Helped" },
    ],
  },
};

const fact = (page, name) => page.locator(`.facts dt:text-is('${name}') + dd`);
const costs = (page, rows) => page.locator(`.tree ${rows} .number.wide`).allTextContents();

test("the rows add up, and a tiny cost is no zero", FILES, async (world, browser) => {
  await world.start("run", ".", "Nested").exits(0);
  await world.start("run", ".", "Tiny").exits(0);
  const page = await world.ui(browser);
  await sees(page.getByRole("row", { name: "Tiny" }), "$0.00002");
  await follow(page, "Nested");
  await sees(page, "All done");
  assert.deepEqual(await costs(page, ".node:not([data-kind=model])"), ["$0.0500", "$0.0300", "$0.0100"]);
});

test("a request that fails is red, and has its error", FILES, async (world, browser) => {
  await world.start("run", ".", "Fail").exits(1);
  const page = await world.ui(browser);
  await follow(page, "Fail");
  await page.locator(".node[data-kind=model][data-state=failed]", { hasText: "out of order" }).click();
  await sees(page.getByRole("complementary").locator("pre"), "out of order");
});

test("a limit is raised on the run's page, and the resumed run shows the whole task", FILES, async (world, browser) => {
  await world.start("run", ".", "Nested", "--max-cost", "0.015", "--attach", "p.png").exits(3);
  const page = await world.ui(browser);
  await follow(page, "Nested");
  const limit = page.getByLabel("Cost limit in dollars");
  assert.equal(await limit.inputValue(), "0.04");
  assert.equal(await page.getByRole("alert").textContent(), "no answer within max_cost_usd (0.015)");
  await inspect(page, "run-limit");
  await limit.fill("0.018");
  await press(page, "Resume");
  await sees(page.getByRole("alert"), "must be a number above 0.02,");
  assert.equal((await world.runs()).length, 1);
  await limit.fill("1");
  await limit.press("Enter");
  await sees(page, "All done");

  await sees(fact(page, "Cost"), "$0.0500 (this run $0.0300)");
  assert.equal(await fact(page, "Tokens").textContent(), "500 in · 50 out");
  assert.deepEqual(await costs(page, "[data-kind=run]"), ["$0.0200", "$0.0300"]);
  await page.getByRole("treeitem").first().click();
  await eventually("the first run's image", () =>
    page.getByAltText("p.png").evaluate((image) => image.naturalWidth === 1),
  );
  await follow(page, "Cost by agent");
  await sees(page.getByRole("row", { name: "(all)" }), "$0.0500");
});

test("a limit is raised in a chat, where each run of the task shows its own steps", FILES, async (world, browser) => {
  const page = await world.ui(browser, ".", "--max-tokens", "200");
  await follow(page, "Chat");
  await page.getByLabel("Message").fill("Nested");
  await press(page, "Send");
  await page.getByLabel("Token limit").fill("5000");
  await inspect(page, "chat-limit");
  await press(page, "Resume");
  await sees(page, "All done");
  assert.deepEqual(await page.locator(".said").allTextContents(), ["Nested"]);
  const resumed = page.locator(".turn").last();
  assert.deepEqual(await resumed.locator(".inline-step .text").allTextContents(), ["middle Help", "leaf Help"]);
  await follow(resumed, "leaf Help");
  await sees(page.getByRole("complementary"), "Helped");
});

test("a batch's budget is not offered for a row", FILES, async (world, browser) => {
  await world.start("batch", ".", "rows.json", "-o", "out.jsonl", "--max-cost", "0.015").exits(3);
  const page = await world.ui(browser);
  await follow(page, "Row");
  await sees(page.getByRole("alert"), "raise it in that command");
  assert.equal(await page.getByRole("button", { name: "Resume" }).count(), 0);
});
