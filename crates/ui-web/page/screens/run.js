// One run.

import { address, Live, post } from "../api.js";
import { h, typed } from "../dom.js";
import { cost, counted, duration, short, tokens, when } from "../format.js";
import { go, here, param } from "../navigation.js";
import { Approvals } from "../parts/approval.js";
import { Action, badge, failure, runLink, undoneMark, warnings } from "../parts/basics.js";
import { Finder } from "../parts/finder.js";
import { markdown } from "../parts/markdown.js";
import { Rerunner, reuseReport, started } from "../parts/rerun.js";
import { Resumer } from "../parts/resume.js";
import { SentRequest } from "../parts/sent.js";
import { stepPanel } from "../parts/step.js";
import { RunTree } from "../parts/tree.js";
import { RunChanges } from "./changes.js";

/** @import {Child} from "../dom.js" */

const LIVE_PAUSE = 120;

/** @param {RunView} view */
function facts({ run, folder, continues, task, tree, contextLeft, compactions, isCompacting }) {
  const context = contextLeft !== null && [
    h("meter", { value: contextLeft / 100, low: 0.1, high: 0.25, optimum: 1, "aria-label": "Free context" }),
    ` ${contextLeft}% free`,
  ];
  /** @type {[string, Child | Child[]][]} */
  const all = [
    ["Agent", run.agent],
    ["Started", when(task.startedAt)],
    ["Time", duration(task.runs > 1 ? tree.duration : run.duration)],
    ["Tokens", tokens(task.usage)],
    ["Cost", [cost(task.usage.cost_usd), task.runs > 1 && ` (this run ${cost(run.usage.cost_usd)})`]],
    ["Runs", task.runs > 1 && task.runs],
    ["Context", context],
    ["Compactions", isCompacting ? "under way" : compactions > 0 && compactions],
    ["Continues", continues && runLink(continues)],
    ["Resumed as", run.resumedAs && runLink(run.resumedAs)],
    ["Folder", h("code", {}, folder)],
  ];
  return h(
    "dl.facts",
    {},
    all
      .filter(([, value]) => value)
      .map(([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))),
  );
}

/** @param {string[][]} rows */
function tally([headings = [], ...rows]) {
  const line = (/** @type {string} */ tag, /** @type {string[]} */ cells) =>
    h(
      "tr",
      {},
      cells.map((cell, column) => h(tag, { class: column > 0 && "number" }, cell)),
    );
  const table = h(
    "table.list",
    {},
    h("thead", {}, line("th", headings)),
    h(
      "tbody",
      {},
      rows.map((cells) => line("td", cells)),
    ),
  );
  return h("div.card.flush", { key: "agents", tabindex: 0 }, table);
}

/**
 * @param {import("../navigation.js").Context} context
 * @param {string} id
 * @returns {import("../navigation.js").Screen}
 */
