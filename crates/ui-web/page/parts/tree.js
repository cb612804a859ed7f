// A run's tree and its waterfall. Only the rows in sight are fetched and drawn, so its size does not matter.

import { h } from "../dom.js";
import { cost, duration } from "../format.js";

const ROW_HEIGHT = 28;
/** Rows that are fetched at a time: a tall screen, and some to spare on each side. */
const WINDOW_ROWS = 120;
const SPARE_ROWS = 30;
const MARKS = { done: "✓", failed: "✕", running: "", waiting: "?", unfinished: "⋯" };

/** @param {TreeRow} row */
export function mark(row) {
  return h("span.mark", { "data-state": row.state, role: "img", "aria-label": row.state }, MARKS[row.state]);
}

export class RunTree {
  #from = 0;
  /** @type {Set<number>} */
  #closed = new Set();
  /** The row to open once it has been fetched. @type {number | null} */
  #wanted = null;
  /** The open step, once it has been scrolled to. @type {number | null} */
  #revealed = null;
  #isAtEnd = false;

  /**
   * @param {HTMLElement} root
   * @param {() => void} refresh Fetches the rows that `query` names.
   * @param {(step: number, isByKey: boolean) => void} open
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

  #scrolled() {
    const box = this.#box;
    if (!box) return;
    this.#isAtEnd = box.scrollTop > 0 && box.scrollTop + box.clientHeight >= box.scrollHeight - 2;
    const from = Math.max(0, (Math.floor(box.scrollTop / ROW_HEIGHT / SPARE_ROWS) - 1) * SPARE_ROWS);
    if (from === this.#from) return;
    this.#from = from;
    this.refresh();
  }

  /** @param {number} position */
  #reveal(position) {
    const box = this.#box;
    const top = position * ROW_HEIGHT;
    if (box) box.scrollTop = Math.min(top, Math.max(box.scrollTop, top + ROW_HEIGHT - box.clientHeight));
  }

  /**
   * To be called after each drawing.
   * @param {Tree} tree
   * @param {number | null} step The step that `tree` was fetched for.
   */
  drawn(tree, step) {
    const wanted = this.#wanted === null ? undefined : tree.rows[this.#wanted - tree.from];
    if (wanted) {
      this.#wanted = null;
      this.open(wanted.index, true);
    } else if (tree.selected !== null && step !== this.#revealed && this.#wanted === null) {
      this.#revealed = step;
      this.#reveal(tree.selected);
    } else if (this.#isAtEnd && step === null) this.#reveal(tree.total);
  }

  /** @param {TreeRow} row */
  #toggle(row) {
    if (!this.#closed.delete(row.index)) this.#closed.add(row.index);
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
      this.drawn(tree, step);
    } else if (event.key === "ArrowLeft" && row && !isOpen && row.parent !== null) this.open(row.parent, true);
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
        onclick: () => this.open(row.index, false),
      },
      h(
        "span.name",
        { style: `--depth: ${Math.min(row.depth, 12)}` },
        h("span.twisty", { "aria-hidden": "true", onclick: row.hasChildren ? toggle : null }),
        mark(row),
        h("span.text", {}, row.label, row.news && h("span.faint", {}, ` ${row.news}`)),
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
