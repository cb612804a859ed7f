// All that is known of one row of the tree.

import { h } from "../dom.js";
import { cost, duration, tokens } from "../format.js";
import { here } from "../navigation.js";
import { badge, block, fields, files } from "./basics.js";

const REUSE = {
  reused: "No model was asked. This reply is that of the earlier task.",
  recorded: "This call was not made again. Its result is the one that was recorded.",
  given: "This call was not made. Its result is the one that was given.",
};

/**
 * @param {Step} step
 * @param {import("../dom.js").Child[]} controls What can be done from this step.
 * @param {import("./sent.js").SentRequest} request
 */
export function stepPanel({ row, details, files: sent }, controls, request) {
  const facts = [row.kind, `from ${duration(row.start)}`, `for ${duration(row.duration)}`];
  if (row.usage) facts.push(tokens(row.usage), row.usage.cost_usd === null ? "cost unknown" : cost(row.usage.cost_usd));
  // The request's own view has the whole reply, with its calls.
  const own = details.filter(({ heading }) => heading !== "Text" || !request.hasReply(row));
  const sections = own.map(({ heading, text, fields: parts }) =>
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
      h("div.row", {}, badge(row.state), row.id && h("code", {}, row.id)),
      h("a.button", { href: here({ step: "" }), "data-replace": true }, "Close"),
    ),
    h("h2", {}, row.label),
    h("p.faint", {}, facts.join(" · ")),
    row.reuse && h("p.notice", {}, REUSE[row.reuse]),
    h("div.stack", {}, controls),
    row.progress !== null && h("progress", { value: row.progress, "aria-label": "Progress" }),
    files(sent),
    h("div.stack", {}, sections),
    request.view(row),
  );
}
