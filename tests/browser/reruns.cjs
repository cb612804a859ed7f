// What a model was sent, rerunning from the page, and two runs side by side.
const assert = require("node:assert/strict");
const http = require("node:http");
const { HOSTILE, agent, eventually, follow, inspect, press, sees, suite } = require("./harness.cjs");

const test = suite();

const MAIL = {
  description: "Sends a mail.",
  parameters: { properties: { text: { type: "string" } }, required: ["text"] },
  run: ["sh", "-c", "cat >>outbox; echo >>outbox; echo queued"],
  pre_approved: true,
};
const instructed = (frontmatter, text) => `---\nmodel: openai-chat:mock\n${frontmatter}\n---\n${text}\n`;
const policy = (days) => instructed("description: Knows the rules.", `You know the rules.\nReturns take ${days} days.`);
const SHOP = {
  "project.json": {
    version: 1,
    entry: { agent: "main" },
    agent_files: ["main.agent", "orders.agent", "policy.agent"],
    commands: { mail: MAIL },
  },
  "main.agent": instructed("toolsets: [orders, policy]\ntools: [mail]\ntemperature: 0.25", "You serve customers."),
  "orders.agent": instructed("description: Finds orders.", "You find orders."),
  "policy.agent": policy(3),
};

/** What the shop's model says: a text, or calls. It goes by what it is sent, as a real one would. */
function shopReply(messages) {
  const instructions = messages[0].content;
  const results = messages.filter(({ role }) => role === "tool").map(({ content }) => content);
  if (instructions.includes("find orders")) return "Order 7 is a bicycle.";
  if (instructions.includes("the rules")) return `Within ${/\d+ days/.exec(instructions)}.`;
  if (results.length === 0) return [["orders", { input: "Which order?" }]];
  if (results.length > 1) return `${results[0]} Return it: ${results[2]}`;
  return [
    ["mail", { text: `Received. ${results[0]}` }],
    ["policy", { input: "How long?" }],
  ];
}

/** Serves the shop's model on loopback while `work` runs. `work` gets the bodies of the requests so far. */
async function withModel(world, work) {
  const bodies = [];
  const server = http.createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(404).end();
    const body = Buffer.concat(await request.toArray()).toString();
    bodies.push(body);
    const reply = shopReply(JSON.parse(body).messages);
    const call = ([name, args], index) => ({
      index,
      id: `call_${bodies.length}_${index}`,
      type: "function",
      function: { name, arguments: JSON.stringify(args) },
    });
    const isText = typeof reply === "string";
    const delta = isText ? { content: reply } : { tool_calls: reply.map(call) };
    const chunk = {
      choices: [{ index: 0, delta, finish_reason: isText ? "stop" : "tool_calls" }],
      usage: { prompt_tokens: 400, completion_tokens: 10 },
    };
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  Object.assign(world.env, { OPENAI_BASE_URL: `http://127.0.0.1:${server.address().port}/v1`, OPENAI_API_KEY: "x" });
  try {
    await work(bodies);
  } finally {
    server.close();
    server.closeAllConnections();
  }
}

const row = (page, id) => page.locator(".tree .node", { has: page.locator(`.id:text-is('${id}')`) });
const panel = (page) => page.getByRole("complementary");
const part = (page, name) => page.getByRole("region", { name, exact: true });
const mails = (world) => world.read("outbox").trim().split(/\n+/).length;
const marks = (page) => page.locator(".tree .reuse").allTextContents();

async function opened(world, browser, prompt) {
  await world.start("run", ".", prompt, "--approve-all").exits(0);
  const page = await world.ui(browser);
  await follow(page, prompt);
  await page.locator(".answer").waitFor();
  return page;
}

async function startRerun(page) {
  const before = new URL(page.url()).pathname;
  await press(page, "Start the rerun");
  await page.waitForURL(({ pathname }) => pathname !== before);
}

const completes = (page) => page.locator(".title .badge[data-status=completed]").waitFor();

