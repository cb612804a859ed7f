// Jumps to the rows of a run's tree that have a text, have failed, or are the slowest.

import { address, get } from "../api.js";
import { h, typed } from "../dom.js";
import { number } from "../format.js";

/** @typedef {"text" | "failed" | "slowest"} Sought */

const NOUNS = { text: "Match", failed: "Failure", slowest: "Slowest" };
const TYPING_PAUSE = 150;

export class Finder {
  #text = "";
  #report = "";
  /** What was found last. @type {{what: Sought, step: number} | null} */
  #last = null;
  /** Counts the questions, so that only the newest one's reply is used. */
  #asked = 0;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #typing;

  /**
   * @param {import("../navigation.js").Context} context
   * @param {string} run
   * @param {(step: number) => void} open
   */
  constructor(context, run, open) {
    this.context = context;
    this.run = run;
    this.open = open;
  }

  /**
   * @param {Sought} what
   * @param {number | null} after The row from which to go on.
   */
  async #find(what, after, backwards = false) {
    clearTimeout(this.#typing);
    const asked = ++this.#asked;
    const query = { what, text: this.#text, after, backwards: String(backwards) };
    /** @type {Found | Error} */
    const found = await get(address(`/runs/${this.run}/find`, query)).catch((error) => error);
    if (asked !== this.#asked || this.context.signal.aborted) return;
    if (found instanceof Error) this.#report = found.message;
    else if (found.step === null) this.#report = what === "text" && !this.#text.trim() ? "" : "No such row";
    else {
      this.#report = `${NOUNS[what]} ${number(found.place + 1)} of ${number(found.total)}`;
      this.#last = { what, step: found.step };
      this.open(found.step);
    }
    this.context.draw();
  }

  /**
   * @param {number} failed How many rows have failed.
   * @param {number | null} step The open row.
   */
  view(failed, step) {
    const oninput = (/** @type {Event} */ event) => {
      this.#text = typed(event);
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.#find("text", null), TYPING_PAUSE);
    };
    const onkeydown = (/** @type {KeyboardEvent} */ event) => {
      if (event.key === "Enter" && !event.isComposing) this.#find("text", step, event.shiftKey);
    };
    /** @type {(label: string, what: Sought, after: number | null, backwards?: boolean) => import("../dom.js").View} */
    const button = (label, what, after, backwards) =>
      h("button", { type: "button", key: label, onclick: () => this.#find(what, after, backwards) }, label);
    // The order of slowness has nothing to do with a row that was opened in another way.
    const isAtSlow = this.#last?.what === "slowest" && this.#last.step === step;
    const label = "Search steps";
    return h(
      "div.row.filters",
      { key: "finder", role: "search" },
      h("input", { type: "search", "aria-label": label, placeholder: label, value: this.#text, oninput, onkeydown }),
      this.#text.trim() !== "" && [button("Previous match", "text", step, true), button("Next match", "text", step)],
      failed > 0 && button(`${number(failed)} failed`, "failed", step),
      button("Slowest", "slowest", isAtSlow ? step : null),
      h("span.faint", { key: "report", "aria-live": "polite" }, this.#report),
    );
  }
}
