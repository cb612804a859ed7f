// Finding runs and rows, and keeping one's place among them.
const assert = require("node:assert/strict");
const { agent, eventually, follow, inspect, press, sees, suite } = require("./harness.cjs");

const test = suite();
const numbered = (count) => Array.from({ length: count }, (_, number) => `item ${number}`);
const helpers = (items) => ({
  agent: "main",
  turn: 1,
  calls: [{ tool: "helper", each: items, args: { input: "$item" } }],
});
const project = (...replies) => ({
  "project.json": {
    version: 1,
    entry: { agent: "main" },
    agent_files: ["main.agent", "helper.agent"],
    commands: { hold: { description: "Holds.", run: ["sh", "hold.sh"], pre_approved: true } },
  },
  "main.agent": agent("toolsets: [helper]"),
  "helper.agent": agent("description: Helps.\ntools: [read_file, hold]"),
  "hold.sh": "for i in $(seq 1200); do [ -e go ] && exit; sleep 0.05; done",
  "script.json": { replies: [...replies, { text: "Fine" }] },
});

/** Waits until a click in the middle of the row would reach it, with nothing scrolled. */
function inSight(row) {
  const isOnTop = (rows) =>
    rows.some((row) => {
      const { x, y, width, height } = row.getBoundingClientRect();
      return row.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    });
  return eventually(`${row} to be in sight`, () => row.evaluateAll(isOnTop));
}

const selected = (page, name) => page.getByRole("treeitem", { name, selected: true });

async function finished(world, browser) {
  await world.start("run", ".", "Wide").exits(0);
  const page = await world.ui(browser);
  await follow(page, "Wide");
  await sees(page, "Answer");
  return page;
}

test(
  "the rows are where they were after another tab, Back or a reload",
  project(helpers(numbered(120))),
  async (world, browser) => {
    const page = await finished(world, browser);
    await page.getByRole("tree").evaluate((tree) => tree.scrollTo(0, 4000));
    const row = page.getByRole("treeitem", { name: "item 75" });
    await inSight(row);
    await follow(page, "Changes");
    await sees(page, "This run has changed no file");
    await follow(page, "Timeline");
    await inSight(row);
    await follow(page, /^Runs$/);
    await page.goBack();
    await inSight(row);
    await page.reload();
    await inSight(row);
    assert.equal(await page.getByRole("tree").evaluate((tree) => tree.scrollTop), 4000);
  },
);

test("a step's address brings its row into a low window", project(helpers(numbered(200))), async (world, browser) => {
  const page = await finished(world, browser);
  await page.setViewportSize({ width: 1280, height: 380 });
  await page.goto(`${page.url()}?step=300`);
  await inSight(selected(page));
});

const read = { tool: "read_file", each: numbered(150), args: { path: "$item" } };
test(
  "the open row stays in sight while a live run grows above it",
  project(
    helpers(["grows", ...numbered(30)]),
    { input: "grows", turn: 1, calls: [{ tool: "hold" }] },
    { input: "grows", turn: 2, calls: [read] },
  ),
  async (world, browser) => {
    const run = world.start("run", ".", "Live");
    const page = await world.ui(browser);
    await follow(page, "Live");
    await page.getByRole("treeitem", { name: "hold" }).waitFor();
    await page.getByRole("treeitem", { name: "item 5" }).click();
    await inSight(selected(page, "item 5"));
    world.write({ go: "" });
    await run.exits(0);
    await sees(page, "Answer");
    await inSight(selected(page, "item 5"));
    assert.ok((await page.getByRole("tree").evaluate((tree) => tree.scrollTop)) > 4000);
  },
);

