// Plays an editor, with the Agent Client Protocol's own SDK. It runs in a copy of examples/organiser.
// LLM_DO names the binary. Each message that it sends is held to the protocol's JSON Schema.
const assert = require("node:assert/strict");
const { execFileSync, spawn, spawnSync } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");
const { Readable, Writable } = require("node:stream");
const { test } = require("node:test");
const acp = require("@agentclientprotocol/sdk/unstable");
const Ajv = require("ajv/dist/2020");

const { LLM_DO, NODE_PATH } = process.env;
const ORGANISER = [".", "-m", `script:${path.resolve("offline.yaml")}`];
const TIDY = "Tidy the inbox folder.";

function validatorOf(file) {
  const schema = require(`${NODE_PATH}/@agentclientprotocol/sdk/schema/v1/${file}`);
  const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema({ $defs: schema.$defs }, "acp");
  return (method, value, isResult) => {
    const suits = ([name, type]) => type["x-method"] === method && name.endsWith("Response") === isResult;
    const [name] = Object.entries(schema.$defs).find(suits);
    assert.ok(ajv.validate(`acp#/$defs/${name}`, value), `${JSON.stringify(value)}: ${ajv.errorsText()}`);
  };
}
const [stable, unstable] = ["schema.json", "schema.unstable.json"].map(validatorOf);

/** Starts the agent, and gives `work` an editor that is connected to it. */
async function withEditor(args, { capabilities = {}, handlers = {} }, work) {
  const child = spawn(LLM_DO, ["--acp", ...args], { stdio: ["pipe", "pipe", "inherit"] });
  const [closed, methods, updates, received] = [once(child, "close"), new Map(), [], []];
  child.stdout.on("data", (chunk) => received.push(chunk));
  const toAgent = new Writable({
    write(chunk, _, done) {
      const { id, method } = JSON.parse(chunk);
      if (method) methods.set(id, method);
      child.stdin.write(chunk, done);
    },
  });
  const app = acp.client({ name: "test" });
  app.onNotification("session/update", ({ params }) => {
    updates.push({ session: params.sessionId, ...params.update });
    handlers.update?.(params);
  });
  for (const [method, handle] of Object.entries(handlers).filter(([name]) => name.includes("/"))) {
    app.onRequest(method, ({ params }) => handle(params));
  }
  try {
    await app.connectWith(acp.ndJsonStream(Writable.toWeb(toAgent), Readable.toWeb(child.stdout)), async (agent) => {
      await agent.request("initialize", {
        protocolVersion: 1,
        clientCapabilities: capabilities,
        clientInfo: { name: "test-editor", version: "1" },
      });
      await work({
        agent,
        updates,
        open: async (cwd, mcpServers = []) => (await agent.request("session/new", { cwd, mcpServers })).sessionId,
        prompt: async (sessionId, text) =>
          (await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] })).stopReason,
        said: (session, kind = "agent_message_chunk") =>
          updates
            .filter((one) => one.session === session && one.sessionUpdate === kind)
            .map((one) => one.content.text)
            .join(""),
      });
    });
  } finally {
    child.stdin.end();
  }
  assert.deepEqual(await closed, [0, null]);
  const validate = capabilities.subagents ? unstable : stable;
  for (const line of Buffer.concat(received).toString().trimEnd().split("\n")) {
    const { id, method, params, result, error } = JSON.parse(line);
    if (!error) validate(method ?? methods.get(id), params ?? result, !method);
  }
}

/** A working folder with the example's files, and these. */
function folderWith(files = {}) {
  const folder = fs.realpathSync(fs.mkdtempSync("../folder"));
  fs.cpSync(".", folder, { recursive: true });
  for (const [name, text] of Object.entries(files)) fs.writeFileSync(`${folder}/${name}`, text);
  return folder;
}

function scripted(...replies) {
  const file = `${folderWith({ "script.json": JSON.stringify({ replies }) })}/script.json`;
  return ["-m", `script:${file}`];
}

const choosing = (optionId) => ({ outcome: { outcome: "selected", optionId } });

