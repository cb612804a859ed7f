// One batch or eval: how far it is, and a table of its runs.

import { address, Live } from "../api.js";
import { h } from "../dom.js";
import { cost, counted, duration, lastPart, number, short, tokens, when } from "../format.js";
import { go, here, param } from "../navigation.js";
import { badge, empty, failure, filterField, pager, runLink, searchField } from "../parts/basics.js";
import { progress } from "../parts/plot.js";
import { report } from "../parts/report.js";
import { othersLike, WARNED } from "./jobs.js";

/**
 * @param {string} column
 * @param {string} label
 */
function heading(column, label) {
  const sort = param("sort") || "number";
  const order = sort === column ? "ascending" : sort === `-${column}` && "descending";
  const isNumber = ["number", "duration", "cost"].includes(column);
  const href = here({ sort: order === "ascending" ? `-${column}` : column, from: "" });
  return h("th", { "aria-sort": order, class: isNumber && "number" }, h("a", { href }, label));
}

/** @param {JobRow} row */
function rowView(row) {
  const name = row.name || `Row ${row.number}`;
  return h(
    "tr.linked",
    { key: row.number },
    h("td.number.tight", {}, row.number),
    h("td.tight", {}, badge(row.status), row.warnings.length > 0 && h("div", {}, badge("warning"))),
    h("td.prose.main", {}, row.run ? runLink(row.run, name) : name, !!row.detail && h("div.faint", {}, row.detail)),
    h(
      "td.prose",
      {},
      row.result,
      row.warnings.map((warning) => h("div.warned", {}, warning)),
    ),
    h("td.number", {}, duration(row.duration)),
    h("td.number", {}, cost(row.cost)),
  );
}

/**
 * @param {Job} job
 * @param {Job[]} all
 */
function compareWith(job, all) {
  const others = othersLike(job, all);
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const id = new FormData(/** @type {HTMLFormElement} */ (event.target)).get("other");
    const isLater = others.some((other) => other.id === id && other.startedAt > job.startedAt);
    go(isLater ? `/evals/${id}/against/${job.id}` : `/evals/${job.id}/against/${id}`);
  };
  const options = others.map((other) =>
    h("option", { key: other.id, value: other.id }, `${short(other.id)} · ${when(other.startedAt)}`),
  );
  const hasEarlier = others.some((other) => other.startedAt <= job.startedAt);
  const previous = hasEarlier && h("option", { key: "previous", value: "previous" }, "The previous eval");
  const select = h("select", { name: "other", "aria-label": "Eval to compare with" }, previous, options);
  return others.length > 0 && h("form.row", { onsubmit }, select, h("button", { type: "submit" }, "Compare"));
}

/**
 * @param {import("../navigation.js").Context} context
 * @param {string} kind
 * @param {string} id
 * @returns {import("../navigation.js").Screen}
 */
export function jobScreen(context, kind, id) {
  const isEval = kind === "evals";
  const query = () => Object.fromEntries(["search", "status", "sort", "from"].map((name) => [name, param(name)]));
  /** @type {Live<JobTable>} */
  const live = new Live(
    context,
    () => address(`/jobs/${kind}/${id}`, query()),
    ({ job }) => (job.status === "running" ? 400 : 2000),
  );
  /** @type {Live<{jobs: Job[]}>} */
  const others = new Live(
    context,
    () => (isEval ? "/jobs/evals" : null),
    () => 3000,
  );
  const lacksReport = () => !!live.data?.job.reportAt && live.data.job.reportAt !== facts.data?.at;
  /** It may be large, so it is asked for only when it is new. @type {Live<{at: number, markup: ReportNode}>} */
  const facts = new Live(context, () => (lacksReport() ? `/evals/${id}/report` : null));
  const title = () => `${isEval ? "Eval of" : "Batch"} ${lastPart(live.data?.job.title ?? "")}`;

  function view() {
    if (!live.data) return [failure(live.error)];
    const { job, warnings, rows, page } = live.data;
    if (lacksReport()) facts.refresh();
    const statuses = { ...job.counts, ...(job.warned > 0 && { [WARNED]: job.warned }) };
    const counts = Object.entries(statuses).map(([status, count]) => `${number(count)} ${status}`);
    const warning = (/** @type {[string, number]} */ [text, count]) =>
      h(
        "p.notice.warn",
        {},
        h("a", { href: here({ status: WARNED, search: text, from: "" }) }, counted(count, "row")),
        `: ${text}`,
      );
    const labels = {
      number: "No.",
      status: "Status",
      name: isEval ? "Case" : "Input",
      result: "Result",
      duration: "Time",
      cost: "Cost",
    };
    const headings = Object.entries(labels).map(([column, label]) => heading(column, label));
    const table = h("table.list.sorted", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows.map(rowView)));
    return [
      h(
        "div.heading",
        {},
        h("div.row.title", {}, badge(job.status), h("h1", { title: job.title }, title())),
        compareWith(job, others.data?.jobs ?? []),
      ),
      h(
        "p.faint",
        {},
        [job.title, job.about, when(job.startedAt), ...counts, tokens(job.usage), cost(job.usage.cost_usd)].join(" · "),
      ),
      failure(live.error ?? (lacksReport() ? facts.error : null)),
      progress(job),
      job.advice && h("p.notice", { class: job.status !== "finished" && "warn" }, job.advice),
      // The report of an eval counts the warnings itself.
      job.reportAt ? facts.data && report(facts.data.markup) : h("div.stack", {}, warnings.map(warning)),
      h(
        "div.row.filters",
        { role: "search" },
        searchField("search", "Search rows"),
        filterField("status", "Status", "Any status", Object.keys(statuses)),
      ),
      rows.length ? h("div.card.flush", {}, table) : empty("No row to show"),
      pager(page),
    ];
  }
  return { title, view, moved: () => live.refresh() };
}
