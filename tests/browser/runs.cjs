// The list, a run, and the inbox of approvals.
const assert = require("node:assert/strict");
const {
  HOSTILE,
  HOSTILE_SHOWN,
  PIXEL,
  agent,
  eventually,
  follow,
  inspect,
  press,
  sees,
  suite,
} = require("./harness.cjs");

const test = suite();
const write = (path, content) => ({ tool: "write_file", args: { path, content } });
const usage = { input_tokens: 1200, output_tokens: 40, cost_usd: 0.0123 };
const ANSWER = `## Done\n\n| File | Lines |\n|---|--:|\n| notes | 2 |\n\n${HOSTILE}\n\n[bad](javascript:alert(3)) [good](https://example.com/) ![far](https://example.com/a.png)`;

const NESTED = {
  "project.json": { version: 1, entry: { agent: "main" }, agent_files: ["main.agent", "writer.agent"] },
  "main.agent": agent("toolsets: [writer]"),
  "writer.agent": agent("description: Writes.\ntools: [write_file]"),
  "notes.txt": "keep\nold\n",
  "script.json": {
    context_window: 8000,
    replies: [
      { input: "plain", text: "Nothing to do" },
      { input: "fail", error: HOSTILE },
      {
        agent: "main",
        turn: 1,
        usage,
        reasoning: `I think ${HOSTILE}`,
        calls: [{ tool: "writer", args: { input: "$input" } }],
      },
      { agent: "writer", turn: 1, usage, calls: [write("notes.txt", `keep\nnew ${HOSTILE}\n`)] },
      { match: "denied", text: "$result" },
      { agent: "writer", usage, text: "Written" },
      { usage, text: ANSWER },
    ],
  },
};

test("a nested run of another process is watched, approved, read and undone", NESTED, async (world, browser) => {
  const page = await world.ui(browser);
  await sees(page, "llm-do init my-project");
  await inspect(page, "first-visit");
  assert.ok(!page.url().includes("token"));

  const run = world.start("run", ".", `Edit ${HOSTILE}`, "--wait-for-approval");
  await sees(page, "waits for write_file");
  await world.start("run", ".", "plain").exits(0);
  await world.start("run", ".", "fail").exits(1);
  await sees(page.locator(".badge"), "error");
  assert.deepEqual(await page.locator("tbody .badge").allTextContents(), ["waiting", "error", "completed"]);
  await eventually("the count in the title", async () => (await page.title()).startsWith("(1) "));
  await inspect(page, "runs");

  await page.keyboard.press("/");
  await page.keyboard.type("PLAIN");
  await eventually("one match", async () => (await page.locator("tbody tr").count()) === 1);
  await page.getByLabel("Search prompts").fill("");
  await page.getByLabel("Status").selectOption("error");
  await eventually(
    "the failed run",
    async () => (await page.locator("tbody .badge").allTextContents()).join() === "error",
  );
  await follow(page, "fail");
  await sees(page.getByRole("alert"), HOSTILE_SHOWN);
  await page.goBack();
  await page.goBack();

  await follow(page, HOSTILE_SHOWN);
  await sees(page, "main › writer asks to use write_file");
  await sees(page, /AWAITING_UI · tool=write_file · step=2 · ctx=\d+%/);
  await sees(page, /\d+% free/);
  const added = `+new ${HOSTILE_SHOWN}\\u{1b}[31m\\u{202e}`;
  assert.deepEqual(await page.locator(".line:is(.added, .removed)").allTextContents(), ["-old", added]);
  await inspect(page, "run-waiting");
  await press(page, "Approve");
  await run.exits(0);

  await page.getByRole("heading", { name: "Done" }).waitFor();
  await sees(page.locator(".answer"), "<script>alert(2)</script>");
  assert.equal(await page.getByRole("cell", { name: "notes" }).count(), 1);
  const links = await page.locator(".answer a").evaluateAll((all) => all.map((link) => link.href));
  assert.deepEqual(links, ["https://example.com/", "https://example.com/a.png"]);
  assert.deepEqual(
    await page.getByRole("treeitem").evaluateAll((rows) => rows.map((row) => row.dataset.kind + row.ariaLevel)),
    ["run1", "model2", "agent2", "model3", "tool3", "approval4", "model3", "model2"],
  );

  await page.getByRole("tree").focus();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("ArrowDown");
  const step = page.getByRole("complementary");
  await sees(step, `I think ${HOSTILE_SHOWN}`);
  await sees(step, "1,200 in · 40 out · $0.0123");
  await page.keyboard.press("ArrowDown");
  await sees(step, "Written");
  await page.keyboard.press("ArrowLeft");
  await eventually("a closed agent", async () => (await page.getByRole("treeitem").count()) === 4);
  await page.keyboard.press("ArrowRight");
  await page.getByRole("treeitem", { name: "write_file" }).click();
  await page.reload();
  await sees(step, `new ${HOSTILE_SHOWN}`);
  await inspect(page, "run-step");

  await follow(page, "Cost by agent");
  await sees(page.getByRole("row", { name: "(all)" }), "$0.0492");
  await follow(page, "Changes");
  await sees(page, added);
  await inspect(page, "run-changes");
  await press(page, "Undo");
  await sees(page, "undone: notes.txt");
  assert.equal(world.read("notes.txt"), "keep\nold\n");
  await press(page, "Redo");
  await sees(page, "redone: notes.txt");
  assert.equal(world.read("notes.txt"), `keep\nnew ${HOSTILE}\n`);
  assert.ok(!(await page.title()).startsWith("("));
});