for (const capabilities of [{}, { subagents: {} }]) {
  test(`nested agents and their approvals, with ${JSON.stringify(capabilities)}`, async () => {
    const [folder, asked] = [folderWith(), []];
    const answer = (request) => {
      asked.push(request);
      return choosing(request.toolCall.rawInput.command.includes("soup") ? "allow_once" : "reject_once");
    };
    await withEditor(
      ORGANISER,
      { capabilities, handlers: { "session/request_permission": answer } },
      async (editor) => {
        const session = await editor.open(folder);
        assert.equal(await editor.prompt(session, TIDY), "end_turn");
        assert.match(editor.said(session), /Moved soup.txt/);
        assert.deepEqual(
          ["recipes/soup.txt", "finance/invoice.txt"].map((file) => fs.existsSync(`${folder}/${file}`)),
          [true, false],
        );
        const { sessionId, toolCall, options } = asked[0];
        assert.deepEqual(
          [toolCall.kind, ...options.map(({ kind }) => kind)],
          ["execute", "allow_once", "allow_always", "reject_once"],
        );
        const started = editor.updates.filter(
          (one) => one.sessionUpdate === (capabilities.subagents ? "subagent_update" : "tool_call"),
        );
        assert.ok(
          started.some((one) =>
            capabilities.subagents ? one.sessionId === sessionId : one.toolCallId === toolCall._meta.parentToolCallId,
          ),
        );
      },
    );
  });
}

test("the record names the editor that answered, and a failed command is a failed call", async () => {
  const folder = folderWith({ "main.agent": "---\ntoolsets: [shell]\n---\nWork.\n" });
  const calls = [{ tool: "shell", args: { command: "echo 3 failed; exit 1" } }];
  const args = [`${folder}/main.agent`, ...scripted({ turn: 1, calls }, { text: "Done" })];
  await withEditor(
    args,
    { handlers: { "session/request_permission": () => choosing("allow_once") } },
    async (editor) => {
      const session = await editor.open(folder);
      await editor.prompt(session, "Test");
      const end = editor.updates.findLast((one) => one.sessionUpdate === "tool_call_update");
      assert.equal(end.status, "failed");
      assert.match(end.content[0].content.text, /exit code 1 · 3 failed/);
      const shown = spawnSync(LLM_DO, ["runs", "show", session], { encoding: "utf8" }).stdout;
      assert.match(shown, /approved by \S+ in an editor \(test-editor\)/);
    },
  );
});

test("a session is a stored conversation, which the command line can add to", async () => {
  const [folder, model] = [folderWith(), scripted({ reasoning: "Hmm", text: "$input" })];
  let sessionId;
  await withEditor(model, {}, async (editor) => {
    sessionId = await editor.open(folder);
    for (const text of ["One.", "Two."]) await editor.prompt(sessionId, text);
    assert.deepEqual(
      [editor.said(sessionId), editor.said(sessionId, "agent_thought_chunk").endsWith("Hmm")],
      ["One.Two.", true],
    );
  });
  assert.equal(execFileSync(LLM_DO, ["resume", sessionId, "Three.", "-q"]).toString(), "Three.\n");
  await withEditor(model, {}, async (editor) => {
    const { sessions } = await editor.agent.request("session/list", { cwd: folder });
    assert.deepEqual(
      sessions.map((one) => [one.sessionId, one.title]),
      [[sessionId, "One."]],
    );
    await editor.agent.request("session/load", { sessionId, cwd: folder, mcpServers: [] });
    await editor.prompt(sessionId, "Four.");
    assert.deepEqual(
      [editor.said(sessionId, "user_message_chunk"), editor.said(sessionId)],
      ["One.Two.Three.", "One.Two.Three.Four."],
    );
    await editor.agent.request("session/close", { sessionId });
    await assert.rejects(editor.prompt(sessionId, "Five."), { code: -32002 });
  });
});

