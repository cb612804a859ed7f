// Batches and evals.
const assert = require("node:assert/strict");
const { HOSTILE, HOSTILE_SHOWN, agent, eventually, follow, inspect, press, sees, suite } = require("./harness.cjs");

const test = suite();
const column = (page, number) => page.locator(`.list tbody td:nth-child(${number})`).allTextContents();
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
  await shows(page, 2, ["error", "completed", "waiting"]);
  await sees(page.locator(".title"), "waiting");
  await follow(page, /^write$|^Row 3$/);
  await press(page, "Approve");
  await batch.exits(1);
  await page.goBack();
  await sees(page, "123 of 123 done");
  await follow(page, "Next");
  await shows(page, 1, ["101"]);
  await follow(page, "Previous");
  await shows(page, 1, ["1"]);
  await follow(page, "Next");
  await shows(page, 1, ["101"]);
  await eventually("the table's top", async () => (await page.locator("table").boundingBox()).y > 0);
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
  await sees(page, "80% → 80% on 5 cases: 1 broke, 1 mended. That could be chance (p = 1.000)");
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
  await sees(page, "To go on, run the eval's command again with --resume.");
});

const numbered = (count) => Array.from({ length: count }, (_, number) => ({ input: `case ${number}.` }));
const counting = (count) => ({ "evals/cases.yaml": { expect: [{ equals: "Yes" }], cases: numbered(count) } });

test("a rate hides neither errors nor a single failure", { ...EVAL, ...counting(10) }, async (world, browser) => {
  const good = ["case 0.", "case 1."].map((input) => ({ input, text: "Yes" }));
  world.write({ "script.json": { replies: [...good, { error: "Down" }] } });
  await world.start("eval", "main.agent").exits(1);
  world.write({ ...counting(250), "script.json": script("case 7.") });
  await world.start("eval", "main.agent").exits(5);
  const page = await world.ui(browser);
  await follow(page, "Evals");
  await shows(page, 4, ["99.60% passed", "2 of 10 passed, 8 errors"]);
});

test("the previous eval is the one that had most of the cases", EVAL, async (world, browser) => {
  await world.start("eval", "main.agent").exits(5);
  await world.start("eval", "main.agent", "--filter", "apples").exits(0);
  world.write({ "script.json": script("dates") });
  await world.start("eval", "main.agent").exits(5);
  const page = await world.ui(browser);
  await follow(page, "Evals");
  await follow(page, "Compare with previous");
  await shows(page, 1, ["broke", "mended"]);
  await page.goBack();
  await page.getByRole("link", { name: "Compare with previous" }).nth(1).click();
  await sees(page, "It leaves out 4 cases: 4 only in the earlier eval.");
});

const classes = Array.from({ length: 77 }, (_, number) => `a_class_with_quite_a_long_name_${number}`);
const confusions = [...Array(3).fill([classes[70], classes[40]]), [HOSTILE, classes[3]]];
const priced = (cost_usd, ...replies) => ({
  replies: replies.map((reply) => ({ ...reply, usage: { input_tokens: 10, cost_usd } })),
});
const verdict = { agent: "llm-do-judge", text: JSON.stringify({ reason: "It is curt.", pass: false }) };
const MEASURED = {
  "main.agent": agent(),
  "script.json": priced(0.001, verdict, { input: "name_1", text: "unsure" }, { text: "$input" }),
  "a-model-with-a-long-name.json": priced(0.004, { text: "$input" }),
  "evals/rows.json": [...classes.map((name) => [name, name]), ...confusions].map(([label, input]) => ({
    label,
    input,
  })),
  "evals/labels.yaml": { cases: [{ data: "rows.json", expect: [{ label: "{{label}}" }] }] },
  "evals/one.yaml": { cases: [{ name: "tone", input: "Hi", expect: [{ judge: "Is kind" }] }] },
  "evals/two.yaml": { cases: [{ name: "tone", input: "Ho", expect: [{ command: "wc -c", score: true }] }] },
};
const NARROW = [375, 720, 840, 960, 1280];

/** Nothing has to be scrolled sideways to reach a link or a button. */
async function fits(page) {
  for (const width of NARROW) {
    await page.setViewportSize({ width, height: 800 });
    const cut = await page.$$eval(
      ".card.flush",
      (cards) => cards.filter((it) => it.scrollWidth > it.clientWidth).length,
    );
    assert.deepEqual({ width, cut }, { width, cut: 0 });
  }
}