test(
  "the inbox denies, approves always, resumes a stopped run and drops what is answered elsewhere",
  NESTED,
  async (world, browser) => {
    const page = await world.ui(browser);
    await follow(page, "Approvals");
    await sees(page, "Nothing waits for you");
    await world.start("run", ".", "stopped").exits(4);
    const [denied, elsewhere] = ["first", "second"].map((prompt) =>
      world.start("run", ".", prompt, "--wait-for-approval"),
    );
    const card = (prompt) => page.getByRole("article").filter({ has: page.getByRole("link", { name: prompt }) });
    await eventually(
      "three calls",
      async () => (await page.title()).startsWith("(3) ") && (await page.getByRole("article").count()) === 3,
    );
    await card("first").getByLabel("Reason for denying").fill("Not today");
    await inspect(page, "approvals");

    const { run_id } = (await world.runs()).find((run) => run.prompt === "second");
    await world.start("runs", "deny", run_id).exits(0);
    await elsewhere.exits(0);
    await card("second").waitFor({ state: "detached" });
    await page.keyboard.press("Enter");
    assert.match((await denied.exits(0)).stdout, /Not today/);
    assert.equal(world.read("notes.txt"), "keep\nold\n");

    await sees(card("stopped"), `new ${HOSTILE_SHOWN}\\u{1b}`);
    await press(card("stopped"), "Approve");
    await eventually(
      "the resumed run",
      async () => (await world.runs())[0].status === "completed" && world.read("notes.txt").includes("new"),
    );

    const always = world.start("run", ".", "third", "--wait-for-approval");
    await press(card("third"), "Approve always");
    await always.exits(0);
    await world.start("run", ".", "asks nobody").exits(0);
  },
);

const SLOW = {
  "project.json": {
    version: 1,
    entry: { agent: "main" },
    agent_files: ["main.agent"],
    commands: { work: { description: "Works.", run: ["sh", "work.sh"], pre_approved: true } },
  },
  "main.agent": agent("tools: [work]"),
  "work.sh":
    "say() { echo $1 >&2; for i in $(seq 1200); do [ -e $1 ] && return; sleep 0.05; done; }; say one; say two; say three",
  "script.json": { replies: [{ input: "Go", turn: 1, calls: [{ tool: "work" }] }, { text: ["Heard: ", "$input"] }] },
};

test(
  "live output has no gap or duplicate after a lost connection, and a run can be steered",
  SLOW,
  async (world, browser) => {
    const run = world.start("run", ".", "Go");
    const page = await world.ui(browser);
    await follow(page, "Go");
    await page.getByRole("treeitem", { name: "work" }).click();
    const output = page.locator(".tail pre");
    await sees(output, "one");
    await page.context().setOffline(true);
    await sees(page.getByRole("status"), "Not connected");
    world.write({ one: "", two: "" });
    await page.context().setOffline(false);
    await sees(output, "three");
    assert.equal(await output.textContent(), "one\ntwo\nthree\n");
    assert.equal(await page.getByRole("status").textContent(), "");

    await page.getByLabel("Message to steer the run").fill("Be brief");
    await press(page, "Steer");
    await page.getByRole("treeitem", { name: "message: Be brief" }).waitFor();
    await inspect(page, "run-live");
    world.write({ three: "" });
    assert.equal((await run.exits(0)).stdout.trim(), "Heard: Be brief");
  },
);

test("a run is stopped, and then resumed from the page", SLOW, async (world, browser) => {
  const run = world.start("run", ".", "Go");
  const page = await world.ui(browser);
  await follow(page, "Go");
  await page.getByRole("treeitem", { name: "work one" }).waitFor();
  const first = page.url();
  await press(page, "Stop");
  await run.exits(130);
  await press(page, "Resume");
  await sees(page, "Heard: Go");
  await page.locator("dt:text('Continues') + dd a").click();
  await sees(page, "Resumed as");
  assert.equal(page.url(), first);
  assert.equal(await page.getByRole("button", { name: "Resume" }).count(), 0);
});

