// How batches and evals stand, as pictures.

import { h } from "../dom.js";
import { number, percent } from "../format.js";

/**
 * A bar with a part for each status.
 * @param {Job} job
 */
export function progress(job) {
  const label = `${number(job.ended)} of ${number(job.total)} done`;
  const parts = Object.entries(job.counts).map(([status, count]) =>
    h("i", { "data-status": status, title: `${count} ${status}`, style: `width: ${(100 * count) / job.total}%` }),
  );
  const props = { role: "progressbar", "aria-label": label, "aria-valuenow": job.ended, "aria-valuemax": job.total };
  return h("div.progress", {}, h("div.parts", props, parts), h("span.faint", {}, label));
}

/**
 * Each pass rate as a dot, on the line of its 95% interval.
 * @param {{label: string, rate: Rate, isEarlier?: boolean}[]} rows
 */
export function ratePlot(rows) {
  const lines = rows.map(({ label, rate: { rate, interval, percent: shown, evidence }, isEarlier }) => {
    const marks = rate !== null &&
      interval && [
        h("i.interval", { style: `left: ${100 * interval[0]}%; width: ${100 * (interval[1] - interval[0])}%` }),
        h("i.dot", { style: `left: ${100 * rate}%` }),
      ];
    return h(
      "div.rate",
      { class: isEarlier && "earlier" },
      h("span.label", {}, label),
      h("span.axis", { "aria-hidden": "true" }, marks),
      rate === null
        ? h("span.faint", {}, "only errors")
        : h("span", {}, h("strong", {}, shown), h("span.faint", {}, ` ${evidence}`)),
    );
  });
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((share) => h("span", {}, percent(share)));
  return h(
    "figure.card.plot",
    {},
    h("figcaption", {}, "Pass rate, with its 95% interval"),
    lines,
    h("div.rate", { "aria-hidden": "true" }, h("span"), h("span.ticks", {}, ticks)),
  );
}
