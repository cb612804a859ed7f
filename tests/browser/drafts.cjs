// The chat's box and forms: nothing that was written is lost or sent twice, and the focus comes back.
const assert = require("node:assert/strict");
const { agent, eventually, follow, inspect, press, sees, suite } = require("./harness.cjs");

const test = suite();
const optional = (schema) => ({ anyOf: [schema, { type: "null" }] });
/** As Pydantic writes it. */
const TICKET = {
  $defs: { Priority: { enum: ["low", "high"], title: "Priority", type: "string" } },
  type: "object",
  required: ["priority", "owner"],
  properties: {
    priority: { $ref: "#/$defs/Priority" },
    later: { ...optional({ $ref: "#/$defs/Priority" }), default: null },
    note: { ...optional({ type: "string" }), default: null, title: "Note" },
    owner: { ...optional({ type: "string" }), title: "Owner" },
    count: { ...optional({ type: "integer", minimum: 1 }), default: null, title: "Count" },
    tags: { type: "array", items: { type: "string" }, title: "Tags" },
    code: { type: "string", pattern: "^[A-Z]+$", title: "Code" },
  },
};
const save = (path) => [{ tool: "write_file", args: { path, content: "saved\n" } }];
const FILES = {
  "project.json": { version: 1, entry: { agent: "main" }, agent_files: ["main.agent", "ticket.agent"] },
  "main.agent": agent("tools: [write_file]"),
  "ticket.agent": agent("input_schema: ticket.json"),
  "ticket.json": TICKET,
  "script.json": {
    replies: [
      { input: "Slowly", word_delay_ms: 200, text: `Beginning ${"word ".repeat(500)}` },
      { input: "Save a", turn: 1, calls: save("a.txt") },
      { input: "Save b", turn: 1, calls: save("b.txt") },
      { text: "Noted" },
    ],
  },
};

const box = (page) => page.getByLabel("Message");
const button = (page, name) => page.getByRole("button", { name, exact: true });
const holds = (page, text) => eventually(`"${text}" in the box`, async () => (await box(page).inputValue()) === text);
const hasFocus = (field) => eventually("the focus", () => field.evaluate((own) => own === document.activeElement));
const answers = (page, count) =>
  eventually(`${count} answers`, async () => (await page.getByText("Noted").count()) === count);

async function newChat(world, browser, ...flags) {
  const page = await world.ui(browser, ".", ...flags);
  await follow(page, "Chat");
  return page;
}

async function say(page, text) {
  await box(page).fill(text);
  await press(page, "Send");
}

test("a draft with a 7 MB file outlasts a reload and its tab, and is sent whole", FILES, async (world, browser) => {
  const page = await newChat(world, browser);
  const buffer = Buffer.concat([Buffer.from("%PDF-1.4\n"), Buffer.alloc(7 << 20, "x")]);
  await page.getByLabel("Attach").setInputFiles({ name: "big.pdf", mimeType: "application/pdf", buffer });
  await box(page).fill("Read this");
  await button(page, "Remove big.pdf").waitFor();
  await page.reload();
  await button(page, "Remove big.pdf").waitFor();
  const [address, again] = [page.url(), await page.context().newPage()];
  await page.close();
  await again.goto(address);
  await holds(again, "Read this");
  const sent = again.waitForRequest("**/chats/turns");
  await press(again, "Send");
  assert.ok((await sent).postDataJSON().files[0].base64 === buffer.toString("base64"));
  await sees(again.locator(".turn"), "big.pdf");
  await follow(again, "New chat");
  await sees(again.getByRole("heading"), "New chat");
  await holds(again, "");
  assert.equal(await button(again, "Remove big.pdf").count(), 0);
});

test("tabs share a draft, which follows its chat when a terminal adds a turn", FILES, async (world, browser) => {
  const page = await newChat(world, browser);
  await say(page, "One");
  await answers(page, 1);
  const second = await page.context().newPage();
  await second.goto(page.url());
  await box(page).fill("Two");
  await holds(second, "Two");
  await press(page, "Send");
  await answers(second, 2);
  await holds(second, "");
  await second.close();

  await box(page).fill("Four");
  await follow(page, /^Runs$/);
  await world.start("resume", "last", "Three").exits(0);
  await page.goto(new URL(`/chat/${(await world.runs())[0].run_id}`, page.url()).href);
  await holds(page, "Four");
});

test("a browser that will not keep a file says so, and asks before the tab goes", FILES, async (world, browser) => {
  const page = await newChat(world, browser);
  await page.evaluate(() => {
    indexedDB.open = () => {
      throw new Error("refused");
    };
  });
  await page.getByLabel("Attach").setInputFiles({ name: "a.txt", mimeType: "text/plain", buffer: Buffer.from("Hi") });
  await sees(page, "The browser will not keep all of this draft");
  assert.equal(await page.evaluate(() => dispatchEvent(new Event("beforeunload", { cancelable: true }))), false);
  await say(page, "Read this");
  await sees(page.locator(".turn"), "a.txt");
});