test(
  "among 6,000 rows, the one that failed, the slowest and one with a text are found",
  project(
    helpers(numbered(3000)),
    { input: "item 2345", turn: 1, calls: [{ tool: "read_file", args: { path: "missing.txt" } }] },
    { input: "item 2777", delay_ms: 8000, text: "At last" },
    { input: "item 1500", text: "Zanzibar in the third quarter" },
  ),
  async (world, browser) => {
    const page = await finished(world, browser);
    const step = page.getByRole("complementary");
    await page.getByRole("treeitem").first().locator(".twisty").click();
    await eventually("a closed run", async () => (await page.getByRole("treeitem").count()) === 1);
    await press(page, "1 failed");
    await inSight(selected(page, "missing.txt"));
    await press(page, "Slowest");
    await sees(step, "At last");
    await inSight(selected(page));
    await press(page, "Slowest");
    await sees(page, /^Slowest 2 of 3,004$/);

    await page.keyboard.press("/");
    await page.keyboard.type("QUARTER zanzibar");
    await sees(page, "Match 1 of 2");
    await inSight(selected(page, "item 1500"));
    await page.keyboard.press("Enter");
    await sees(page, "Match 2 of 2");
    await inSight(selected(page, "script"));
    await inspect(page, "run-found");
    await press(page, "Previous match");
    await inSight(selected(page, "item 1500"));
    await page.getByLabel("Search steps").fill("nowhere");
    await sees(page, "No such row");
  },
);

const ROWS = { ...project(), "rows.json": numbered(60).map((input) => ({ input })) };

test("one Back leaves a run, and returns to the same place in a list or a batch", ROWS, async (world, browser) => {
  await world.start("batch", ".", "rows.json", "-o", "out.jsonl", "-j", "1").exits(0);
  const page = await world.ui(browser);
  const leaveAndReturn = async (link) => {
    await link.scrollIntoViewIfNeeded();
    const [address, place] = [page.url(), await page.evaluate(() => scrollY)];
    assert.ok(place > 500);
    await link.click();
    for (const row of [0, 1]) {
      await page.getByRole("treeitem").nth(row).click();
      await page.locator(`#step-${row}[aria-selected=true]`).waitFor();
    }
    await follow(page, "Close");
    await page.goBack();
    assert.equal(page.url(), address);
    await eventually("the same place", async () => (await page.evaluate(() => scrollY)) === place);
  };
  await leaveAndReturn(page.getByRole("link", { name: "item 15" }));
  await follow(page, "Batches");
  await follow(page, "out.jsonl");
  await leaveAndReturn(page.getByRole("row", { name: "item 50" }).getByRole("link"));
});

test("the list finds words in any order, an id, and an agent of old", ROWS, async (world, browser) => {
  await world.start("run", "helper.agent", "Q3 figures\nfor Zanzibar").exits(0);
  const [{ run_id }] = await world.runs();
  await world.start("batch", ".", "rows.json", "-o", "out.jsonl").exits(0);
  const page = await world.ui(browser);
  const rows = (count) => eventually(`${count} rows`, async () => (await page.locator("tbody tr").count()) === count);
  await rows(50);
  await page.getByLabel("Agent").selectOption("helper");
  await rows(1);
  await page.getByLabel("Agent").selectOption("");
  for (const search of ["zanzibar Q3", run_id.slice(0, 8), run_id, "figures for Zanzibar"]) {
    await rows(50);
    await page.getByLabel("Search prompts").fill(search);
    await rows(1);
    await sees(page, "Q3 figures");
    await page.getByLabel("Search prompts").fill("");
  }
});

test("an address that leads nowhere says so in plain words", {}, async (world, browser) => {
  const page = await world.ui(browser);
  for (const [address, words] of [
    ["/?status=failed", /^no run has the status `failed`; .* `error`/],
    ["/?limit=-1", /^this address has a value for `limit` that cannot be used/],
    ["/batches/abc?from=x", /^this address has a value for `from` that cannot be used/],
    ["/batches/abc", /^there is no batch `abc`/],
    ["/evals/abc", /^there is no eval `abc`/],
    ["/evals/abc/against/def", /^there is no eval `abc`/],
    ["/runs/abc", /^there is no run `abc`/],
  ]) {
    await page.goto(new URL(address, page.url()).href);
    assert.match(await page.getByRole("alert").textContent(), words);
  }
});
