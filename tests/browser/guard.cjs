// Who gets in.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const http = require("node:http");
const { agent, eventually, sees, suite } = require("./harness.cjs");

const test = suite();

function ask(address, path, headers = {}, body = undefined) {
  return new Promise((resolve, reject) => {
    const options = {
      path,
      method: body ? "POST" : "GET",
      headers: { "content-type": "application/json", ...headers },
    };
    const request = http.request(new URL(address).origin, options, async (response) => {
      resolve({
        status: response.statusCode,
        headers: response.headers,
        text: Buffer.concat(await response.toArray()).toString(),
      });
    });
    request.on("error", reject).end(body && JSON.stringify(body));
  });
}

const WRITING = {
  "main.agent": agent("tools: [write_file]"),
  "script.json": {
    replies: [{ turn: 1, calls: [{ tool: "write_file", args: { path: "a", content: "b" } }] }, { text: "Done" }],
  },
};

test(
  "every route needs the cookie, and all that reads runs or changes anything needs the token too",
  WRITING,
  async (world) => {
    const run = world.start("run", "main.agent", "Go", "--wait-for-approval");
    await eventually("the question", () => run.stderr.includes("runs approve"));
    const [{ run_id: id }] = await world.runs();
    const address = await world.start("ui", "main.agent", "--no-open", "--port", "0").address();
    const { host, port, searchParams } = new URL(address);
    const token = searchParams.get("token");
    const first = await ask(address, `/?token=${token}`);
    assert.match(first.headers["set-cookie"][0], /^llm_do_\d+=\w{48}; Path=\/; HttpOnly; SameSite=Lax$/);
    assert.ok(!JSON.stringify(first).includes(token));
    assert.match(first.headers["content-security-policy"], /default-src 'none'; script-src 'self';/);
    const cookie = first.headers["set-cookie"][0].split(";")[0];
    const both = { cookie: `other=\xff; ${cookie}`, "x-llm-do-token": token };

    const yes = { step: "s1", approval: "a1", choice: "approve" };
    const pages = ["/", "/?token=", "/?token=0", "/page/app.js", `/runs/${id}`, `/images/${id}/0`, "/nothing"];
    const reads = [
      "overview",
      "runs",
      `runs/${id}`,
      `runs/${id}/changes`,
      `runs/${id}/find`,
      `runs/${id}/sent`,
      `runs/${id}/wire`,
      `runs/${id}/offer`,
      `runs/${id}/against/${id}`,
      "agents",
      `chats/${id}/changed`,
      "approvals",
      "chats",
      `chats/${id}`,
      "jobs/evals",
      "compare",
    ];
    const changes = [
      ...["answer", "stop", "steer", "resume", "rerun", "restore"].map((verb) => `runs/${id}/${verb}`),
      "chats/turns",
      "receipts/abc",
    ];
    const routes = [
      ...reads.map((path) => [`/api/${path}?token=${token}`]),
      ...changes.map((path) => [`/api/${path}`, yes]),
    ];
    const refuses = async (status, path, headers, body) =>
      assert.equal((await ask(address, path, headers, body)).status, status, `${path} ${JSON.stringify(headers)}`);
    for (const [path, body] of [...pages.map((path) => [path]), ...routes]) {
      await refuses(401, path, {}, body);
      await refuses(401, path, { cookie: `llm_do_${port}=${token}`, "x-llm-do-token": token }, body);
      await refuses(403, path, { ...both, host: `rebound.example:${port}` }, body);
      for (const origin of ["http://127.0.0.1:1", "null", `http://${host}.example`])
        await refuses(403, path, { ...both, origin }, body);
    }
    for (const [path, body] of routes) {
      await refuses(403, path, { cookie }, body);
      await refuses(403, path, { cookie, "x-llm-do-token": cookie.split("=")[1] }, body);
    }
    for (const path of ["/api/jobs/evals/..%2Fx", "/api/runs/..%2Fx", "/page/../Cargo.toml", `/images/${id}/9`])
      await refuses(404, path, both);
    await refuses(409, `/api/runs/${id}/answer`, both, { ...yes, approval: "a2" });
    assert.equal(world.read("a"), null);

    await refuses(200, `/api/runs/${id}/answer`, { ...both, origin: `http://${host}` }, yes);
    await run.exits(0);
    await refuses(409, `/api/runs/${id}/answer`, both, yes);
    const deep = await ask(address, `/api/runs/${id}?from=18446744073709551615&count=9999&step=99999&closed=x,0`, both);
    assert.deepEqual(JSON.parse(deep.text).tree.rows, []);
  },
);

test(
  "the browser is opened through a private file, which goes once it has been used",
  { "browser.sh": '#!/bin/sh\necho "$@" >opened' },
  async (world, browser) => {
    world.env.BROWSER = `${world.folder}/browser.sh`;
    const address = await world.start("ui", "--port", "0").address();
    const file = (await eventually("the browser", () => world.read("opened"))).trim();
    assert.ok(file.startsWith(world.env.LLM_DO_HOME) && !file.includes(new URL(address).searchParams.get("token")));
    assert.equal(fs.statSync(file).mode & 0o777, 0o600);
    const page = await world.open(browser, `file://${file}`);
    await sees(page, "No runs yet");
    await page.reload();
    await sees(page, "No runs yet");
    assert.ok(!fs.existsSync(file));
    assert.match((await world.start("ui", "--port", new URL(address).port).exits(2)).stderr, /--port 0/);
  },
);

test("a run's tools get neither the token nor the page", {
  "main.agent": agent("toolsets: [shell_sandboxed]\ntools: [web_fetch]"),
}, async (world) => {
  // Its redirect is never used, so that file is still there.
  const address = await world.start("ui", "--port", "0").address();
  const { port, searchParams } = new URL(address);
  const shell = (command, more) => ({ tool: "shell", args: { command, ...more } });
  const calls = [
    { tool: "web_fetch", args: { url: `http://127.0.0.1:${port}/` } },
    shell(
      `bash -c 'exec 3<>/dev/tcp/127.0.0.1/${port} && echo CONN""ECTED'; cat ${world.env.LLM_DO_HOME}/runs/ui/*; env`,
    ),
    shell(`${process.env.LLM_DO} ui --no-open --port 0`, { unsandboxed: true }),
  ];
  world.write({ "script.json": { replies: [{ turn: 1, calls }, { text: "$result" }] } });
  const { stdout } = await world.start("run", "main.agent", "Go", "--approve-all").exits(0);
  for (const refusal of [/is a loopback/, /Connection refused/, /started by a run/]) assert.match(stdout, refusal);
  assert.ok(!stdout.includes("CONNECTED") && !stdout.includes(searchParams.get("token")), stdout);
});
