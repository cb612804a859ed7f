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
const schema = {
  type: "object",
  required: ["city"],
  properties: {
    city: { type: "string", description: HOSTILE },
    days: { type: "integer", default: 2 },
    pace: { enum: ["slow", "fast"] },
    stops: { type: "array" },
  },
};
const FILES = {
  "project.json": { version: 1, entry: { agent: "main" }, agent_files: ["main.agent", "planner.agent"] },
  "main.agent": agent(`description: ${JSON.stringify(HOSTILE)}\ntools: [write_file, read_file]`),
  "planner.agent": agent("input_schema: trip.json"),
  "trip.json": schema,
  "note.txt": "On the fridge",
  "script.json": {
    replies: [
      { input: "Slowly", word_delay_ms: 200, text: `Beginning ${"word ".repeat(500)}` },
      {
        input: "Save",
        turn: 1,
        reasoning: "Saving is wise",
        text: "I will **save** it.",
        calls: [{ tool: "write_file", args: { path: "a.txt", content: "saved\n" } }],
      },
      { input: "Save", text: "Saved it." },
      { input: "Look", turn: 1, calls: [{ tool: "read_file", args: { path: "note.txt" } }] },
      { text: ["You said: ", "$input"] },
    ],
  },
};

async function say(page, text) {
  await page.getByRole("button", { name: "Send" }).waitFor();
  await page.getByLabel("Message").fill(text);
  await page.keyboard.press("Enter");
  await sees(page.locator(".said"), text.slice(0, 4));
}

test("a chat outlasts a reload, a second tab and a restart", FILES, async (world, browser) => {
  const page = await world.ui(browser, ".");
  await follow(page, "Chat");
  await page.getByLabel("Attach").setInputFiles([
    { name: `${HOSTILE}.txt`, mimeType: "text/plain", buffer: Buffer.from("door code 4711") },
    { name: "p.png", mimeType: "image/png", buffer: PIXEL },
  ]);
  await page.getByLabel("Message").fill(`Hello ${HOSTILE}`);
  await page.getByRole("button", { name: "Remove p.png" }).waitFor();
  await page.reload();
  await press(page, "Send");
  await sees(page.locator(".said"), `Hello ${HOSTILE_SHOWN}`);
  await sees(page.locator(".markdown"), "door code 4711");
  await eventually("the image", () => page.getByAltText("p.png").evaluate((image) => image.naturalWidth === 1));
  const second = await page.context().newPage();
  await second.goto(page.url());

  await say(page, "Save it");
  await sees(page, "main asks to use write_file");
  await page.reload();
  await page.getByRole("link", { name: "write_file a.txt" }).waitFor();
  await inspect(page, "chat");
  await press(page, "Approve");
  await sees(page, "Saved it.");
  assert.equal(world.read("a.txt"), "saved\n");
  await sees(second, "Saved it.");
  assert.equal(await page.getByText("Saved it.").count(), 1);

  await say(page, "Slowly");
  await sees(page, "Beginning word");
  await page.reload();
  await sees(page, "Beginning word word");
  await press(page, "Stop");
  await page.getByRole("button", { name: "Resume" }).waitFor();

  const { pathname, search, port } = new URL(page.url());
  world.server.child.kill("SIGINT");
  await world.server.exits(0);
  const again = await world.start("ui", ".", "--no-open", "--port", port).address();
  await sees(page, "llm-do has restarted");
  await page.goto(again);
  await page.goto(new URL(pathname + search, again).href);
  await say(page, "Look");
  await sees(page, "You said: Look");
  assert.equal(await page.locator(".turn").count(), 4);
  const runs = await world.runs();
  assert.deepEqual(
    runs.map((run) => run.resumed_from),
    [...runs.slice(1).map((run) => run.run_id), null],
  );

  await follow(page, "read_file note.txt");
  await sees(page.getByRole("complementary"), "On the fridge");
  await page.goBack();
  await world.start("resume", runs[0].run_id, "From a terminal").exits(0);
  await sees(page, "You said: From a terminal");
  await page.getByLabel("Message").fill("Not sent yet");
  await follow(page, /^Runs$/);
  await follow(page, /^Chat$/);
  await follow(page.getByRole("navigation", { name: "Chats" }), "Hello");
  await sees(page, "You said: Look");
  assert.equal(await page.getByLabel("Message").inputValue(), "Not sent yet");
  await page.goto(new URL(`/chat/${runs.at(-1).run_id}`, again).href);
  await sees(page, "You said: From a terminal");
});

test(
  "an agent with an input schema has a form, and what is wrong keeps what was typed",
  FILES,
  async (world, browser) => {
    const page = await world.ui(browser, ".");
    await follow(page, "Chat");
    await page.getByLabel("Agent").selectOption("planner");
    await page.getByLabel("city").fill("Oslo");
    await page.getByLabel("pace").selectOption("fast");
    await page.getByLabel("stops").fill("5");
    await press(page, "Send");
    await sees(page.getByRole("alert"), "array");
    await inspect(page, "chat-form");
    await page.getByLabel("stops").fill('["Bergen"]');
    await page
      .getByLabel("Attach")
      .setInputFiles({ name: "a.bin", mimeType: "text/plain", buffer: Buffer.from([0, 255, 0, 0, 0, 1, 2]) });
    await press(page, "Remove a.bin").then(() => press(page, "Send"));
    await sees(page, "Open the run");
    assert.deepEqual(JSON.parse(await page.locator(".said").textContent()), {
      city: "Oslo",
      days: 2,
      pace: "fast",
      stops: ["Bergen"],
    });
  },
);

test("a form keeps every digit of a large integer, or names its field", FILES, async (world, browser) => {
  const page = await world.ui(browser, ".");
  await follow(page, "Chat");
  await page.getByLabel("Agent").selectOption("planner");
  await page.getByLabel("city").fill("Oslo");
  await page.getByLabel("stops").fill("[9007199254740995, 89014103211118510720]");
  await page.getByLabel("days").fill("89014103211118510720");
  await press(page, "Send");
  await sees(page.locator("label:has-text('days') + [role=alert]"), "value is an integer of over 64 bits");
  await page.getByLabel("days").fill("9007199254740993");
  await press(page, "Send");
  await sees(page, "Open the run");
  for (const digits of ["9007199254740993", "9007199254740995", "89014103211118510720"])
    await sees(page.locator(".said"), digits);
});

test("with no project, the chat says how to get one", {}, async (world, browser) => {
  const page = await world.ui(browser);
  await follow(page, "Chat");
  await sees(page, "llm-do ui my-project");
});
