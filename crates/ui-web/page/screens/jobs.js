// The list of batches, or of evals.

import { Live } from "../api.js";
import { h } from "../dom.js";
import { cost, lastPart, number, short, when } from "../format.js";
import { badge, commands, empty, failure } from "../parts/basics.js";
import { progress } from "../parts/plot.js";

/** What the filter of a job's table calls the rows that have a warning. */
export const WARNED = "with a warning";

/**
 * The finished evals of the same project, newest first.
 * @param {Job} job
 * @param {Job[]} all
 */
export function othersLike(job, all) {
  return job.rates ? all.filter((other) => other.id !== job.id && other.rates && other.title === job.title) : [];
}

/**
 * @param {string} kind
 * @param {Job} job
 * @param {Job[]} all
 */
function row(kind, job, all) {
  const hasEarlier = othersLike(job, all).some((other) => other.startedAt <= job.startedAt);
  const name = kind === "evals" ? `${lastPart(job.title)} ${short(job.id)}` : lastPart(job.title);
  const hasNamesake = all.some(({ title }) => title !== job.title && lastPart(title) === lastPart(job.title));
  const outcomes = job.rates?.map(({ model, outcome }) => h("div", { title: model }, outcome));
  const about = job.rates?.map(({ model }) => model).join(", ") ?? job.about;
  return h(
    "tr",
    { key: job.id },
    h("td.tight", {}, badge(job.status)),
    h(
      "td.main",
      {},
      h("a", { href: `/${kind}/${job.id}`, title: job.title }, name),
      hasNamesake && h("div.faint", {}, job.title),
      h("div.faint", {}, about),
    ),
    h("td", {}, progress(job), job.warned > 0 && h("div.warned", {}, `${number(job.warned)} ${WARNED}`)),
    kind === "evals" && h("td.outcomes", {}, outcomes),
    h("td.number.wide", {}, when(job.startedAt)),
    h("td.number.wide", {}, cost(job.usage.cost_usd)),
    kind === "evals" &&
      h("td", {}, hasEarlier && h("a", { href: `/evals/${job.id}/against/previous` }, "Compare with previous")),
  );
}

/**
 * @param {import("../navigation.js").Context} context
 * @param {string} kind
 * @returns {import("../navigation.js").Screen}
 */
export function jobsScreen(context, kind) {
  /** @type {Live<{jobs: Job[]}>} */
  const live = new Live(context, () => `/jobs/${kind}`);
  const isEvals = kind === "evals";
  const title = isEvals ? "Evals" : "Batches";
  const nothing = isEvals
    ? empty(
        "No evals yet",
        "An eval tests an agent on cases. Run it before and after a change, and compare the two here:",
        commands("llm-do eval my-project"),
      )
    : empty(
        "No batches yet",
        "A batch runs an agent over each row of a data set:",
        commands("llm-do batch sorter.agent tickets.csv -o sorted.csv"),
      );
  const headings = h(
    "tr",
    {},
    ["Status", isEvals ? "Project" : "Output", "Progress"].map((name) => h("th", {}, name)),
    isEvals && h("th", {}, "Result"),
    ["Started", "Cost"].map((name) => h("th.number.wide", {}, name)),
    isEvals && h("th", {}, h("span.unseen", {}, "Compare")),
  );
  const table = (/** @type {Job[]} */ jobs) =>
    h(
      "div.card.flush",
      {},
      h(
        "table.list.jobs",
        {},
        h("thead", {}, headings),
        h(
          "tbody",
          {},
          jobs.map((job) => row(kind, job, jobs)),
        ),
      ),
    );
  const view = () => [
    h("h1", {}, title),
    failure(live.error),
    live.data && (live.data.jobs.length ? table(live.data.jobs) : nothing),
  ];
  return { title: () => title, view };
}