export function runScreen(context, id) {
  const step = () => (/^\d+$/.test(param("step")) ? Number(param("step")) : null);
  // Back should leave the run, not retrace each step that was looked at.
  const openStep = (/** @type {number} */ index) => go(here({ step: index }), { replace: true });
  const tree = new RunTree(context.root, () => live.refresh(), openStep);
  const finder = new Finder(context, id, openStep);
  /** @type {Live<RunView>} */
  const live = new Live(
    context,
    () => address(`/runs/${id}`, { ...tree.query(), step: step() }),
    (view) => (view.isLoading ? 0 : view.run.status === "running" ? LIVE_PAUSE : 400),
  );
  const show = (/** @type {string} */ run) => go(`/runs/${run}`);
  const approvals = new Approvals(context, () => (live.data?.run.waitsFor.length ? live.data.run.id : null), show);
  const changes = new RunChanges(context, id, () => Boolean(live.data?.isRunning));
  const action = new Action(context.draw);
  const resumer = new Resumer(action, show);
  const rerunner = new Rerunner(context, id);
  const request = new SentRequest(context, id);
  let [message, lastStatus] = ["", ""];

  async function steer() {
    await post(`/runs/${id}/steer`, { text: message });
    message = "";
  }

  /** @param {RunView} view */
  function controls(view) {
    const oninput = (/** @type {Event} */ event) => {
      message = typed(event);
    };
    const field = {
      "aria-label": "Message to steer the run",
      placeholder: "Tell the agent something",
      required: true,
      value: message,
      oninput,
    };
    return h(
      "div.row.controls",
      {},
      view.isRunning &&
        h(
          "form.row",
          { onsubmit: action.onSubmit(steer) },
          h("input", field),
          h("button", { type: "submit" }, "Steer"),
        ),
      view.canChat &&
        view.run.status === "completed" &&
        h("a.button", { href: `/chat/${view.run.id}` }, "Continue in a chat"),
      view.isRunning && action.button("Stop", () => post(`/runs/${id}/stop`), { class: "danger" }),
      view.canRerun && rerunner.button("whole"),
      view.resume && resumer.view(id, view.resume, { class: "primary" }),
    );
  }

  /** @param {RunView} view */
  function tabs(view) {
    const changed = changes.live.data?.page.total;
    const tab = (/** @type {string} */ name, /** @type {Child[]} */ ...label) =>
      h("a", { href: here({ tab: name, from: "" }), "aria-current": param("tab") === name && "page" }, label);
    const status = view.isLoading ? `reading… ${counted(view.tree.total, "row")} so far` : view.statusLine;
    return h(
      "div.tabs",
      {},
      h(
        "nav",
        { "aria-label": "Views of the run" },
        tab("", "Timeline"),
        tab("changes", "Changes", Boolean(changed) && h("span.count", {}, changed)),
        tab("agents", "Cost by agent"),
      ),
      h("code.status-line", {}, status),
    );
  }

  /** @param {RunView} view */
  function body(view) {
    if (param("tab") === "changes") return changes.view();
    if (param("tab") === "agents") return tally(view.tally);
    const open = step() !== null && view.step;
    request.follow(open ? open.row : null);
    return h(
      "div.split",
      { key: "timeline", class: open && (open.row.kind === "model" ? "has-step has-request" : "has-step") },
      tree.view(view.tree, step()),
      view.answer &&
        h(
          "section.card.answer",
          { key: "answer" },
          h("h2", {}, view.isRunning ? "Writing…" : "Answer"),
          markdown(view.answer),
        ),
      open && stepPanel(open, view.canRerun ? rerunner.controls(open.row) : [], request),
    );
  }

  function view() {
    const view = live.data;
    if (!view && started.get(id)?.isQueued)
      return [
        h("h1", {}, "Rerun"),
        h("p.notice", {}, "It waits for a worker, and appears here once one has begun it."),
      ];
    if (!view) return [live.error && h("h1", {}, "Run"), failure(live.error)];
    return [
      h(
        "div.heading",
        {},
        h(
          "div.row.title",
          {},
          badge(view.run.status),
          undoneMark(view.run),
          h("h1", {}, view.run.prompt || "Run"),
          h("code.faint", {}, short(view.run.id)),
        ),
        controls(view),
      ),
      facts(view),
      failure(action.error ?? live.error ?? view.error),
      warnings(view.warnings),
      view.canRerun && rerunner.view(null),
      view.reuse && reuseReport(view.run.id, view.reuse),
      approvals.view(),
      h(
        "div.stack",
        {},
        view.background.map(([command, last]) =>
          h("p.notice", {}, "In the background: ", h("code", {}, command), h("span.faint", {}, ` ${last}`)),
        ),
      ),
      tabs(view),
      !["changes", "agents"].includes(param("tab")) && finder.view(view.failed, step()),
      body(view),
    ];
  }

  function drawn() {
    if (!live.data) return;
    if (live.data.run.status !== lastStatus) {
      if (lastStatus) changes.live.refresh();
      approvals.inbox.refresh();
      lastStatus = live.data.run.status;
    }
    tree.drawn(live.data.tree, live.data.step, live.data.isLoading);
  }

  function moved() {
    live.refresh();
    if (param("tab") === "changes") changes.live.refresh();
  }
  return { title: () => live.data?.run.prompt.slice(0, 60) || "Run", view, drawn, moved };
}
