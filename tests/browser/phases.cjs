// Workflows and scripts: phases, log lines, code, and a workflow's question.
const assert = require("node:assert/strict");
const { HOSTILE, HOSTILE_SHOWN, agent, follow, inspect, press, sees, suite } = require("./harness.cjs");

const test = suite();
const CODE = 'const one = "1"\nreturn one';
const FILES = {
  "flow.js": `export const meta = { name: 'review', description: 'Reviews.' }
    log('looking at 3 files')
    await pipeline(['a.rs', 'b.rs', 'down.rs'],
      (file) => agent(file, { phase: 'Scan', label: 'scan ' + file }),
      (_, file) => agent(file, { phase: 'Fix', label: 'fix ' + file }))
    phase('Fix')
    await approve('Merge the 2 fixes?\\nThe tests pass.')
    phase(${JSON.stringify(HOSTILE)})
    log(${JSON.stringify(HOSTILE)})
    await agent('last', { label: ${JSON.stringify(HOSTILE)} })
    return 'Merged'`,
  "main.agent": agent("toolsets: [javascript]"),
  "script.json": {
    replies: [
      { agent: "main", turn: 1, literal: true, calls: [{ tool: "run_script", args: { code: CODE } }] },
      { input: "down", error: "out of order" },
      { delay_ms: 50, text: "Fine" },
    ],
  },
};

const texts = (page, rows) => page.locator(`.tree ${rows} .text`).allTextContents();

test("phases group the steps of a task that waits for a person", FILES, async (world, browser) => {
  await world.start("run", "flow.js", "Review", "-m", "script:script.json").exits(4);
  const page = await world.ui(browser);
  await follow(page, "Review");
  await sees(page, "review asks for your approval");
  await sees(page.locator(".approval"), "Merge the 2 fixes?");
  await sees(page, "looking at 3 files");
  assert.deepEqual(await texts(page, "[aria-level='4']:not([data-kind=tool])").then((rows) => rows.slice(0, 3)), [
    "scan a.rs",
    "scan b.rs",
    "scan down.rs",
  ]);
  await inspect(page, "phases-waiting");

  await press(page, "Approve");
  await sees(page, "Merged");
  assert.deepEqual(await texts(page, "[data-kind=phase]"), [
    "Scan 2 done · 1 failed",
    "Fix 2 done · 1 unfinished",
    "Fix 1 done · 2 done earlier",
    `${HOSTILE_SHOWN} 1 done`,
  ]);
  await page.locator("[data-kind=phase] .twisty").first().click();
  await page.getByText("scan a.rs").waitFor({ state: "detached" });
  await inspect(page, "phases-resumed");
});

test("a script's step shows its code", FILES, async (world, browser) => {
  await world.start("run", "main.agent", "Count").exits(0);
  const page = await world.ui(browser);
  await follow(page, "Count");
  await page.locator(".node", { hasText: "run_script" }).click();
  assert.equal(await page.locator(".step h3:text-is('Code') + pre").textContent(), CODE);
  await inspect(page, "script", [1280]);
});
