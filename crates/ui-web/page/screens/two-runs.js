// Two runs side by side, from where they first differ.

import { address, Live } from "../api.js";
import { h } from "../dom.js";
import { cost, counted, number, short, tokens, when } from "../format.js";
import { param } from "../navigation.js";
import { badge, empty, failure, pager, runLink } from "../parts/basics.js";

/**
 * @param {string} name
 * @param {TwoRuns["before"]} side
 */
function runCard(name, { run, usage }) {
  const price = usage.cost_usd === null ? "cost unknown" : cost(usage.cost_usd);
  return h(
    "section.card",
    { "aria-label": name },
    h("div.heading", {}, h("h2", {}, `${name}: `, runLink(run.id)), badge(run.status)),
    h("p", {}, run.prompt),
    h("p.faint", {}, [when(run.startedAt), tokens(usage), price].join(" · ")),
  );
}

/**
 * The lines of a unified diff in two columns, each removed line beside the one that took its place.
 * @param {DiffLine[]} lines
 */
function sideBySide(lines) {
  /** @type {[DiffLine | undefined, DiffLine | undefined][]} */
  const rows = [];
  /** The first row whose right side is still free. */
  let free = 0;
  for (const line of lines) {
    const beside = rows[free];
    if (line[0] === "-") rows.push([line, undefined]);
    else if (line[0] !== "+") free = rows.push([line, line]);
    else if (beside) [beside[1], free] = [line, free + 1];
    else free = rows.push([undefined, line]);
  }
  const cell = (/** @type {DiffLine | undefined} */ line) => {
    const [sign, , , text] = line ?? [];
    if (sign === "@") return h("div.gap", {}, "⋯");
    return h(sign === "-" ? "del" : sign === "+" ? "ins" : "div", {}, text);
  };
  // A first hunk at the first line leaves nothing out.
  const shown = /^@ -[01][, ]/.test(lines[0]?.[3] ?? "") ? rows.slice(1) : rows;
  return h("div.pair.texts", { tabindex: 0 }, shown.flat().map(cell));
}

/** @param {ComparedStep | null} side */
function stepLink(side) {
  if (!side) return h("p.faint", {}, "Not in this run");
  const link = h("a", { href: address(`/runs/${side.run}`, { step: side.step }) }, side.label);
  return h("p", {}, link, " ", side.id && h("code.faint", {}, side.id));
}

/** @param {number} count */
function same(count) {
  return count > 0 && h("p.faint.same", {}, `${counted(count, "step")} ${count === 1 ? "is" : "are"} the same`);
}

/**
 * @param {Difference} difference
 * @param {number} place Among all differences, from 0.
 */
function differenceView({ sameBefore, path, before, after, parts, stepsUnder }, place) {
  const title = place === 0 ? "First difference" : `Difference ${number(place + 1)}`;
  const part = (/** @type {Difference["parts"][number]} */ { heading, diff, isCut }) =>
    h(
      "section",
      {},
      h("h3", {}, heading),
      sideBySide(diff),
      isCut && h("p.faint", {}, "There is more of this difference than is shown."),
    );
  return [
    same(sameBefore),
    h(
      "article.card.difference",
      { "aria-label": title },
      h("h2", {}, title, path.length > 0 && h("span.faint", {}, ` in ${path.join(" › ")}`)),
      h("div.pair", {}, stepLink(before), stepLink(after)),
      parts.map(part),
      stepsUnder > 0 && h("p.faint", {}, `It has ${counted(stepsUnder, "step")} under it.`),
    ),
  ];
}

/**
 * @param {import("../navigation.js").Context} context
 * @param {string} after
 * @param {string} before
 * @returns {import("../navigation.js").Screen}
 */
export function twoRunsScreen(context, after, before) {
  /** @type {Live<TwoRuns>} */
  const live = new Live(
    context,
    () => address(`/runs/${after}/against/${before}`, { from: param("from") }),
    (found) => (found.isUnderWay ? 1000 : 30_000),
  );

  function view() {
    const found = live.data;
    const heading = h(
      "div.heading",
      {},
      h("h1", {}, "Two runs"),
      found && h("a.button", { href: `/runs/${before}/against/${after}` }, "Swap"),
    );
    if (!found) return [heading, failure(live.error)];
    const { from, size, total } = found.page;
    return [
      heading,
      failure(live.error),
      found.isUnderWay && h("p.notice", {}, "One of these runs has not ended, so its later steps are missing."),
      h("div.pair", {}, runCard("Before", found.before), runCard("After", found.after)),
      total === 0 && empty("These runs do not differ"),
      h(
        "div.stack",
        {},
        found.differences.flatMap((difference, at) => differenceView(difference, from + at)),
        from + size >= total && same(found.sameAfter),
      ),
      pager(found.page),
    ];
  }
  return { title: () => `${short(after)} against ${short(before)}`, view, moved: () => live.refresh() };
}
