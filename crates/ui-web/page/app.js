// Shows the screen that the address names, under the bar that all screens share.

import { connection, keepToken, Live, news } from "./api.js";
import { h, patch } from "./dom.js";
import { followLink, go } from "./navigation.js";
import { empty } from "./parts/basics.js";
import { enterPlace, returnToPlace } from "./place.js";
import { approvalsScreen } from "./screens/approvals.js";
import { chatScreen } from "./screens/chat.js";
import { compareScreen } from "./screens/compare.js";
import { jobScreen } from "./screens/job.js";
import { jobsScreen } from "./screens/jobs.js";
import { runScreen } from "./screens/run.js";
import { runsScreen } from "./screens/runs.js";
import { twoRunsScreen } from "./screens/two-runs.js";

/** @import {Context, Screen} from "./navigation.js" */

/** @type {[RegExp, (context: Context, ...parts: string[]) => Screen][]} */
const SCREENS = [
  [/^\/(?:runs)?$/, runsScreen],
  [/^\/runs\/([\w-]+)$/, runScreen],
  [/^\/runs\/([\w-]+)\/against\/([\w-]+)$/, twoRunsScreen],
  [/^\/approvals$/, approvalsScreen],
  [/^\/chat(?:\/([\w-]+))?$/, chatScreen],
  [/^\/evals\/(\w+)\/against\/(\w+)$/, compareScreen],
  [/^\/(batches|evals)$/, jobsScreen],
  [/^\/(batches|evals)\/(\w+)$/, jobScreen],
];
const SECTIONS = ["Runs", "Approvals", "Chat", "Batches", "Evals"];

const top = /** @type {HTMLElement} */ (document.getElementById("top"));
const root = /** @type {HTMLElement} */ (document.getElementById("screen"));

/** @type {Screen} */
const NOT_FOUND = {
  title: () => "Not found",
  view: () => [h("h1", {}, "Not found"), empty("There is no such page", h("a", { href: "/" }, "Go to the runs"))],
};

let current = { path: "", screen: NOT_FOUND, leave: new AbortController() };

keepToken();
/** @type {Live<Overview>} */
const overview = new Live({ signal: new AbortController().signal, draw: drawTop }, () => "/overview");

function trouble() {
  if (connection === "refused") return "llm-do has restarted. Open the new address that it printed.";
  if (connection === "fine") return null;
  if (overview.data?.only) return "Not connected: the command has ended. To see this run again, type llm-do ui.";
  return "Not connected. What you see may be out of date. Trying again…";
}

function drawTop() {
  const { waiting = 0, mayBeMore = false, only = null } = overview.data ?? {};
  const count = `${waiting}${mayBeMore ? "+" : ""}`;
  const link = (/** @type {string} */ name) => {
    const section = name.toLowerCase();
    const isHere = (location.pathname.split("/")[1] || "runs") === section;
    const badge = name === "Approvals" && waiting > 0 && h("span.count", {}, count);
    return h("a", { href: name === "Runs" ? "/" : `/${section}`, "aria-current": isHere && "page" }, name, badge);
  };
  patch(top, [
    h("button.skip", { type: "button", onclick: () => root.focus() }, "Skip to the content"),
    h(
      "div.bar",
      {},
      h(
        "a.brand",
        { href: only ? `/runs/${only}` : "/", "aria-label": "llm-do" },
        h("img", { src: "/page/icon.svg", alt: "" }),
        h("span", {}, "llm-do"),
      ),
      overview.data && !only && h("nav", { "aria-label": "Sections" }, SECTIONS.map(link)),
    ),
    h("div.trouble", { role: "status" }, trouble()),
  ]);
  document.title = `${waiting ? `(${count}) ` : ""}${current.screen.title()} · llm-do`;
}

function draw() {
  patch(root, current.screen.view());
  returnToPlace();
  current.screen.drawn?.();
  drawTop();
}

function route() {
  const path = location.pathname;
  enterPlace(path !== current.path);
  if (path === current.path) {
    current.screen.moved?.();
    return draw();
  }
  const isFirst = !current.path;
  current.leave.abort();
  const leave = new AbortController();
  const context = { signal: leave.signal, root, draw: () => leave.signal.aborted || draw() };
  const [pattern, make] = SCREENS.find(([pattern]) => pattern.test(path)) ?? [];
  current = { path, leave, screen: make?.(context, ...(pattern?.exec(path)?.slice(1) ?? [])) ?? NOT_FOUND };
  root.replaceChildren();
  if (!isFirst) root.focus({ preventScroll: true });
  draw();
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select");
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (!root.querySelector("[type=search]")) go("/");
  /** @type {HTMLElement | null} */ (root.querySelector("[type=search]"))?.focus();
}

news.addEventListener("change", drawTop);
addEventListener("popstate", route);
addEventListener("click", followLink);
addEventListener("keydown", shortcut);
route();
