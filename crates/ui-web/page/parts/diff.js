import { h } from "../dom.js";

/** @type {Record<string, string>} */
const CLASSES = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk" };
/** The browser lays out only the groups that are in sight. */
const GROUP_LINES = 200;

/** A diff is long, and is drawn again only if it has been fetched again. @type {WeakMap<DiffLine[], import("../dom.js").View>} */
const made = new WeakMap();

/** @param {DiffLine} line */
function row([sign, before, after, text]) {
  return h(
    "div.line",
    { class: CLASSES[sign], "data-before": before, "data-after": after },
    h("span", {}, sign + text),
  );
}

/** @param {DiffLine[]} lines */
export function diff(lines) {
  const groups = () =>
    Array.from({ length: Math.ceil(lines.length / GROUP_LINES) }, (_, at) =>
      h("div.lines", {}, lines.slice(at * GROUP_LINES, (at + 1) * GROUP_LINES).map(row)),
    );
  const view = made.get(lines) ?? h("div.diff", { role: "group", "aria-label": "Diff", tabindex: 0 }, groups());
  made.set(lines, view);
  return view;
}
