// Tasks that wait, stop, or are changed from elsewhere while a page is open.
const assert = require("node:assert/strict");
const { agent, eventually, follow, inspect, press, sees, suite } = require("./harness.cjs");

const test = suite();
const FILES = {
  "main.agent": agent("tools: [write_file]"),
  "rows.json": [{ input: "Save" }],
  "evals/cases.yaml": { cases: [{ name: "saves", input: "Save", expect: [{ contains: "Saved" }] }] },
  "script.json": {
    replies: [
      { input: "Slowly", word_delay_ms: 200, text: `Beginning ${"word ".repeat(500)}` },
      { input: "Break", delay_ms: 10_000, error: "out of order" },
      { input: "Save", turn: 1, calls: [{ tool: "write_file", args: { path: "a.txt", content: "saved\n" } }] },
      { input: "Save", text: "Saved it." },
      { input: "Fail", error: "out of order" },
      { match: "has undone your changes to: a.txt", text: "So a.txt is gone." },
      { text: ["You said: ", "$input"] },
    ],
  },
};

const box = (page) => page.getByLabel("Message");
const button = (page, name) => page.getByRole("button", { name, exact: true });
const holds = (page, text) => eventually(`"${text}" in the box`, async () => (await box(page).inputValue()) === text);
const badges = (page, ...expected) =>
  eventually(`${expected}`, async () => (await page.locator(".badge").allTextContents()).join() === expected.join());

async function chat(world, browser, first) {
  const page = await world.ui(browser, "main.agent");
  await follow(page, "Chat");
  await box(page).fill(first);
  await press(page, "Send");
  return page;
}

async function steered(world, browser, first = "Slowly") {
  const page = await chat(world, browser, first);
  await button(page, "Steer").waitFor();
  await box(page).fill("Be brief");
  await press(page, "Steer");
  await sees(page.locator(".said.unread"), "Waits for the model's next request");
  await holds(page, "");
  return page;
}

test("a steering message returns to the box after Stop, once, and can be sent", FILES, async (world, browser) => {
  const page = await steered(world, browser);
  await box(page).fill("and kind");
  await press(page, "Stop");
  await holds(page, "Be brief\nand kind");
  await page.reload();
  await sees(page.locator(".said.unread"), "Not sent to the model");
  await holds(page, "Be brief\nand kind");
  await inspect(page, "chat-unread");
  await press(page, "Send");
  await sees(page.locator(".markdown"), /You said: Be brief\s*and kind/);
  await holds(page, "");
  await sees(page.locator(".said.unread"), "Not sent to the model");
});

test("it returns when the turn fails", FILES, async (world, browser) => {
  const page = await steered(world, browser, "Break");
  await sees(page.getByRole("alert"), "out of order");
  await holds(page, "Be brief");
});

test("it returns when the turn is cancelled while the page is closed", FILES, async (world, browser) => {
  const page = await steered(world, browser);
  const [address, context] = [page.url(), page.context()];
  await page.close();
  await world.start("runs", "cancel", "last").exits(0);
  const again = await context.newPage();
  await again.goto(address);
  await holds(again, "Be brief");
  assert.equal(await button(again, "Resume").count(), 0);
});

test("it returns when the turn stops before its agent has begun", FILES, async (world, browser) => {
  const silent = { command: process.execPath, args: ["-e", "process.stdin.resume()"] };
  world.write({
    "main.agent": agent("toolsets: [silent]"),
    "project.json": { version: 1, entry: { agent: "main" }, agent_files: ["main.agent"], mcp_servers: { silent } },
  });
  const page = await world.ui(browser, ".");
  await follow(page, "Chat");
  await box(page).fill("Hello");
  await press(page, "Send");
  await button(page, "Steer").waitFor();
  await box(page).fill("Be brief");
  await press(page, "Steer");
  await holds(page, "");
  await press(page, "Stop");
  await holds(page, "Be brief");
});

test("Resume sends it, and takes it out of the box", FILES, async (world, browser) => {
  const page = await steered(world, browser);
  await press(page, "Stop");
  await holds(page, "Be brief");
  await press(page, "Resume");
  await sees(page, "You said: Be brief");
  await holds(page, "");
  assert.equal(await page.locator(".said.unread").count(), 0);
});

