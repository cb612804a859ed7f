// The cards of the inbox: what a click answers, what a card shows, and what is recorded.
const assert = require("node:assert/strict");
const { agent, eventually, follow, inspect, press, sees, suite } = require("./harness.cjs");

const test = suite();

function calling(tool, args) {
  return { replies: [{ turn: 1, calls: [{ tool, args }] }, { text: "Done" }] };
}

const WRITER = {
  "main.agent": agent("tools: [write_file]"),
  "script.json": calling("write_file", { path: "$input", content: "x\n" }),
};

function cardOf(page, prompt) {
  return page.getByRole("article").filter({ has: page.getByRole("link", { name: prompt }) });
}

/** Opens the inbox on one waiting run for each prompt, in this order. */
async function inbox(world, browser, ...prompts) {
  const page = await world.ui(browser);
  await follow(page, "Approvals");
  const runs = [];
  for (const prompt of prompts) {
    runs.push(world.start("run", "main.agent", prompt, "--wait-for-approval"));
    await cardOf(page, prompt).waitFor();
  }
  const answers = [];
  page.on("request", (request) => request.url().endsWith("/answer") && answers.push(request.postDataJSON().choice));
  return { page, runs, answers };
}

/** Rests the pointer on a button, once that takes clicks. */
async function aimAt(card, name) {
  const button = card.getByRole("button", { name, exact: true });
  await button.click({ trial: true });
  await button.hover();
}

/** Stops the page's timers, so that however slow the machine is, no time passes for a card. */
async function freezeTimers(page) {
  await page.evaluate(() => {
    const real = window.setTimeout;
    window.setTimeout = (work, time) => real(work, time === 800 ? 600_000 : time);
  });
}

async function answerElsewhere(world, verb, prompt) {
  const { run_id } = (await world.runs()).find((run) => run.prompt === prompt);
  await world.start("runs", verb, run_id).exits(0);
}

function isOverButton(page, name) {
  return page.evaluate((name) => document.querySelector("button:hover")?.textContent === name, name);
}

test("a double click on Deny denies one call", WRITER, async (world, browser) => {
  const { page, runs, answers } = await inbox(world, browser, "first", "second");
  await aimAt(cardOf(page, "first"), "Deny");
  await page.mouse.down();
  await page.mouse.up();
  await cardOf(page, "first").waitFor({ state: "detached" });
  await aimAt(cardOf(page, "second"), "Deny");
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await press(cardOf(page, "second"), "Approve");
  await Promise.all(runs.map((run) => run.exits(0)));
  assert.deepEqual([answers, world.read("first"), world.read("second")], [["deny", "approve"], null, "x\n"]);
});

test("a click does not answer a card that has just moved under the pointer", WRITER, async (world, browser) => {
  const { page, runs, answers } = await inbox(world, browser, "first", "other");
  await aimAt(cardOf(page, "first"), "Approve");
  await freezeTimers(page);
  await answerElsewhere(world, "deny", "first");
  await cardOf(page, "first").waitFor({ state: "detached" });
  await page.mouse.down();
  await page.mouse.up();
  assert.ok(await isOverButton(page, "Approve"));

  await cardOf(page, "other").getByLabel("Reason for denying").press("Enter");
  await runs[1].exits(0);
  assert.deepEqual([answers, world.read("other")], [["deny"], null]);
});

test("a card that enters at the bottom shows its call before its buttons", WRITER, async (world, browser) => {
  world.write({ long: "old\n".repeat(60) });
  const { page } = await inbox(world, browser, "long");
  const card = cardOf(page, "long");
  const heading = await card.getByRole("heading").boundingBox();
  await page.setViewportSize({ width: 1280, height: Math.ceil(heading.y + heading.height + 10) });
  const [change, buttons] = await Promise.all([".diff", ".answers"].map((part) => card.locator(part).boundingBox()));
  assert.ok(buttons.y >= change.y + change.height);

  await page.setViewportSize({ width: 1280, height: 800 });
  const recap = await card.getByText("Your answer is for write_file long").boundingBox();
  assert.ok((await card.locator(".answers").boundingBox()).y - recap.y < 50);
  await inspect(page, "long-approval");
});

test("an answer that fails says so on its card, which stays until that is read", WRITER, async (world, browser) => {
  const { page, runs } = await inbox(world, browser, "first", "second");
  const card = cardOf(page, "second");
  await page.context().setOffline(true);
  await press(card, "Approve");
  await sees(card.getByRole("alert"), "llm-do cannot be reached.");
  assert.equal(await page.getByRole("alert").count(), 1);
  await page.context().setOffline(false);

  await answerElsewhere(world, "deny", "second");
  await sees(card, "This call no longer waits.");
  await inspect(page, "failed-answer");
  await press(card, "Dismiss");
  await card.waitFor({ state: "detached" });
  await runs[1].exits(0);
  assert.equal(world.read("second"), null);
});

const ASKING = { hookSpecificOutput: { permissionDecision: "ask", permissionDecisionReason: "It is Friday" } };
const GUARDED = {
  "main.agent": agent("toolsets: [shell]"),
  "script.json": calling("shell", { command: "echo 3 failed; exit 1" }),
  "project.json": {
    agent_files: ["main.agent"],
    hooks: { PreToolUse: [{ hooks: [{ type: "command", command: `echo '${JSON.stringify(ASKING)}'` }] }] },
  },
};

test("a hook's reason, who answered and a failed command are all shown", GUARDED, async (world, browser) => {
  await world.start("run", ".", "stopped").exits(4);
  const live = world.start("run", ".", "live", "--wait-for-approval");
  const page = await world.ui(browser);
  await follow(page, "Approvals");
  await sees(cardOf(page, "stopped"), "A hook asks: It is Friday");
  await sees(cardOf(page, "live"), "a hook asks: It is Friday");
  await inspect(page, "hook-asks");
  await press(cardOf(page, "live"), "Approve");
  await press(cardOf(page, "stopped"), "Approve");
  await live.exits(0);

  const completed = await eventually("both runs", async () => {
    const runs = (await world.runs()).filter((run) => run.status === "completed");
    return runs.length === 2 && runs;
  });
  for (const { run_id } of completed) {
    await page.goto(new URL(`/runs/${run_id}`, page.url()).href);
    await sees(page, /approved by \S+@\S+ on the web/);
    const row = page.getByRole("treeitem").filter({ hasText: "exit code 1 · 3 failed" });
    await row.click();
    await sees(page.getByRole("complementary").locator(".badge"), "failed");
  }
  await inspect(page, "failed-command");
});