test("an eval's page has all that the terminal says, in a narrow window too", MEASURED, async (world, browser) => {
  const command = ["eval", "main.agent", "-m", "script:script.json", "-m", "script:a-model-with-a-long-name.json"];
  await world.start(...command).exits(5);
  const { stdout } = await world.start(...command, "--baseline", "last").exits(5);
  const page = await world.ui(browser);
  await follow(page, "Evals");
  await sees(page, "Compare with previous");
  await inspect(page, "measured-list", NARROW);
  await fits(page);
  await follow(page, /^work /);
  await sees(page, `It confuses ${classes[70]} and ${classes[40]} most: 3 times.`);
  const said = await page.locator(".report :is(h2, p, .figures td)").filter({ visible: true }).allTextContents();
  assert.ok(said.length > 200 && said.includes("$0.3320") && said.includes("p < 0.001"), said.join("\n"));
  assert.deepEqual(
    said.filter((text) => !stdout.includes(text)),
    [],
  );
  assert.equal(await page.locator(".scatter .spot").count(), 4);
  await page.getByLabel("Search rows").fill("tone");
  await shows(page, 3, ["toneevals/one.yaml · script:script.json"]);
  await sees(page, "found: It is curt.");
  await inspect(page, "measured", [720, 1280]);
  await fits(page);
  await page.getByText("The confusion matrix of 78 classes").first().click();
  await page.locator(".dense").getByTitle(`${classes[70]} → ${classes[40]}: 3`).first().waitFor();
  await press(page, "Compare");
  await sees(page, "No change in what passes, on 83 cases.");
  await inspect(page, "measured-compare", [720]);
  await fits(page);
});

const PAID = {
  "main.agent": agent("toolsets: [shell]"),
  "rows.json": ["one", "two", "three"].map((text) => ({ text })),
  "script.json": priced(0.01, { text: "Done" }),
  "other/keep": "",
};
const TEMPLATE = ["--template", `${"A long preamble. ".repeat(20)}{{text}} ${"And a long end. ".repeat(20)}`];
const paid = (world, ...more) => world.start("batch", "main.agent", "rows.json", ...TEMPLATE, ...more);

test("a batch that ran out of budget says so, and is told from its namesake", PAID, async (world, browser) => {
  await paid(world, "-o", "other/out.jsonl").exits(0);
  await paid(world, "-o", "out.jsonl", "-j", "1", "--max-tokens", "15").exits(3);
  const page = await world.ui(browser);
  await follow(page, "Batches");
  await shows(page, 1, ["out of budget", "finished"]);
  await sees(page, "work/other/out.jsonl");
  await follow(page, "out.jsonl");
  await sees(page, "a higher --max-cost or --max-tokens");
  await shows(page, 3, ["one"]);
  await paid(world, "-o", "out.jsonl").exits(0);
  await sees(page.locator(".title"), "finished");
  await shows(page, 3, ["one", "two", "three"]);
});

test("a resumed batch shows which rows run, and which calls are in doubt", PAID, async (world, browser) => {
  const shell = { tool: "shell", args: { command: "echo >> begun; while [ -e begun ]; do sleep 0.1; done" } };
  const replies = (last) => ({ "script.json": { replies: [{ turn: 1, calls: [shell] }, last] } });
  const flags = ["-o", "out.jsonl", "--approve-all"];
  world.write(replies({ delay_ms: 100_000, text: "Done" }));
  const first = paid(world, ...flags);
  await eventually("three calls", () => world.read("begun")?.length === 3);
  first.child.kill("SIGKILL");
  await first.exits(null);
  const dead = (await world.runs()).map((run) => `/runs/${run.run_id}`);
  const second = paid(world, ...flags, "-j", "1");
  const page = await world.ui(browser);
  await follow(page, "Batches");
  await follow(page, "out.jsonl");
  await shows(page, 2, ["running", "interrupted", "interrupted"]);
  const link = (name) => page.getByRole("link", { name }).getAttribute("href");
  assert.deepEqual([dead.includes(await link("Row 1")), dead.includes(await link("Row 2"))], [false, true]);

  second.child.kill("SIGINT");
  await second.exits(130);
  await sees(page, "It was told to stop");
  world.write(replies({ text: "Done" }));
  await paid(world, ...flags).exits(0);
  await sees(page, "3 completed · 3 with a warning");
  await inspect(page, "warned");
  await follow(page, "3 rows");
  await eventually("the filter", async () => (await page.getByLabel("Status").inputValue()) === "with a warning");
  await sees(page.getByRole("row", { name: "two" }), "may or may not have taken effect");
});

test("a row that was approved after its batch had ended no longer waits", BATCH, async (world, browser) => {
  world.write({ "rows.json": [{ input: "write" }] });
  await world.start("batch", "main.agent", "rows.json", "-o", "out.jsonl").exits(4);
  const page = await world.ui(browser);
  await follow(page, "Batches");
  await follow(page, "out.jsonl");
  await sees(page, "Answer them under Approvals, and then run the batch's command again.");
  await world.start("runs", "approve", "last").exits(0);
  await shows(page, 2, ["uncollected"]);
  await sees(page, "To collect them, run the batch's command again.");
});