/** Opens the page of a run that has stopped for an approval. */
async function waiting(world, browser) {
  await world.start("run", "main.agent", "Save").exits(4);
  const page = await world.ui(browser, "main.agent");
  await follow(page, "Save");
  await button(page, "Approve").waitFor();
  return page;
}

test(
  "a run that waits is no error on its page or in its chat, before or after the answer",
  FILES,
  async (world, browser) => {
    const page = await waiting(world, browser);
    await badges(page, "waiting");
    await page.getByRole("treeitem", { name: "waiting write_file" }).click();
    await sees(page.getByRole("complementary").getByRole("heading"), "Waiting");
    assert.equal(await page.getByRole("alert").count(), 0);
    await page.goto(page.url().replace("/runs/", "/chat/"));
    await badges(page, "waiting");
    await press(page, "Approve");
    await sees(page, "Saved it.");
    await badges(page, "paused");
    assert.equal(await page.getByRole("alert").count(), 0);
  },
);

test("the list's filter keeps runs that wait, or have waited, apart from errors", FILES, async (world, browser) => {
  await world.start("run", "main.agent", "Save").exits(4);
  await world.start("runs", "approve", "last").exits(0);
  await world.start("run", "main.agent", "Save").exits(4);
  await world.start("run", "main.agent", "Fail").exits(1);
  const page = await world.ui(browser);
  await badges(page, "waiting", "error", "completed", "paused");
  for (const status of ["error", "waiting", "paused"]) {
    await page.getByLabel("Status").selectOption(status);
    await badges(page, status);
  }
});

test("a batch's row and an eval's trial say that they wait", FILES, async (world, browser) => {
  await world.start("batch", "main.agent", "rows.json", "-o", "out.jsonl").exits(4);
  const trials = world.start("eval", "main.agent");
  await eventually("the eval's end", () => trials.code !== undefined);
  const page = await world.ui(browser);
  await follow(page, "Batches");
  await follow(page, "out.jsonl");
  await badges(page, "waiting", "waiting");
  await follow(page, "Evals");
  await follow(page, /^work /);
  await badges(page, "waiting", "waiting");
});

test("an open page notices `runs cancel`, and offers no way on", FILES, async (world, browser) => {
  const page = await waiting(world, browser);
  await world.start("runs", "cancel", "last").exits(0);
  await badges(page, "cancelled");
  assert.equal(await page.locator(".approval, [role=alert], [data-state=waiting]").count(), 0);
  assert.equal(await button(page, "Resume").count(), 0);
  await follow(page, "Approvals");
  await page.locator(".empty").waitFor();
});

test("an open page takes Resume away when a stopped run is cancelled", FILES, async (world, browser) => {
  await world.start("run", "main.agent", "Fail").exits(1);
  const page = await world.ui(browser);
  await follow(page, "Fail");
  await button(page, "Resume").waitFor();
  await world.start("runs", "cancel", "last").exits(0);
  await button(page, "Resume").waitFor({ state: "detached" });
});

test("an open page notices `runs deny`", FILES, async (world, browser) => {
  const page = await waiting(world, browser);
  await world.start("runs", "deny", "last").exits(0);
  await sees(page, "Resumed as");
  await badges(page, "paused");
  assert.equal(await page.locator(".approval, [role=alert]").count(), 0);
});

test("an undo marks the run, and the model is told when its chat goes on", FILES, async (world, browser) => {
  const page = await chat(world, browser, "Save");
  await press(page, "Approve");
  await sees(page, "Saved it.");
  await follow(page, "Open the run");
  await follow(page, "Changes");
  await press(page, "Undo");
  await badges(page, "completed", "undone");
  assert.equal(world.read("a.txt"), null);
  await follow(page, "Continue in a chat");
  await badges(page, "undone");
  await box(page).fill("What now?");
  await press(page, "Send");
  await sees(page, "So a.txt is gone.");
  await follow(page, /^Runs$/);
  await badges(page, "completed", "completed", "undone");
});