test("a wrong instruction is found, mended and rerun, with two requests and no second mail", SHOP, (world, browser) =>
  withModel(world, async (bodies) => {
    const page = await opened(world, browser, "Can I return it?");
    await sees(page.locator(".answer"), "Within 3 days");
    assert.deepEqual([bodies.length, mails(world)], [5, 1]);

    await row(page, "m5").click();
    await sees(panel(page), /New since the request before: 3 messages, of about \d+ tokens\./);
    await sees(part(page, "Messages").locator("details[open]", { hasText: "Result of policy" }), "Within 3 days.");
    await sees(part(page, "Settings"), "0.25");
    await sees(part(page, "Input tokens, estimated by part"), "Results of policy");
    await sees(part(page, "Tools"), "mail");
    await sees(part(page, "Reply"), "Return it: Within 3 days.");
    await press(page, "Show the body");
    assert.equal(await part(page, "On the wire").locator("pre").textContent(), bodies[4]);
    await inspect(page, "sent");
    await row(page, "m4").click();
    await sees(part(page, "Instructions"), "Returns take 3 days.");

    world.write({ "policy.agent": policy(30) });
    await press(page, "Rerun");
    await sees(page, "reuses all that has not changed");
    assert.equal(await page.getByLabel("Put the files back first").count(), 0);
    await inspect(page, "rerun-form");
    await startRerun(page);
    await completes(page);
    await sees(page.locator(".answer"), "Within 30 days");
    assert.deepEqual([bodies.length, mails(world)], [7, 1]);
    assert.deepEqual(await marks(page), ["reused", "reused", "reused", "recorded"]);
    for (const line of [
      "Reused 3 replies, which saved 1200 in · 30 out",
      "Not made again, since the recorded result was used: 1 call of mail.",
      "Not reused: the instructions of `policy` changed.",
    ])
      await sees(part(page, "Reuse"), line);
    await row(page, "m4").click();
    await sees(panel(page), "the instructions of `policy` changed");
    await sees(part(page, "Instructions"), "Returns take 30 days.");
    await inspect(page, "rerun");

    await follow(page, "Compare the two runs");
    const first = page.getByRole("article", { name: "First difference" });
    await sees(first, "Instructions");
    assert.deepEqual(await first.locator("del, ins").allTextContents(), [
      "Returns take 3 days.",
      "Returns take 30 days.",
    ]);
    assert.deepEqual(await page.locator(".difference h3").allTextContents(), [
      "Instructions",
      "Reply",
      "Result",
      "Reply",
      "Answer",
    ]);
    await inspect(page, "two-runs");
    await follow(first, "policy How long?");
    await sees(panel(page), "Within 3 days.");
    await row(page, "m4").click();
    await sees(part(page, "Instructions"), "Returns take 3 days.");
  }),
);

test("a changed result starts from the recorded one, and a new mail then asks", SHOP, (world, browser) =>
  withModel(world, async (bodies) => {
    const page = await opened(world, browser, "Can I return it?");
    await row(page, "s1").click();
    await press(page, "Change this result");
    const field = page.getByRole("textbox", { name: "Result" });
    assert.equal(await field.inputValue(), "Order 7 is a bicycle.");
    await field.fill("Order 8 is a kite.");
    await inspect(page, "change-result");
    await startRerun(page);
    const card = page.getByRole("article");
    await sees(card, "`mail` has real effects, and this task goes by a result that was given");
    assert.equal(mails(world), 1);
    await press(card, "Approve");
    await completes(page);
    await sees(page.locator(".answer"), "Order 8 is a kite. Return it");
    await sees(row(page, "s1"), "given");
    assert.deepEqual([bodies.length, mails(world)], [7, 2]);

    await world.start("rerun", "last", "--result", "s1=Order 9 is a drum.").exits(4);
    await follow(page, "Approvals");
    await sees(page.getByRole("article"), "Only a person can answer: `mail` has real effects");
  }),
);

test("a rerun from a step asks only from there, and one that cannot start says why", SHOP, (world, browser) =>
  withModel(world, async (bodies) => {
    const page = await opened(world, browser, "Can I return it?");
    await row(page, "m5").click();
    await press(page, "Rerun from here");
    world.write({ "policy.agent": "---\ntools: [nonesuch]\n---\n" });
    await press(page, "Start the rerun");
    await sees(panel(page).getByRole("alert"), "policy");
    world.write(SHOP);
    await startRerun(page);
    await completes(page);
    await sees(part(page, "Reuse"), "the models are asked anew from the chosen step on");
    assert.deepEqual([bodies.length, mails(world)], [6, 1]);
    await follow(page, "Compare the two runs");
    await sees(page, "These runs do not differ");
    await follow(page, "Runs");
    await sees(page, /^rerun of \w{8}$/);
  }),
);

const MAIN = { version: 1, entry: { agent: "main" }, agent_files: ["main.agent"] };
const write = { tool: "write_file", args: { path: "a.txt", content: "saved\n" } };
const WRITER = {
  "project.json": MAIN,
  "main.agent": agent("tools: [write_file]"),
  "script.json": { replies: [{ turn: 1, calls: [write] }, { text: "Saved it." }] },
};