const items = Array.from({ length: 400 }, (_, number) => `item ${number}`);
const WIDE = {
  ...NESTED,
  "script.json": {
    replies: [
      { agent: "main", turn: 1, calls: [{ tool: "writer", each: items, args: { input: "$item" } }] },
      { text: "Fine" },
    ],
  },
};

test(
  "a tree of 400 agents draws only the rows in sight, and a link leads to any of them",
  WIDE,
  async (world, browser) => {
    await world.start("run", ".", "Wide").exits(0);
    const page = await world.ui(browser);
    await follow(page, "Wide");
    await sees(page, "Answer");
    assert.ok((await page.getByRole("treeitem").count()) <= 120);
    await page.getByRole("tree").press("End");
    await sees(page.getByRole("complementary"), "Fine");
    await page.getByRole("treeitem", { name: "item 399" }).click();
    await page.reload();
    await eventually("the row to be in sight", async () => {
      const [row, tree] = await Promise.all(
        ["[aria-selected=true]", ".tree"].map((part) => page.locator(part).boundingBox()),
      );
      return row.y >= tree.y && row.y < tree.y + tree.height;
    });
    await sees(page.getByRole("complementary"), "item 399");
  },
);

const ASKING = {
  "project.json": {
    version: 1,
    entry: { agent: "main" },
    agent_files: ["main.agent"],
    mcp_servers: { asker: { command: process.execPath, args: ["asker.cjs"] } },
    runtime: { allow: ["asker__*"] },
  },
  "main.agent": agent("toolsets: [asker]"),
  "asker.cjs": `
    const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
    const requestedSchema = { type: "object", required: ["count"], properties: { count: { type: "integer", minimum: 5, description: ${JSON.stringify(HOSTILE)} } } };
    let call;
    require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
      const { id, method, result } = JSON.parse(line);
      if (method === "initialize") send({ id, result: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "asker", version: "1" } } });
      else if (method === "tools/list") send({ id, result: { tools: [{ name: "ask", inputSchema: { type: "object" } }] } });
      else if (method === "tools/call") { call = id; send({ id: "q", method: "elicitation/create", params: { message: "How many?", requestedSchema } }); }
      else if (id === "q") send({ id: call, result: { content: [{ type: "text", text: "Got " + result.content.count }, { type: "image", mimeType: "image/png", data: "${PIXEL.toString("base64")}" }] } });
      else if (id !== undefined) send({ id, error: { code: -32601, message: "no" } });
    });`,
  "script.json": { replies: [{ turn: 1, calls: [{ tool: "asker__ask" }] }, { text: "$result" }] },
};

test("a running tool's question is a form, and its image is shown", ASKING, async (world, browser) => {
  const run = world.start("run", ".", "Ask", "--wait-for-approval");
  const page = await world.ui(browser);
  await follow(page, "Approvals");
  await page.getByLabel("count").fill("1");
  await press(page, "Answer");
  await sees(page.getByRole("alert"), "5");
  await inspect(page, "question");
  await page.getByLabel("count").fill("7");
  await press(page, "Answer");
  assert.match((await run.exits(0)).stdout, /^Got 7/);
  await follow(page, "Runs");
  await follow(page, "Ask");
  await page.getByRole("treeitem", { name: "asker__ask" }).click();
  await eventually("the tool's image", () =>
    page
      .getByRole("complementary")
      .locator("img")
      .evaluate((image) => image.naturalWidth === 1),
  );
});

test(
  "--display web shows its one run, waits for the page's answer, and prints the answer",
  NESTED,
  async (world, browser) => {
    await world.start("run", ".", "plain").exits(0);
    const [other] = await world.runs();
    const run = world.start("run", ".", "Edit", "--display", "web");
    const page = await world.open(browser, await run.address());
    await sees(page, "asks to use");
    const token = await page.evaluate(() => localStorage.token);
    const asked = await page.request.get(new URL(`/api/runs/${other.run_id}`, page.url()).href, {
      headers: { "x-llm-do-token": token },
    });
    assert.equal(asked.status(), 404);
    await press(page, "Approve");
    assert.equal((await run.exits(0)).stdout.trim(), ANSWER);
    await page.getByRole("heading", { name: "Done" }).waitFor();
    await sees(page, "the command has ended");

    for (const more of [["--chat"], ["--no-journal"]]) {
      assert.match(
        (await world.start("run", ".", "--display", "web", ...more).exits(2)).stderr,
        /llm-do ui PATH|leave out --no-journal/,
      );
    }
  },
);
