// A run's tree and its waterfall. Only the rows in sight are fetched and drawn, so its size does not matter.

import { h } from "../dom.js";
import { cost, duration } from "../format.js";
import { recall, remember } from "../place.js";

const ROW_HEIGHT = 28;
/** Rows that are fetched at a time: a tall screen, and some to spare on each side. */
const WINDOW_ROWS = 120;
const SPARE_ROWS = 30;
const MARKS = { done: "✓", failed: "✕", running: "", waiting: "?", unfinished: "⋯" };

/** @param {TreeRow} row */
export function mark(row) {
  if (row.kind === "log") return h("span.mark.of-log", { role: "img", "aria-label": "log" }, "│");
  return h("span.mark", { "data-state": row.state, role: "img", "aria-label": row.state }, MARKS[row.state]);
}

export class RunTree {
  /** How far the rows are scrolled. It outlasts their box, which another tab of the screen replaces. @type {number} */
  #top = recall("tree")?.top ?? 0;
  /** The box, once it has been scrolled to `#top`. @type {Element | null} */
  #placed = null;
  /** @type {Set<number>} */
  #closed = new Set(recall("tree")?.closed);
  /** The row to open once it has been fetched. @type {number | null} */
  #wanted = null;
  /** The open step, once it has been scrolled to. @type {number | null} */
  #revealed = null;
  /** Its place among the rows when they were last drawn. @type {number | null} */
  #selectedAt = null;
  #isAtEnd = false;

  /**
   * @param {HTMLElement} root
   * @param {() => void} refresh Fetches the rows that `query` names.
   * @param {(step: number) => void} open
   */
  constructor(root, refresh, open) {
    this.root = root;
    this.refresh = refresh;
    this.open = open;
  }

  query() {
    return { from: this.#from, count: WINDOW_ROWS, closed: [...this.#closed].join() };
  }

  get #box() {
    return this.root.querySelector(".tree");
  }

