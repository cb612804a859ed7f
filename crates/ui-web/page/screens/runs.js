// The list of runs.

import { address, Live } from "../api.js";
import { h } from "../dom.js";
import { cost, duration, short, when } from "../format.js";
import { go, here, param } from "../navigation.js";
import {
  badge,
  commands,
  empty,
  failure,
  filterField,
  runLink,
  searchField,
  undoneMark,
  warnings,
} from "../parts/basics.js";

const STATUSES = ["waiting", "running", "completed", "error", "cancelled", "paused", "interrupted"];
const PAGE_RUNS = 50;

/** @param {RunSummary} run */
function row(run) {
  return h(
    "tr.linked",
    { key: run.id },
    h("td.tight", {}, badge(run.status), run.isUndone && h("div", {}, undoneMark(run))),
    h("td.agent", {}, run.agent),
    h(
      "td.main",
      {},
      runLink(run.id, run.prompt || short(run.id)),
      run.waitsFor.length > 0 && h("div.faint", {}, `waits for ${[...new Set(run.waitsFor)].join(", ")}`),
      run.rerunOf && h("div.faint", {}, `rerun of ${short(run.rerunOf)}`),
      run.resumedAs && h("div.faint", {}, `resumed as ${short(run.resumedAs)}`),
    ),
    h("td.number.wide", {}, when(run.startedAt)),
    h("td.number", {}, duration(run.duration)),
    h("td.number", {}, cost(run.usage.cost_usd)),
  );
}

/** @param {RunList} list */
function nothingYet(list) {
  if (param("search") || param("status") || param("agent"))
    return empty("No run matches", h("a", { href: "/" }, "Show all runs"));
  return empty(
    "No runs yet",
    "Type this in a terminal, and the run appears here while it works:",
    commands("llm-do init my-project", 'llm-do run my-project "When is team lunch?"'),
    list.canChat && h("p", {}, "Or ", h("a", { href: "/chat" }, "chat with an agent"), "."),
  );
}

/** @param {RunList} list */
function table(list) {
  const headings = [
    ...["Status", "Agent", "Prompt"].map((name) => h("th", {}, name)),
    h("th.number.wide", {}, "Started"),
    ...["Time", "Cost"].map((name) => h("th.number", {}, name)),
  ];
  return h(
    "div.card.flush",
    {},
    h("table.list.runs", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, list.runs.map(row))),
  );
}

/**
 * @param {import("../navigation.js").Context} context
 * @returns {import("../navigation.js").Screen}
 */
export function runsScreen(context) {
  const limit = () => Number(param("limit")) || PAGE_RUNS;
  /** @type {Live<RunList>} */
  const live = new Live(context, () =>
    address("/runs", { search: param("search"), status: param("status"), agent: param("agent"), limit: limit() }),
  );
  /** @type {Live<{agents: string[]}>} */
  const stored = new Live(
    context,
    () => "/agents",
    () => 60_000,
  );
  /** Those of the stored runs, and of any that have begun since. @type {Set<string>} */
  const agents = new Set();
  const showMore = () => go(here({ limit: limit() * 2 }), { replace: true });

  function view() {
    const list = live.data;
    for (const agent of stored.data?.agents ?? []) agents.add(agent);
    for (const run of list?.runs ?? []) agents.add(run.agent);
    const more = list?.canShowMore
      ? h("button", { type: "button", onclick: showMore }, "Show more")
      : h("span.faint", {}, "Search or filter to find older runs.");
    return [
      h(
        "div.heading",
        {},
        h("h1", {}, "Runs"),
        h(
          "div.row.filters",
          { role: "search" },
          searchField("search", "Search prompts and ids"),
          filterField("status", "Status", "Any status", STATUSES),
          filterField("agent", "Agent", "Any agent", [...agents].sort()),
        ),
      ),
      failure(live.error),
      warnings(list?.unreadable ?? []),
      list && (list.runs.length ? table(list) : nothingYet(list)),
      list?.hasMore && h("div.pager", {}, more),
    ];
  }
  return { title: () => "Runs", moved: () => live.refresh(), view };
}
