// All that is known of one row of the tree.

import { h } from "../dom.js";
import { cost, duration, tokens } from "../format.js";
import { here } from "../navigation.js";
import { badge, block, fields, files } from "./basics.js";

/** @param {Step} step */
export function stepPanel({ row, details, files: sent }) {
  const facts = [row.kind, `from ${duration(row.start)}`, `for ${duration(row.duration)}`];
  if (row.usage) facts.push(tokens(row.usage), row.usage.cost_usd === null ? "cost unknown" : cost(row.usage.cost_usd));
  const sections = details.map(({ heading, text, fields: parts }) =>
    // Output grows at its end, so that is what stays in sight.
    h(
      "section",
      { class: heading === "Output" && "tail" },
      h("h3", {}, heading),
      parts?.length ? fields(parts) : block(text),
    ),
  );
  return h(
    "aside.card.step",
    { key: `step ${row.index}`, "aria-label": "Step" },
    h(
      "div.row.spread",
      {},
      badge(row.state),
      h("a.button", { href: here({ step: "" }), "data-replace": true }, "Close"),
    ),
    h("h2", {}, row.label),
    h("p.faint", {}, facts.join(" · ")),
    row.progress !== null && h("progress", { value: row.progress, "aria-label": "Progress" }),
    files(sent),
    h("div.stack", {}, sections),
  );
}
