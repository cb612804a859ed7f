// Starts the real binary, named by LLM_DO, in a folder of its own, and drives its page in Chromium.
// With SCREENSHOTS set to a folder, each screen that a test inspects is saved there, in both modes and at both widths.
const assert = require("node:assert/strict");
const { execFileSync, spawn } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { chromium } = require("playwright-core");

const PATIENCE = 60_000;
/** It would run a script, load an image, colour a terminal or turn the text around, wherever it was not kept as text. */
const HOSTILE = `<img src=x onerror=alert(1)>"'</pre><script>alert(2)</script>\u001b[31m\u202e`;
const HOSTILE_SHOWN = `<img src=x onerror=alert(1)>"'</pre><script>alert(2)</script>`;

const PIXEL = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);

function launch() {
  const executablePath = execFileSync("which", [process.env.CHROMIUM || "chromium"])
    .toString()
    .trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

async function eventually(what, check) {
  for (const deadline = Date.now() + PATIENCE; Date.now() < deadline; ) {
    const found = await check();
    if (found) return found;
    await new Promise((resolve) => setTimeout(resolve, 25));
  }
  assert.fail(`waited in vain for ${what}`);
}

/** A working folder, a home, and the processes and pages that use them. */
class World {
  constructor(files = {}) {
    this.top = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "llm-do-")));
    this.folder = path.join(this.top, "work");
    const home = path.join(this.top, "home");
    this.env = { PATH: process.env.PATH, HOME: home, LLM_DO_HOME: home, HF_HUB_OFFLINE: "1", BROWSER: "true" };
    this.processes = [];
    this.contexts = [];
    /** What no page may ever do. */
    this.faults = [];
    fs.mkdirSync(this.folder);
    this.write(files);
  }

  write(files) {
    for (const [name, content] of Object.entries(files)) {
      const file = path.join(this.folder, name);
      fs.mkdirSync(path.dirname(file), { recursive: true });
      fs.writeFileSync(
        file,
        typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content),
        { mode: 0o755 },
      );
    }
  }

  read(name) {
    const file = path.join(this.folder, name);
    return fs.existsSync(file) ? fs.readFileSync(file, "utf8") : null;
  }

  start(...args) {
    // In a session of its own, so that it never asks the person who runs the tests.
    const child = spawn(process.env.LLM_DO, args, {
      cwd: this.folder,
      env: this.env,
      detached: true,
      stdio: ["ignore", "pipe", "pipe"],
    });
    const command = { child, stdout: "", stderr: "", code: undefined };
    for (const stream of ["stdout", "stderr"]) {
      child[stream].on("data", (bytes) => {
        command[stream] += bytes;
      });
    }
    child.on("close", (code) => {
      command.code = code;
    });
    command.exits = async (code) => {
      await eventually(`the end of llm-do ${args[0]}`, () => command.code !== undefined);
      assert.equal(command.code, code, command.stderr);
      return command;
    };
    command.address = () =>
      eventually("an address", () => {
        const address = /(http:\S+token=\w+)\n/.exec(command.stdout + command.stderr)?.[1];
        assert.ok(address || command.code === undefined, command.stderr);
        return address;
      });
    this.processes.push(command);
    return command;
  }

  async runs() {
    return JSON.parse((await this.start("runs", "list", "--json").exits(0)).stdout);
  }

  async open(browser, address) {
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, reducedMotion: "reduce" });
    this.contexts.push(context);
    context.setDefaultTimeout(PATIENCE);
    context.on("weberror", (error) => this.faults.push(error.error().stack));
    context.on("dialog", (dialog) => this.faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
    context.on(
      "console",
      (message) => /Content Security|Trusted/.test(message.text()) && this.faults.push(message.text()),
    );
    context.on("request", (request) => {
      if (!/^(file:|http:\/\/127\.0\.0\.1:\d+\/(?!x$))/.test(request.url()))
        this.faults.push(`a request: ${request.url()}`);
    });
    const page = await context.newPage();
    await page.goto(address);
    return page;
  }

  /** Starts `llm-do ui`, and opens its page. */
  async ui(browser, ...args) {
    this.server = this.start("ui", "--no-open", "--port", "0", ...args);
    return this.open(browser, await this.server.address());
  }

  async close() {
    for (const context of this.contexts) await context.close();
    for (const { child } of this.processes) child.kill("SIGTERM");
    await eventually("all processes to end", () => this.processes.every(({ code }) => code !== undefined));
    fs.rmSync(this.top, { recursive: true });
    assert.deepEqual(this.faults, []);
  }
}

/** Declares tests that each get a world with these files, and one browser for all. */
function suite() {
  const { after, test } = require("node:test");
  const browser = launch();
  after(async () => (await browser).close());
  return (name, files, body) =>
    test(name, async () => {
      const world = new World(files);
      try {
        await body(world, await browser);
      } finally {
        await world.close();
      }
    });
}

function agent(frontmatter = "") {
  return `---\nmodel: script:script.json\n${frontmatter}\n---\nWork.\n`;
}

function sees(within, text) {
  return within.getByText(text).filter({ visible: true }).first().waitFor();
}

function press(within, name) {
  return within.getByRole("button", { name, exact: true }).click();
}

function follow(within, name) {
  return within.getByRole("link", { name }).first().click();
}

/** Holds the screen to axe's rules of accessibility and to the window's width, in both modes and at each width. */
async function inspect(page, name, widths = [375, 1280]) {
  await page.evaluate(require("axe-core").source);
  const backgrounds = new Set();
  for (const width of widths) {
    await page.setViewportSize({ width, height: 800 });
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      const where = `${name}-${width}-${colorScheme}`;
      if (process.env.SCREENSHOTS)
        await page.screenshot({ path: `${process.env.SCREENSHOTS}/${where}.png`, fullPage: true });
      const found = await page.evaluate(async () => ({
        overflow: document.documentElement.scrollWidth > innerWidth,
        foreign: document.querySelectorAll("main :is(script, style, iframe, [onerror], img:not([src^='/images/']))")
          .length,
        controls: ["\u001b", "\u202e"].some((control) => document.documentElement.textContent.includes(control)),
        violations: (
          await axe.run({ preload: false, runOnly: ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"] })
        ).violations.map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 200)} ${nodes[0].failureSummary}`),
      }));
      assert.deepEqual({ where, ...found }, { where, overflow: false, foreign: 0, controls: false, violations: [] });
      backgrounds.add(await page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor));
    }
  }
  assert.equal(backgrounds.size, 2);
}

module.exports = {
  HOSTILE,
  HOSTILE_SHOWN,
  PIXEL,
  World,
  agent,
  eventually,
  follow,
  inspect,
  launch,
  press,
  sees,
  suite,
};
