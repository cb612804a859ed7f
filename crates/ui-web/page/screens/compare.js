// Two evals side by side, with what broke first.

import { address, Live } from "../api.js";
import { h, typed } from "../dom.js";
import { lastPart, short, when } from "../format.js";
import { go, here, param } from "../navigation.js";
import { badge, failure, pager } from "../parts/basics.js";
import { ratePlot } from "../parts/plot.js";
import { report } from "../parts/report.js";

/**
 * @param {string} label
 * @param {CaseSide | null} side
 */
function cell(label, side) {
  if (!side) return h("td.side.faint", { "data-label": label }, "not in this eval");
  const trials = side.decided > 1 && h("span.faint", {}, `${side.passed}/${side.decided}`);
  const link =
    side.run &&
    h("a", { href: `/runs/${side.run}`, "aria-label": `Open the run ${label.toLowerCase()}` }, "Open the run");
  return h(
    "td.side",
    { "data-label": label },
    h("div.row", {}, badge(side.status), trials, link),
    h("div.prose", {}, side.result),
  );
}

/**
 * @param {string} label
 * @param {Job} job
 */
function evalLink(label, job) {
  return h("a", { href: `/evals/${job.id}` }, `${label}: ${short(job.id)} · ${when(job.startedAt)}`);
}

/**
 * @param {import("../navigation.js").Context} context
 * @param {string} after
 * @param {string} before An eval's id, or `previous`.
 * @returns {import("../navigation.js").Screen}
 */
export function compareScreen(context, after, before) {
  /** @type {Live<Comparison>} */
  const live = new Live(
    context,
    () => address("/compare", { before, after, model: param("model"), from: param("from") }),
    () => 30_000,
  );

  function view() {
    const found = live.data;
    if (!found) return [failure(live.error)];
    const models = found.after.rates ?? [];
    const onchange = (/** @type {Event} */ event) => go(here({ model: typed(event), from: "" }));
    const options = models.map(({ model }, number) => h("option", { value: String(number) }, model));
    const rows = found.cases.map((pair) =>
      h(
        "tr",
        {},
        h("td.tight", {}, badge(pair.change)),
        h("td.prose.main", {}, pair.name, !!pair.detail && h("div.faint", {}, pair.detail)),
        cell("Before", pair.before),
        cell("After", pair.after),
      ),
    );
    const headings = ["Change", "Case", evalLink("Before", found.before), evalLink("After", found.after)].map((name) =>
      h("th", {}, name),
    );
    return [
      h(
        "div.heading",
        {},
        h("h1", {}, `Two evals of ${lastPart(found.after.title)}`),
        h(
          "div.row",
          {},
          models.length > 1 && h("select", { "aria-label": "Model", value: String(found.model), onchange }, options),
          h("a.button", { href: `/evals/${found.before.id}/against/${after}` }, "Swap"),
        ),
      ),
      failure(live.error),
      report(found.conclusions),
      ratePlot([
        ...(found.before.rates ?? []).map((rate) => ({ label: `Before · ${rate.model}`, rate, isEarlier: true })),
        ...models.map((rate) => ({ label: `After · ${rate.model}`, rate })),
      ]),
      h("div.card.flush", {}, h("table.list.pairs", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows))),
      pager(found.page),
    ];
  }
  return { title: () => "Two evals", view, moved: () => live.refresh() };
}