test("the files are put back before a rerun, unless that is turned down", WRITER, async (world, browser) => {
  const page = await opened(world, browser, "Save");
  const first = page.url();
  await press(page, "Rerun");
  await sees(page, "the earlier task changed a.txt");
  await page.getByLabel("Put the files back first").uncheck();
  await startRerun(page);
  await page.getByRole("article").waitFor();
  assert.equal(world.read("a.txt"), "saved\n");
  await press(page, "Approve");
  await completes(page);

  await page.goto(first);
  await press(page, "Rerun");
  await startRerun(page);
  await sees(part(page, "Reuse"), "undone: a.txt");
  await page.getByRole("article").waitFor();
  assert.equal(world.read("a.txt"), null);
  await press(page, "Approve");
  await completes(page);
  await sees(part(page, "Reuse"), "Reused 2 replies");
  assert.equal(world.read("a.txt"), "saved\n");
});

test("a rerun of an unfinished task says that it takes that one's place", WRITER, async (world, browser) => {
  await world.start("run", ".", "Save").exits(4);
  const page = await world.ui(browser);
  await follow(page, "Save");
  await press(page, "Rerun");
  await sees(page, "The earlier task is unfinished, and cannot be resumed after this.");
  await page.getByLabel("Ask every model anew").check();
  await startRerun(page);
  await sees(part(page, "Reuse"), "Not reused: no reply is to be reused.");
  await follow(part(page, "Reuse"), /^\w{8}$/);
  await page.getByRole("button", { name: "Rerun", exact: true }).waitFor();
  assert.equal(await page.getByRole("button", { name: /^(Approve|Resume)$/ }).count(), 0);
});

const look = (turn) => ({ turn, calls: [{ tool: "read_file", args: { path: `file-${turn}` } }] });
const LONG = {
  "project.json": MAIN,
  "main.agent": `${agent("tools: [read_file]")}${HOSTILE}\n${"Be thorough. ".repeat(10_000)}`,
  "script.json": {
    replies: [
      { input: "Slowly", word_delay_ms: 100, text: "word ".repeat(30) },
      ...Array.from({ length: 20 }, (_, at) => look(at + 1)),
      { text: "Read them." },
    ],
  },
};

test("a long request is cut and paged, and hides nothing", LONG, async (world, browser) => {
  const page = await opened(world, browser, "Read");
  await page.locator(".tree").press("End");
  await sees(part(page, "Instructions"), /<script>alert\(2\)<\/script>\\u\{1b\}\[31m\\u\{202e\}/);
  await sees(part(page, "Instructions"), /… and \d+ more bytes$/);
  assert.equal(await part(page, "Messages").locator("details").count(), 30);
  await inspect(page, "sent-long");
  await press(page, "Earlier messages (11)");
  await sees(part(page, "Messages"), "1. User");
  await press(page, "Show the body");
  await sees(panel(page).getByRole("alert"), "runs in this process");
});

test("a request that is under way gets its reply when that is whole", LONG, async (world, browser) => {
  const page = await world.ui(browser);
  const run = world.start("run", ".", "Slowly");
  await follow(page, "Slowly");
  await row(page, "m1").click();
  await sees(part(page, "Messages"), "Slowly");
  await run.exits(0);
  await sees(part(page, "Reply"), "word word");
});

const ask = (...inputs) => inputs.map((input) => ({ tool: "helper", args: { input } }));
const PARALLEL = {
  "project.json": { ...MAIN, agent_files: ["main.agent", "helper.agent"] },
  "main.agent": agent("toolsets: [helper]"),
  "helper.agent": agent("description: Helps."),
  "script.json": {
    replies: [
      { agent: "helper", input: "slow", delay_ms: 200, text: "$input" },
      { agent: "helper", text: "$input" },
      { input: "One", turn: 1, calls: ask("slow", "quick", "dropped") },
      { input: "Two", turn: 1, calls: ask("quick", "slow") },
      { text: "Done" },
    ],
  },
};

test("any two tasks are aligned by content, also across a resume", PARALLEL, async (world, browser) => {
  await world.start("run", ".", "One").exits(0);
  await world.start("run", ".", "Two", "--max-agents", "1").exits(3);
  await world.start("resume", "last", "--max-agents", "9").exits(0);
  const [two, , one] = (await world.runs()).map((run) => run.run_id.slice(0, 8));
  const page = await world.ui(browser);
  await page.goto(new URL(`/runs/${two}/against/${one}`, page.url()).href);
  await sees(page, "First difference");
  const firstHeadings = page.locator(".difference > section:first-of-type h3");
  assert.deepEqual(await firstHeadings.allTextContents(), ["Input", "Reply", "Arguments"]);
  const alone = page.getByRole("article", { name: "Difference 3" });
  await sees(alone, "helper dropped");
  await sees(alone, "Not in this run");
  await page.goto(new URL(`/runs/${two}`, page.url()).href);
  await eventually("ids with their runs", () => row(page, `${two}:m1`).count());
  await page.goto(new URL(`/runs/${two}/against/ffffffff`, page.url()).href);
  await sees(page.getByRole("alert"), "ffffffff");
});