  get #from() {
    return Math.max(0, (Math.floor(this.#top / ROW_HEIGHT / SPARE_ROWS) - 1) * SPARE_ROWS);
  }

  #remember() {
    remember("tree", { top: this.#top, closed: [...this.#closed] });
  }

  #scrolled() {
    const box = this.#box;
    if (!box || box !== this.#placed) return;
    this.#isAtEnd = box.scrollTop > 0 && box.scrollTop + box.clientHeight >= box.scrollHeight - 2;
    const before = this.#from;
    this.#top = box.scrollTop;
    this.#remember();
    if (this.#from !== before) this.refresh();
  }

  /** @param {number} position */
  #isInBox(position) {
    const [box, top] = [this.#box, position * ROW_HEIGHT];
    return box !== null && top + ROW_HEIGHT > box.scrollTop && top < box.scrollTop + box.clientHeight;
  }

  /**
   * Scrolls the box no further than it takes to show a row.
   * @param {number} position
   */
  #reveal(position) {
    const box = this.#box;
    const top = position * ROW_HEIGHT;
    if (box) box.scrollTop = Math.min(top, Math.max(box.scrollTop, top + ROW_HEIGHT - box.clientHeight));
    this.#scrolled();
  }

  /**
   * Shows a row with those around it, and scrolls the window too, since the box may reach below that.
   * @param {Element} box
   * @param {number} position
   */
  #goTo(box, position) {
    if (!this.#isInBox(position)) box.scrollTop = position * ROW_HEIGHT - box.clientHeight / 3;
    this.#reveal(position);
    scrollBy(0, this.#outsideWindow(box, position));
  }

  /**
   * How far the window would have to scroll to show a row of the box.
   * @param {Element} box
   * @param {number} position
   */
  #outsideWindow(box, position) {
    const top = box.getBoundingClientRect().top + position * ROW_HEIGHT - box.scrollTop;
    const covered = document.getElementById("top")?.offsetHeight ?? 0;
    if (top < covered) return top - covered;
    return top + ROW_HEIGHT > innerHeight ? top + 2 * ROW_HEIGHT - innerHeight : 0;
  }

  /**
   * To be called after each drawing.
   * @param {Tree} tree
   * @param {Step | null} step The step that `tree` was fetched for.
   * @param {boolean} isLoading Rows still appear everywhere, so no place among them means anything yet.
   */
  drawn(tree, step, isLoading) {
    const box = this.#box;
    if (!box || isLoading) return;
    if (box !== this.#placed) {
      this.#placed = box;
      box.scrollTop = this.#top;
      this.#scrolled();
    }
    const before = this.#selectedAt;
    this.#selectedAt = tree.selected;
    if (this.#wanted !== null) this.#openWanted(tree);
    else if (step === null) {
      this.#revealed = null;
      if (this.#isAtEnd) this.#reveal(tree.total);
    } else if (step.row.index !== this.#revealed) this.#show(box, step, tree.selected);
    else if (before !== null && tree.selected !== null && tree.selected !== before && this.#isInBox(before)) {
      // Rows have come or gone above the open one, which stays where it is on the screen if it can.
      const wasInWindow = this.#outsideWindow(box, before) === 0;
      box.scrollTop += (tree.selected - before) * ROW_HEIGHT;
      if (wasInWindow) this.#goTo(box, tree.selected);
    }
  }

  /**
   * @param {Element} box
   * @param {Step} step
   * @param {number | null} position Null if it is under a closed row.
   */
  #show(box, step, position) {
    if (position !== null) {
      this.#revealed = step.row.index;
      this.#goTo(box, position);
    } else if (step.ancestors.filter((index) => this.#closed.delete(index)).length) this.refresh();
  }

  /** @param {Tree} tree */
  #openWanted(tree) {
    const row = this.#wanted === null ? undefined : tree.rows[this.#wanted - tree.from];
    if (!row) return;
    this.#wanted = null;
    this.open(row.index);
  }

  /** @param {TreeRow} row */
  #toggle(row) {
    if (!this.#closed.delete(row.index)) this.#closed.add(row.index);
    // The row that was clicked stays where it is, even if the open one moves.
    this.#selectedAt = null;
    this.#remember();
    this.refresh();
  }

  /**
   * @param {KeyboardEvent} event
   * @param {Tree} tree
   * @param {number | null} step
   */
  #pressed(event, tree, step) {
    const offset = tree.rows.findIndex((row) => row.index === step);
    const row = tree.rows[offset];
    const at = this.#wanted ?? (row ? tree.from + offset : (tree.selected ?? -1));
    const isOpen = row?.hasChildren && !this.#closed.has(row.index);
    /** @type {Record<string, number>} */
    const moves = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      PageDown: at + 15,
      PageUp: at - 15,
      Home: 0,
      End: tree.total - 1,
    };
    const to = event.key === "ArrowRight" && isOpen ? at + 1 : moves[event.key];
    if (event.altKey || event.metaKey || event.ctrlKey) return;
    if (to !== undefined) {
      this.#wanted = Math.max(0, Math.min(to, tree.total - 1));
      this.#reveal(this.#wanted);
      this.#openWanted(tree);
    } else if (event.key === "ArrowLeft" && row && !isOpen && row.parent !== null) this.open(row.parent);
    else if (row?.hasChildren && ["ArrowLeft", "ArrowRight", "Enter", " "].includes(event.key)) this.#toggle(row);
    else return;
    event.preventDefault();
  }

  /**
   * @param {TreeRow} row
   * @param {number} whole The time that the width stands for.
   * @param {boolean} isSelected
   */
  #row(row, whole, isSelected) {
    const isClosed = this.#closed.has(row.index);
    const toggle = (/** @type {Event} */ event) => {
      event.stopPropagation();
      this.#toggle(row);
    };
    const price = row.usage?.cost_usd;
    return h(
      "div.node",
      {
        key: row.index,
        id: `step-${row.index}`,
        role: "treeitem",
        "aria-level": row.depth + 1,
        "aria-selected": String(isSelected),
        "aria-expanded": row.hasChildren && String(!isClosed),
        "data-kind": row.kind,
        "data-state": row.state,
        onclick: () => this.open(row.index),
      },
      h(
        "span.name",
        { style: `--depth: ${Math.min(row.depth, 12)}` },
        h("span.twisty", { "aria-hidden": "true", onclick: row.hasChildren ? toggle : null }),
        mark(row),
        h("span.text", {}, row.label, row.news && h("span.faint", {}, ` ${row.news}`)),
        row.reuse && h("span.reuse", {}, row.reuse),
        row.id && h("code.id", {}, row.id),
      ),
      h("span.track", {}, h("i", { style: `--start: ${row.start / whole}; --length: ${row.duration / whole}` })),
      h("span.number", {}, duration(row.duration)),
      h("span.number.wide", {}, price ? cost(price) : ""),
    );
  }

  /**
   * @param {Tree} tree
   * @param {number | null} step
   */
  view(tree, step) {
    const whole = Math.max(tree.duration, 1);
    const ticks = [0, 0.5, 1].map((share) => h("span", {}, share ? duration(tree.duration * share) : "0"));
    return h(
      "div.card.waterfall",
      {},
      h(
        "div.node.scale",
        { "aria-hidden": "true" },
        h(
          "span.legend",
          {},
          ["agent", "model", "tool", "approval"].map((kind) => h("span", { "data-kind": kind }, kind)),
        ),
        h("span.ticks", {}, ticks),
        h("span.number", {}, "Time"),
        h("span.number.wide", {}, "Cost"),
      ),
      h(
        "div.tree",
        {
          role: "tree",
          tabindex: 0,
          "aria-label": "Agents and their steps",
          "aria-activedescendant": tree.rows.some((row) => row.index === step) && `step-${step}`,
          onscroll: () => this.#scrolled(),
          onkeydown: (/** @type {KeyboardEvent} */ event) => this.#pressed(event, tree, step),
        },
        h(
          "div",
          {
            style: `height: ${tree.total * ROW_HEIGHT}px; padding-top: ${Math.min(tree.from, tree.total) * ROW_HEIGHT}px`,
          },
          tree.rows.map((row) => this.#row(row, whole, row.index === step)),
        ),
      ),
    );
  }
}