test(
  "after a reload during Send, a message is in the chat or in the box, and never both",
  FILES,
  async (world, browser) => {
    const page = await newChat(world, browser);
    const sendAndReload = async (text, path, label, arrives) => {
      const held = Promise.withResolvers();
      await page.route(path, async (route) => held.resolve(arrives && (await route.fetch())), { times: 1 });
      await box(page).fill(text);
      await press(page, label);
      await held.promise;
      await page.reload();
    };
    await sendAndReload("First", "**/chats/turns", "Send", true);
    await answers(page, 1);
    await holds(page, "");

    await sendAndReload("Slowly", "**/chats/turns", "Send", false);
    await sees(page.getByRole("alert"), "has not arrived");
    await holds(page, "Slowly");
    await press(page, "Send");
    await button(page, "Steer").waitFor();

    await sendAndReload("Be brief", "**/steer", "Steer", true);
    await sees(page.locator(".said"), "Be brief");
    await holds(page, "");
    assert.equal((await world.runs()).length, 2);
  },
);

test("the focus returns to the box after Approve, Deny, Stop and Resume", FILES, async (world, browser) => {
  const page = await newChat(world, browser);
  for (const [turn, [text, answer]] of [
    ["Save a", "Approve"],
    ["Save b", "Deny"],
  ].entries()) {
    await say(page, text);
    await press(page, answer);
    await answers(page, turn + 1);
    await hasFocus(box(page));
  }
  await say(page, "Slowly");
  for (const [pressed, next] of [
    ["Stop", "Resume"],
    ["Resume", "Stop"],
  ]) {
    await press(page, pressed);
    await button(page, next).waitFor();
    await hasFocus(box(page));
  }
});

test(
  "/undo and /redo go over the turns that changed files, and no command reaches the model",
  FILES,
  async (world, browser) => {
    const page = await newChat(world, browser, "--approve-all");
    for (const [turn, text] of ["Save a", "Save b", "Chat"].entries()) {
      await say(page, text);
      await answers(page, turn + 1);
      await button(page, "Send").waitFor();
    }
    for (const [command, report, files] of [
      ["/undo", "undone: b.txt", ["saved\n", null]],
      ["/undo", "undone: a.txt", [null, null]],
      ["/undo", "There is nothing to undo.", [null, null]],
      ["/redo", "redone: a.txt", ["saved\n", null]],
      ["/help", "Takes back the last /undo.", ["saved\n", null]],
    ]) {
      await say(page, command);
      await sees(page.getByRole("status"), report);
      await holds(page, "");
      assert.deepEqual([world.read("a.txt"), world.read("b.txt")], files);
    }
    await say(page, "/compact");
    await sees(page.getByRole("alert"), "no command /compact");
    await say(page, "/diff");
    await sees(page.locator(".file"), "a.txt");
    assert.equal((await world.runs()).length, 3);
  },
);

async function ticketForm(world, browser) {
  const page = await newChat(world, browser);
  await page.getByLabel("Agent").selectOption("ticket");
  await page.getByLabel("priority").selectOption("high");
  return page;
}

test("a Pydantic class has lists and text fields, with each error at its field", FILES, async (world, browser) => {
  const page = await ticketForm(world, browser);
  const fault = (name) => page.locator(`label:has-text('${name}') + [role=alert]`);
  assert.deepEqual(await page.getByLabel("later").locator("option").allTextContents(), ["", "low", "high"]);
  await page.getByLabel("Note").fill("12");
  await page.getByLabel("Count").fill("0");
  await page.getByLabel("Tags").fill("one, two");
  await press(page, "Send");
  await sees(fault("Count"), "must be at least 1");
  await sees(fault("Tags"), "must be JSON");

  await page.getByLabel("Count").fill("");
  await page.getByLabel("Tags").fill("[1]");
  await page.getByLabel("Code").fill("lower");
  await press(page, "Send");
  await sees(fault("Tags"), 'item 1: value is not of type "string"');
  await sees(fault("Code"), "does not match");
  assert.equal(await page.getByRole("alert").count(), 2);
  await inspect(page, "chat-form-faults");

  await page.getByLabel("Tags").fill(" ");
  await page.getByLabel("Code").fill("");
  await press(page, "Send");
  await answers(page, 1);
  assert.deepEqual(JSON.parse(await page.locator(".said").textContent()), {
    priority: "high",
    note: "12",
    owner: null,
  });
});

test("what is being typed stays when a form's turn ends", FILES, async (world, browser) => {
  const page = await ticketForm(world, browser);
  await page.getByLabel("Note").fill("Slowly");
  await press(page, "Send");
  await button(page, "Steer").waitFor();
  await box(page).fill("Half a");
  await world.start("runs", "cancel", "last").exits(0);
  await sees(page, "this text has not been sent");
  await page.keyboard.type(" thought");
  await holds(page, "Half a thought");
  await page.getByLabel("priority").selectOption("low");
  await press(page, "Send");
  await answers(page, 1);
  await holds(page, "Half a thought");
  await press(page, "Discard the text");
  await hasFocus(page.getByLabel("priority"));
});