test("an edit is made to the unsaved buffer, and `always` lasts", async () => {
  const folder = folderWith({ "a.txt": "saved" });
  const edit = { tool: "edit_file", args: { path: "a.txt", old_text: "tea", new_text: "tea and milk" } };
  const model = scripted({ turn: 1, calls: [edit] }, { text: "$result" });
  const [buffers, asked] = [{ [`${folder}/a.txt`]: "unsaved tea" }, []];
  const handlers = {
    "fs/read_text_file": ({ path }) => ({ content: buffers[path] }),
    "fs/write_text_file": ({ path, content }) => {
      buffers[path] = content;
    },
    "session/request_permission": ({ toolCall }) => asked.push(toolCall) && choosing("allow_always"),
  };
  await withEditor(
    model,
    { capabilities: { fs: { readTextFile: true, writeTextFile: true } }, handlers },
    async (editor) => {
      await editor.prompt(await editor.open(folder), "Edit");
      await editor.prompt(await editor.open(folder), "Again");
    },
  );
  const diff = { type: "diff", path: `${folder}/a.txt`, oldText: "unsaved tea", newText: "unsaved tea and milk" };
  assert.deepEqual(
    asked.map((call) => [call.kind, call.locations[0].path, call.content]),
    [["edit", diff.path, [diff]]],
  );
  assert.equal(buffers[diff.path], "unsaved tea and milk and milk");
});

test("sessions have their own folders and servers, and a cancel ends only its own", async () => {
  const model = scripted(
    { input: "WAIT", delay_ms: 600_000, text: "Late" },
    { input: "READ", turn: 1, calls: [{ tool: "read_file", args: { path: "name" } }] },
    { input: "PLUG", turn: 1, calls: [{ tool: "odd__slow", args: { steps: 2 } }] },
    { text: "$result" },
  );
  const odd = { name: "odd", command: "python3", args: [`${__dirname}/../data/awkward_mcp_server.py`], env: [] };
  await withEditor([...model, "--approve-all"], {}, async (editor) => {
    const [first, second] = [
      await editor.open(folderWith({ name: "first" })),
      await editor.open(folderWith({ name: "second" }), [odd]),
    ];
    const waiting = editor.prompt(first, "WAIT");
    await editor.prompt(second, "READ");
    await editor.agent.notify("session/cancel", { sessionId: first });
    assert.equal(await waiting, "cancelled");
    await editor.prompt(first, "READ");
    assert.deepEqual(
      [first, second].map((session) => editor.said(session).match(/first|second/)[0]),
      ["first", "second"],
    );
    for (const [session, status] of [
      [first, "failed"],
      [second, "completed"],
    ]) {
      await editor.prompt(session, "PLUG");
      assert.equal(editor.updates.findLast((one) => one.status).status, status);
    }
  });
});

test("a cancel works at once after the prompt, and while a question is open", async () => {
  const [folder, handlers] = [folderWith(), {}];
  let cancel;
  handlers["session/request_permission"] = () => new Promise(() => cancel());
  await withEditor(ORGANISER, { handlers }, async (editor) => {
    const sessionId = await editor.open(folder);
    cancel = () => editor.agent.notify("session/cancel", { sessionId });
    assert.equal((await Promise.all([editor.prompt(sessionId, TIDY), cancel()]))[0], "cancelled");
    assert.equal(await editor.prompt(sessionId, TIDY), "cancelled");
  });
  assert.ok(fs.existsSync(`${folder}/inbox/soup.txt`));
});

test("a malformed message gets an error, and the next is read", () => {
  const request = (id, method, params) => JSON.stringify({ jsonrpc: "2.0", id, method, params });
  const lines = [
    "{",
    "[]",
    "7",
    '"text"',
    request(1, "dance"),
    request(2, "session/new", 5),
    request(3, "session/prompt", []),
    request(4, "initialize", "x"),
  ];
  const { stdout, status } = spawnSync(LLM_DO, ["--acp", ...ORGANISER], { input: `${lines.join("\n")}\n` });
  const replies = stdout
    .toString()
    .trimEnd()
    .split("\n")
    .map(JSON.parse)
    .sort((one, other) => one.id - other.id);
  assert.deepEqual(
    [status, ...replies.map((reply) => reply.error?.code ?? reply.result.protocolVersion)],
    [0, -32700, -32600, -32600, -32600, -32601, -32602, -32602, 1],
  );
});
